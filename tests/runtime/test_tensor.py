import collections
import copy
import operator
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import texelflow as tx

BASE = np.arange(24).reshape(2, 3, 4)
OPERATORS = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"]
OPERATORS += ["lt", "le", "gt", "ge", "eq", "ne", "and_", "or_", "xor"]


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (BASE[:, ::-1, ::2], "int32"),
        (np.asfortranarray(BASE * 0.5), "float32"),
        (BASE.astype(">f4"), "float32"),
        (BASE.astype(">i8"), "int32"),
        (read_only(BASE.astype(np.float32)), "float32"),
        (BASE.astype(np.float16), "float32"),
        (BASE.astype(np.uint8), "int32"),
        (BASE * (1 + 2j), "complex64"),
        (BASE > 5, "bool"),
        (BASE.tolist(), "int32"),
        ([1, 2.5], "float32"),
        (np.float64(1.5), "float32"),
        (True, "bool"),
        ([], "float32"),
    ],
)
def test_values_come_in_right(value, dtype, backend):
    x = tx.where(True, value, value)
    assert (x.dtype, x.shape) == (np.dtype(dtype), np.shape(value))
    assert_array_equal(x.numpy(), value)


def test_strings_are_bytes():
    assert tx.tensor([["é", b"a\0"]]).tolist() == [["é".encode(), b"a\0"]]


@pytest.mark.parametrize(
    ("value", "error", "message"),
    [
        ([[1, 2], [3]], ValueError, "unequal lengths"),
        (2**31, ValueError, "does not fit in int32"),
        ([2**63, -1], ValueError, "does not fit in int32"),
        (np.ma.array([1, 2], mask=[0, 1]), ValueError, "masked"),
        (2**80, ValueError, "does not fit in int32"),
        (np.array([2**32 - 1], np.uint32), ValueError, "does not fit in int32"),
        ([1, "a"], TypeError, "all numbers or all strings"),
        (None, TypeError, "cannot hold None"),
        (np.datetime64("2020"), TypeError, "cannot hold datetime"),
    ],
)
def test_bad_values_are_refused(value, error, message):
    with pytest.raises(error, match=message):
        tx.tensor(value)


def test_no_array_can_change_a_tensor(backend):
    source = np.ones(8, np.float32)
    given = tx.tensor(source)
    computed = given.reshape(2, 4)
    source[:] = 5
    for x in (given, computed):
        x.numpy()[:] = 7
        np.asarray(x)[:] = 9
        assert (x.numpy() == 1).all()


@pytest.mark.parametrize(
    ("a", "b", "dtype"),
    [
        (np.ones(2, bool), 1, "int32"),
        (np.ones(2, int), 0.5, "float32"),
        (np.ones(2, np.float32), 2**40, "float32"),
        (np.ones(2, int), np.ones(2), "float32"),
        (np.ones(2), 1j, "complex64"),
        (np.ones(2, bool), True, "bool"),
    ],
)
def test_promotion(a, b, dtype):
    total = tx.tensor(a) + b
    assert total.dtype == dtype
    assert_allclose(total.numpy(), a + b)


@pytest.mark.parametrize("name", OPERATORS)
def test_operators_match_numpy_with_an_array_on_either_side(name):
    function = getattr(operator, name)
    a, b = np.array([[-7, 5], [9, -12]]), np.array([[2, 3], [4, 1]])
    for left, right in ((tx.tensor(a), b), (a, tx.tensor(b)), (tx.tensor(a), tx.Variable(b))):
        result = function(left, right)
        assert isinstance(result, tx.Tensor)
        assert_allclose(result.numpy(), function(a, b), rtol=1e-6)


