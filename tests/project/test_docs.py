"""The manual's Python runs, and its links lead somewhere."""

import re
import subprocess
import sys

import pytest

from conftest import ROOT
from graph_builder import small_convnet
from texelflow import extend

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("benchmarks/*.md")])


def python_in(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M))


@pytest.mark.parametrize("page", list(filter(python_in, PAGES)), ids=lambda page: page.name)
def test_a_pages_code_runs_from_top_to_bottom(page, tmp_path, webgl):
    if page.name != "README.md":  # A newcomer has no model yet.
        graph, output = small_convnet()
        graph.save(tmp_path, [output])  # The model.json that pages load.
    (tmp_path / "page.py").write_text(python_in(page), "utf-8")
    run = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [
        page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme
    ] == []


def test_every_name_for_backend_authors_is_explained():
    page = (ROOT / "docs" / "writing-a-backend.md").read_text("utf-8")
    assert [name for name in extend.__all__ if f"`{name}`" not in page] == []
