"""A family of kernels stands under one file name in every package."""

import importlib.util

import pytest

from conftest import started
from texelflow.extend import DECOMPOSITIONS, GRADIENTS
from texelflow_conformance._entry import ENTRIES


def strays(package, registrations):
    """The built-in kernels whose function their family's module neither defines nor imports."""

    def at_home(kind, function):
        home = f"{package}.{kind.__module__.rpartition('.')[2]}"
        if importlib.util.find_spec(home) is None:
            return False
        held = vars(importlib.import_module(home)).values()
        return function.__module__ == home or any(value is function for value in held)

    ours = [pair for pair in registrations if pair[0].__module__.startswith("texelflow.kernels.")]
    assert ours
    return [kind.name for kind, function in ours if not at_home(kind, function)]


def registered(table):
    return [(kind, function) for kind, found in table._entries.items() for _, function in found]


# Simplifications are filed by their cause, such as complex numbers, and so are left out.
@pytest.mark.parametrize("table", [DECOMPOSITIONS, GRADIENTS])
def test_core(table):
    assert strays("texelflow._rules", registered(table)) == []


@pytest.mark.parametrize("name", ["cpu", "webgl"])
def test_backends(name):
    assert strays(f"texelflow_{name}._kernels", registered(started(name).kernels)) == []


def test_conformance_entries():
    entries = [(entry.kind, entry.examples) for entry in ENTRIES.values()]
    assert strays("texelflow_conformance._entries", entries) == []
