"""A trace is made anew when what it read has changed, and only then."""

import collections
import copy
import dataclasses
import functools
import logging
import pickle
import sys
import types
from typing import NamedTuple

import numpy as np
import pytest

import texelflow as tx

ONE = tx.tensor(1.0)
FACTOR = 2.0
TRACES = []


class Holder:
    def __init__(self, **attributes):
        vars(self).update(attributes)


class Gain:
    shared = 1.0

    def __init__(self):
        self.own, self._private, self.inner = 1.0, 1.0, Holder(deep=1.0)
        self.listed, self.named, self.array = [1.0], {"a": 1.0}, np.ones(1)
        self.parts, self.tensor, self.flags = [Holder(part=1.0)], tx.tensor(1.0), set()
        self.history, self.epoch = [], 0

    @property
    def derived(self):
        return self._private

    def __call__(self, x):
        TRACES.append(1)
        x = x * self.shared * self.own * self.derived * self.inner.deep * self.tensor
        x = x * getattr(self, "optional", 1.0) * (3 if "on" in self.flags else 1)
        for each in self.parts:
            x = x * each.part
        return x * sum(self.listed) * self.named["a"] * self.array[0]


class Derived(Gain):
    def __call__(self, x):
        return super().__call__(x)


def apply(gain, x):
    return gain(x)


