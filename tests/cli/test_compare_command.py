import json
import shlex

import numpy as np
import pytest

from graph_builder import GraphBuilder, shape_attr, small_convnet
from texelflow._cli.main import main
from wrapped import altered_cpu


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def run(*arguments):
        status, printed = main(list(arguments)), capsys.readouterr()
        return status, printed.out + printed.err

    return run


@pytest.fixture
def model(tmp_path):
    graph, output = small_convnet()
    return str(graph.save(tmp_path / "model", [output]))


def test_backends_agree_on_a_model(run, model, gpu):
    status, text = run("compare", model, "-b", gpu.name)
    assert status == 0
    assert f"{gpu.name}: agrees" in text and "probabilities" in text


def test_a_fault_is_named_saved_and_replayed(run, model, tmp_path):
    name = altered_cpu(lambda call, y: y[:, ::-1] if call.kernel.name == "BatchMatMul" else y)
    status, text = run("compare", model, "-b", name, "--html", "page.html", "--save-to", "a b")
    assert status == 1 and "BatchMatMul at logits" in text
    assert "BatchMatMul at logits" in (tmp_path / "page.html").read_text()
    replay = shlex.split(text.split("replay: texelflow ")[1])
    assert run(*replay)[0] == 1
    assert run(*(word.replace(name, "cpu") if word == name else word for word in replay))[0] == 0


def test_a_function_in_a_file(run, tmp_path):
    (tmp_path / "mine.py").write_text("def product(a, b, scale=2):\n    return a @ b * scale\n")
    np.savez("inputs.npz", b=np.ones((3, 4)), a=np.ones((2, 3)))
    status, text = run(
        "compare", "mine.py:product", "--input", "inputs.npz", "-b", altered_cpu(), "--json"
    )
    assert (status, json.loads(text)["outputs"]) == (0, {"output": "float32[2,4]"})
    assert run("compare", "mine.py:product") == (
        2,
        "texelflow: the function takes ['a', 'b']; give each with --input\n",
    )
    assert run("compare", "mine.py:other") == (
        2,
        "texelflow: mine.py defines no function named 'other'\n",
    )


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("def f(:", "mine.py: SyntaxError"),
        ("def f():\n    return {}['y']", "mine.py, line 2: KeyError: 'y'"),
        ("import sys\nsys.exit(0)", "mine.py, line 2: SystemExit"),
    ],
)
def test_a_broken_script_is_bad_input(run, tmp_path, script, message):
    (tmp_path / "mine.py").write_text(script)
    status, text = run("compare", "mine.py:f", "-b", altered_cpu())
    assert status == 2 and text.startswith(f"texelflow: {message}")


def test_what_a_script_prints_stays_out_of_the_json(run, tmp_path, capsys):
    (tmp_path / "mine.py").write_text("print('loading')\nf = lambda: print('running') or 1.0")
    assert main(["compare", "mine.py:f", "-b", altered_cpu(), "--json"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["ok"] and printed.err.startswith("loading\nrunning")


def test_a_model_gets_the_inputs_that_run_gives_it(run, tmp_path):
    graph = GraphBuilder()
    graph.op("Neg", graph.input("x", [1, None, None, 3]), name="y")
    entry = {"name": "x:0", "tensorShape": shape_attr([1, 2, 4, 3])["shape"]}
    graph.save(tmp_path, signature={"inputs": {"x": entry}})
    _, text = run("compare", ".", "-b", altered_cpu(), "--json")
    assert json.loads(text)["outputs"] == {"y": "float32[1,2,4,3]"}
