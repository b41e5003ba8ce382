"""No text from a file steers the terminal or forges a line, in output, warnings or errors."""

import json
import os
import warnings

import numpy as np
import pytest

import texelflow as tx
from test_damaged_files import convnet, fields_of, loops, recurrent, trained
from texelflow._cli.main import main
from texelflow.extend import KERNELS, save_case

MARK = "\x1b[2J\x9b\u202e\r\nForged"
#: Windows allows no character below a space in the name of a file.
FILE = "\x9b\u202eForged" if os.name == "nt" else MARK


def leaks(text):
    return [line for line in text.split("\n") if not line.isprintable() or line[:6] == "Forged"]


def variants(text, rename):
    """The document with each of its fields marked or removed in turn, and its names all marked."""
    for name in rename:
        text = text.replace(f'"{name}', json.dumps(MARK + name)[:-1])
    yield text
    for holder, key in list(fields_of(document := json.loads(text))):
        value = holder[key]
        for other in [None, *([value + MARK] if isinstance(value, str) else [MARK])]:
            holder[key] = other
            yield json.dumps(document)
        holder[key] = value
        if isinstance(holder, dict):
            holder[key + MARK] = holder.pop(key)
            yield json.dumps(document)
            holder[key] = holder.pop(key + MARK)


@pytest.mark.parametrize("make", [convnet, loops, trained, recurrent])
def test_whatever_a_model_says(make, tmp_path, capsys):
    x, file = make(tmp_path), tmp_path / "model.json"
    model = tx.load_model(tmp_path)
    names = [] if isinstance(model, tx.GraphModel) else [x.name for x in (model, *model.layers)]
    said = []
    for text in variants(file.read_text(), names):
        file.write_text(text)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                model = tx.load_model(tmp_path)
                model.max_iterations = 9
                model.summary()
                model.predict(x)
                if make is trained:
                    model._require_compiled()
            except (ValueError, TypeError, RuntimeError, IndexError) as error:
                said.append(str(error))
        said += [str(warning.message) for warning in caught]
    said.append(capsys.readouterr().out)
    assert "\\x1b[2J" in "".join(said)
    assert [text for text in said if leaks(text)] == []


def test_training_and_the_commands(webgl, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    x = tx.Input((2,), name="x" + MARK)
    heads = [tx.layers.Dense(1, name=name + MARK)(x) for name in "ab"]
    (model := tx.Model(x, heads, name=MARK)).compile(tx.optimizers.SGD(0), "mse")
    stop = tx.callbacks.EarlyStopping(f"a{MARK}_loss", verbose=1)
    keep = tx.callbacks.ModelCheckpoint(FILE, verbose=1)
    data = np.ones((2, 2)), [np.ones((2, 1))] * 2
    model.fit(*data, epochs=2, verbose=2, callbacks=[stop, keep])
    model.evaluate(*data, verbose=1)
    with tx.profile() as profile:
        model(data[0])
    print(profile, model, model.weights[0])
    save_case(FILE + ".jsonl", KERNELS["Neg"](), [1.0], [1.0], id=MARK)
    (tmp_path / (FILE + ".npy")).write_text("damaged")
    for *command, status in (
        ["inspect", FILE, 0],
        ["inspect", FILE + "gone", 2],
        ["run", FILE, "-b", "cpu", 0],
        ["run", FILE, "--input", FILE + ".npy", 2],
        ["compare", FILE, "-b", "webgl", 0],
        ["conformance", "-b", "cpu", "--in-process", "--cases", FILE + ".jsonl", 1],
        ["conformance", "-b", "cpu", "--cases", FILE + ".npy", 2],
    ):
        assert main(command) == status
    assert leaks("".join(capsys.readouterr())) == []