CHANGES = {
    "attribute": lambda g: setattr(g, "own", 3.0),
    "class attribute": lambda g: setattr(type(g), "shared", 3.0),
    "shadowed class attribute": lambda g: setattr(g, "shared", 3.0),
    "new attribute": lambda g: setattr(g, "optional", 3.0),
    "property": lambda g: setattr(g, "_private", 3.0),
    "nested": lambda g: setattr(g.inner, "deep", 3.0),
    "object in a list": lambda g: setattr(g.parts[0], "part", 3.0),
    "item": lambda g: g.listed.__setitem__(0, 3.0),
    "append": lambda g: g.listed.append(2.0),
    "dict": lambda g: g.named.update(a=3.0),
    "set": lambda g: g.flags.add("on"),
    "array": lambda g: g.array.fill(3),
    "tensor": lambda g: setattr(g, "tensor", tx.tensor(3.0)),
}
ROUTES = {
    "argument": lambda g: functools.partial(tx.jit(apply), g),
    "method": lambda g: tx.jit(g.__call__),
    "callable": tx.jit,
    "partial": lambda g: tx.jit(functools.partial(apply, g)),
    "closure": lambda g: tx.jit(lambda x: apply(g, x)),
    "default": lambda g: tx.jit(lambda x, g=g: g(x)),
    "nested jit": lambda g: tx.jit(tx.jit(g)),
    "grad": lambda g: tx.jit(tx.grad(g)),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_what_was_read_takes_effect(route, change):
    gain = type("Fresh", (Derived,), {})()
    fast = ROUTES[route](gain)
    TRACES.clear()
    assert [float(fast(ONE)) for _ in range(2)] == [1, 1]
    CHANGES[change](gain)
    assert [float(fast(ONE)) for _ in range(2)] == [3, 3]
    assert len(TRACES) == 2


@pytest.mark.parametrize("route", ROUTES)
def test_what_was_not_read_or_is_equal_traces_nothing(route):
    gain = Gain()
    fast = ROUTES[route](gain)
    TRACES.clear()
    for i in range(3):
        gain.history.append(float(fast(ONE)))
        gain.named[f"other {i}"], gain.inner.deep = i, float("1")
    assert len(TRACES) == 1


def test_rebound_globals_closures_and_module_attributes_take_effect(monkeypatch):
    number, tensor, variable = 1.0, tx.tensor(1.0), tx.Variable(1.0)
    module = types.ModuleType("settings")
    module.k = 1.0

    def helper(x):
        return x * FACTOR

    fast = tx.jit(lambda x: helper(x) * number * tensor * variable * module.k)
    assert float(fast(ONE)) == 2
    monkeypatch.setitem(globals(), "FACTOR", 3.0)
    assert float(fast(ONE)) == 3
    number = 2.0
    assert float(fast(ONE)) == 6
    tensor = tx.tensor(2.0)
    assert float(fast(ONE)) == 12
    variable = tx.Variable(2.0)
    assert float(fast(ONE)) == 24
    module.k = 2.0
    assert float(fast(ONE)) == 48


@pytest.mark.parametrize(
    "read",
    [
        lambda c: getattr(c, "".join("k")),
        lambda c: vars(c)["k"],
        lambda c: sum(c.__dict__.values()),
        lambda c: (c if c else None).k,
        lambda c: next(each.k for each in [c]),
    ],
)
def test_indirect_reads_are_seen(read):
    config = types.SimpleNamespace(k=1.0)
    fast = tx.jit(lambda x: x * read(config))
    for config.k in (1.0, 3.0):
        assert float(fast(ONE)) == config.k


class AttrDict(dict):
    __getattr__ = dict.__getitem__


@pytest.mark.parametrize("kind", [collections.UserDict, collections.ChainMap, AttrDict])
def test_other_mappings_are_seen(kind):
    config = kind({"k": 1.0})
    fast = tx.jit(lambda x: x * (config.k if kind is AttrDict else config["k"]))
    for config["k"] in (1.0, 3.0):
        assert float(fast(ONE)) == config["k"]


def test_a_large_array_that_is_refilled_is_seen():
    array = np.ones((1024, 512), np.float32)
    fast = tx.jit(lambda x: x * tx.mean(array))
    for array[:] in (1, 3):
        assert float(fast(ONE)) == array[0, 0]


def test_counting_and_logging_traces_causes_none():
    count, counts, holder = 0, {"n": 0}, Holder(calls=0, again=0)
    log = logging.getLogger("guards")

    def function(x):
        nonlocal count
        count += 1
        counts["n"] += 1
        holder.calls += 1
        holder.again = holder.again + 1
        log.debug("tracing")
        return -x

    fast = tx.jit(function)
    for length in (1, 2, 1, 2, 1):
        fast(tx.ones(length))
    assert (count, counts["n"], holder.calls, holder.again) == (2, 2, 2, 2)


def test_a_count_that_is_also_read_stays_right_and_is_named():
    holder = Holder(step=0)

    def function(x):
        holder.step += 1
        return x * holder.step

    fast = tx.jit(function)
    with pytest.warns(RuntimeWarning, match="Holder.step keeps changing"):
        assert [float(fast(ONE)) for _ in range(10)] == list(range(1, 11))


def test_work_for_the_first_call_is_not_replayed():
    holder, total = Holder(ready=False), tx.Variable(0.0)

    def function(x):
        if not holder.ready:
            holder.ready = True
            total.assign(10.0)
        total.assign(total + x)

    fast = tx.jit(function)
    for _ in range(3):
        fast(ONE)
    assert float(total) == 13


def test_a_tensor_that_is_stored_outside_is_reported_at_once():
    holder = Holder(state=tx.tensor(0.0))

    def accumulate(holder, x):
        holder.state = holder.state + x

    fast = tx.jit(accumulate)
    with pytest.warns(RuntimeWarning, match="stores a tensor in Holder.state") as caught:
        fast(holder, ONE)
    assert caught[0].filename == __file__
    with pytest.raises(tx.TracingError):
        fast(holder, ONE)
    with pytest.warns(RuntimeWarning, match="Holder.fresh"):
        tx.jit(lambda x: setattr(holder, "fresh", (x, 1)))(ONE)


@dataclasses.dataclass(frozen=True)
class Frozen:
    k: float


class Named(NamedTuple):
    k: float


class Equal:
    def __init__(self, k):
        self.k = k

    def __eq__(self, other):
        return self.k == other.k

    def __hash__(self):
        return 0


@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        *[(kind, lambda x: x.k) for kind in (Frozen, Named, Equal)],
        (lambda k: frozenset([k]), min),
        (lambda k: {k: None}, min),
        (lambda k: {(k,): None}, lambda x: min(x)[0]),
    ],
)
def test_equal_numbers_of_other_types_have_their_own_traces(wrap, unwrap):
    traces = []
    fast = tx.jit(lambda x, holder: traces.append(1) or x * unwrap(holder))
    dtypes = [fast(tx.tensor(True), wrap(k)).dtype for k in (1, 1.0, True) * 2]
    assert (dtypes, len(traces)) == (["int32", "float32", "bool"] * 2, 3)


