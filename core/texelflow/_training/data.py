"""A caller's data: checked on the host, left where it is, and cut into batches of tensors."""

import copy
import functools
import itertools
import numbers
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from texelflow._base.dtypes import DOUBLES, DType
from texelflow._base.fields import number_in, whole_number
from texelflow._base.spec import Array
from texelflow._base.tree import flatten
from texelflow._graphs.tensor_info import TensorInfo, match_inputs
from texelflow._runtime.operators import Operand
from texelflow._runtime.tensor import Tensor, as_tensor, from_host
from texelflow._training.objective import Objective, per_output
from texelflow.layers._coded import Coded
from texelflow.layers._symbols import Symbol, fits, fitted_shape

_BATCH_SIZE = 32


class Batch(NamedTuple):
    inputs: list[Tensor]
    labels: list[Tensor | None]
    weights: list[Tensor | None]


class _Unconverted(TensorInfo):
    """Takes a value as it is, so that a large array is copied only a batch at a time."""

    def _accept(self, value: Any) -> Any:
        array = value if isinstance(value, Operand) else np.asarray(value)
        wanted = (None,) * max(array.ndim, 1) if self.shape is None else self.shape
        if not fits(array.shape, wanted):
            hint = "; add a first axis for the samples" if array.ndim == len(wanted) - 1 else ""
            raise ValueError(f"the input {self.name!r} must be {self}, got {array.shape}{hint}")
        return (
            array if array.ndim == len(wanted) else array.reshape(fitted_shape(array.shape, wanted))
        )


def input_arrays(infos: Sequence[TensorInfo], x: Any) -> list[Any]:
    arrays = match_inputs([_Unconverted(*info) for info in infos], x)
    if len({len(array) for array in arrays}) > 1:
        raise ValueError(f"the inputs differ in their numbers of samples: {list(map(len, arrays))}")
    return arrays


def coded_inputs(model: Coded, x: Any) -> list[Any]:
    """The arrays for a subclassed model, which learns from them what it takes and gives."""
    known = flatten(model._example)[0] if model._example is not None else []
    nested: Callable[[Sequence[Any]], Any]
    if known:
        nested = model._nested
        arrays = input_arrays([TensorInfo(info.name, None, None) for info in model.inputs], x)
        pairs = zip(arrays, known, strict=True)
        arrays = [
            a.reshape(fitted_shape(a.shape, s.shape)) if a.ndim != s.ndim else a for a, s in pairs
        ]
    elif isinstance(x, Mapping):
        nested = functools.partial(_by_key, list(x))
        arrays = input_arrays([TensorInfo(key, None, None) for key in x], x)
    elif isinstance(x, list | tuple) and x and all(getattr(a, "shape", ()) for a in x):
        nested = list
        arrays = input_arrays([TensorInfo(f"input_{i + 1}", None, None) for i in range(len(x))], x)
    else:
        nested = operator.itemgetter(0)
        [array] = input_arrays([TensorInfo("input_1", None, None)], x)
        is_one_feature = array.ndim == 1 and not _takes_vector(model, array)
        arrays = [array.reshape(-1, 1) if is_one_feature else array]
    batch = known[0].shape[0] if known else None
    given = [Symbol((batch, *a.shape[1:]), as_tensor(a[:1]).spec.dtype) for a in arrays]
    if not model._fits(given):
        model._meet(nested(given))
    return arrays


def _takes_vector(model: Coded, array: Any) -> bool:
    """Tried on a copy, since a layer such as Dense would take the samples for its features."""
    try:
        copy.deepcopy(model)._meet(Symbol((None,), as_tensor(array[:1]).spec.dtype))
    except (ValueError, IndexError):
        return False
    return True


def _by_key(keys: Sequence[str], values: Sequence[Any]) -> dict[str, Any]:
    return dict(zip(keys, values, strict=True))


def _output_arrays(given: Any, names: list[str], count: int, what: str) -> list[Array | None]:
    if len(names) == 1 and isinstance(given, list | tuple):
        wrapped = len(given) == 1 and getattr(given[0], "shape", ())[:1] == (count,)
        given = given if wrapped else [given]
    arrays = [None if item is None else np.asarray(item) for item in per_output(given, names, what)]
    for array in arrays:
        if array is not None and not np.can_cast(array.dtype, np.longdouble):
            raise TypeError(f"{what} must hold real numbers, not {array.dtype} values")
        if array is not None and array.shape[:1] != (count,):
            raise ValueError(f"x has {count} samples, but {what} has the shape {array.shape}")
    return arrays


