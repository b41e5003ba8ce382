"""Pins the public names, signatures and flags, which every later release has to keep working."""

import pytest

import texelflow as tx
import update_lists
from public_surface import is_ours, lost, surface
from update_lists import EVERY_OP, PINNED


def test_the_public_surface_is_the_pinned_one():
    found, pinned = set(surface()), set(PINNED.read_text("utf-8").splitlines())
    assert lost(pinned, found) == [], "removed or changed"
    assert sorted(found - pinned) == [], "added; run python scripts/update_lists.py"


def test_a_signature_may_gain_options_and_nothing_else():
    for grown in ("f(a, b=1, c=None)", "f(a, b=1, *, c=2, d='')"):
        assert lost(["f(a, b=1)"], [grown]) == []
    for broken in ("f(a, b=2)", "f(a, b=12, c=1)", "f(a, b=1, *, c)", "f(a, c=0, b=1)", "f(a)"):
        assert lost(["f(a, b=1)"], [broken]) == ["f(a, b=1)"]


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
