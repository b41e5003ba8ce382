"""Where each element of a tensor lies in a texture. docs/architecture.md gives the reasons.

A tensor is seen as (planes, rows, columns): its last two axes, and all before them as one. A texel
holds `lanes` neighbouring columns. A tile is `tile` neighbouring rows, which lie at one position in
the layers of an array texture, so that one fragment can write them all. Each plane starts a new
tile, unless the layout is `gapless`. Positions are numbered by (tile, texel), and that sequence is
folded into rows of the texture. Its last texel is never part of a tensor, and stays zero.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from texelflow.extend import NUMPY_DTYPES, Array, DType, Shape, Spec
from texelflow_webgl._ir.target import Target

#: Shaders number elements and texels with int32, and need a bit to spare.
MAX_ELEMENTS = 2**30
#: An array of more elements is uploaded without a padded copy of the whole.
_WORTH_NO_COPY = 2**16


class Format(NamedTuple):
    """All that tells one pooled texture from another."""

    width: int
    height: int
    layers: int
    lanes: int
    integer: bool
    #: What it holds in place of 32 bits, if anything: "f2", "i1" or "u1". No draw writes those.
    small: str = ""

    @property
    def nbytes(self) -> int:
        return self.width * self.height * self.layers * self.lanes * self.element.itemsize

    @property
    def shape(self) -> Shape:
        """That of its texels as an array."""
        return self.layers, self.height, self.width, self.lanes

    @property
    def element(self) -> np.dtype[Any]:
        return np.dtype(self.small or ("i4" if self.integer else "f4"))


#: Whether each dtype that a texture can hold lies in int32. Core builds the others from these.
_IN_INTEGERS: dict[DType, bool] = {"bool": True, "int32": True, "float32": False}
_PARTS: dict[DType, DType] = {"complex64": "float32"}


def in_integers(dtype: DType) -> bool:
    if dtype not in _IN_INTEGERS:
        raise TypeError(f"a texture holds one of {list(_IN_INTEGERS)}, not {dtype}")
    return _IN_INTEGERS[dtype]


def real_spec(spec: Spec) -> Spec:
    """What is stored for a spec: a complex tensor is its two parts along a new first axis."""
    return Spec((2, *spec.shape), _PARTS[spec.dtype]) if spec.dtype in _PARTS else spec


def three_axes(shape: Shape) -> tuple[int, int, int]:
    padded = (1, 1, *shape)
    return math.prod(padded[:-2]), padded[-2], padded[-1]


def ceil_div(n: int, d: int) -> int:
    return -(-n // d)


class Coding(NamedTuple):
    """Of a quantised weight: the bits of a code, and the rows and columns that share a scale."""

    bits: int
    down: int
    across: int


class Layout(NamedTuple):
    planes: int
    rows: int
    columns: int
    lanes: int
    tile: int = 1
    gapless: bool = False
    #: As in `Format`.
    small: str = ""
    #: With this, the texture holds `words` in place of the elements.
    coding: Coding | None = None

    @property
    def texels(self) -> int:
        """In a row."""
        return ceil_div(self.columns, self.lanes)

    @property
    def pitch(self) -> int:
        """The rows from the start of one plane to that of the next."""
        return self.rows if self.gapless else ceil_div(self.rows, self.tile) * self.tile

    @property
    def tiles(self) -> int:
        return ceil_div(self.planes * self.pitch, self.tile)

    @property
    def positions(self) -> int:
        return self.tiles * self.texels

    @property
    def code_positions(self) -> int:
        assert self.coding
        return ceil_div(self.planes * self.rows, 32 // self.coding.bits) * self.texels

    @property
    def groups_across(self) -> int:
        """The groups in a row, where those of a texel's columns count as one."""
        assert self.coding
        return ceil_div(self.columns, max(self.coding.across, self.lanes))

    @property
    def words(self) -> "Layout":
        """Of the integers that quantized.py describes."""
        assert self.coding
        groups = ceil_div(self.planes * self.rows, self.coding.down) * self.groups_across
        pairs = groups if self.coding.across == 1 else ceil_div(groups, self.lanes)
        return Layout(1, self.code_positions + 2 * pairs, self.lanes, self.lanes)

    def viewed_as(self, shape: Shape) -> "Layout | None":
        """The layout of the same texture for another shape, if no element has to move."""
        gapless = self.pitch == self.rows or self.planes == 1
        planes, rows, columns = three_axes(shape)
        runs_on = gapless and rows % self.tile > 0
        view = Layout(
            planes, rows, columns, self.lanes, self.tile, runs_on, self.small, self.coding
        )
        if self.coding:
            fits = columns == self.columns
        elif columns == self.columns:
            fits = gapless or rows == self.rows
        else:
            fits = self.tile == 1 and columns % self.lanes == self.columns % self.lanes == 0
        return view if fits or not self.positions else None

    @functools.lru_cache(maxsize=4096)  # noqa: B019 (layouts are plain values)
    def format(self, dtype: DType, target: Target) -> Format:
        if self.coding:
            return self.words.format("int32", target)
        size = _folded(self.positions + 1, target.max_side, target.narrow)
        if size is None or self.positions * self.tile * self.lanes > MAX_ELEMENTS:
            limit = min(MAX_ELEMENTS, target.max_side**2 * self.lanes)
            raise MemoryError(
                f"a tensor of {self.planes} x {self.rows} x {self.columns} elements does not fit "
                f"in a texture, which holds {limit} with padding; split it, or use cpu"
            )
        return Format(*size, self.tile, self.lanes, in_integers(dtype), self.small)

    def pack(self, array: Array, format: Format) -> list[Array]:
        """The texture rows that hold an array, untiled, with zeros for padding, in 1 or 2 parts."""
        height, length = ceil_div(self.positions, format.width), format.width * self.lanes
        if array.size == self.positions * self.lanes and array.dtype == format.element:
            whole, rest = divmod(array.size, length)
            if not rest:
                return [array.reshape(height, length)]
            if array.size > _WORTH_NO_COPY:
                rows, last = np.split(array.reshape(-1), [whole * length])
                return [rows.reshape(whole, length), np.pad(last, (0, length - rest))[None]]
        texels, count = np.empty(height * length, format.element), self.planes * self.rows
        texels[(used := self.positions * self.lanes) :] = 0
        values = np.ascontiguousarray(array, format.element).reshape(count, self.columns)
        _pad_rows(values, texels[:used].reshape(count, self.texels * self.lanes))
        return [texels.reshape(height, length)]

    def unpack(self, layers: Array, dtype: DType) -> Array:
        """The elements in a whole texture, as (planes, rows, columns)."""
        if not self.positions:
            return np.empty(self[:3], NUMPY_DTYPES[dtype])
        item = layers.itemsize
        # Whole rows as items, since numpy pays for each run that it copies.
        strides = self.texels * self.lanes * item, layers.nbytes // self.tile
        tiles = np.ndarray((self.tiles, self.tile), f"V{self.columns * item}", layers, 0, strides)
        rows = tiles.reshape(-1)[: self.planes * self.pitch].reshape(self.planes, self.pitch)
        values = np.ascontiguousarray(rows[:, : self.rows, None]).view(layers.dtype)
        return values.astype(NUMPY_DTYPES[dtype], copy=False)


