"""The default level enters the paths that tuned backends have, with values that they get wrong."""

import numpy as np
import pytest

from faulty_backends import Faulty, registered
from texelflow_conformance import cases, run_case


def window(k, x, *filter):
    return k.window(x.shape, *(w.shape for w in filter))


def is_plain(w, size, stride):
    return (w.size, w.strides, max(w.dilations)) == (size, (stride,) * len(size), 1)


#: The kernel, and when a call takes the path.
PATHS = {
    "a batch of 4x4 matrices, transposed": (
        "BatchMatMul",
        lambda k, a, b: k.transpose_b and a.shape[1:] == b.shape[1:] == (4, 4) and len(a) >= 16,
    ),
    "a vector's whole steps, and a ragged result": (
        "BatchMatMul",
        lambda k, a, b: k.transpose_b and a.shape == (1, 128) and len(b) > 64 and len(b) % 4,
    ),
    "halves with one odd side": (
        "BatchMatMul",
        lambda k, a, b: (
            not (k.transpose_a or k.transpose_b)
            and [n % 2 for n in (*a.shape, b.shape[-1]) if n >= 128] == [0, 1, 0]
        ),
    ),
    "Winograd's ragged tiles": (
        "Conv2D",
        lambda k, x, w: (
            is_plain(window(k, x, w), (3, 3), 1)
            and min(w.shape[2:]) >= 32
            and all(n >= 12 and n % 4 for n in x.shape[1:3])
        ),
    ),
    "patches with a rest": (
        "Conv2D",
        lambda k, x, w: is_plain(window(k, x, w), (8, 8), 8) and x.shape[2] % 8,
    ),
    "a long causal convolution": (
        "Conv2D",
        lambda k, x, w: x.shape[1] == 1 and x.shape[2] > 256 and k.pad == ((0, 0), (2, 0)),
    ),
    "other padding for each side": (
        "DepthwiseConv2dNative",
        lambda k, x, w: (
            is_plain(at := window(k, x, w), (5, 5), 2)
            and at.before == (1, 2)
            and x.shape[3] % 8 == 0
        ),
    ),
    "dilation along time alone": (
        "Conv3D",
        lambda k, x, w: w.shape[:3] == (3, 1, 1) and window(k, x, w).dilations[0] > 1,
    ),
    "a window that overhangs": (
        "MaxPool",
        lambda k, x: (
            is_plain(at := window(k, x), (3, 3), 2)
            and (k.pad, at.after) == (0, (1, 1))
            and x.shape[3] % 4 == 0
        ),
    ),
    "wide RGB rows of unchanged height": (
        "ResizeBilinear",
        lambda k, x: x.shape[3] == 3 and k.size[0] == x.shape[1] and k.size[1] > x.shape[2] > 128,
    ),
    "a bias of half a vector more": (
        "Add",
        lambda k, a, b: a.ndim > b.ndim == 1 and b.size > 16 and b.size % 8 == 4,
    ),
    "a scale for many RGB pixels": ("Multiply", lambda k, a, b: b.shape == (3,) and a.size > 1024),
    "a statistic of very long rows": (
        "Sub",
        lambda k, a, b: b.size > 1 and b.shape[-1] == 1 and a.ndim == 2 and a.shape[1] > 2048,
    ),
    "a shift for a division": (
        "FloorDiv",
        lambda k, a, b: a.dtype == np.int32 and a.size > 256 and b.ndim == 0 and b == 8,
    ),
    "a table of two numbers": (
        "Select",
        lambda k, mask, a, b: mask.size > 256 and a.ndim == b.ndim == 0 and a != b,
    ),
    "streaming": ("Relu", lambda k, x: x.size > 2**20),
    "heads as many as tokens": (
        "Transpose",
        lambda k, x: k.perm == (0, 2, 1, 3) and x.shape[1:] == (16, 16, 16),
    ),
    "four planes interleaved": (
        "Concat",
        lambda k, *xs: len(xs) == 4 and xs[0].shape[k.axis :] == (1,) and xs[0].size > 256,
    ),
    "an alpha channel": (
        "PadV2",
        lambda k, x: x.shape[-1:] == (3,) and x.size > 256 and k.paddings[-1] == (0, 1),
    ),
    "a dozen equal parts": (
        "Concat",
        lambda k, *xs: len(xs) >= 12 and len({x.shape for x in xs}) == 1 and xs[0].size > 256,
    ),
    "the columns of a wide matrix": (
        "Min",
        lambda k, x: x.ndim == 2 and k.axes(2) == (0,) and len(x) > 4 and x.shape[1] > 512,
    ),
    "the columns of a tall matrix, as vectors": (
        "Sum",
        lambda k, x: k.axes(x.ndim) == (0,) and x.shape[1:] == (16,) and len(x) > 512,
    ),
    "a few dozen of a long row": ("TopK", lambda k, x: x.shape[-1] > 1024 and k.k == 32),
    "groups of channels": ("Sum", lambda k, x: x.ndim == 5 and k.axes(5) == (1, 2, 4)),
    "RGBA pixels mirrored": (
        "Reverse",
        lambda k, x: x.ndim == 4 and k.dims in ((2,), (-2,)) and x.shape[2] >= 16 > x.shape[3] == 4,
    ),
    "a weight's gradient over a long batch": (
        "BatchMatMul",
        lambda k, a, b: k.transpose_a and a.shape[-2] > 1024 and min(a.shape + b.shape) >= 16,
    ),
    "a label for each of many rows": (
        "GatherV2",
        lambda k, x, at: k.batch_dims == 1 and x.ndim == 2 and len(x) > 32,
    ),
    "a wide reflection": (
        "MirrorPad",
        lambda k, x: k.mode == "reflect" and x.ndim == 2 and min(k.paddings[1]) >= 64,
    ),
    "a class in a byte for each pixel": (
        "ArgMax",
        lambda k, x: x.ndim == 3 and k.axis == -1 and x.size > 256 * x.shape[2] > 256**2,
    ),
    "many rows of a vocabulary in 16 bits": (
        "GatherV2",
        lambda k, x, at: at.size > 256 and 2**15 < len(x) <= 2**16,
    ),
    "a square matrix, transposed, and a column": (
        "BatchMatMul",
        lambda k, a, b: k.transpose_a and a.shape == (64, 64) and b.size == 64,
    ),
    "oblong patches": (
        "Conv2D",
        lambda k, x, w: 1 < w.shape[0] < w.shape[1] and window(k, x, w).strides == w.shape[:2],
    ),
    "an oblong filter's gradient": (
        "Dilation2DBackpropFilter",
        lambda k, x, w, dy: w.shape[0] > w.shape[1] > 2 and x.size > 256,
    ),
    "an axis of length 1 dropped": (
        "Transpose",
        lambda k, x: x.shape.count(1) == 1 and k.perm == (2, 1, 0, 3) and x.size > 128,
    ),
    "a column as long as the rows": (
        "BroadcastTo",
        lambda k, x: x.shape[-2:] == (k.shape[-1], 1) and k.shape[-2] == k.shape[-1] >= 16,
    ),
    "a causal pad that is not zero": (
        "PadV2",
        lambda k, x: (
            x.size > 256 and k.paddings == ((0, 0), (1, 0), (0, 0)) and 0 < k.constant_value < 1
        ),
    ),
    "a picture's reflected border": (
        "MirrorPad",
        lambda k, x: (
            k.mode == "reflect"
            and k.paddings == ((0, 0), (1, 1), (1, 1), (0, 0))
            and min(x.shape[1:3]) >= 32
        ),
    ),
    "every other pixel from an odd column": (
        "StridedSlice",
        lambda k, x: x.ndim == 4 and k.strides == (1, 2, 2, 1) and k.begin[1:3] == (0, 1),
    ),
    "a long row with no positive number": (
        "TopK",
        lambda k, x: k.k >= 64 and x.shape[-1] > 1024 and (x < 0).all(),
    ),
    "the spectrum of a real signal": (
        "IFFT",
        lambda k, z: z.shape[-1] == 64 and z.imag.any() and (z[..., 1] == z[..., -1].conj()).all(),
    ),
    "rows past 16 bits": ("BatchMatMul", lambda k, a, b: a.ndim == 2 and len(a) > 2**16),
    "a wide outer product": (
        "BatchMatMul",
        lambda k, a, b: not k.transpose_b and b.shape[0] == 1 < len(a) and b.shape[1] > 512,
    ),
    "heads on a ragged count of tokens": (
        "BatchMatMul",
        lambda k, a, b: k.transpose_b and b.ndim == 4 and b.shape[2] % 8 and b.shape[3] == 32,
    ),
    "a deep volume halved": (
        "MaxPool3D",
        lambda k, x: is_plain(window(k, x), (2, 2, 2), 2) and min(x.shape[1:4]) >= 16,
    ),
    "a pool of many integers": ("MaxPool", lambda k, x: x.dtype == np.int32 and x.size > 1024),
    "slopes for many channels": ("Prelu", lambda k, x, a: x.ndim == 4 and a.size == len(a.T) > 128),
    "ragged channels that keep their axes": (
        "Max",
        lambda k, x: k.keep_dims and x.ndim == 4 and k.axes(4) == (1, 2) and x.shape[3] == 33,
    ),
    "bools reversed by the word": (
        "Reverse",
        lambda k, x: x.dtype == bool and x.shape[-1] == 64 and k.dims in ((-1,), (x.ndim - 1,)),
    ),
    "a column along wide rows": (
        "BroadcastTo",
        lambda k, x: x.shape[-1:] == (1,) and x.size > 8 and k.shape[-1] > 512,
    ),
    "unlike dilations on deep features": (
        "Conv2D",
        lambda k, x, w: window(k, x, w).dilations == (2, 1) and min(w.shape[2:]) >= 32,
    ),
    "a large window in a volume": ("MaxPool3D", lambda k, x: window(k, x).size == (4, 4, 4)),
    "a whole volume": (
        "AvgPool3D",
        lambda k, x: window(k, x).size == x.shape[1:4] and min(x.shape[1:]) >= 4,
    ),
    "several long rows of integers": (
        "Sum",
        lambda k, x: x.dtype == np.int32 and x.shape[-1] > 2048 < x.size // 2,
    ),
    "the least of many negative floats": (
        "Min",
        lambda k, x: x.dtype == np.float32 and x.size > 2**16 and (x < 0).all(),
    ),
    "three axes apart": ("Max", lambda k, x: k.axes(x.ndim) == (0, 2, 4) and min(x.shape) > 1),
    "a head of whole vectors, but not of blocks": (
        "Transpose",
        lambda k, x: (
            k.perm == (0, 2, 1, 3) and min(x.shape) > 1 and x.shape[3] > 64 and x.shape[3] % 16 == 8
        ),
    ),
    "a row of flags for a square": (
        "Select",
        lambda k, mask, a, b: mask.shape == (32,) and a.shape == b.shape == (32, 32),
    ),
    "a tall image made square": (
        "ResizeBilinear",
        lambda k, x: k.align_corners and k.size[0] == k.size[1] > 32 and x.shape[1] > x.shape[2],
    ),
    "a first layer on a picture": (
        "Conv2D",
        lambda k, x, w: w.shape == (7, 7, 3, 16) and k.pad == "same" and min(x.shape[1:3]) >= 32,
    ),
    "dilated taps taken for a patch": (
        "Conv2D",
        lambda k, x, w: (
            (at := window(k, x, w)).size == at.strides == at.dilations == (2, 2)
            and k.pad == "valid"
        ),
    ),
    "a volume's pointwise gradient": (
        "Conv3DBackpropInputV2",
        lambda k, dy, w: w.shape == (1, 1, 1, 8, 8) and dy.shape == k.input_shape,
    ),
    "volumes rounded up": (
        "AvgPool3D",
        lambda k, x: k.pad == 0 and any(window(k, x).after) and x.shape[4] % 4 == 0,
    ),
    "many unequal parts": (
        "Concat",
        lambda k, *xs: len(xs) > 32 and len({x.shape for x in xs}) > 2,
    ),
    "threads": ("Tanh", lambda k, x: x.size > 2**18 and x.size % 8),
    "a zero among many factors": (
        "Cumprod",
        lambda k, x: k.exclusive and x.size > 1024 and x.dtype == np.float32 and not x.all(),
    ),
    "a few rows of a wide product": (
        "BatchMatMul",
        lambda k, a, b: (
            a.ndim == b.ndim == 2 and 1 < len(a) < 8 and len(b) > 32 and b.shape[1] > 1024
        ),
    ),
    "wide columns of exclusive products": (
        "Cumprod",
        lambda k, x: k.exclusive and x.ndim == 2 and k.axis % 2 == 0 and x.shape[1] % 32 == 0,
    ),
    "the sum of many RGB pixels": (
        "Sum",
        lambda k, x: x.shape[-1:] == (3,) and x.size > 2**14 and k.axes(x.ndim) == (0, 1),
    ),
    "a table past 16 bits": ("GatherV2", lambda k, x, at: ((at >= 2**16) & (at < len(x))).any()),
}


