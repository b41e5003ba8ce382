"""The public names, signatures and flags, as the lines of tests/public_surface.txt."""

import argparse
import ast
import enum
import importlib
import inspect
import pkgutil
import re

import texelflow as tx
from texelflow._base.attributes import declared_attributes
from texelflow._cli.main import _parser
from texelflow.extend import KERNELS, Kernel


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
        member = member.__func__ if isinstance(member, classmethod | staticmethod) else member
        if inspect.isfunction(member) or isinstance(member, property):
            yield f"{path}.{name}{signature(member) if inspect.isfunction(member) else ''}"


def module_lines(module):
    names = getattr(module, "__all__", None) or [n for n in dir(module) if not n.startswith("_")]
    for name in sorted(names):
        path, thing = f"{module.__name__}.{name}", getattr(module, name)
        if inspect.ismodule(thing):
            yield from [path] if name == "kernels" else module_lines(thing)
        elif isinstance(thing, enum.EnumType):
            yield from (f"{path}.{member}" for member in thing.__members__)
        elif inspect.isclass(thing) and is_ours(thing):
            yield from class_lines(path, thing)
        else:
            yield path + (signature(thing) if inspect.isfunction(thing) else "")


def defined_in(module):
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef):
            yield node.name
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            yield (node.targets[0] if isinstance(node, ast.Assign) else node.target).id


def kernel_lines(path, kind):
    """Its bases count too, since a backend may register one of them to cover it."""
    bases = [base for base in kind.__mro__[1:-1] if not base.__name__.startswith("_")]
    attributes = declared_attributes(kind)
    if KERNELS.get(kind.name) is kind:
        shown = (f"{n}={getattr(kind, n)!r}" if hasattr(kind, n) else n for n in attributes)
        inputs = ", ".join(kind.inputs)
        yield f"kernel {kind.name} in {kind.__module__}: {inputs}; {', '.join(shown)}".strip()
    yield f"{path} is {', '.join(base.__name__ for base in bases)}"
    for name in sorted(members(kind).difference(attributes, *map(members, bases))):
        if not name.startswith("_"):
            member = inspect.unwrap(getattr(kind, name, None))
            yield f"{path}.{name}{signature(member) if inspect.isfunction(member) else ''}"


def members(cls):
    return {*dir(cls), *(name for base in cls.__mro__ for name in inspect.get_annotations(base))}


def family_lines(module):
    for name in sorted(n for n in defined_in(module) if not n.startswith("_")):
        path, thing = f"{module.__name__}.{name}", getattr(module, name)
        if inspect.isclass(thing) and issubclass(thing, Kernel):
            yield from kernel_lines(path, thing)
        elif inspect.isclass(thing) and is_ours(thing):
            yield from class_lines(path, thing)
            yield f"{path} has {', '.join(thing._fields)}"
        else:
            yield path + (signature(thing) if inspect.isfunction(thing) else "")


def surface():
    yield from module_lines(tx)
    yield from module_lines(importlib.import_module("texelflow.onnx.backend"))
    yield from module_lines(importlib.import_module("texelflow_conformance"))
    for family in pkgutil.iter_modules(tx.kernels.__path__):
        if not family.name.startswith("_"):
            yield from family_lines(importlib.import_module(f"texelflow.kernels.{family.name}"))
    [commands] = [a for a in _parser()._actions if isinstance(a, argparse._SubParsersAction)]
    for name, command in commands.choices.items():
        flags = [
            flag for action in command._actions for flag in action.option_strings or [action.dest]
        ]
        yield f"command {name}: {' '.join(flags)}"


def lost(pinned, lines):
    """The pinned lines that no longer hold. A signature or command holds if it has only grown."""

    def has_grown(old):
        if old.startswith("command "):
            return any(set(old.split()) <= set(line.split()) for line in lines)
        options = re.escape(old.removesuffix(")")) + r"((, |(?<=\())(\*, )?\w+=[^,()]*)+\)"
        return old.endswith(")") and any(re.fullmatch(options, line) for line in lines)

    return sorted(old for old in set(pinned).difference(lines) if not has_grown(old))
