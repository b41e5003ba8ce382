import pickle

import cloudpickle
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import texelflow as tx
from texelflow._transforms.jit import MAX_TRACES


def counting(function):
    """The jitted function, and a list that grows with each trace."""
    traces = []
    return tx.jit(lambda *args, **kwargs: traces.append(1) or function(*args, **kwargs)), traces


def test_traces_once_for_each_signature(backend):
    scale, traces = counting(lambda x, by=2.0: x * by)
    assert [scale(np.full(3, float(i))).tolist() for i in (1, 2)] == [[2, 2, 2], [4, 4, 4]]
    assert len(traces) == 1
    assert scale(np.ones(2)).tolist() == [2, 2]
    assert [str(scale(np.ones(()), by=zero).item()) for zero in (0.0, -0.0)] == ["0.0", "-0.0"]
    assert len(traces) == 4


def test_structures_inputs_and_constants_come_back(backend):
    constant = tx.tensor([7.0])
    function = tx.jit(lambda d: {"sum": d["a"] + d["b"][0], "rest": (d["a"], constant, "text")})
    for a in (1.0, 2.0):
        result = function({"a": np.array(a), "b": [np.array(10.0)]})
        assert float(result["sum"]) == a + 10
        assert [float(result["rest"][0]), result["rest"][1].tolist(), result["rest"][2]] == [
            a,
            [7],
            "text",
        ]


def test_a_later_call_leaves_earlier_results_and_inputs_alone(backend):
    def function(x):
        y = tx.exp(x) + 1
        return y.reshape(-1)[::2], tx.tanh(y) * 2, tx.sum(y * y, 0) - 1

    fast, inputs = tx.jit(function), [tx.full((300, 400), i / 4) for i in range(3)]
    results = [fast(x) for x in inputs]
    for i, (x, outputs) in enumerate(zip(inputs, results, strict=True)):
        assert (x.numpy() == i / 4).all()
        for got, want in zip(outputs, function(x), strict=True):
            assert_allclose(got.numpy(), want.numpy(), rtol=1e-5)


def test_variables_are_read_and_assigned_on_every_call(backend):
    total, rate = tx.Variable(0.0), tx.Variable(1.0)

    def accumulate(x):
        total.assign(total + rate * x)
        return total * 10

    step, traces = counting(accumulate)
    assert float(step(np.array(2.0))) == 20
    rate.assign(3.0)
    assert (float(step(np.array(2.0))), float(total), len(traces)) == (80, 8, 1)


def test_a_function_may_make_its_variables_on_its_first_call_but_not_on_each():
    made = {}

    def running_total(x):
        if not made:
            made["total"] = tx.Variable(0.0)
            made["total"].assign(x * 5)
        made["total"].assign(made["total"] + x)
        return made["total"].value

    def with_scratch(x):
        made.clear()
        return running_total(x)

    fast = tx.jit(running_total)
    assert [float(fast(np.array(2.0))) for _ in range(3)] == [12, 14, 16]
    fast = tx.jit(with_scratch)
    assert float(fast(np.array(2.0))) == 12
    with pytest.raises(tx.TracingError, match="on every call"):
        fast(np.array(2.0))


def test_a_jitted_function_travels_to_other_processes_without_its_traces(webgl):
    offset = tx.tensor([1.0, 2.0]) * 2
    fast = tx.jit(lambda x: x + offset)
    assert fast(np.ones(2)).tolist() == [3, 5]
    assert pickle.loads(cloudpickle.dumps(fast))(np.zeros(2)).tolist() == [2, 4]


def test_an_array_of_another_library_is_an_input():
    class Foreign:
        values = np.ones(2)

        def __array__(self, dtype=None, copy=None):
            return self.values

    double, traces = counting(lambda x: tx.multiply(x, 2))
    x = Foreign()
    assert double(x).tolist() == [2, 2]
    x.values += 1
    assert (double(x).tolist(), len(traces)) == ([4, 4], 1)