def is_caught(kernel, fault):
    backend = registered(Faulty(kernel, fault))
    plain = (case for case in cases([kernel]) if case.check == "values")
    return any(run_case(case, backend).error > 1 for case in plain)


@pytest.mark.parametrize("name", PATHS)
def test_a_path_that_gives_zeros_is_caught(name):
    kernel, is_taken = PATHS[name]

    def fault(right, k, *inputs):
        y = right(k, *inputs)
        return np.zeros_like(y) if is_taken(k, *inputs) else y

    assert is_caught(kernel, fault)


@pytest.mark.parametrize("widths", [range(2, 8), range(64, 1024, 8), range(65, 1024, 2)], ids=str)
@pytest.mark.parametrize(
    ("kernel", "rank"),
    [("GatherV2", 2), ("TensorScatterUpdate", 3), ("UnsortedSegmentSum", 2)],
)
def test_a_matrix_of_indices_that_is_read_by_column_is_caught(kernel, rank, widths):
    def fault(right, k, x, at, *updates):
        y = right(k, x, at, *updates)
        picks_rows = kernel != "GatherV2" or k.axes(x.shape, at.shape) == (0, 0)
        if not (picks_rows and at.ndim == rank and y.ndim > 1 and y.shape[-1] in widths):
            return y
        return right(k, x, at.swapaxes(0, 1).reshape(at.shape), *updates)

    assert is_caught(kernel, fault)


