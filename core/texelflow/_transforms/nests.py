"""The arguments and results of `jit` and `grad`: taken apart, copied, and changed in place.

Unlike a plain tree, a nest opens dataclasses, keeps the types of dicts, and knows which of its
containers are one and the same.
"""

import operator
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from texelflow._base.frames import in_package
from texelflow._base.interrupts import Write, all_at_once
from texelflow._base.spec import Spec
from texelflow._base.tree import flatten
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.signature import attributes_of, is_hashable, value_key

#: None for a leaf, the number of a container that was met before, or a form and its children.
Structure = Hashable


class Form(NamedTuple):
    """A container without its children, which are its items and then its attributes."""

    kind: Any
    keys: tuple[Any, ...] = ()
    names: tuple[str, ...] = ()
    #: What `==` on the keys misses, such as 1 against 1.0, and a defaultdict's factory.
    marks: Hashable = None
    factory: Any = None
    #: Whether a dict's items serve as its attributes.
    mirrored: bool = False


#: A container, and the form and children that it is to have.
Edit = tuple[Any, Form, tuple[Any, ...]]

_TUPLE, _LIST, _NAMES = Form(tuple), Form(list), {str}


def _is_record(kind: type) -> bool:
    """Layers, optimizers and kernels are dataclasses too, but they are more than their fields."""
    return hasattr(kind, "__dataclass_fields__") and not any(
        in_package(base.__module__) for base in kind.__mro__
    )


def _holds_tensor(value: Any, within: tuple[int, ...] = ()) -> bool:
    return any(
        _holds_tensor(attributes_of(x), (*within, id(x)))
        if _is_record(type(x)) and id(x) not in within
        else isinstance(x, Tensor)
        for x in flatten(value)[0]
    )


def _is_container(node: Any, shared: bool, whole: bool) -> bool:
    if isinstance(node, tuple | list | dict):
        return not isinstance(node, Spec | Form)
    if not _is_record(type(node)):
        return False
    if not shared or not is_hashable(node):
        return True
    # To jit, a hashable one is a setting or an object, and kept whole, unless it is about tensors.
    if whole:
        return False
    fields = attributes_of(node).values()
    if any(map(_is_host_data, fields)):
        return any(isinstance(x, Tensor) and x._traced for x in fields)
    return _holds_tensor(node)


def _is_host_data(value: Any) -> bool:
    """Such as a log. Only the first item is looked at, since it may be long."""
    if isinstance(value, Tensor):
        return value.spec.kind == "string"
    if not isinstance(value, list | dict):
        is_open = isinstance(value, tuple) or _is_record(type(value))
        return isinstance(value, np.generic) or not (is_open or is_hashable(value))
    items = value.values() if isinstance(value, dict) else value
    return not _holds_tensor(next(iter(items), None))


def _opened(node: Any) -> tuple[Form, Sequence[Any]]:
    kind = type(node)
    if kind is tuple or kind is list:
        return _TUPLE if kind is tuple else _LIST, node
    if isinstance(node, tuple):
        return Form(kind), node
    mirrored = getattr(node, "__dict__", None) is node if kind is not dict else False
    attributes = {} if kind is dict or mirrored else attributes_of(node)
    if not isinstance(node, dict):
        items = node if isinstance(node, list) else ()
        return Form(kind, (), tuple(attributes)), [*items, *attributes.values()]
    keys = tuple(node)
    marks = None if _NAMES.issuperset(map(type, keys)) else value_key(keys)
    factory = node.default_factory if isinstance(node, defaultdict) else None
    form = Form(kind, keys, tuple(attributes), marks, factory, mirrored)
    return form, [*node.values(), *attributes.values()]


def _filling(container: Any, form: Form, children: Sequence[Any]) -> list[Write]:
    """Goes past a subclass's own methods, which have had their say about these children."""
    count = len(children) - len(form.names)
    writes: list[Write] = []
    if isinstance(container, dict):
        base: Any = OrderedDict if isinstance(container, OrderedDict) else dict
        writes.append((base.clear, container))
        writes += [
            (base.__setitem__, container, *x) for x in zip(form.keys, children, strict=False)
        ]
    elif isinstance(container, list):
        writes.append((list.__setitem__, container, slice(None), children[:count]))
    named = zip(form.names, children[count:], strict=True)
    return writes + [(object.__setattr__, container, *pair) for pair in named]


def writes_for(edits: Iterable[Edit]) -> list[Write]:
    writes: list[Write] = []
    for container, form, children in edits:
        gone = set(_opened(container)[0].names) - set(form.names)
        writes += [(object.__delattr__, container, name) for name in gone]
        writes += _filling(container, form, children)
    return writes


