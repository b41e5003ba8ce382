"""Containers and dataclasses as the arguments and results of jit and grad."""

import collections
import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose

import texelflow as tx


def under_a_tape(function):
    def run(*args):
        results = []
        tx.grad(lambda x: results.append(tx.jit(function)(*args)) or x)(1.0)
        return results[0]

    return run


def values(nest):
    if isinstance(nest, dict):
        return type(nest), [(key, values(x)) for key, x in nest.items()]
    if dataclasses.is_dataclass(nest):
        return type(nest), [values(getattr(nest, f.name)) for f in dataclasses.fields(nest)]
    if isinstance(nest, list | tuple):
        return type(nest), [values(x) for x in nest]
    return np.asarray(nest).tolist()


@dataclasses.dataclass
class Cache:
    keys: object = None
    steps: list = dataclasses.field(default_factory=list)


def changed(state, x):
    state["sum"] = state["sum"] + x
    state["inner"]["list"].append(x * 2)
    state["cache"].keys = x if state["cache"].keys is None else state["cache"].keys + x
    state["cache"].steps.insert(0, {"x": x})
    state["alias"].append(len(state["inner"]["list"]))
    state.pop("gone", None)
    state["counts"]["calls"] += 1
    state["ordered"].move_to_end(next(iter(state["ordered"])))
    return state


def fresh_state():
    shared = []
    return {
        "sum": np.zeros(2, np.float32),
        "untouched": np.ones(1),
        "gone": 1,
        "inner": {"list": shared},
        "alias": shared,
        "cache": Cache(),
        "counts": collections.defaultdict(int),
        "ordered": collections.OrderedDict(a=tx.ones(1), b=tx.zeros(1)),
    }


@pytest.mark.parametrize("transform", [tx.jit, under_a_tape])
def test_changes_to_arguments_reach_the_caller(backend, transform):
    fast = transform(changed)
    for _ in range(2):  # The second round replays.
        got, want = fresh_state(), fresh_state()
        shared, untouched = got["alias"], got["untouched"]
        for i in range(3):
            x = tx.full(2, i + 1.0)
            result = fast(got, x)
            assert values(got) == values(result) == values(changed(want, x))
        assert got["alias"] is got["inner"]["list"] is shared
        assert got["untouched"] is untouched


def test_a_state_of_fixed_shape_is_traced_once():
    traces = []

    @tx.jit
    def count(*, state):
        traces.append(1)
        state["n"] = state["n"] + 1
        return state

    state = {"n": tx.tensor(0)}
    assert all(count(state=state) is state for _ in range(3))
    assert (int(state["n"]), len(traces)) == (3, 1)


def test_one_list_twice_is_not_two_lists():
    fast = tx.jit(lambda a, b: a.append(1) or len(b))
    shared = []
    assert (fast([], []), fast(shared, shared)) == (0, 1)


def test_changes_to_the_argument_of_grad_reach_the_caller():
    def loss(params):
        params["twice"] = params["w"] * 2
        return params["twice"] * params["w"]

    params = {"w": 3.0}
    assert values(tx.grad(loss)(params)) == (dict, [("w", 12)])
    assert (params["w"], float(params["twice"])) == (3.0, 6)


class Mirrored(dict):
    def __init__(self, w):
        super().__init__(w=w)
        self.__dict__ = self


@pytest.mark.parametrize("transform", [tx.jit, lambda _: tx.grad(lambda d: d["w"])])
def test_a_dict_keeps_its_type(transform):
    w, function = tx.tensor(1.0), transform(lambda d: d)
    assert type(function(collections.OrderedDict(w=w))) is collections.OrderedDict
    assert function(collections.defaultdict(list, w=w))["other"] == []
    assert float(function(Mirrored(w)).w) == 1


@pytest.mark.parametrize(
    "options", [{}, {"frozen": True}, {"slots": True}, {"kw_only": True}, {"eq": False}]
)
def test_a_dataclass_of_tensors_passes_through_jit_and_grad(options):
    @dataclasses.dataclass(**options)
    class Params:
        w: tx.Tensor
        name: str = "params"
        power: int = 2
        b: tx.Tensor = dataclasses.field(init=False)

        def __post_init__(self):
            object.__setattr__(self, "b", self.w + 1)

    traces = []

    def loss(p):
        traces.append(p.name)
        return tx.sum(p.w**p.power * p.b)

    for gradient in (tx.jit(tx.grad(loss)), tx.grad(loss)):
        for w in (2.0, 3.0):
            got = gradient(Params(w=tx.tensor(w)))
            assert (type(got), got.name, got.power) == (Params, "params", 2)
            assert_allclose([float(got.w), float(got.b)], [2 * w * (w + 1), w * w], rtol=1e-6)
    assert len(traces) == 3
    made, pullback = tx.vjp(lambda w: Params(w=w * 2), 1.0)
    assert float(pullback(made)[0]) == 2 * (2 + 3)


def test_a_dataclass_without_floats_has_no_gradient():
    with pytest.raises(TypeError, match="nothing to differentiate"):
        tx.grad(lambda cache: tx.tensor(1.0))(Cache(2))


def test_layers_optimizers_and_schedules_stay_whole():
    schedule = tx.optimizers.schedules.ExponentialDecay(0.1, 10, 0.5)
    given = [tx.layers.Dense(1), tx.optimizers.Adam(), schedule]
    assert all(a is b for a, b in zip(tx.jit(lambda x: x)(given), given, strict=True))


@dataclasses.dataclass(eq=False)
class Part:
    weight: tx.Tensor


def test_a_hashable_dataclass_stays_an_object_where_its_identity_or_values_are_needed():
    one, other = Part(tx.tensor(2.0)), Part(tx.tensor(3.0))
    table = {one: 10.0}
    for function in (
        lambda part, x: x * part.weight * table.get(part, 1.0),
        lambda part, x: x * part.weight + (part is one),
        lambda part, x: x * float(part.weight),
    ):
        jitted, x = tx.jit(function), tx.ones(2)
        for part in (one, other, one):
            assert jitted(part, x).tolist() == function(part, x).tolist()
            part.weight = part.weight + 1