@dataclass(frozen=True)
class Samples:
    """Arrays with one row per sample. Labels and weights have one entry per output."""

    infos: Sequence[TensorInfo]
    inputs: list[Any]
    labels: Sequence[Array | None] = ()
    weights: Sequence[Array | None] = ()

    def __len__(self) -> int:
        return len(self.inputs[0])

    def labelled(self, objective: Objective, y: Any, sample_weight: Any = None) -> "Samples":
        names = objective.names
        if not len(self):
            raise ValueError("x has no samples")
        if sum(bool(objective.measures(i)) for i in range(len(names))) > 1 and hasattr(y, "shape"):
            raise ValueError(f"the model has the outputs {names}; pass y as a list or a dict")
        labels = _output_arrays(y, names, len(self), "y")
        for i, (name, array) in enumerate(zip(names, labels, strict=True)):
            for measure in objective.measures(i):
                if array is None:
                    raise ValueError(f"y has no labels for the output {name!r}")
                try:
                    measure._check(array, (len(self), *objective.shapes[i][1:]))
                except ValueError as error:
                    raise ValueError(f"for the output {name!r}, {error}") from None
        weights = _output_arrays(sample_weight, names, len(self), "sample_weight")
        if not all(array is None or np.isfinite(array).all() for array in weights):
            raise ValueError("sample_weight must be finite")
        return replace(self, labels=labels, weights=weights)

    def class_weighted(
        self, objective: Objective, by_class: Mapping[int, float] | None
    ) -> "Samples":
        """Multiply each sample's weight by that of its class. Classes left out weigh 1."""
        if by_class is None:
            return self
        if len(self.labels) != 1 or not isinstance(by_class, Mapping):
            raise ValueError("class_weight is a dict by class number, for a model with one output")
        labels, output = np.asarray(self.labels[0]), objective.shapes[0]
        if labels.ndim == len(output) > 1:
            labels = labels.argmax(-1) if labels.shape[-1] > 1 else labels[..., 0]
        table = np.ones(max(output[-1] or 0, 2) if len(output) > 1 else 2, np.float32)
        for number, weight in by_class.items():
            if not isinstance(number, numbers.Real) or number not in range(len(table)):
                raise ValueError(
                    f"class_weight names {number!r}; classes are 0 to {len(table) - 1}"
                )
            table[int(number)] = number_in("[0, inf)", weight, "a class weight")
        if not np.isin(labels, range(-1, len(table))).all():
            raise ValueError("class_weight needs labels that are class numbers, or one-hot")
        weights = table[np.maximum(labels, 0).astype(int)]  # Hinge losses write -1 for class 0.
        given = self.weights[0]
        # Transposed, so that the first axes line up.
        return replace(self, weights=[weights if given is None else (weights.T * given.T).T])

    def rows(self, rows: slice | Array) -> "Samples":
        parts = (self.inputs, self.labels, self.weights)
        return Samples(self.infos, *([x if x is None else x[rows] for x in part] for part in parts))

    def on_host(self) -> "Samples":
        return replace(self, inputs=[np.asarray(x) for x in self.inputs])

    def batch(self) -> Batch:
        dtype: DType = "float64" if any(info.dtype in DOUBLES for info in self.infos) else "float32"
        return Batch(
            [info._accept(x) for info, x in zip(self.infos, self.inputs, strict=True)],
            [None if y is None else from_host(y, dtype) for y in self.labels],
            [None if w is None else from_host(w, dtype) for w in self.weights],
        )

    def batch_size(self, asked: int | None) -> int:
        """Checked against a model that takes only one size, as a stateful one does."""
        fixed = next((info.shape[0] for info in self.infos if info.shape and info.shape[0]), None)
        size = (fixed or _BATCH_SIZE) if asked is None else whole_number(asked, "batch_size")
        if fixed and (size != fixed or len(self) % fixed):
            raise ValueError(
                f"the model takes only batches of {fixed}, "
                f"not {len(self)} samples in batches of {size}"
            )
        return size

    def batches(self, size: int, order: Array | None = None, first: int = 0) -> Iterator[Batch]:
        """Every batch once, from the one numbered `first` round to the one before it."""
        if len(self) <= size:
            yield self.batch()
            return
        samples = self.on_host()
        starts = range(0, len(self), size)
        for start in (*starts[first:], *starts[:first]):
            rows = slice(start, start + size)
            yield samples.rows(rows if order is None else order[rows]).batch()


def is_stream(x: Any) -> bool:
    """Whether this gives batches one by one, as a generator or a data loader does."""
    if isinstance(x, list):
        return bool(x) and isinstance(x[0], tuple) and len(x[0]) > 1 and not np.isscalar(x[0][0])
    is_array = hasattr(x, "__array__") or isinstance(x, Mapping | tuple)
    return not is_array and (isinstance(x, Iterable) or hasattr(x, "__getitem__"))


def unpacked(item: Any, what: str) -> tuple[Any, Any, Any]:
    if not isinstance(item, tuple | list) or len(item) not in (2, 3):
        raise ValueError(f"{what} must be (x, y) or (x, y, sample_weight)")
    return item[0], item[1], item[2] if len(item) == 3 else None


class Stream:
    """Batches from an iterable, of which a pass takes all, or `steps` many."""

    def __init__(self, source: Iterable[Any], steps: int | None, goes_on: bool) -> None:
        """With `goes_on`, a pass of `steps` starts where the last one ended."""
        self._source = source
        self._steps = None if steps is None else whole_number(steps, "the number of steps")
        self._endless = self._repeated() if goes_on and steps else None
        self.length = self._steps or (len(source) if isinstance(source, Sized) else None)

    def _once(self) -> Iterator[Any]:
        count = 0
        for item in self._source:
            count += 1
            yield item
        if count < (1 if self._endless else self._steps or 1):
            raise ValueError(
                f"the batches ran out after {count}; pass a list or another iterable that can "
                "start again, or an endless generator, and no more steps than it has"
            )

    def _repeated(self) -> Iterator[Any]:
        while True:
            yield from self._once()

    def __iter__(self) -> Iterator[tuple[Any, Any, Any]]:
        items = itertools.islice(self._endless or self._once(), self._steps)
        return (unpacked(item, "each batch") for item in items)