@pytest.mark.parametrize("kernel", ["ResizeBilinear", "ResizeNearestNeighbor"])
def test_whole_ratios_meet_each_flag_on_images_that_are_both_tall_and_wide(kernel):
    met = set()
    for case in cases([kernel]):
        if case.check == "values" and (x := case.example.specs[0]).ndim == 4:
            k, sides = case.example.kernel, x.shape[1:3]
            if min(*sides, *k.size) >= 16:
                met.add((*np.divide(k.size, sides), k.align_corners, k.half_pixel_centers))
    flags = (False, False), (True, False), (False, True)
    assert met >= {(n, n, *pair) for n in (1 / 4, 1 / 3, 1 / 2, 2, 3, 4) for pair in flags}


@pytest.mark.parametrize("kernel", ["MaxPool3D", "AvgPool3D"])
def test_a_batch_of_volumes_is_halved_with_and_without_a_rest_on_each_side(kernel):
    met = set()
    for case in cases([kernel]):
        if case.check == "values" and len(x := case.example.inputs[0]) > 1:
            k = case.example.kernel
            if k.pad == "valid" and is_plain(window(k, x), (2, 2, 2), 2):
                met |= {(axis, n % 2) for axis, n in enumerate(x.shape[1:4])}
    assert len(met) == 6


