"""Real TensorFlow.js, from npm, run by node. Import the `tfjs` fixture into a test module."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

from conftest import skip_outside_ci

VERSION = "4.22.0"

# Each script gets `tf`, its argument as `job`, and `load` and `save` for model folders.
PRELUDE = """
const fs = require('fs'), path = require('path'), tf = require('@tensorflow/tfjs');
tf.enableProdMode();
const job = JSON.parse(fs.readFileSync(0, 'utf8'));

async function load(folder) {
  const document = JSON.parse(fs.readFileSync(path.join(folder, 'model.json'), 'utf8'));
  const artifacts = await tf.io.getModelArtifactsForJSON(document, async groups => [
    groups.flatMap(group => group.weights),
    new Uint8Array(Buffer.concat(
      groups.flatMap(group => group.paths).map(name => fs.readFileSync(path.join(folder, name)))
    )).buffer,
  ]);
  return tf.loadLayersModel(tf.io.fromMemory(artifacts));
}

async function save(model, folder, options) {
  await model.save(tf.io.withSaveHandler(async ({weightData, weightSpecs, ...document}) => {
    fs.mkdirSync(folder, {recursive: true});
    fs.writeFileSync(path.join(folder, 'weights.bin'), Buffer.from(weightData));
    document.weightsManifest = [{paths: ['weights.bin'], weights: weightSpecs}];
    fs.writeFileSync(path.join(folder, 'model.json'), JSON.stringify(document));
    return {};
  }), options);
}

function predict(model, inputs) {
  const tensors = inputs.map((x, i) => tf.tensor(x, undefined, model.inputs[i].dtype));
  return [].concat(model.predict(tensors)).map(y => y.arraySync());
}
"""


class Tfjs:
    def __init__(self, folder):
        self._folder = folder

    def run(self, script, job=None):
        """Run the body of an async function, and give what it returns."""
        call = f"tf.setBackend('cpu').then(async () => {{{script}}})"
        report = ".then(result => console.log('\\n' + JSON.stringify(result ?? null)));"
        done = subprocess.run(
            ["node", "-e", PRELUDE + call + report],
            input=json.dumps(job, default=lambda x: x.tolist() if hasattr(x, "tolist") else str(x)),
            cwd=self._folder,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stderr[-3000:]
        return json.loads(done.stdout.splitlines()[-1])

    def predict(self, folder, *inputs):
        """A list of the outputs that TensorFlow.js computes with a saved layers model."""
        job = {"folder": Path(folder).resolve(), "inputs": inputs}
        outputs = self.run("return predict(await load(job.folder), job.inputs);", job)
        return [np.array(y, np.float32) for y in outputs]


@pytest.fixture(scope="session")
def tfjs():
    npm = shutil.which("npm")  # On Windows it is npm.cmd, which only this finds.
    if not (npm and shutil.which("node")):
        skip_outside_ci("node and npm are needed to run TensorFlow.js")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "texelflow-tests" / f"tfjs-{VERSION}"
    if not (folder / "node_modules").exists():
        # Elsewhere first, since several test processes may get here at once.
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            fresh = Path(scratch, "tfjs")
            options = ["--prefix", str(fresh), "--ignore-scripts", "--no-audit", "--no-fund"]
            subprocess.run([npm, "install", *options, f"@tensorflow/tfjs@{VERSION}"], check=True)
            with contextlib.suppress(OSError):  # Another one was quicker.
                fresh.rename(folder)
    return Tfjs(folder)
