"""The cpu backend with one fault planted, of the kinds that real backends have had."""

import itertools
import weakref
from dataclasses import dataclass

import numpy as np

from texelflow.extend import NUMPY_DTYPES, Backend, load_backend, register_backend
from texelflow.kernels.binary import Select

_numbers = itertools.count()


def registered(backend):
    name = f"planted{next(_numbers)}"
    register_backend(name, lambda: backend)
    return name


class Faulty(Backend):
    """`fault(right, kernel, *inputs)` runs one kernel; `right(kernel, *inputs)` is the true one."""

    def __init__(self, kernel=None, fault=None):
        self.cpu = load_backend("cpu")
        self.kernels, self.kernel, self.fault = self.cpu.kernels, kernel, fault

    def upload(self, array):
        return array

    def download(self, data, spec):
        return data.copy()

    def run(self, call, inputs):
        if call.kernel.name != self.kernel:
            return [np.array(y) for y in self.cpu.run(call, inputs)]
        with np.errstate(all="ignore"):
            result = self.fault(call.function, call.kernel, *inputs)
            results = result if call.kernel.several_outputs else [result]
            pairs = zip(results, call.outputs, strict=True)
            return [np.array(y).astype(NUMPY_DTYPES[spec.dtype]) for y, spec in pairs]


def swapped(right, k, a, b):
    return right(k, b, a)


def formula(function):
    return lambda right, k, *xs: function(*xs) if xs[0].dtype.kind == "f" else right(k, *xs)


def on_ints(function):
    return lambda right, k, *xs: function(*xs) if xs[0].dtype.kind == "i" else right(k, *xs)


def ignoring(**attributes):
    return lambda right, k, *xs: right(k.replace(**attributes), *xs)


def through_float32(right, k, x, *others):
    if x.dtype.kind == "i":
        x = x.astype(np.float32).astype(np.int64).clip(-(2**31), 2**31 - 1).astype(np.int32)
    return right(k, x, *others)


def in_half_precision(right, k, *xs):
    return right(
        k, *(x.astype(np.float16).astype(x.dtype) if x.dtype.kind == "f" else x for x in xs)
    )


def wrong_last_lane(remainder):
    """Only where the last axis leaves this many lanes in its last texel."""

    def fault(right, k, *xs):
        y = np.array(right(k, *xs))
        if y.ndim and y.shape[-1] % 4 == remainder:
            y[..., -1] = 0
        return y

    return fault


