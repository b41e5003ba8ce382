"""Pins the public names, signatures and flags, which every later release has to keep working.

After a deliberate addition: python tests/test_public_surface.py
"""

import argparse
import importlib
import inspect
import re
from pathlib import Path

import texelflow as tx
from texelflow._attributes import declared_attributes
from texelflow._cli.main import _parser
from texelflow.extend import KERNELS

PINNED = Path(__file__).with_name("public_surface.txt")


class Shown(str):
    __repr__ = str.__str__


def signature(function):
    """Without annotations, whose spelling depends on the versions of Python and numpy."""
    parameters = [
        p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else default(p))
        for p in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(parameters))


def default(parameter):
    return Shown(re.sub(r"<.*>", "...", repr(parameter.default)))


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("texelflow")


def class_lines(path, cls):
    constructible = inspect.isfunction(cls.__init__) and cls is not tx.Tensor
    yield path + (signature(cls.__init__) if constructible else "")
    for name, member in inspect.getmembers_static(cls):
        owner = next(base for base in cls.__mro__ if name in vars(base))
        inherited = owner is not cls and owner.__name__ in ("Layer", "Weighted", "Configurable")
        if name.startswith("_") or not is_ours(owner) or (inherited and cls.__name__ != "Layer"):
            continue
        if inspect.isfunction(member) or isinstance(member, property):
            yield f"{path}.{name}{signature(member) if inspect.isfunction(member) else ''}"


def module_lines(module):
    names = getattr(module, "__all__", None) or [n for n in dir(module) if not n.startswith("_")]
    for name in sorted(names):
        path, thing = f"{module.__name__}.{name}", getattr(module, name)
        if inspect.ismodule(thing):
            yield from [path] if name == "kernels" else module_lines(thing)
        elif inspect.isclass(thing) and is_ours(thing):
            yield from class_lines(path, thing)
        else:
            yield path + (signature(thing) if inspect.isfunction(thing) else "")


def surface():
    yield from module_lines(tx)
    yield from module_lines(importlib.import_module("texelflow_conformance"))
    for name, kind in sorted(KERNELS.items()):
        if kind.__module__.startswith("texelflow."):
            attributes = ", ".join(declared_attributes(kind))
            inputs = ", ".join(kind.inputs)
            yield f"kernel {name} in {kind.__module__}: {inputs}; {attributes}".strip()
    [commands] = [a for a in _parser()._actions if isinstance(a, argparse._SubParsersAction)]
    for name, command in commands.choices.items():
        flags = [
            flag for action in command._actions for flag in action.option_strings or [action.dest]
        ]
        yield f"command {name}: {' '.join(flags)}"


def test_the_public_surface_is_the_pinned_one():
    found, pinned = set(surface()), set(PINNED.read_text("utf-8").splitlines())
    assert sorted(pinned - found) == [], "removed or changed"
    assert sorted(found - pinned) == [], "added"


def test_every_public_function_and_class_has_a_docstring():
    public = [getattr(tx, name) for name in dir(tx) if not name.startswith("_")]
    assert [thing for thing in public if is_ours(thing) and not thing.__doc__] == []


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in surface()), "utf-8")
