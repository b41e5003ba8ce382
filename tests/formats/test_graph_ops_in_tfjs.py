"""Graph ops give what real TensorFlow.js gives, except as the table in docs/models.md says."""

import re
import warnings
from fnmatch import fnmatchcase

import numpy as np

import texelflow as tx
from conftest import ROOT
from graph_op_cases import CASES, X
from test_graph_ops import SCENES, case_graph, scene_graph
from tfjs import tfjs  # noqa: F401

# Numbers travel as text, since JSON has no NaN. A graph that raises gives null.
SCRIPT = """
function tensor({shape, dtype, data}) {
  if (dtype != 'string') data = data.map(text => Number(text.replace('inf', 'Infinity')));
  if (dtype != 'complex64') return tf.tensor(data, shape, dtype);
  return tf.complex(...[0, 1].map(k => tf.tensor(data.filter((_, i) => i % 2 == k), shape)));
}
const results = [];
for (const {document, shard, feeds, outputs} of job) {
  const model = await tf.loadGraphModel(tf.io.fromMemory({
    modelTopology: document.modelTopology,
    weightSpecs: document.weightsManifest[0].weights,
    weightData: new Uint8Array(shard).buffer,
  }));
  for (const name in feeds) feeds[name] = tensor(feeds[name]);
  results.push(await model.executeAsync(feeds, outputs).then(ys => [].concat(ys).map(
    y => ({shape: y.shape, dtype: y.dtype, data: Array.from(y.dataSync(), String)})
  )).catch(() => null));
}
return results;
"""


def encoded(value):
    x = tx.tensor(value)
    flat, dtype = x.numpy().ravel(), x.spec.dtype
    if dtype == "string":
        data = [text.decode() for text in flat]
    else:
        data = [repr(float(n)) for n in (flat.view(np.float32) if dtype == "complex64" else flat)]
    return {"shape": list(x.shape), "dtype": dtype, "data": data}


def same(ours, theirs):
    if (ours["shape"], ours["dtype"]) != (theirs["shape"], theirs["dtype"]):
        return False
    if ours["dtype"] == "string":
        return ours["data"] == theirs["data"]
    numbers = [np.array(x["data"], float) for x in (ours, theirs)]
    return np.allclose(*numbers, rtol=1e-4, atol=1e-5, equal_nan=True)


def trials():
    """The op, graph, inputs and expected outputs. test_graph_ops.py holds us to those."""
    for case in CASES:
        graph, feeds, outputs = case_graph(case)
        yield case.op, graph, feeds, dict(zip(outputs, case.expected, strict=True))
    for graph, expected in map(scene_graph, SCENES):
        ops = {node["name"]: node["op"] for node in graph.nodes}
        for name, value in expected.items():
            yield ops[name.partition(":")[0]], graph, {"x": X}, {name: value}


def documented_rows():
    page = (ROOT / "docs" / "models.md").read_text("utf-8")
    section = page.partition("### Where results differ")[2].partition("\n## ")[0]
    return [re.findall("`(.*?)`", cell) for cell in re.findall(r"^\| (`.*?) \|", section, re.M)]


def test_the_differences_are_the_documented_ones(tfjs, tmp_path):  # noqa: F811
    ours, job, warned = [], [], []
    for op, graph, feeds, expected in trials():
        with warnings.catch_warnings(record=True, action="always") as caught:
            graph.load(tmp_path, [*expected])
        warned.append(bool(caught))
        document, shard = graph.files()
        feeds = {name: encoded(x) for name, x in feeds.items()}
        job.append(
            {"document": document, "shard": [*shard], "feeds": feeds, "outputs": [*expected]}
        )
        ours.append((op, map(encoded, expected.values())))
    verdicts = [
        (op, all(map(same, outputs, theirs)), warns)
        for (op, outputs), theirs, warns in zip(ours, tfjs.run(SCRIPT, job), warned, strict=True)
        if theirs
    ]
    assert len(verdicts) > 0.85 * len(job)
    differing = {op for op, agrees, _ in verdicts if not agrees}
    warned_of = {op for op, _, warns in verdicts if warns}
    assert {"BiasAdd", "OneHot", "_FusedMatMul", "StaticRegexReplace"} <= warned_of <= differing
    rows = {
        str(row): {op for op in differing if any(fnmatchcase(op, pattern) for pattern in row)}
        for row in documented_rows()
    }
    assert differing - set().union(*rows.values()) == set(), "not in the table"
    assert [row for row, ops in rows.items() if not ops] == [], "no case shows a difference"