def test_a_long_range_that_adds_up_its_steps_is_caught():
    def fault(right, k):
        y = right(k)
        return np.cumsum([y[0], *[k.step] * (y.size - 1)], dtype=k.dtype) if y.size > 4096 else y

    assert is_caught("Range", fault)


def halves_away_from_zero(right, k, x):
    return np.where(np.abs(x) % 1 == 0.5, x + np.sign(x) / 2, right(k, x))


def maximum_without_nan(right, k, a, b):
    return np.fmax(a, b) if b.ndim == 0 and b == b else right(k, a, b)


def rows_without_nan(right, k, x):
    is_rows = k.axes(x.ndim) == (x.ndim - 1,) and x.shape[-1] >= 64
    return np.fmax.reduce(x, -1, keepdims=k.keep_dims) if is_rows else right(k, x)


def large_integers_rounded(right, k, *xs):
    is_whole = xs[0].dtype.kind == "i"
    return right(k, *(x >> 8 << 8 if is_whole and x.max() > 2**24 else x for x in xs))


def counted_in_a_byte(right, k, x):
    return x.sum(k.axes(x.ndim), keepdims=k.keep_dims) % 256 > 0


def exclusive_by_subtraction(right, k, x):
    subtracts = k.exclusive and x.dtype.kind == "f"
    return right(k.replace(exclusive=False), x) - x if subtracts else right(k, x)


