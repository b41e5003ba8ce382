import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import texelflow as tx
from conftest import on_cpu_and_webgl
from wide import EMULATED, kept, same, spread


@on_cpu_and_webgl
@pytest.mark.parametrize("dtype", EMULATED)
def test_jit_keeps_arguments_constants_and_state(backend, dtype):
    a, b, c = spread(dtype, 3, 5)
    constant, state = kept(b), tx.Variable(kept(c))

    @tx.jit
    def step(x):
        state.assign(state + x * constant)
        return x, constant, state.value

    for _ in range(2):
        c = c + a * b
        for got, want in zip(step(kept(a)), (a, b, c), strict=True):
            same(got, want)
    copy = pickle.loads(pickle.dumps(state))
    same(copy, c)
    assert f"{dtype}[5]" in repr(copy)


@on_cpu_and_webgl
def test_jit_tells_dtypes_modes_and_large_constants_apart(backend):
    offset = [2**53]
    function, x = tx.jit(lambda x: x + x), np.uint8([200])
    for _ in range(2):
        same(function(x), np.int32([400]))
        with tx.all_dtypes():
            same(function(x), np.uint8([144]))
        same(function(kept(x, "int16")), np.int16([400]))
    shifted = tx.jit(lambda x, n: x + n + offset[0] + tx.full((1,), n, x.dtype))
    for n, offset[0] in [(2**53, 2**53), (2**53 + 1, 2**53), (2**53 + 1, 2**53 + 1)]:
        assert shifted(kept([0], "int64"), n).item() == 2 * n + offset[0]


@on_cpu_and_webgl
@pytest.mark.parametrize(("dtype", "bad"), [("int64", 2**32), ("uint8", 3), ("uint64", 2**63)])
def test_jit_checks_indices_of_any_dtype_from_the_host(backend, dtype, bad):
    pick = tx.jit(lambda i: tx.gather(tx.tensor([5, 6, 7]), i))
    assert pick(kept([2], dtype)).tolist() == [7]
    with pytest.raises(IndexError):
        pick(kept([bad], dtype))


WRAPPERS = {
    "eager": tx.grad,
    "jit of grad": lambda f: tx.jit(tx.grad(f)),
    "grad of jit": lambda f: tx.grad(tx.jit(f)),
    "jit within grad": lambda f: tx.grad(lambda x: tx.jit(f)(x)),
}


@pytest.mark.parametrize("wrapper", WRAPPERS.values(), ids=list(WRAPPERS))
@pytest.mark.parametrize(
    ("backend", "dtype"),
    [("cpu", "float64"), ("cpu", "float16"), ("webgl", "float16")],
    indirect=["backend"],
)
def test_a_gradient_has_the_dtype_and_precision_of_its_argument(backend, dtype, wrapper):
    x = np.linspace(0.1, 1, 6).astype(dtype)
    got = wrapper(lambda x: (tx.sin(x) * 0.1).sum() + x @ x)(kept(x))
    assert got.dtype == dtype
    assert_allclose(got, np.cos(x.astype(float)) * 0.1 + 2 * x, rtol=4 * np.finfo(dtype).eps)


def test_cotangents_are_not_narrowed():
    x = kept([1.0], "float64")
    pullback = tx.vjp(lambda x: x * 1, x)[1]
    for cotangent in ([0.1], np.float64([0.1]), kept([0.1])):
        same(pullback(cotangent)[0], np.float64([0.1]))
    tenth = tx.custom_gradient(lambda x: (x, lambda dy: dy * 0.1))
    same(tx.grad(lambda x: tenth(x).sum())(x), np.float64([0.1]))
    same(tx.grad(lambda x, y: y.sum())(x, x), np.float64([0]))


def test_a_variable_refuses_what_it_would_narrow():
    variable = tx.Variable(kept([1], "uint8"))
    for value in ([256], tx.tensor([1]), [0.5]):
        with pytest.raises(ValueError, match="uint8"):
            variable.assign(value)
    double = tx.Variable(kept([1], "float64"))
    double.assign([0.1])
    assert double.tolist() == [0.1]


@pytest.mark.parametrize("name", ["SGD", "Adam", "Adamax", "RMSprop", "Adagrad", "Adadelta"])
def test_optimizers_move_each_float_as_they_do_float32(name):
    variables = [tx.Variable(kept([1, -2], f"float{bits}")) for bits in (16, 32, 64)]
    optimizer = getattr(tx.optimizers, name)(0.5, global_clipnorm=0.01, weight_decay=0.1)
    step = tx.jit(
        lambda: optimizer.minimize(lambda: sum((v * v).sum() for v in variables), variables)
    )
    for _ in range(3):
        step()
    half, single, double = (v.numpy() for v in variables)
    assert (half.dtype, single.dtype, double.dtype) == ("float16", "float32", "float64")
    assert single[0] < 0.9
    assert_allclose(half, single, atol=3e-3)
    assert_allclose(double, single, atol=1e-5)


def test_an_optimizer_takes_a_step_that_only_float64_can_hold():
    variable = tx.Variable(kept([1], "float64"))
    tx.optimizers.SGD(0.5, momentum=0.5).apply_gradients([([2e-12], variable)])
    assert variable.tolist() == [1 - 1e-12]
