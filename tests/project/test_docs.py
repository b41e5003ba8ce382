"""The manual's Python runs, and its links lead somewhere."""

import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError

from conftest import ROOT
from graph_builder import small_convnet
from keras_files import layer, members, sequential, start, zipped
from onnx_builder import node, proto
from texelflow import extend

README = ROOT / "README.md"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("benchmarks/*.md")])


def python_in(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M))


def printed_by(page, folder):
    (folder / "page.py").write_text(python_in(page), "utf-8")
    run = subprocess.run([sys.executable, "page.py"], cwd=folder, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout


@pytest.mark.parametrize(
    "page", [page for page in PAGES if python_in(page) and page != README], ids=lambda p: p.name
)
def test_a_pages_code_runs_from_top_to_bottom(page, tmp_path, webgl):
    graph, output = small_convnet()
    graph.save(tmp_path, [output])  # The model.json that pages load.
    relu = proto([node("Relu", "x")], {"x": ("float32", ["batch", 3])})
    onnx.save(relu, tmp_path / "model.onnx")
    dense = sequential("m", start("x", 2), layer("Dense", "d", units=1, use_bias=False))
    zipped(tmp_path / "model.keras", members(dense, {"layers/dense": [np.ones((2, 1), "f4")]}))
    printed_by(page, tmp_path)


def test_the_readmes_program_prints_what_it_shows(tmp_path, webgl):
    try:
        hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except LocalEntryNotFoundError:
        pytest.skip("the model hub cannot be reached")
    assert f"```text\n{printed_by(README, tmp_path)}```" in README.read_text("utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = README.read_text("utf-8")
    assert [
        page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme
    ] == []


def test_every_name_for_backend_authors_is_explained():
    page = (ROOT / "docs" / "writing-a-backend.md").read_text("utf-8")
    assert [name for name in extend.__all__ if f"`{name}`" not in page] == []
