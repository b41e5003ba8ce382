"""The examples on text, with models of a few words that are built here."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from conftest import ROOT
from onnx_builder import node, proto

WORDS = ["</s>", "cat", "kitten", "tax"]
IDS = ("int64", ["batch", "length"])


@pytest.fixture
def run(tmp_path):
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "</s>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "words.json"))

    def example(name, model, *words):
        onnx.save(model, tmp_path / "m.onnx")
        command = [sys.executable, ROOT / "examples" / name, *words, "--backend", "cpu"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    return example


def test_sentences_are_ranked_without_their_padding(run):
    table = np.float32([[9, 9], [1, 0], [0.8, 0.6], [0, 1]])
    model = proto([node("Gather", "table input_ids")], {"input_ids": IDS}, weights={"table": table})
    files = "--model", "m.onnx", "--tokenizer", "words.json"
    words = run("sentence_similarity.py", model, "cat", "tax tax", "kitten", *files)
    assert words == ["cat", "0.80", "kitten", "0.00", "tax", "tax"]


def test_text_is_generated_from_the_cache(run):
    """The next word's number is the sum of all so far, modulo 4."""
    nodes = [
        node("Unsqueeze", "input_ids axes", "new"),
        node("Concat", "past new", "present", axis=2),
        node("ReduceSum", "present inner", "total", keepdims=0),
        node("Mod", "total four", "next"),
        node("OneHot", "next four levels", "logits"),
    ]
    weights = {"axes": np.int64([1, 3]), "inner": np.int64([2, 3]), "four": np.int64(4)}
    inputs = {"input_ids": IDS, "past": ("int64", ["batch", 1, "old", 1])}
    model = proto(nodes, inputs, "logits present", weights | {"levels": np.float32([0, 1])})
    words = run("generate_text.py", model, "m.onnx", "words.json", "cat kitten")
    assert words == ["cat", "kitten", "tax", "kitten"]