class Net:
    def __init__(self):
        self.w = tx.Variable(1.0)
        self.run = tx.jit(self.forward)
        self.partial = tx.jit(functools.partial(Net.forward, self))

    def forward(self, x):
        return x * self.w

    @tx.jit
    def decorated(self, x):
        return x * self.w


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("name", ["run", "partial", "decorated"])
def test_a_copy_computes_with_its_own_variables(duplicate, name):
    net = Net()
    getattr(net, name)(ONE)
    twin = duplicate(net)
    twin.w.assign(5.0)
    assert [float(getattr(each, name)(ONE)) for each in (twin, net)] == [5, 1]


@pytest.mark.parametrize("passed", [False, True])
def test_freezing_a_variable_takes_effect(passed):
    pair, optimizer = [tx.Variable(1.0), tx.Variable(1.0)], tx.optimizers.SGD(0.25)
    step = tx.jit(lambda given: optimizer.minimize(lambda: pair[0] + pair[1], given or pair))
    for pair[1].trainable in (True, False, False, True):
        step(pair if passed else None)
    assert [float(v) for v in pair] == [0, 0.5]


def test_a_warm_call_runs_no_python_for_each_thing_that_it_checks(no_collector):
    def calls(count):
        parts = [Holder(part=1.0) for _ in range(count)]
        fast, events = tx.jit(lambda x: x * sum(each.part for each in parts)), []
        fast(ONE), fast(ONE)
        sys.setprofile(lambda frame, event, _: events.append(event))
        try:
            fast(ONE)
        finally:
            sys.setprofile(None)
        return events.count("call")

    assert calls(200) == calls(2)


def test_a_hashable_dataclass_without_tensors_is_a_setting():
    fast = tx.jit(lambda x, outer: x * outer.k.k if outer.k.k > 0 else x)
    results = [fast(tx.tensor(1), Frozen(Frozen(k))) for k in (np.int32(2), 2, 2.0)]
    assert [(y.item(), y.dtype) for y in results] == [(2, "int32"), (2, "int32"), (2, "float32")]


def test_a_rebound_dataclass_of_tensors_takes_effect():
    config = None
    fast = tx.jit(lambda x: x * tx.sum(dataclasses.astuple(config)[0]))
    for config in (Frozen(tx.ones(2)), Frozen(tx.zeros(2))):
        assert float(fast(ONE)) == float(config.k.sum())


def test_a_callback_may_hold_what_is_read():
    class Annealing(tx.callbacks.Callback):
        beta = 1.0

    annealing = Annealing()
    fast = tx.jit(lambda x: x * annealing.beta)
    for annealing.beta in (1.0, 3.0):
        assert float(fast(ONE)) == annealing.beta


def test_a_dataclass_that_keeps_a_log_is_an_object():
    @dataclasses.dataclass(eq=False)
    class Scale:
        weight: tx.Tensor
        log: list

    traces, scale = [], Scale(tx.tensor(2.0), [])
    fast = tx.jit(lambda scale, x: traces.append(1) or Scale(x * scale.weight, []))
    for _ in range(3):
        scale.log.append(float(fast(scale, ONE).weight))
    assert (scale.log, len(traces)) == ([2, 2, 2], 1)


def test_what_is_written_only_at_times_is_still_read():
    holder = Holder(k=1.0)

    @tx.jit
    def scale(x, reset):
        if reset:
            holder.k = 1.0
        return x * holder.k

    for holder.k in (1.0, 3.0):
        assert float(scale(ONE, False)) == holder.k