def _pad_rows(values: Array, padded: Array) -> None:
    """numpy pays for each run that it copies, so a row moves as one item, with what follows it."""
    (count, columns), width = values.shape, padded.shape[1]
    inner = max(0, count - 3) if 1 < columns < width and count > 64 else 0
    if inner:
        row = f"V{width * values.itemsize}"
        padded.view(row)[:inner, 0] = np.ndarray(inner, row, values, 0, values.strides[:1])
    padded[inner:, :columns] = values[inner:]
    for column in range(columns, width):
        padded[:, column] = 0


def _folded(positions: int, max_side: int, narrow: bool) -> tuple[int, int] | None:
    """The width and height of a texture for this many positions, or None if there is none."""
    # A power of two, so that folding is a shift. Rasterisers shade blocks a few pixels high, and
    # software ones share out squares 64 wide, so all but the smallest tensors span two.
    if narrow and positions >= 400:
        width, slenderness = 16 if positions >= 2**15 else 8 if positions >= 2**13 else 4, max_side
    else:
        width = 128 if positions >= 160 else 1 << max(2, (positions // 4).bit_length() - 1)
        slenderness = 4
    while ceil_div(positions, width) >= min(max_side, slenderness * width) and width < max_side:
        width *= 2
    height = ceil_div(positions, width)
    if height > max_side:
        return None
    # Few distinct heights, so that the pool finds matches. None is a power of two, since llvmpipe
    # compiles a program again for each mix of inputs that are and are not.
    step = 1 << max(0, height.bit_length() - 4)
    return width, min(max_side, max(3, ceil_div(height, step) * step | 1))