def compared_by_subtraction(right, k, a, b):
    return a - b < 0 if a.dtype.kind == "i" and a.shape == b.shape else right(k, a, b)


def in_tail(x, lanes):
    return np.arange(x.size).reshape(x.shape) >= x.size // lanes * lanes


def tail_rounded(right, k, x):
    is_rounded = x.dtype.kind == "f" and k.dtype == "int32"
    return right(k, np.where(in_tail(x, 8), np.rint(x), x) if is_rounded else x)


def tail_unbounded(right, k, x):
    return np.where(in_tail(x, 4) & (x > 6) & (x.size > 2**17), x, right(k, x))


def blended(right, k, mask, a, b):
    y = right(k, mask, a, b)
    is_taken = mask.shape == a.shape == b.shape and mask.size > 2**16
    return np.where(np.isfinite(np.where(mask, b, a)), y, np.nan) if is_taken else y


def past_a_block_of_ties(right, k, table, sought):
    y = right(k, table, sought)
    next_too = np.take_along_axis(table, np.minimum(y + 1, table.shape[-1] - 1), -1) == sought
    return y + (next_too & (y % 64 == 63) & (y > 1024) & (y + 1 < table.shape[-1]))


@pytest.mark.parametrize(
    ("kernel", "path"),
    [
        ("Round", halves_away_from_zero),
        ("Maximum", maximum_without_nan),
        ("Max", rows_without_nan),
        ("Sum", large_integers_rounded),
        ("BatchMatMul", large_integers_rounded),
        ("Any", counted_in_a_byte),
        ("Cumsum", exclusive_by_subtraction),
        ("Less", compared_by_subtraction),
        ("Cast", tail_rounded),
        ("Select", blended),
        ("Relu6", tail_unbounded),
        ("LowerBound", past_a_block_of_ties),
    ],
)
def test_a_path_for_large_tensors_that_is_wrong_for_some_values_is_caught(kernel, path):
    def fault(right, k, x, *others):
        return path(right, k, x, *others) if x.size > 256 else right(k, x, *others)

    assert is_caught(kernel, fault)


@pytest.mark.parametrize(
    ("kernel", "mistaken"),
    [
        ("MaxPoolGrad", lambda dy, x, y: (dy, *(v.astype("f2").astype(v.dtype) for v in (x, y)))),
        ("Select", lambda mask, a, b: (mask, a, np.nan_to_num(b) if b.ndim == 0 else b)),
        ("Sum", lambda x: [np.nan_to_num(x, nan=np.nan)]),
    ],
    ids=["a winner picked in float16", "a finite fill", "infinities clamped"],
)
def test_a_path_for_large_tensors_that_changes_its_floats_is_caught(kernel, mistaken):
    def fault(right, k, *xs):
        is_taken = xs[0].size > 256 and xs[-1].dtype == np.float32
        return right(k, *(mistaken(*xs) if is_taken else xs))

    assert is_caught(kernel, fault)
