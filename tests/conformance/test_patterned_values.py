"""Large calls of the default level have the values that a backend may look for, or lose."""

import numpy as np
import pytest

from texelflow_conformance import cases


def calls(kernel):
    return [(c.example.kernel, *c.example.inputs) for c in cases([kernel]) if c.check == "values"]


def has_neighbours(a, b):
    """Unequal, but the same in a format with fewer digits."""
    narrow = np.float32 if a.dtype.kind == "i" else np.float16
    with np.errstate(over="ignore"):
        return ((a != b) & (a.astype(narrow) == b.astype(narrow)) & (abs(a) > 1)).sum() > 32


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize(
    "kernel", ["Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual", "Maximum"]
)
def test_each_usual_broadcast_of_a_comparison_has_neighbours(kernel, dtype):
    met = {
        (a.shape[-1:] == b.shape[-1:], a.ndim, b.ndim)
        for _, a, b in calls(kernel)
        if a.dtype == dtype
        and max(a.size, b.size) > 1024
        and has_neighbours(*np.broadcast_arrays(a, b))
    }
    assert met >= {(True, 2, 2), (True, 2, 1), (False, 2, 2), (False, 2, 0), (False, 0, 2)}


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("kernel", ["ArgMax", "ArgMin"])
def test_a_last_digit_decides_the_winner_along_rows_and_columns(kernel, dtype):
    met = set()
    for k, x in calls(kernel):
        if x.dtype == dtype and x.size > 1024 and x.ndim > 1 and np.isfinite(x).all():
            winners = np.argmax if kernel == "ArgMax" else np.argmin
            rounded = x.astype(np.float32) if dtype == "int32" else x.astype(np.float16)
            if (winners(x, k.axis) != winners(rounded, k.axis)).any():
                met.add(k.axis % x.ndim == x.ndim - 1)
    assert met == {False, True}


STRUCTURES = {
    "one value": lambda w: w.any() and (w == w.flat[0]).all(),
    "mostly zeros": lambda w: 0.8 < (w == 0).mean() < 1,
    "alike along the first axis": lambda w: (w == w[0]).all() and np.ptp(w) > 0,
    "whole columns of zeros": lambda w: 0 < w.reshape(-1, w.shape[-1]).any(0).mean() < 0.8,
}


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("kernel", ["BatchMatMul", "Conv2D", "Dilation2D"])
def test_weights_have_each_structure(kernel, structure):
    roomy = [w for _, _, w in calls(kernel) if w.size > 64 and len(w) > 1 and w.dtype == "float32"]
    assert any(map(STRUCTURES[structure], roomy))


def test_a_large_mask_is_uniform_and_triangular():
    masks = [mask for _, mask, *_ in calls("Select") if mask.ndim > 1 and mask.size > 4096]
    assert any(mask.all() or not mask.any() for mask in masks)
    assert any(mask.any() and (np.tril(mask) == mask).all() for mask in masks)


@pytest.mark.parametrize("step", [0, 1, 2])
@pytest.mark.parametrize("kernel", ["GatherV2", "GatherNd", "TensorScatterUpdate"])
def test_indices_are_evenly_spaced_and_only_seem_so_from_their_ends(kernel, step):
    met = set()
    for _, _, indices, *_ in calls(kernel):
        if indices.size >= 16 and indices.size == len(indices):
            steps = np.diff(indices.ravel().astype(np.int64))
            if steps[0] == steps[-1] == step == steps.mean():
                met.add((steps == step).all())
    assert met == {False, True}


@pytest.mark.parametrize("axis", [-1, -2])
def test_unequal_parts_seem_equal_from_their_ends_their_start_and_their_total(axis):
    lengths = [
        [x.shape[axis] for x in xs]
        for k, *xs in calls("Concat")
        if len(xs) > 2 and xs[0].ndim > 1 and xs[0].size > 256 and (k.axis - axis) % xs[0].ndim == 0
    ]
    unequal = [each for each in lengths if len(set(each)) > 1 and 0 not in each]
    assert any(each[0] == each[-1] for each in unequal)
    assert any(each[0] == each[1] for each in unequal)
    assert any(each[0] == np.mean(each) for each in unequal)