def without_last_partial_tile(right, k, *xs):
    y = np.array(right(k, *xs))
    if y.shape[-2] > 8:
        y[..., y.shape[-2] // 8 * 8 :, :] = 0
    return y


def cut_loop(steps, neutral):
    def fault(right, k, x, *others):
        if x.size > steps:
            x = x.copy()
            x.reshape(-1)[steps:] = neutral
        return right(k, x, *others)

    return fault


def past_one_texture_row(right, k, x, *others):
    return right(k, np.resize(x.reshape(-1)[:16384], x.shape), *others)


def last_tie(right, k, x):
    return x.shape[k.axis] - 1 - right(k, np.flip(x, k.axis))


def odd_padding_first(right, k, x, *filter):
    """Mirroring everything moves the odd cell of "same" padding from the end to the start."""
    if k.pad != "same":
        return right(k, x, *filter)
    return np.flip(right(k, np.flip(x, -2), *(np.flip(w, -3) for w in filter)), -2)


def counting_padding(right, k, x):
    taps = np.broadcast_to(k.filter_size, 2).prod()
    y = np.array(right(k, x), np.float32)
    if k.pad == "same":
        y[:, :, -1] *= (taps - 1) / taps
    return y


def padding_with_zeros(right, k, x):
    y = np.array(right(k, x))
    if k.pad == "same":
        y[:, :, -1] = np.maximum(y[:, :, -1], 0)
    return y


def first_image_only(right, k, x, *others):
    return right(k, np.broadcast_to(x[:1], x.shape), *others)


def clamping_indices(right, k, x, indices):
    return right(k, x, indices.clip(0, x.shape[k.axis] - 1))


def drifting(right, k, x):
    return right(k, x) * (1 + 2.0**-17 * (x.size > 100)) if x.dtype.kind == "f" else right(k, x)


def first_sixteen_inputs(right, k, *xs):
    return right(k, *xs[:16], *map(np.zeros_like, xs[16:]))


def rank_six_at_most(right, k, x):
    return x.reshape(right(k, x).shape) if x.ndim > 6 else right(k, x)


def in_place(right, k, x):
    return np.negative(x, out=x) if x.flags.writeable else right(k, x)


def into_one_buffer():
    buffers = {}

    class Reusing(Faulty):
        def run(self, call, inputs):
            [y, *others] = super().run(call, inputs)
            if call.kernel.name == "Tanh":
                buffers.setdefault(y.shape, y)[...] = y
                return [buffers[y.shape]]
            return [y, *others]

    return Reusing()


def from_whole_vectors(width, axis):
    """Where an axis is whole vectors long before and after, a start is rounded down to one."""

    def fault(right, k, x):
        y = right(k, x)
        if min(x.ndim, y.ndim) < 2 or x.shape[axis] % width or y.shape[axis] % width:
            return y
        if k.name == "PadV2":
            return np.roll(y, -(k.paddings[axis][0] % width), axis)
        return right(k, np.roll(x, k.ranges(x.shape)[axis].start % width, axis))

    return fault


def on_images(**attributes):
    """A path for one choice of axes on roomy images, which reads only the first of them."""

    def fault(right, k, x, *others):
        [(name, wanted)] = attributes.items()
        roomy = x.ndim == 4 and min(x.shape) > 1 and x.size > 1000
        chosen = roomy and np.array_equal(np.mod(getattr(k, name) or 0, 4), wanted)
        return right(k, x[[0] * len(x)] if chosen else x, *others)

    return fault


def mask_by_remainder(right, k, mask, a, b):
    """A mask of keys for each item is found by the row's remainder, and not by its quotient."""
    if not (a.ndim == 4 and b.size == 1 and mask.shape == (len(a), 1, 1, a.shape[-1])):
        return right(k, mask, a, b)
    return right(k, np.resize(mask, a.shape), a, b)


def operand_by_its_size(right, k, a, b):
    is_a_row = a.ndim == 4 and b.size == a.shape[-1] == max(b.shape, default=0) >= 8
    return right(k, a, b.ravel() if is_a_row else b)


def rows_of_whole_bytes(right, k, a, b):
    y = right(k, a, b)
    if not (a.ndim == 1 and a.size >= 32 and b.shape[1:] == (1,)):
        return y
    return np.unpackbits(np.packbits(y, axis=1))[: y.size].reshape(y.shape)


def mirrored_as_memory(right, k, x):
    steps = [axis.step for axis in k.ranges(x.shape)[-2:]]
    rgb = x.ndim == 4 and x.shape[-1] == 3 and x.shape[-2] >= 16 and steps == [-1, 1]
    return right(k, x[..., ::-1] if rgb else x)


KERNEL_FAULTS = {
    "swapped operands": ("Sub", swapped),
    "swapped operands of atan2": ("Atan2", swapped),
    "swapped operands where the first broadcasts": (
        "RealDiv",
        lambda right, k, a, b: right(k, b, a) if a.size < b.size else right(k, a, b),
    ),
    "less taken for less or equal": ("Less", lambda right, k, a, b: a <= b),
    "NaN equal to itself": ("Equal", formula(lambda a, b: ~((a < b) | (a > b)))),
    "NaN dropped by relu": ("Relu", formula(lambda x: np.fmax(x, 0))),
    "NaN dropped by maximum": ("Maximum", formula(np.fmax)),
    "NaN dropped by tanh": ("Tanh", formula(lambda x: np.nan_to_num(np.tanh(x), nan=-1))),
    "NaN dropped by a reduction": (
        "Max",
        lambda right, k, x: right(
            k, np.fmax(x, x.dtype.type(-(2**31))) if np.isnan(x).any() else x
        ),
    ),
    "NaN dropped by clamp": ("ClipByValue", lambda right, k, x: right(k, np.where(x != x, 0, x))),
    "selection by multiplying": ("Select", lambda right, k, c, a, b: c * a + ~c * b),
    "int32 added as float32": ("Add", through_float32),
    "int32 moved as float32": ("Transpose", through_float32),
    "int32 compared as float32": ("Greater", through_float32),
    "int32 keys ranked as float32": ("ArgMax", through_float32),
    "int32 summed as float32": ("Sum", through_float32),
    "truncating division": (
        "FloorDiv",
        on_ints(lambda a, b: np.trunc(a / np.where(b, b, np.inf)).clip(max=2**31 - 1)),
    ),
    "remainder with the dividend's sign": ("Mod", formula(np.fmod)),
    "remainder by floor": ("Mod", formula(lambda a, b: a - b * np.floor(a / b))),
    "halves rounded up": ("Round", formula(lambda x: np.floor(x + 0.5))),
    "cast that floors": (
        "Cast",
        lambda right, k, x: right(
            k, np.floor(x) if (x.dtype.kind, k.dtype) == ("f", "int32") else x
        ),
    ),
    "power by logarithm": ("Pow", formula(lambda a, b: np.exp(b * np.log(a)))),
    "log1p as log": ("Log1p", formula(lambda x: np.log(1 + x))),
    "expm1 as exp": ("Expm1", formula(lambda x: np.exp(x) - 1)),
    "softplus that overflows": ("Softplus", formula(lambda x: np.log1p(np.exp(x)))),
    "sigmoid that overflows": ("Sigmoid", formula(lambda x: np.exp(x) / (1 + np.exp(x)))),
    "sine reduced in float32": ("Sin", formula(lambda x: np.sin(x % np.float32(2 * np.pi)))),
    "a built-in asin": ("Asin", formula(lambda x: np.round(np.arcsin(x), 4))),
    "negative zero lost": ("Neg", formula(lambda x: 0 - x)),
    "half-precision textures": ("BatchMatMul", in_half_precision),
    "a sum that drifts": ("Sum", drifting),
    **{f"a wrong last lane of {n}": ("Exp", wrong_last_lane(n % 4)) for n in (1, 2, 3, 4)},
    **{f"a wrong last channel of {n}": ("Conv2D", wrong_last_lane(n % 4)) for n in (1, 2, 3, 4)},
    "a last partial tile left out": ("BatchMatMul", without_last_partial_tile),
    "a cut loop in a sum": ("Sum", cut_loop(4 * 65535, 0)),
    "a cut loop in a product": ("BatchMatMul", cut_loop(4 * 65535, 0)),
    "a cut loop in a convolution": ("Conv2D", cut_loop(65535, 0)),
    "a cut loop in a pool": ("MaxPool", cut_loop(65535, 0)),
    "a cut loop in any": ("Any", cut_loop(4 * 65535, False)),
    "a gather that wraps at the texture's side": ("GatherV2", past_one_texture_row),
    "an elementwise kernel that wraps at the texture's side": ("Abs", past_one_texture_row),
    "a broadcast that wraps at the texture's side": ("Multiply", past_one_texture_row),
    "a wrong tie": ("ArgMax", last_tie),
    "a maximum that starts from zero": ("Max", lambda right, k, x: np.maximum(right(k, x), 0)),
    "padding off by one in a convolution": ("Conv2D", odd_padding_first),
    "padding off by one in a pool": ("MaxPool", odd_padding_first),
    "a flipped filter": (
        "DepthwiseConv2dNative",
        lambda right, k, x, w: right(k, x, w[::-1, ::-1]),
    ),
    "dilation ignored": (
        "Conv2D",
        lambda right, k, x, w: right(k.replace(dilations=1) if k.pad == "same" else k, x, w),
    ),
    "padding counted in an average": ("AvgPool", counting_padding),
    "zero padding in a maximum": ("MaxPool", padding_with_zeros),
    "only the first image": ("ResizeBilinear", first_image_only),
    "half-pixel centres ignored": ("ResizeBilinear", ignoring(half_pixel_centers=False)),
    "corners never aligned": ("ResizeNearestNeighbor", ignoring(align_corners=False)),
    "a fixed slope": ("LeakyRelu", ignoring(alpha=0.2)),
    "a padding value ignored": ("PadV2", ignoring(constant_value=0)),
    "reflect taken for symmetric": ("MirrorPad", ignoring(mode="symmetric")),
    **{
        f"{kernel} from whole vectors of {n} on axis {axis}": (kernel, from_whole_vectors(n, axis))
        for kernel, n, axis in itertools.product(("Slice", "PadV2"), (4, 8), (-1, -2))
    },
    **{
        f"{kernel} of images with {attributes}": (kernel, on_images(**attributes))
        for kernel, attributes in (
            ("Sum", {"axis": (0, 2, 3)}),
            ("Sum", {"axis": (0, 1, 2)}),
            ("Max", {"reduction_indices": (2, 3)}),
            ("ArgMax", {"axis": 1}),
            ("Cumsum", {"axis": 1}),
            ("Concat", {"axis": 2}),
            ("Reverse", {"dims": (2, 3)}),
            ("GatherV2", {"axis": 3}),
        )
    },
    "a mask of keys from the wrong item": ("Select", mask_by_remainder),
    "slopes placed by their count": ("Prelu", operand_by_its_size),
    "a scale placed by its count": ("Multiply", operand_by_its_size),
    "a packed mask without its rows' padding": ("Less", rows_of_whole_bytes),
    "RGB mirrored into BGR": ("Reverse", mirrored_as_memory),
    "bad indices clamped": ("GatherV2", clamping_indices),
    "more inputs than samplers": ("Concat", first_sixteen_inputs),
    "high ranks left alone": ("Transpose", rank_six_at_most),
    "a running sum that is never exclusive": ("Cumsum", ignoring(exclusive=False)),
    "a search from the wrong side": ("SearchSorted", ignoring(side="left")),
    "a flattened result": ("Tile", lambda right, k, x: np.ravel(right(k, x))),
}


@dataclass
class Texture:
    values: np.ndarray
    #: What the lanes past the last column hold.
    padding: object = 0
    tiled: bool = False


class Packed(Faulty):
    """Models storage as a shader backend has it. `fault(self, right result, kernel, *textures)`."""

    def __init__(self, kernel, fault):
        super().__init__()
        self.target, self.spoil, self.recycled = kernel, fault, {}

    def upload(self, array):
        return Texture(array)

    def download(self, data, spec):
        return data.values.copy()

    def run(self, call, inputs):
        results = super().run(call, [x.values for x in inputs])
        if call.kernel.name == self.target:
            results = [np.asarray(self.spoil(self, results[0], call.kernel, *inputs))]
        textures = [Texture(y, tiled=call.kernel.name == "BatchMatMul") for y in results]
        if isinstance(call.kernel, Select):  # Like any elementwise shader, it fills every lane.
            lanes = [x.padding if x.values.ndim else x.values for x in inputs]
            textures[0].padding = np.where(*lanes)
            weakref.finalize(textures[0], self.recycled.__setitem__, results[0].shape, results[0])
        return textures


def summing_padding(backend, y, k, x):
    return y + y.dtype.type(x.padding) * y.dtype.type(0) if x.values.shape[-1:] != (4,) else y


def reading_tiles_as_rows(backend, y, k, x):
    return np.roll(y, 1) if x.tiled else y


def skipping_the_border(backend, y, k, x):
    stale = backend.recycled.get(y.shape, y)
    return np.where(y == k.constant_value, stale, y).astype(y.dtype)


def without_strides(right, k, *xs):
    return right(k, *(np.ravel(x, "K").reshape(x.shape) if x.size > 1000 else x for x in xs))


class TidyingDownloads(Faulty):
    """Keeps the contiguous copy that a download makes of a view."""

    def upload(self, array):
        return [array]

    def download(self, data, spec):
        data[0] = data[0].copy()
        return data[0].copy()

    def run(self, call, inputs):
        return [[y] for y in super().run(call, [x for [x] in inputs])]


class OverwritingReplay(Faulty):
    def compile(self, graph):
        replay, kept = super().compile(graph), []

        def into_the_same_storage(inputs):
            outputs = replay(inputs)
            kept.extend(outputs[len(kept) :])
            for storage, y in zip(kept, outputs, strict=True):
                storage[...] = y
            return kept

        return into_the_same_storage


class BakingReplay(Faulty):
    def compile(self, graph):
        replay, first = super().compile(graph), {}
        return lambda inputs: replay(first.setdefault("inputs", inputs))


class BlockwiseReplay(Faulty):
    """Leaves out the ragged last block of a graph of several nodes, if there are whole ones."""

    def compile(self, graph):
        replay = super().compile(graph)

        def without_the_tail(y):
            y = y.copy()
            y.reshape(-1)[y.size // 8192 * 8192 or y.size :] = 0
            return y

        if len(graph.nodes) == 1:
            return replay
        return lambda inputs: list(map(without_the_tail, replay(inputs)))


class SharingDownloads(Faulty):
    def download(self, data, spec):
        return data if data.flags.writeable else data.copy()


class Widening(Faulty):
    def download(self, data, spec):
        return data.astype(np.float64) if data.dtype.kind == "f" else data.copy()


#: The kernel to check, a check that must fail, and a factory. Plain calls reveal none of these.
HIDDEN_FAULTS = {
    "padding lanes multiplied by zero": ("Sum", "device", lambda: Packed("Sum", summing_padding)),
    "tiles read as rows": (
        "Transpose",
        "tiled",
        lambda: Packed("Transpose", reading_tiles_as_rows),
    ),
    "a recycled texture not cleared": (
        "PadV2",
        "device",
        lambda: Packed("PadV2", skipping_the_border),
    ),
    **{
        f"a view read in the order of its memory by {kernel}": (
            kernel,
            "view",
            lambda kernel=kernel: Faulty(kernel, without_strides),
        )
        for kernel in ("Square", "Add", "Sum", "BatchMatMul", "PadV2", "Concat", "TopK")
    },
    "a view that only a download would mend": (
        "Sum",
        "view",
        lambda: TidyingDownloads("Sum", without_strides),
    ),
    "an input changed in place": ("Neg", "device", lambda: Faulty("Neg", in_place)),
    "one buffer for every result": ("Tanh", "device", into_one_buffer),
    "downloads that share memory": ("Abs", "device", SharingDownloads),
    "a replay that overwrites its last result": ("Exp", "jit", OverwritingReplay),
    "a replay with its first inputs baked in": ("Exp", "jit", BakingReplay),
    **{
        f"a large fused {kernel} without its last block": (kernel, "fused", BlockwiseReplay)
        for kernel in ("Multiply", "Sum", "StridedSlice", "DepthwiseConv2dNative")
    },
    "a fault that only a gradient meets": (
        "Sin",
        "gradient",
        lambda: Faulty("Cos", formula(np.sin)),
    ),
}
