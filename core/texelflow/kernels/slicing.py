"""Kernels that cut tensors of any dtype apart, or join them."""

import itertools

from texelflow._base.kernel import Kernel, Trait
from texelflow._base.spec import Shape, Spec, normalize_axes, normalize_axis, same_dtype, splice


def as_slice(taken: range) -> slice:
    """A range of indices as a slice, in which a stop of -1 would count from the end."""
    return slice(taken.start, taken.stop if taken.stop >= 0 else None, taken.step)


class Slicing(Kernel, abstract=True):
    """Takes evenly spaced elements along each axis."""

    traits = Trait.MOVES

    def ranges(self, shape: Shape) -> list[range]:
        """The indices taken along each input axis. The output may add or drop axes of length 1."""
        raise NotImplementedError

    def infer(self, x: Spec) -> Spec:
        return x.with_shape(map(len, self.ranges(x.shape)))


class Slice(Slicing):
    """A box. Missing `begin` entries are 0; missing `size` entries, like -1, run to the end."""

    begin: int | tuple[int, ...]
    size: int | tuple[int, ...] | None = None

    def ranges(self, shape: Shape) -> list[range]:
        begin = (self.begin,) if isinstance(self.begin, int) else self.begin
        size = (self.size,) if isinstance(self.size, int) else self.size or ()
        if max(len(begin), len(size)) > len(shape):
            raise ValueError(f"begin {list(begin)} or size {list(size)} has too many entries")
        ranges = []
        for length, start, count in itertools.zip_longest(shape, begin, size):
            start = start or 0
            stop = length if count in (None, -1) else start + count
            if not 0 <= start <= stop <= length:
                raise ValueError(f"begin {list(begin)} and size {list(size)} leave the tensor")
            ranges.append(range(start, stop))
        return ranges


class Reverse(Slicing):
    """Reverses the given axes, or all of them."""

    dims: int | tuple[int, ...] | None = None

    def ranges(self, shape: Shape) -> list[range]:
        axes = normalize_axes(self.dims, len(shape))
        return [range(n)[:: -1 if axis in axes else 1] for axis, n in enumerate(shape)]


class StridedSlice(Slicing):
    """NumPy's basic indexing. Bit i of a mask makes entry i open-ended, `...`, None or an int.

    A backend need not read the masks. It takes the indices in `ranges` along each axis, and
    reshapes the result to what `infer` gives.
    """

    begin: tuple[int, ...]
    end: tuple[int, ...]
    strides: tuple[int, ...] | None = None
    begin_mask: int = 0
    end_mask: int = 0
    ellipsis_mask: int = 0
    new_axis_mask: int = 0
    shrink_axis_mask: int = 0

    def ranges(self, shape: Shape) -> list[range]:
        return self._resolve(shape)[0]

    def infer(self, x: Spec) -> Spec:
        return x.with_shape(self._resolve(x.shape)[1])

    def _resolve(self, shape: Shape) -> tuple[list[range], list[int]]:
        ranges: list[range] = []
        lengths = []
        for entry in self._entries(len(shape)):
            if entry is None:
                lengths.append(1)
                continue
            length = shape[len(ranges)]
            if isinstance(entry, slice):
                ranges.append(range(length)[entry])
                lengths.append(len(ranges[-1]))
            elif -length <= entry < length:
                ranges.append(range(entry % length, entry % length + 1))
            else:
                raise IndexError(f"index {entry} is outside axis {len(ranges)} of length {length}")
        return ranges, lengths

    def _entries(self, ndim: int) -> list[slice | int | None]:
        """The index as NumPy would take it, with the ellipsis spelled out."""
        strides = (1,) * len(self.begin) if self.strides is None else self.strides
        if not len(self.begin) == len(self.end) == len(strides) or 0 in strides:
            raise ValueError("begin, end and strides must have one length, and no stride may be 0")
        entries: list[slice | int | None] = []
        ellipses = []
        for i, (begin, end, stride) in enumerate(zip(self.begin, self.end, strides, strict=True)):
            if self.ellipsis_mask >> i & 1:
                ellipses.append(len(entries))
            elif self.new_axis_mask >> i & 1:
                entries.append(None)
            elif self.shrink_axis_mask >> i & 1:
                entries.append(begin)
            else:
                start = None if self.begin_mask >> i & 1 else begin
                entries.append(slice(start, None if self.end_mask >> i & 1 else end, stride))
        missing = ndim - sum(entry is not None for entry in entries)
        if missing < 0 or len(ellipses) > 1:
            raise IndexError(f"an index takes at most {ndim} axes here, and at most one ellipsis")
        at = ellipses[0] if ellipses else len(entries)
        return [*entries[:at], *[slice(None)] * missing, *entries[at:]]


class Concat(Kernel):
    """Joins tensors along an existing axis. There may be any number, and some may be empty."""

    traits = Trait.COPIES | Trait.MOVES
    inputs = ("tensors[]",)

    axis: int = 0

    def infer(self, first: Spec, *others: Spec) -> Spec:
        same_dtype(first, *others)
        axis = normalize_axis(self.axis, first.ndim)
        for other in others:
            if other.ndim != first.ndim or splice(other.shape, axis) != splice(first.shape, axis):
                raise ValueError(f"{first} and {other} may differ only along axis {axis}")
        total = sum(x.shape[axis] for x in (first, *others))
        return first.with_shape(splice(first.shape, axis, total))


class Pack(Kernel):
    """Stacks tensors of one shape along a new axis."""

    traits = Trait.MOVES
    inputs = ("tensors[]",)

    axis: int = 0

    def infer(self, first: Spec, *others: Spec) -> Spec:
        same_dtype(first, *others)
        if any(other.shape != first.shape for other in others):
            raise ValueError("all tensors must have one shape")
        axis = normalize_axis(self.axis, first.ndim + 1)
        return first.with_shape((*first.shape[:axis], len(others) + 1, *first.shape[axis:]))


class Unpack(Kernel):
    """One tensor for each index along an axis, which is dropped."""

    traits = Trait.MOVES
    inputs = ("value",)
    several_outputs = True

    axis: int = 0

    def infer(self, value: Spec) -> tuple[Spec, ...]:
        axis = normalize_axis(self.axis, value.ndim)
        return (value.with_shape(splice(value.shape, axis)),) * value.shape[axis]


class SplitV(Kernel):
    """Cuts an axis into a number of equal parts, or into given sizes of which one may be -1."""

    traits = Trait.MOVES
    several_outputs = True

    num_or_size_splits: int | tuple[int, ...]
    axis: int = 0

    def sizes(self, length: int) -> Shape:
        sizes = self.num_or_size_splits
        if isinstance(sizes, int):
            if sizes < 1 or length % sizes:
                raise ValueError(
                    f"an axis of length {length} does not split into {sizes} equal parts"
                )
            return (length // sizes,) * sizes
        if sizes.count(-1) == 1:
            sizes = splice(sizes, sizes.index(-1), length - sum(sizes) - 1)
        if min(sizes, default=-1) < 0 or sum(sizes) != length:
            raise ValueError(f"sizes {self.num_or_size_splits} do not add up to {length}")
        return sizes

    def infer(self, x: Spec) -> tuple[Spec, ...]:
        axis = normalize_axis(self.axis, x.ndim)
        return tuple(x.with_shape(splice(x.shape, axis, n)) for n in self.sizes(x.shape[axis]))
