"""Slices, pads, transposes and reshapes give the same values wherever they are fused."""

import numpy as np
import pytest

import random_programs as steps
import texelflow as tx
from random_programs import seeded_programs

VIEWS = [steps.sliced, steps.pad, steps.transpose, steps.reshape]
READERS = [steps.binary, steps.binary, steps.reduce, steps.concatenate, *VIEWS]


def test_views_between_random_work(gpu):
    for program in seeded_programs(10, gpu.name):
        pick = program.random.choice
        first = pick([steps.unary, steps.binary, steps.matmul, steps.sliding])
        results = program.grow([first, pick(VIEWS), pick(READERS), pick(VIEWS), pick(READERS)])
        program.check_under_jit([results[-1], *program.random.choices(results, k=pick([0, 0, 1]))])


@pytest.mark.parametrize("shape", [(7,), (5, 6), (3, 5, 6), (1, 3, 2, 9), (2, 1, 3, 5)])
def test_a_shift_along_any_axis_keeps_to_its_own_elements(gpu, shape):
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    for axis in range(x.ndim):
        widths = [(2, 3) if a == axis else (0, 0) for a in range(x.ndim)]
        padded = np.pad(x, widths, constant_values=-1)
        np.testing.assert_array_equal(tx.pad(x, widths, constant_values=-1), padded)
        index = (slice(None),) * axis + (slice(1, -2),)
        np.testing.assert_array_equal(tx.tensor(padded)[index], padded[index])


def test_a_long_run_of_views_is_cut_before_it_swamps_the_driver(webgl):
    def total(x):
        return tx.sum(x[3::-2, 110::-2, ::-2][::2, 22:38:2, 1::2])

    x, wanted = np.ones((5, 128, 5, 1), np.float32), np.zeros((5, 128, 5, 1))
    wanted[3::-2, 110::-2, ::-2][::2, 22:38:2, 1::2] = 1

    def slope(x):
        return tx.grad(lambda y: total(y * x))(x)

    assert max(each.source.count("_x_shape;") for each in tx.explain(slope, x).passes) <= 6
    np.testing.assert_array_equal(tx.jit(slope)(x), wanted)
