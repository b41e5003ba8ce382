"""The covering of a space, and the spaces themselves."""

import itertools
import math

import numpy as np
import pytest

from texelflow.extend import KERNELS, HostKernel, infer
from texelflow_conformance._covering import (
    EDGES,
    Options,
    Size,
    covering,
    lopsided_sizes,
    size_class,
    size_group,
)
from texelflow_conformance._maker import Maker
from texelflow_conformance._space import SPACES

FACTORS = (Size(), Size(), Size(), Options(3, 3), Options(4, 2))
MOST = 257**3
CLASSES, GROUPS = {size_class(n) for n in EDGES}, {size_group(n) for n in EDGES}


def seen(full, *views):
    return {tuple(view(p[i]) for i, view in views) for p in covering(FACTORS, MOST, full)}


def test_a_boundary_has_a_class_on_it_and_one_on_each_side():
    assert len(CLASSES) == 16
    for edge in (4, 8, 16, 32, 64, 128, 256):
        assert len({size_class(edge + step) for step in (-1, 0, 1)}) == 3


def test_the_default_level_has_every_pair():
    points = covering(FACTORS, MOST, False)
    assert len(points) < 130 and max(math.prod(p[:3]) for p in points) <= MOST
    for axis in range(3):
        assert {p[axis] for p in points} >= set(EDGES)
        assert seen(False, (axis, size_class), (3, int)) == {*itertools.product(CLASSES, range(3))}
    for one, other in itertools.combinations(range(3), 2):
        assert len(seen(False, (one, size_group), (other, size_group))) == len(GROUPS) ** 2
    assert seen(False, (3, int), (4, int)) >= {*itertools.product(range(3), range(2))}
    assert {p[4] for p in points if min(p[:3]) >= 32} == set(range(4))
    assert {p[0] for p in points if p[0] == p[1] == p[2]} >= set(EDGES[1:-2])


def test_the_full_level_has_every_triple_and_all_of_the_default():
    assert set(covering(FACTORS, MOST, True)) > set(covering(FACTORS, MOST, False))
    assert len(seen(True, (0, size_class), (1, size_class))) == len(CLASSES) ** 2
    assert len(seen(True, *((axis, size_group) for axis in range(3)))) == len(GROUPS) ** 3
    assert len(seen(True, (1, size_group), (3, int), (4, int))) == len(GROUPS) * 12


def test_points_that_run_anyway_save_others_and_lose_no_pair():
    given = tuple((n, n, n, option, 0) for n in EDGES for option in (0, 1))
    points = covering(FACTORS, MOST, False, given)
    assert len(points) < len(covering(FACTORS, MOST, False))
    for axis in range(3):
        assert {p[axis] for p in points} >= set(EDGES)
        pairs = {(size_class(p[axis]), p[3]) for p in (*given, *points)}
        assert pairs == {*itertools.product(CLASSES, range(3))}
    assert set(covering(FACTORS, MOST, True, given)) > set(points)


def test_a_rare_choice_meets_no_other_by_default():
    factors = (Size(), Size(), Options(5, 2), Options(4, 1))
    assert not any(p[2] >= 2 and p[3] >= 1 for p in covering(factors, MOST, False))
    assert len({p[2:] for p in covering(factors, MOST, True)}) == 5 * 4


def test_each_axis_is_narrow_and_very_long_while_a_batch_stays_small():
    points = lopsided_sizes((Size(), Size(), Size(longest=17)), MOST)
    for axis in range(2):
        assert {p[axis] for p in points if p[1 - axis] > 32} >= {2, 3, 4, 36}
        assert any(p[axis] > 2048 and p[1 - axis] > 1 for p in points)
    assert {p[2] for p in points} == {2}


def test_sizes_give_way_where_they_do_not_all_fit():
    points = covering((Size(), Size(), Size(2, 64)), 5000, False)
    assert max(map(math.prod, points)) <= 5000
    assert {p[0] for p in points} >= set(EDGES) and {p[2] for p in points} <= set(range(2, 65))


@pytest.mark.parametrize("name", SPACES)
def test_a_drawn_point_is_a_valid_call(name):
    make = Maker(np.random.default_rng(0), False)
    examples = [SPACES[name].drawn(make, KERNELS[name]) for _ in range(8)]
    for x in examples:  # A host kernel infers no outputs.
        assert infer(x.kernel, x.specs) or isinstance(x.kernel, HostKernel)
    assert len({(x.kernel, *x.specs) for x in examples if x.kernel.name == name}) > 4


def test_a_usual_window_meets_every_pair_of_groups_of_sizes():
    points = SPACES["Conv2D"].points(False)
    pointwise = [p for p in points if (p["size"], p["strides"], p["dilations"]) == (1, 1, 1)]
    pairs = {(size_group(p["channels"]), size_group(p["produced"])) for p in pointwise}
    assert len(pairs) == len(GROUPS) ** 2
