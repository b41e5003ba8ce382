"""How far guards reach: through wrappers and the function's own changes, and not to its callers."""

import array
import collections
import contextvars
import dataclasses
import types
import weakref
from unittest import mock

import numpy as np
import pytest

import texelflow as tx
from texelflow._transforms.reach import places_read

ONE = tx.tensor(1.0)


class Holder:
    def __init__(self, **attributes):
        vars(self).update(attributes)


def matched(holder):
    match holder:
        case Holder(k=k):
            return k


@pytest.mark.parametrize(
    ("wrap", "read"),
    [
        (lambda h: types.MappingProxyType({"a": h}), lambda w: w["a"].k),
        (lambda h: {"a": h}.values(), lambda w: next(iter(w)).k),
        (lambda h: {h: None}, lambda w: next(iter(w)).k),
        (lambda h: {h}, lambda w: next(iter(w)).k),
        (weakref.ref, lambda w: w().k),
        (lambda h: h, matched),
    ],
)
def test_an_object_is_seen_through_what_wraps_it(wrap, read):
    holder = Holder(k=1.0)
    wrapped = wrap(holder)
    fast = tx.jit(lambda x: x * read(wrapped))
    for holder.k in (1.0, 3.0):
        assert float(fast(ONE)) == holder.k


def test_context_variables_buffers_and_shapes_are_seen():
    setting, numbers = contextvars.ContextVar("setting"), array.array("f", [1])
    ones = np.ones(2)
    fast = tx.jit(lambda x: x * setting.get(1.0) * numbers[0] * ones)
    assert fast(ONE).tolist() == [1, 1]
    setting.set(2.0)
    assert fast(ONE).tolist() == [2, 2]
    numbers[0] = 3
    assert fast(ONE).tolist() == [6, 6]
    ones.resize((2, 1))
    assert fast(ONE).tolist() == [[6], [6]]


def toggle(state):
    state.on = not state.on
    return state.on


def double(state):
    state.array[:] *= 2
    return state.array[0]


@pytest.mark.parametrize(
    "step", [toggle, double, lambda s: s.queue.pop(), lambda s: s.queue.append(0) or len(s.queue)]
)
def test_a_function_that_changes_what_it_reads_does_so_on_every_call(step):
    def results(transform):
        state = Holder(on=True, array=np.ones(1), queue=[1.0, 2.0, 3.0, 4.0, 5.0])
        function = transform(lambda x: x * step(state))
        return [float(function(ONE)) for _ in range(5)]

    assert results(tx.jit) == results(lambda function: function)


@pytest.mark.parametrize("is_literal", [False, True])
def test_what_a_function_put_in_a_cache_is_guarded(is_literal):
    cache, traces = {}, []

    def literal(x):
        cache["k"] = cache.get("k", 2.0)
        return traces.append(1) or x * cache["k"]

    fast = tx.jit(
        literal if is_literal else lambda x: traces.append(1) or x * cache.setdefault("k", 2.0)
    )
    assert [float(fast(ONE)) for _ in range(3)] == [2, 2, 2]
    cache["k"] = 7.0
    assert [float(fast(ONE)) for _ in range(3)] == [7, 7, 7]
    assert len(traces) <= 3


class Trainer:
    def __init__(self, traces):
        self.k, self._losses, self._traces = 2.0, [], traces
        self.bound = tx.jit(self.forward)
        self.closed = tx.jit(lambda x: self.forward(x))

    def __call__(self, name):
        self._losses.append(float(getattr(self, name)(ONE)))
        return self._losses[-1]

    def forward(self, x):
        self._traces.append(1)
        return x * self.k

    @tx.jit
    def decorated(self, x):
        return self.forward(x)


@pytest.mark.parametrize("name", ["bound", "closed", "decorated"])
def test_the_log_of_a_special_method_that_calls_it_traces_nothing(name):
    trainer = Trainer(traces := [])
    assert ([trainer(name) for _ in range(3)], len(traces)) == ([2, 2, 2], 1)
    trainer.k = 3.0
    assert trainer(name) == 3


@pytest.mark.parametrize(
    "method",
    [
        lambda self, x: self(x),
        lambda self, x: self.helper(x),
        lambda self, x: sum(self(y) for y in [x]),
        lambda self, x: self.itself(x),
    ],
)
def test_a_special_method_that_may_run_is_followed(method):
    class Scale:
        _k, run = 1.0, method

        def __call__(self, x):
            return x * self._k

        def helper(self, x):
            return self(x)

        @property
        def itself(self):
            return self

    fast = tx.jit((scale := Scale()).run)
    for scale._k in (1.0, 3.0):
        assert float(fast(ONE)) == scale._k


def test_a_length_guards_no_items():
    def count(items):
        holder = Holder(data=[np.ones(2) for _ in range(items)])
        fast = tx.jit(lambda x: x * len(holder.data))
        assert float(fast(ONE)) == items
        holder.data.pop()
        assert float(fast(ONE)) == items - 1
        return len(places_read(fast, [], False))

    assert count(200) == count(2)


def test_an_object_that_makes_up_attributes_is_not_followed_forever():
    spy = mock.MagicMock(k=2.0)
    assert float(tx.jit(lambda x: spy(1) and x * spy.k)(ONE)) == 2


@pytest.mark.parametrize("through", ["argument", "closure"])
def test_a_changed_argument_that_is_also_closed_over_is_reported(through):
    state = {"k": 1.0}

    def argument(given):
        given["k"] = 2.0
        return ONE * state["k"]

    def closure(given):
        state["k"] = 2.0
        return ONE * given["k"]

    with pytest.warns(RuntimeWarning, match=r"also reaches as dict\['k'\]"):
        tx.jit(argument if through == "argument" else closure)(state)


@pytest.mark.parametrize(
    "extra", [np.int64(2), collections.deque(), types.SimpleNamespace(), tx.tensor("text")]
)
def test_a_hashable_dataclass_with_what_cannot_be_an_input_is_an_object(extra):
    @dataclasses.dataclass(eq=False)
    class Scale:
        weight: tx.Tensor
        extra: object

    fast = tx.jit(lambda scale: scale.weight * (scale.extra is extra))
    assert float(fast(Scale(tx.tensor(2.0), extra))) == 2


@pytest.mark.parametrize("outer", [lambda f: f, lambda f: lambda x: f(x)])
def test_under_a_gradient_a_stored_tensor_has_its_value(outer):
    holder = Holder()

    @tx.jit
    def loss(x):
        holder.hidden = hidden = x * 2
        return hidden * hidden

    for x in (1.0, 3.0):
        assert (float(tx.grad(outer(loss))(tx.tensor(x))), float(holder.hidden)) == (8 * x, 2 * x)
