"""Pins the public names, signatures and flags, which every later release has to keep working."""

import pytest

import texelflow as tx
import update_lists
from public_surface import is_ours, surface
from update_lists import EVERY_OP, PINNED


def test_the_public_surface_is_the_pinned_one():
    found, pinned = set(surface()), set(PINNED.read_text("utf-8").splitlines())
    assert sorted(pinned - found) == [], "removed or changed"
    assert sorted(found - pinned) == [], "added; run python scripts/update_lists.py"


def test_every_module_of_ops_is_imported():
    source = EVERY_OP.read_text("utf-8")
    lacking = source.replace("from texelflow._ops.lrn import *\n", "")
    assert lacking != source == update_lists.with_every_module(lacking)


def test_the_script_drops_no_pinned_line(tmp_path, monkeypatch):
    text = PINNED.read_text("utf-8") + "texelflow.gone(x)\n"
    (pinned := tmp_path / PINNED.name).write_text(text, "utf-8")
    monkeypatch.setattr(update_lists, "PINNED", pinned)
    with pytest.raises(SystemExit, match=r"texelflow\.gone"):
        update_lists.main()
    assert pinned.read_text("utf-8") == text


def test_every_public_function_and_class_has_a_docstring():
    public = [getattr(tx, name) for name in dir(tx) if not name.startswith("_")]
    assert [thing for thing in public if is_ours(thing) and not thing.__doc__] == []