def test_floor_division_of_floats_is_numpys(backend):
    a, b = np.float32([1, -7.5, 6, 1, 0.3, -1]), np.float32([0.1, 2, -3, 0, 0.1, np.inf])
    with np.errstate(all="ignore"):
        assert_array_equal((tx.tensor(a) // b).numpy(), a // b, strict=True)


MASK = BASE % 3 == 0
INDICES = [
    1,
    (-1, 2, 0),
    (slice(None), slice(None, None, -1)),
    (..., slice(3, 0, -2)),
    (None, 0, ..., None),
    (slice(5, 9),),
    ([1, 0, -1],),
    (slice(None), [[2], [0]], [3, -1, 0]),
    ([0, 1], slice(None), [1, 2]),
    (0, slice(None), [1, 2]),
    (None, [1], ..., [2, 0]),
    ([1], None, [2, 0]),
    (slice(None), [1, 2], ..., 0),
    (MASK,),
    (slice(None), MASK[0]),
    (..., [True, False, True, True]),
    ([],),
]


@pytest.mark.parametrize("index", INDICES, ids=range(len(INDICES)))
def test_indexing_is_numpys(index, backend):
    assert_array_equal(tx.tensor(BASE)[index].numpy(), BASE.astype(np.int32)[index], strict=True)


@pytest.mark.parametrize("index", [2, (0, -4), (0, 0, 0, 0), [2], [-3], 1.5, (..., ...), MASK[0]])
def test_bad_indices_raise(index):
    with pytest.raises(IndexError):
        tx.tensor(BASE)[index]


def test_computed_indices_wrap_once_and_then_give_zeros(backend):
    indices = tx.tensor([-1, 0, 3, -4]) * 1
    assert tx.tensor([5, 6, 7])[indices].tolist() == [7, 5, 0, 0]


def test_python_protocols():
    x = tx.tensor([[1.5, 2], [3, 4]])
    assert (len(x), [row.tolist() for row in x]) == (2, x.tolist())
    assert (float(x[0, 0]), int(x[1, 1]), bool(x[0, 0] > 1), f"{x[0, 0]:.2f}") == (
        1.5,
        4,
        True,
        "1.50",
    )
    assert 3 in x and 5 not in x
    assert "abc"[tx.tensor(1)] == "b"
    assert repr(x) == "Tensor([[1.5, 2. ],\n        [3. , 4. ]], float32[2,2])"
    with pytest.raises(ValueError, match="not a single value"):
        bool(x)


def test_numpy_functions_give_arrays_and_never_write_to_a_tensor(backend):
    x, values = tx.tensor(BASE) * 1.0, BASE.astype(np.float32)
    for function in (np.sum, np.mean, np.max, np.min, np.tanh, np.transpose, np.add.reduce):
        assert isinstance(function(x), np.ndarray | np.generic)
        assert_array_equal(function(x), function(values))
    assert_array_equal(np.concatenate(collections.deque([x, x])), np.concatenate([values, values]))
    assert np.add(tx.tensor(1), np.array([2**31 - 1])) == 2**31
    np.reshape(x, -1)[0] = 9  # A copy, which the caller may change.
    assert (x == values).all() and not (x != values).any()
    assert round(tx.tensor(2.567), 1) == 2.6
    for write in (
        lambda: np.negative(values, out=x),
        lambda: np.copyto(x, 0),
        lambda: np.add.at(x, 0, 1),
    ):
        with pytest.raises(ValueError, match="read-only"):
            write()


def test_augmented_assignment_changes_an_array_and_is_refused_by_a_variable():
    array = alias = np.zeros(2, np.float32)
    array += tx.ones(2)
    assert array is alias and alias.tolist() == [1, 1]
    variable = tx.Variable(1.0)
    with pytest.raises(TypeError, match="assign"):
        variable -= 1


@pytest.mark.parametrize("function", [np.exp, np.sum, lambda x: np.where(x > 0, x, 0)])
def test_numpy_does_not_cut_a_gradient_in_silence(function):
    for start in (tx.tensor([1.0]), tx.Variable([1.0])):
        with pytest.raises(tx.MissingGradientError, match="numpy's"):
            tx.grad(lambda x: tx.sum(function(x) * x))(start)


@pytest.mark.parametrize("function", [np.asarray, lambda x: np.mean([x, x]), np.ones(1).dot])
def test_a_conversion_that_cuts_a_gradient_warns(function):
    with pytest.warns(RuntimeWarning, match="cuts it off"):
        tx.grad(lambda x: tx.sum(x * function(x)))(tx.tensor([1.0]))


def test_what_has_no_gradient_to_lose_works_under_grad_and_jit():
    def loss(x):
        assert np.shape(x) == (1,) and np.result_type(x) == np.float32
        return tx.sum(np.float32([2]) * copy.copy(x) * copy.deepcopy([x])[0] + np.ones_like(x))

    assert tx.jit(tx.grad(loss))(np.float32([3])).tolist() == [12]
    assert tx.grad(lambda x: x[np.argmax(x)] * np.exp(x.numpy()[0]))(np.float32([0, 1]))[1] == 1


@pytest.mark.parametrize("dtype", ["uint8", np.int16, np.uint32, "float16"])
def test_a_cast_that_would_have_to_wrap_or_round_is_refused(dtype):
    with pytest.raises(TypeError, match="wrap or round"):
        tx.tensor([-1, 300]).astype(dtype)


def test_dlpack_and_pickle(backend):
    class Foreign:
        __dlpack__, __dlpack_device__ = BASE.__dlpack__, BASE.__dlpack_device__

    x = tx.tensor(Foreign()) + 1
    assert_array_equal(np.from_dlpack(x), BASE + 1)
    assert_array_equal(pickle.loads(pickle.dumps(x)).numpy(), BASE + 1)


def test_a_list_of_tensors_keeps_its_gradient():
    gradient = tx.grad(lambda x: tx.sum(tx.tensor([[x, 1], [x * x, x]])))(3.0)
    assert float(gradient) == 8


def test_the_class_itself_points_to_the_function():
    with pytest.raises(TypeError, match=r"tx\.tensor"):
        tx.Tensor([1, 2])
