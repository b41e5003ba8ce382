"""Random programs whose results are exact, so that any two ways to run one must agree."""

import math
import os
import random
from functools import partial

import numpy as np

import texelflow as tx

# Values stay whole and within this, so sums are exact in any order and results must be equal.
LARGEST = 16
# On both sides of a texel, of each tile and of a reduction's pass.
LENGTHS = (1, 1, 2, 3, 4, 4, 5, 7, 8, 8, 9, 16, 17, 33, 130)
MAX_SIZE = 6000


def seeded_programs(count, name):
    """Empty programs, the same on every run. TEXELFLOW_EXAMPLES=20 gives twenty times as many."""
    for seed in range(count * int(os.environ.get("TEXELFLOW_EXAMPLES", "1"))):
        yield Program(random.Random(f"{name} {seed}"))


class Program:
    """Grows by random steps. Each runs on cpu as it is added, which gives the expected values."""

    def __init__(self, random):
        self.random = random
        self.arguments, self.steps, self.values, self.notes = [], [], [], []

    def __call__(self, outputs, *arguments):
        values, given = [], iter(arguments)
        for function, reads in self.steps:
            values.append(function(*(values[i] for i in reads)) if function else next(given))
        return [values[i] for i in outputs]

    def add(self, function, *reads):
        with tx.backend("cpu"):
            y = function(*(self.values[i] for i in reads))
        self.notes.append(f"v{len(self.values)}: {y.spec} = {function} of {reads}")
        self.steps.append((function, reads))
        self.values.append(y)
        last = len(self.values) - 1
        if (np.abs(y.numpy()) > LARGEST).any():
            fold = self.random.choice([lambda x: x % 13 - 6, lambda x: tx.clip(x, -9, 11)])
            return self.add(fold, last)
        return last

    def new(self, shape, dtype, low=-3, high=4, nan=True):
        """An argument or a constant."""
        values = np.random.default_rng(self.random.getrandbits(32)).integers(low, high, shape)
        values = np.array(values, dtype)
        if nan and dtype == np.float32 and values.size > 20 and self.random.random() < 0.2:
            values.flat[self.random.randrange(values.size)] = np.nan
        x = tx.tensor(values)
        if self.random.random() < 0.3:
            return self.add(lambda: x)
        self.notes.append(f"v{len(self.values)}: {x.spec} is an argument")
        self.arguments.append(x)
        self.steps.append((None, ()))
        self.values.append(x)
        return len(self.values) - 1

    def grow(self, steps):
        """Apply these steps, each to the result of the one before, and give all their results."""
        results = [self.new(self.shape(), self.random.choice([np.float32, np.float32, np.int32]))]
        for step in steps:
            i = next(i for i in reversed(results) if self.values[i].size <= MAX_SIZE)
            results.append(step(self, i, self.values[i]))
        return results

    def check_under_jit(self, outputs):
        """On the active backend, against the eager run on cpu."""
        got = tx.jit(lambda *arguments: self(outputs, *arguments))(*self.arguments)
        for y, i in zip(got, outputs, strict=True):
            where = "\n".join([f"v{i} of", *self.notes])
            np.testing.assert_array_equal(y.numpy(), self.values[i].numpy(), where, strict=True)

    def length(self):
        return 0 if self.random.random() < 0.01 else self.random.choice(LENGTHS)

    def shape(self):
        while True:
            shape = [self.length() for _ in range(self.random.choice([1, 2, 2, 3, 4, 4, 5]))]
            if math.prod(shape) <= MAX_SIZE:
                return shape

    def alike(self, x):
        """A value that broadcasts with x: an earlier one if possible, so that work is shared."""
        fitting = [
            i
            for i, y in enumerate(self.values)
            if y.ndim <= x.ndim
            and all(n in (1, m) for n, m in zip(y.shape[::-1], x.shape[::-1], strict=False))
        ]
        if self.random.random() < 0.5:
            return self.random.choice(fitting)
        shape = [self.random.choice([1, n, n]) for n in x.shape]
        return self.new(shape[self.random.randint(0, x.ndim) :], x.dtype)


def unary(p, i, x):
    other = "int32" if x.dtype == np.float32 else "float32"
    casts = [partial(tx.cast, dtype=other), lambda x: x * 2 - 1]
    return p.add(p.random.choice([tx.abs, tx.negative, tx.relu, tx.square, *casts]), i)


def binary(p, i, x):
    functions = [tx.add, tx.subtract, tx.multiply, tx.maximum, tx.minimum]
    functions += [lambda a, b: tx.where(a < b, a + 1, b), lambda a, b: a % (abs(b) + 1)]
    return p.add(p.random.choice(functions), *p.random.sample([i, p.alike(x)], 2))


