"""A whole backend in 40 kernels. Each computes in float64 and rounds its result to float32.

Core builds every other kernel from these, or runs it on the host.
"""

import math

import numpy as np

from texelflow.extend import NUMPY_DTYPES, Backend, KernelTable, Spec
from texelflow.kernels import (
    binary,
    complex,
    create,
    gather,
    matmul,
    random,
    reduce,
    scan,
    scatter,
    shape,
    slicing,
    sort,
    unary,
)

table = KernelTable()
WIDE = {"f": np.float64, "c": np.complex128, "i": np.int64}


class Float64Backend(Backend):
    kernels = table

    def upload(self, array):
        return array

    def download(self, data, spec):
        return data.copy()

    def run(self, call, inputs):
        with np.errstate(all="ignore"):
            wide = [x.astype(WIDE.get(x.dtype.kind, x.dtype)) for x in inputs]
            results = call.function(call.kernel, *wide)
            results = results if call.kernel.several_outputs else [results]
            pairs = zip(results, call.outputs, strict=True)
            return [np.asarray(y).astype(NUMPY_DTYPES[spec.dtype]) for y, spec in pairs]

    def describe(self):
        return {"device": "this processor, in float64"}


def to_int32(x):
    return np.nan_to_num(np.trunc(x * 1.0)).clip(-(2**31), 2**31 - 1)


def floor_divide(a, b):
    if a.dtype.kind == "i":
        return a // b
    return to_int32(np.floor(np.where(abs(a / b) < 1, a / b, np.float32(a / b))))


def power(a, b):
    if a.dtype.kind == "f":
        return np.power(*np.broadcast_arrays(a, b))
    return a ** abs(b) * ((b >= 0) | (abs(a) == 1))


WITHOUT_ATTRIBUTES = {
    unary.Floor: np.floor,
    unary.Sqrt: np.sqrt,
    unary.Exp: np.exp,
    unary.Expm1: np.expm1,
    unary.Log: np.log,
    unary.Log1p: np.log1p,
    unary.Sin: np.sin,
    unary.Cos: np.cos,
    unary.Erf: np.vectorize(math.erf),
    binary.Add: np.add,
    binary.Sub: np.subtract,
    binary.Multiply: np.multiply,
    binary.RealDiv: np.divide,
    binary.FloorDiv: floor_divide,
    binary.Mod: np.mod,
    binary.Pow: power,
    binary.Atan2: np.arctan2,
    binary.Less: np.less,
    binary.Equal: np.equal,
    binary.BitwiseAnd: np.bitwise_and,
    binary.Select: np.where,
    complex.Complex: lambda *parts: np.stack(parts, -1).copy().view(np.complex128)[..., 0],
    complex.Real: np.real,
    complex.Imag: np.imag,
}


@table.register(*WITHOUT_ATTRIBUTES)
def plain(k, *inputs):
    return WITHOUT_ATTRIBUTES[type(k)](*inputs)


@table.register(unary.Cast)
def cast(k, x):
    return to_int32(x) if k.dtype == "int32" else x


@table.register(reduce.Sum, reduce.Prod, reduce.Max)
def reduction(k, x):
    return getattr(np, k.name.lower())(x, k.axes(x.ndim), keepdims=k.keep_dims)


@table.register(matmul.BatchMatMul)
def product(k, a, b):
    return (a.mT if k.transpose_a else a) @ (b.mT if k.transpose_b else b)


@table.register(shape.Reshape)
def reshape(k, x):
    return x.reshape(k.shape)


@table.register(shape.Transpose)
def transpose(k, x):
    return x.transpose(k.order(x.ndim))


@table.register(slicing.StridedSlice)
def strided_slice(k, x):
    return x[tuple(map(slicing.as_slice, k.ranges(x.shape)))].reshape(k.infer(Spec.of(x)).shape)


@table.register(slicing.Concat)
def concat(k, *tensors):
    return np.concatenate(tensors, k.axis)


@table.register(gather.GatherV2)
def take(k, x, indices):
    axis, batch = k.axes(x.shape, indices.shape)
    groups, length = math.prod(x.shape[:batch]), x.shape[axis]
    slices = x.reshape(
        groups, math.prod(x.shape[batch:axis]), length, math.prod(x.shape[axis + 1 :])
    )
    # Indices that a backend computed may be out of range. They pick an added slice of zeros.
    slices = np.pad(slices, [(0, 0), (0, 0), (0, 1), (0, 0)])
    picks = np.where((indices < 0) | (indices > length), length, indices).reshape(groups, 1, -1, 1)
    return np.take_along_axis(slices, picks, 2).reshape(k.infer(Spec.of(x), Spec.of(indices)).shape)


@table.register(scatter.UnsortedSegmentSum)
def segment_sum(k, x, ids):
    sums = np.zeros((k.num_segments + 1, *x.shape[ids.ndim :]), x.dtype)
    np.add.at(sums, np.where((ids < 0) | (ids > k.num_segments), -1, ids), x)
    return sums[:-1]


@table.register(scan.Cumsum)
def cumsum(k, x):
    way = -1 if k.reverse else 1
    terms = np.moveaxis(x, k.axis, 0)[::way]
    if k.exclusive:
        terms = np.concatenate([np.zeros_like(terms[:1]), terms[:-1]])
    return np.moveaxis(terms.cumsum(0)[::way], 0, k.axis)


@table.register(sort.TopK)
def top_k(k, x):
    order = np.lexsort([-x, ~np.isnan(x)])[..., : k.k]
    return np.take_along_axis(x, order, -1), order


@table.register(create.Fill)
def fill(k):
    return np.full(k.shape, k.value)


@table.register(create.Range)
def arange(k):
    return k.start + k.delta * np.arange(k.count)


@table.register(random.RandomUniform)
def uniform(k, seed):
    size, low = math.prod(k.shape), 0xFFFFFFFF
    counters = np.arange(-(-size // 4), dtype=np.uint64)
    a, b, c, d = counters, np.full_like(counters, k.stream), counters * 0, counters * 0
    for turn in range(10):
        keys = [
            (int(word) + turn * step) & low
            for word, step in zip(seed, (0x9E3779B9, 0xBB67AE85), strict=True)
        ]
        p, q = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = q >> 32 ^ b ^ keys[0], q & low, p >> 32 ^ d ^ keys[1], p & low
    words = np.stack([a, b, c, d], 1).reshape(-1)[:size].reshape(k.shape)
    return words if k.dtype == "int32" else (words >> 8) / 2**24