def test_an_object_with_a_replaced_attribute_traces_again():
    class Scale:
        def __init__(self):
            self.weight, self.rate, self.log = tx.tensor(2.0), 1.0, []

    apply, traces = counting(lambda scale, x: x * scale.weight * scale.rate)
    scale, x = Scale(), np.array(1.0)
    for _ in range(3):
        scale.log.append(float(apply(scale, x)))
    assert (scale.log, len(traces)) == ([2, 2, 2], 1)
    scale.weight = tx.tensor(3.0)
    assert float(apply(scale, x)) == 3
    scale.rate = 0.5
    assert float(apply(scale, x)) == 1.5


def test_slots_and_the_object_behind_a_method_count_as_attributes():
    class Scale:
        __slots__ = ("rate",)

        def of(self, x):
            return x * self.rate

    apply, scale = tx.jit(lambda function, x: function(x)), Scale()
    for scale.rate in (2.0, 3.0):
        assert float(apply(scale.of, np.array(1.0))) == scale.rate


@pytest.mark.parametrize(
    "argument", [np.float32, np, tx.relu, None, tx.Variable(1.0), tx.layers.Dropout(0.1, seed=1)]
)
def test_an_argument_that_stays_the_same_traces_once(argument):
    def function(x, argument):
        return argument(x, training=True) if isinstance(argument, tx.layers.Layer) else -x

    function(tx.ones(3), argument)  # It builds the layer.
    fast, traces = counting(function)
    for _ in range(3):
        fast(np.ones(3), argument)
    assert len(traces) == 1


def test_tracing_on_every_call_gives_a_warning():
    scale = tx.jit(lambda x, by: x * by)
    with pytest.warns(RuntimeWarning, match="keeps changing") as caught:
        assert [scale(np.array(1), by).item() for by in range(12)] == list(range(12))
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("run", [tx.jit, lambda layer: tx.Sequential([tx.Input((2,)), layer])])
def test_what_a_layer_assigns_while_it_is_built_is_kept(run):
    class Inner(tx.layers.Layer):
        def build(self, shape):
            self.w = self.add_weight("w", (2,), "zeros")
            self.w.assign([1.0, 2.0])

        def call(self, x):
            return x * self.w

    class Outer(tx.layers.Layer):
        def __init__(self):
            super().__init__()
            self.inner = Inner()

        def call(self, x):
            return self.inner(x)

    function = run(Outer())
    assert [function(np.ones((1, 2))).tolist() for _ in range(2)] == [[[1, 2]]] * 2


def test_a_returned_array_is_not_shared_between_calls():
    function = tx.jit(lambda: np.zeros(2))
    function()[0] = 1
    assert function().tolist() == [0, 0]


def test_seeding_under_jit_is_refused():
    with pytest.raises(tx.TracingError, match="outside jit"):
        tx.jit(lambda: tx.set_seed(0))()


def test_random_ops_draw_anew(backend):
    draw = tx.jit(lambda: tx.random_uniform((8,)))
    assert draw().tolist() != draw().tolist()


@pytest.mark.parametrize("read", [lambda x: x.numpy(), float, lambda x: 1 if x > 0 else 2])
def test_reading_a_value_while_tracing_raises(read):
    with pytest.raises(tx.TracingError, match="under jit"):
        tx.jit(read)(np.array(1.0))


def test_a_tensor_that_escapes_its_trace_is_refused():
    kept = []
    with pytest.warns(RuntimeWarning, match="stores a tensor"):
        tx.jit(lambda x: kept.append(x + 1))(np.ones(2))
    for use in (lambda: kept[0] * 2, lambda: tx.jit(lambda y: y + kept[0])(np.ones(2))):
        with pytest.raises(tx.TracingError):
            use()