def matmul(p, i, x):
    if x.ndim < 2:
        return reshape(p, i, x)
    flip_a, flip_b = p.random.random() < 0.2, p.random.random() < 0.3
    product = partial(tx.matmul, transpose_a=flip_a, transpose_b=flip_b)
    batch = p.random.choice([[], [p.random.choice([1, n]) for n in x.shape[:-2]]])
    if p.random.random() < 0.3:
        sides = [p.length(), x.shape[-1 if flip_b else -2]]
        return p.add(product, p.new(batch + sides[:: -1 if flip_a else 1], x.dtype), i)
    sides = [x.shape[-2 if flip_a else -1], p.length()]
    return p.add(product, i, p.new(batch + sides[:: -1 if flip_b else 1], x.dtype))


def sliding(p, i, x):
    if not x.size:
        return i
    if x.ndim != 4:
        lengths = (1, 1, 1, *x.shape)[-3:]
        i = p.add(partial(tx.reshape, shape=(-1, *lengths)), i)
    i = p.add(partial(tx.cast, dtype="float32"), i)
    if p.random.random() < 0.3:
        edges = [(p.random.randint(0, 2), p.random.randint(0, 2)) for _ in range(2)]
        i = p.add(partial(tx.pad, pad_width=[(0, 0), *edges, (0, 0)]), i)
    _, height, width, channels = p.values[i].shape
    size = [p.random.choice([1, 2, 3, 3, 5]) for _ in range(2)]
    fits = size[0] <= height and size[1] <= width
    window = {"strides": p.random.choice([1, 1, 2, 3])}
    window["pad"] = p.random.choice(["same", "valid"]) if fits else "same"
    function = p.random.choice([tx.conv2d, tx.conv2d, tx.depthwise_conv2d, tx.max_pool])
    if function is tx.max_pool:
        return p.add(partial(function, filter_size=size, **window), i)
    outputs = p.random.choice([1, 3, 4, 9] if function is tx.conv2d else [1, 1, 2])
    weights = p.new([*size, channels, outputs], np.float32, -1, 2, nan=False)
    return p.add(partial(function, **window), i, weights)


def reshape(p, i, x):
    keep = x.shape[-1:] if x.size and p.random.random() < 0.5 else ()
    rest, shape = x.size // math.prod(keep), []
    for _ in range(p.random.randint(0, 2)):
        shape.append(p.random.choice([n for n in range(1, 18) if rest % n == 0]))
        rest //= shape[-1]
    return p.add(partial(tx.reshape, shape=(rest, *shape, *keep)), i)


def transpose(p, i, x):
    return p.add(partial(tx.transpose, axes=p.random.sample(range(x.ndim), x.ndim)), i)


def sliced(p, i, x):
    def cut(n):
        start, stop = p.random.randint(0, n // 2), p.random.randint(n // 2 + 1, n + 1)
        return p.random.choice([slice(None), slice(start, stop), slice(stop, None, -2)])

    return p.add(partial(lambda x, index: x[index], index=tuple(map(cut, x.shape))), i)


def pad(p, i, x):
    mode = p.random.choice(["constant", "reflect", "symmetric"]) if x.size else "constant"
    most = [2 if mode == "constant" else min(2, n - 1) for n in x.shape]
    edges = [(p.random.randint(0, n), p.random.randint(0, n)) for n in most]
    return p.add(partial(tx.pad, pad_width=edges, mode=mode), i) if x.ndim else i


def concatenate(p, i, x):
    if not x.ndim:
        return p.add(lambda x: tx.stack([x, -x]), i)
    axis = p.random.randrange(x.ndim)
    shape = [p.random.randint(0, 5) if a == axis else n for a, n in enumerate(x.shape)]
    parts = p.random.choices([i, p.new(shape, x.dtype)], k=p.random.randint(1, 5))
    return p.add(partial(lambda *xs, axis: tx.concatenate(xs, axis), axis=axis), i, *parts)


def reduce(p, i, x):
    axes = p.random.sample(range(x.ndim), p.random.randint(min(1, x.ndim), min(3, x.ndim)))
    function = p.random.choice([tx.sum, tx.sum, tx.max, tx.min]) if x.size else tx.sum
    return p.add(partial(function, axis=axes, keepdims=p.random.random() < 0.5), i)


def gather(p, i, x):
    if not (x.ndim and x.size):
        return i
    axis = p.random.randrange(x.ndim)
    shape = [p.random.randint(1, 5) for _ in range(p.random.randint(0, 2 if x.ndim < 5 else 1))]
    indices = p.new(shape, np.int32, 0, min(x.shape[axis], LARGEST))
    return p.add(partial(tx.gather, axis=axis), i, indices)


STEPS = [unary, binary, binary, binary, matmul, matmul, sliding, reshape, reshape, transpose]
STEPS += [sliced, pad, concatenate, reduce, reduce, gather]
