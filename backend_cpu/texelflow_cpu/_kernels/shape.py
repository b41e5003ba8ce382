import numpy as np

from texelflow.extend import Array
from texelflow.kernels.shape import BroadcastTo, MirrorPad, PadV2, Reshape, Tile, Transpose
from texelflow_cpu._table import cpu


@cpu.register(Reshape)
def reshape(k: Reshape, x: Array) -> Array:
    return x.reshape(k.shape)


@cpu.register(Transpose)
def transpose(k: Transpose, x: Array) -> Array:
    return x.transpose(k.order(x.ndim))


@cpu.register(BroadcastTo)
def broadcast_to(k: BroadcastTo, x: Array) -> Array:
    return np.broadcast_to(x, k.shape)


@cpu.register(Tile)
def tile(k: Tile, x: Array) -> Array:
    return np.tile(x, k.reps)


@cpu.register(PadV2)
def pad(k: PadV2, x: Array) -> Array:
    axes = [(before, n, after) for n, (before, after) in zip(x.shape, k.paddings, strict=True)]
    y = np.full([sum(axis) for axis in axes], k.constant_value, x.dtype)
    y[tuple(slice(before, before + n) for before, n, _ in axes)] = x
    return y


@cpu.register(MirrorPad)
def mirror_pad(k: MirrorPad, x: Array) -> Array:
    return np.pad(x, k.paddings, k.mode) if x.ndim else x