class Nest:
    """Collects the leaves and the changeable containers of what is added to it.

    A container that is `known`, or met again, is only referred to by its number. Gradients want
    nothing `shared`: each mention counts as a container of its own. With `whole`, a dataclass that
    can be hashed is a leaf.
    """

    def __init__(
        self, known: Sequence[Any] = (), *, shared: bool = True, whole: bool = False
    ) -> None:
        self.leaves: list[Any] = []
        self.containers = list(known)
        self._numbers = dict(zip(map(id, known), range(len(known)), strict=True))
        self._shared, self._whole = shared, whole

    def add(self, node: Any) -> Structure:
        if id(node) in self._numbers:
            return self._numbers[id(node)]
        if type(node) is Tensor or not (
            type(node) in (tuple, dict) or _is_container(node, self._shared, self._whole)
        ):
            self.leaves.append(node)
            return None
        if not isinstance(node, tuple):
            if self._shared:
                self._numbers[id(node)] = len(self.containers)
            self.containers.append(node)
        form, children = _opened(node)
        return form, tuple(map(self.add, children))


def built(structure: Any, leaves: Iterator[Any], containers: list[Any]) -> Any:
    """Undoes `Nest.add`. `containers` starts as the known ones, and gains those that are made."""
    if structure is None:
        return next(leaves)
    if type(structure) is int:
        return containers[structure]
    form, shapes = structure
    kind = form.kind
    if issubclass(kind, tuple):
        children = [built(shape, leaves, containers) for shape in shapes]
        return kind(*children) if hasattr(kind, "_fields") else kind(children)
    # Without its constructor, which may check or convert what it is given.
    base: Any = dict if issubclass(kind, dict) else list if issubclass(kind, list) else object
    containers.append(node := base.__new__(kind))
    children = [built(shape, leaves, containers) for shape in shapes]
    if kind is list:
        node += children
    elif kind is dict:
        node.update(zip(form.keys, children, strict=True))
    else:
        if isinstance(node, defaultdict):
            node.default_factory = form.factory
        if form.mirrored:
            object.__setattr__(node, "__dict__", node)
        all_at_once(_filling(node, form, children))
    return node


def leaves_like(structure: Any, nest: Any) -> list[Any]:
    """The parts of `nest` that stand where an unshared `structure` has leaves."""
    if structure is None:
        return [nest]
    form, shapes = structure
    count = len(shapes) - len(form.names)
    if issubclass(form.kind, dict):
        expected = f"a dict with the keys {list(form.keys)}"
        fits = isinstance(nest, dict) and nest.keys() == set(form.keys)
        children = [nest[key] for key in form.keys] if fits else []
    elif issubclass(form.kind, tuple | list):
        expected, fits = f"{count} items", isinstance(nest, tuple | list) and len(nest) == count
        children = list(nest) if fits else []
    else:
        expected, fits, children = f"a {form.kind.__name__}", isinstance(nest, form.kind), []
    if not fits:
        raise ValueError(f"expected {expected}, got {type(nest).__name__}")
    children += [getattr(nest, name, None) for name in form.names]
    pairs = zip(shapes, children, strict=True)
    return [leaf for shape, child in pairs for leaf in leaves_like(shape, child)]


def in_attributes(structure: Any, inside: bool = False) -> list[bool]:
    """For each leaf of an unshared structure, whether it lies within a field of a dataclass."""
    if structure is None:
        return [inside]
    form, shapes = structure
    count = len(shapes) - len(form.names)
    return [x for i, shape in enumerate(shapes) for x in in_attributes(shape, inside or i >= count)]


class Copy:
    """A nest built anew around other leaves, which notices the changes that are made to it."""

    def __init__(self, structure: Structure, leaves: Iterable[Any]) -> None:
        self.containers: list[Any] = []
        self.value = built(structure, iter(leaves), self.containers)
        self._before = [(form, tuple(children)) for form, children in map(_opened, self.containers)]

    def edits(self) -> tuple[Edit, ...]:
        now = zip(self.containers, map(_opened, self.containers), self._before, strict=True)
        return tuple(
            (container, form, tuple(children))
            for container, (form, children), (old_form, old) in now
            if (form, len(children)) != (old_form, len(old))
            or not all(map(operator.is_, children, old))
        )


def call_with_leaves(
    function: Callable[[Any], Any], nest: Nest, structure: Structure, leaves: Sequence[Any]
) -> Any:
    """Call `function` on a nest with other leaves, and make its changes to the original too."""
    copy = Copy(structure, leaves)
    result = function(copy.value)
    if edits := copy.edits():
        originals = dict(zip(map(id, leaves), nest.leaves, strict=True))
        changes = Nest(copy.containers)
        shape = changes.add(edits)
        kept = (originals.get(id(leaf), leaf) for leaf in changes.leaves)
        all_at_once(writes_for(built(shape, kept, list(nest.containers))))
    return result
