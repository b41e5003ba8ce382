import json
import shlex

import numpy as np
import pytest

from graph_builder import small_convnet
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
    status, text = run("compare", model, "-b", name, "--html", "page.html")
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


def test_mistakes_give_a_message_and_status_2(run, model):
    for arguments in (["missing.json"], [model, "-b", "cuda"], [model, "--input", "missing.npy"]):
        status, text = run("compare", *arguments)
        assert status == 2 and text.startswith("texelflow: ") and "Traceback" not in text