def test_the_cache_of_traces_is_bounded():
    function, traces = counting(tx.negative)
    for length in [*range(1, MAX_TRACES + 2), MAX_TRACES + 1, 1]:
        function(np.ones(length))
    assert len(traces) == MAX_TRACES + 2


@pytest.mark.parametrize("gather", [tx.gather, tx.gather_nd])
def test_host_indices_are_checked_on_every_call(backend, gather):
    pick = tx.jit(lambda i: gather([1.0, 2.0], i).reshape(1))
    assert pick(np.array([1])).tolist() == [2]
    with pytest.raises(IndexError):
        pick(np.array([2]))


def test_jit_and_grad_nest_both_ways(backend):
    def cube(x):
        return tx.sum(x * x * x)

    for gradient in (tx.jit(tx.grad(cube)), tx.grad(tx.jit(cube)), tx.jit(tx.grad(tx.jit(cube)))):
        assert gradient(np.array([1.0, 2.0])).tolist() == [3, 12]


def test_fusion_keeps_rounding_and_nan(backend):
    x, y = np.float32([1e-9, np.inf, 3]), np.float32([1, 1, 0])
    function = tx.jit(lambda x, y: ((x + y) - y, x - x, x * 0.0, x / x, tx.exp(tx.log(-y - 1))))
    with np.errstate(all="ignore"):
        expected = (x + y) - y, x - x, x * 0, x / x, np.full(3, np.nan)
    for got, want in zip(function(x, y), expected, strict=True):
        assert_array_equal(got.numpy(), want)


@pytest.mark.parametrize("attributes", [{}, {"pad": "same", "strides": 2}, {"bias": [1.0, 2.0]}])
def test_padding_is_folded_into_a_convolution(webgl, attributes):
    random = np.random.default_rng(0)
    x, filter = random.normal(size=(1, 6, 9, 3)), tx.tensor(random.normal(size=(3, 3, 3, 2)))

    def padded(x, fill=0):
        widths = [(0, 0), (2, 1), (0, 3), (0, 0)]
        return tx.conv2d(tx.pad(x, widths, constant_values=fill), filter, **attributes)

    for fill, passes in ((0, 1), (1, 2)):
        before = webgl.counters()["passes"]
        y = tx.jit(padded)(x, fill)
        assert webgl.counters()["passes"] - before == passes
        assert_allclose(y.numpy(), padded(x, fill).numpy(), atol=1e-5)


def test_dead_repeated_and_constant_work_is_not_replayed(webgl):
    matrix = tx.tensor(np.eye(3))
    function = tx.jit(lambda x: (tx.sum(x), x @ (matrix @ matrix) + x @ matrix + x @ matrix)[1])
    function(np.ones((2, 3)))
    before = webgl.counters()["passes"]
    assert function(np.ones((2, 3))).tolist() == [[3, 3, 3]] * 2
    assert webgl.counters()["passes"] - before == 2


def test_no_step_overwrites_an_array_that_a_view_still_shows(backend):
    def function(x, bias):
        product = x @ x
        view, total = product.reshape(-1), product + bias
        both = tx.relu(total), total * total - (total > 1)
        return view * 2, *both, tx.exp(-abs(x @ x)) + x

    random = np.random.default_rng(0)
    x, bias = tx.tensor(random.integers(-2, 3, (390, 390)) * 1.0), random.normal(size=390)
    for got, want in zip(tx.jit(function)(x, bias), function(x, bias), strict=True):
        assert_allclose(got.numpy(), want.numpy(), rtol=1e-5)


@pytest.mark.parametrize("pick", [lambda x, i: x[i], tx.take])
@pytest.mark.parametrize("outside", [4, -5])
def test_numpy_style_indices_from_the_host_are_checked_on_every_call(pick, outside):
    fast, x = tx.jit(pick), np.arange(1.0, 5.0)
    assert fast(x, np.array([-4, 3])).tolist() == [1, 4]
    with pytest.raises(IndexError, match=f"index {outside} "):
        fast(x, np.array([0, outside]))
