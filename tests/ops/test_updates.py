"""`x.at[...]`, and indices that are traced, against NumPy."""

import numpy as np
import pytest

import texelflow as tx
from conftest import on_cpu_and_webgl

s = np.s_
X = np.arange(60, dtype=np.float32).reshape(3, 4, 5) - 20
INDICES = [
    *(s[1], s[-1, 2, 3], s[()], s[...], s[1:, :, 1:-1], s[:, ::-1], s[::2, None, 3:0:-2, 1]),
    *(s[..., 4], s[2:1], s[-9::-1], s[None, ..., None, 1:3], s[[0, 2, 0, -1, 0]], s[[]]),
    *(
        s[:, [1, 1, 3]],
        s[..., [[0, 4], [4, 4]]],
        s[[0, 0], :, [1, 1]],
        s[1:, [[0], [2]], [1, 1, 3]],
    ),
    *(s[0, :, [1, 2, 1]], s[:, 0, [1, 2, 1]], s[:, [0, 1], ..., [1, 2]], s[[2, 0], None, 1:3]),
    *(s[X > 3], s[X[..., 0] > 3], s[1:, X[0] > -9], s[0, :, X[0, 0] > -18], s[X > 99]),
    *(s[X[:, 0, 0] >= 0, :, [1, 1]], s[True], s[:, np.False_], s[np.array(1), ::2]),
]
UFUNCS = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply}
UFUNCS |= {"min": np.minimum, "max": np.maximum}
UPDATES = ["set", *UFUNCS]


def in_numpy(x, index, name, values):
    y = x.copy()
    if name == "set":
        y[index] = values
    else:
        places = np.arange(x.size).reshape(x.shape)[index]
        UFUNCS[name].at(
            y.reshape(-1), places.ravel(), np.broadcast_to(values, places.shape).ravel()
        )
    return y


def values_for(shape, dtype=np.float32):
    return np.random.default_rng(0).integers(-9, 9, shape).astype(dtype)


def assert_same(got, want):
    np.testing.assert_array_equal(got.numpy(), want, strict=True)


@on_cpu_and_webgl
@pytest.mark.parametrize("name", UPDATES)
def test_every_kind_of_index(backend, name):
    x = tx.tensor(X)
    for index in INDICES:
        shape = X[index].shape
        assert_same(x.at[index].get(), X[index])
        for values in (np.float32(2), values_for(shape), values_for(shape[-1:])):
            assert_same(getattr(x.at[index], name)(values), in_numpy(X, index, name, values))


@pytest.mark.parametrize("name", UPDATES)
def test_gradients_match_differences(name):
    rng = np.random.default_rng(1)
    for index in INDICES:
        x, dx, weights = rng.normal(size=(3, *X.shape))
        v, dv = rng.normal(size=(2, *X[index].shape))

        def loss(x, v, index=index, weights=weights):
            return (getattr(x.at[index], name)(v) * weights).sum()

        with tx.all_dtypes():
            gx, gv = tx.jit(tx.grad(loss, (0, 1)))(tx.tensor(x), tx.tensor(v))
        up, down = (in_numpy(x + h * dx, index, name, v + h * dv) for h in (1e-6, -1e-6))
        slope = np.sum(gx.numpy() * dx) + np.sum(gv.numpy() * dv)
        assert slope == pytest.approx(np.sum((up - down) * weights) / 2e-6, abs=1e-6), index


@on_cpu_and_webgl
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "complex64"])
def test_the_dtype_stays(backend, dtype):
    x = (values_for(6, "int64") * (2**40 + 1 if dtype == "int64" else 9)).astype(dtype)
    names = ["set", "add", "multiply", *["min", "max"] * (dtype != "complex64")]
    with tx.all_dtypes():
        given = tx.tensor(x)
    for index in (s[1:4], s[::2], s[[5, 0, 5]]):
        for name in names:
            assert_same(getattr(given.at[index], name)(given[:3]), in_numpy(x, index, name, x[:3]))


def test_values_are_converted_only_where_nothing_is_cut_off():
    assert tx.zeros(2, bool).at[0].set(1).tolist() == [True, False]
    assert tx.arange(2).at[0].set(3.0).tolist() == [3, 1]
    assert tx.tensor(["a", "b", "c"]).at[1:].set(["x", "y"]).tolist() == [b"a", b"x", b"y"]
    for values in (0.5, tx.tensor(1.0), "a"):
        with pytest.raises(TypeError, match=r"astype|strings"):
            tx.arange(2).at[0].set(values)
    with pytest.raises(ValueError, match=r"float32\[3\] do not broadcast to the shape \[2\]"):
        tx.zeros(4).at[:2].set(tx.ones(3))
    for index in (4, -5, [0, 4], tx.span(3, 2), (0, 0), np.ones(3, bool)):
        with pytest.raises(IndexError):
            tx.zeros(4).at[index].set(1)
    with pytest.raises(TypeError, match=r"x\.at\[i\]\.set"):
        tx.zeros(2)[0] = 1


TRACED = {
    "integer": lambda i: s[:, i],
    "integers": lambda i: s[i, :, i + 1],
    "slice": lambda i: s[:, i : i + 2],
    "centred": lambda i: s[..., (i + 1) - 1 : 3 + i],
    "blocks": lambda i: s[..., i * 2 : (i + 1) * 2],
    "from the end": lambda i: s[..., -4 + i : i - 2],
    "strided": lambda i: s[0, :, i : i + 4 : 3],
    "backward": lambda i: s[..., i + 3 : i : -2],
    "array": lambda i: s[:, i + np.arange(3)],
    "arrays": lambda i: s[np.arange(3), i * np.arange(3)],
    "slice and array": lambda i: s[i : i + 2, :, [0, 3, 0]],
}


@on_cpu_and_webgl
@pytest.mark.parametrize("kind", TRACED)
def test_a_traced_index_needs_one_trace(backend, kind):
    traces, index = [], TRACED[kind]
    values = values_for(X[index(0)].shape)

    @tx.jit
    def run(x, i, v):
        traces.append(1)
        gradient = tx.grad(lambda x: (x[index(i)] * v).sum())(x)
        return x[index(i)], x.at[index(i)].set(v), x.at[index(i)].max(v), gradient

    for i in (0, 1):
        updates = [in_numpy(X, index(i), name, values) for name in ("set", "max")]
        wanted = X[index(i)], *updates, in_numpy(X * 0, index(i), "add", values)
        for got, want in zip(run(X, tx.tensor(i), values), wanted, strict=True):
            assert_same(got, want)
    assert len(traces) == 1


@on_cpu_and_webgl
def test_places_outside_raise_if_the_host_knows_them_and_are_else_left_out(backend):
    @tx.jit
    def run(x, i):
        return (
            x[i - 1 : i + 2],
            x.at[tx.span(i - 1, 3)].set([7, 8, 9]),
            x.at[i + tx.arange(2)].min(0),
        )

    x = tx.arange(1, 5)
    for i in (0, 3):
        with pytest.raises(IndexError, match="outside an axis of length 4"):
            run(x, tx.tensor(i))
    assert [y.tolist() for y in run(x, tx.tensor(3) + 0)] == [[3, 4, 0], [1, 2, 7, 8], [1, 2, 3, 0]]
    assert [y.tolist() for y in run(x, tx.tensor(0) + 0)[:2]] == [[0, 1, 2], [8, 9, 3, 4]]


def test_a_length_that_depends_on_values_is_refused():
    for f in (lambda x, i: x[:i], lambda x, i: x[i : 2 * i], lambda x, i: tx.slice(x, i)):
        with pytest.raises(tx.TracingError, match=r"span|size"):
            tx.jit(f)(X, tx.tensor(1))
    with pytest.raises(tx.TracingError, match="same for each"):
        tx.jit(lambda x: x.at[x > 0].set([1, 2]))(X)


@on_cpu_and_webgl
def test_traced_masks_shifts_and_boxes(backend):
    @tx.jit
    def run(x, i):
        rolled = tx.roll(x, i[0]), tx.roll(x, i, (0, 2)), tx.roll(x, (-7 * i[0], 1), (1, 2))
        return *rolled, tx.slice(x, [1, i[1]], [-1, 2]), x.at[x[..., 0] > i[0]].add(x[0, 0])

    for a, b in ((1, 2), (-13, 0)):
        rolled = np.roll(X, a), np.roll(X, (a, b), (0, 2)), np.roll(X, (-7 * a, 1), (1, 2))
        wanted = *rolled, X[1:, b : b + 2], in_numpy(X, X[..., 0] > a, "add", X[0, 0])
        for got, want in zip(run(X, tx.tensor([a, b])), wanted, strict=True):
            assert_same(got, want)


@on_cpu_and_webgl
def test_a_variable_or_a_long_integer_as_the_position(backend):
    cache, position = tx.Variable(tx.zeros(5)), tx.Variable(0)

    @tx.jit
    def append(v):
        cache.assign(cache.at[position : position + 2].set(v))
        position.assign(position + 2)

    append(tx.tensor([1.0, 2]))
    append(tx.tensor([3.0, 4]))
    assert cache.tolist() == [1, 2, 3, 4, 0]
    with tx.all_dtypes():
        i = tx.tensor(1, "int64")
    got = tx.jit(lambda i: (cache[tx.span(i, 2)], cache[i], tx.roll(cache, i + 5 * 2**40)))(i)
    assert [y.tolist() for y in got] == [[2, 3], 2, [0, 1, 2, 3, 4]]


def test_an_infinity_elsewhere_stays_out_of_gradients():
    x = tx.tensor([2.0, -np.inf])
    for index in (0, [0], x > 0):
        assert tx.grad(lambda v, index=index: x.at[index].multiply(v)[0])(3.0).item() == 2


def test_updates_under_vmap_and_scan():
    rows, starts = tx.zeros((2, 4)), tx.tensor([0, 2])
    mapped = tx.vmap(lambda row, i: row.at[i : i + 2].set([1, 2]).at[[i, i]].multiply(3))
    assert mapped(rows, starts).tolist() == [[9, 2, 0, 0], [0, 0, 9, 2]]
    row, _ = tx.scan(lambda row, i: (row.at[i : i + 2].add(i + 1), i), rows[0], starts)
    assert row.tolist() == [1, 1, 3, 3]


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint8"])
@pytest.mark.parametrize("wrap", [lambda f: f, tx.jit])
def test_mapped_starts_of_any_dtype_cut_windows_and_are_checked(dtype, wrap):
    x = tx.arange(6.0)
    with tx.all_dtypes():
        starts, outside = tx.tensor([3, 0], dtype), tx.tensor([3, 6], dtype)
    windows = wrap(tx.vmap(lambda i: x[tx.span(i, 2)]))
    assert windows(starts).tolist() == [[3, 4], [0, 1]]
    for f in (windows, wrap(tx.vmap(lambda i: tx.gather(x, i)))):
        with pytest.raises(IndexError):
            f(outside)


def test_a_window_may_start_at_a_sum_of_a_jitted_and_a_scanned_value():
    def sums(x, first):
        return tx.scan(lambda c, i: (c, x[first + i : i + first + 2].sum()), 0, tx.arange(3))[1]

    assert tx.jit(sums)(tx.arange(6.0), tx.tensor(1)).tolist() == [3, 5, 7]


def test_an_empty_mask_selects_nothing():
    x, mask = tx.ones((2, 3)), np.zeros((0, 3), bool)
    assert x[mask].shape == (0,)
    assert x.at[mask].set(5).tolist() == x.tolist()


@on_cpu_and_webgl
def test_a_window_that_ends_at_zero_is_not_the_end_of_the_axis(backend):
    x = tx.arange(1, 7)
    before = tx.jit(lambda i: (x[i - 3 : i], x.at[i - 3 : i].set(9)))
    assert [y.tolist() for y in before(tx.tensor(0) + 0)] == [[0, 0, 0], x.tolist()]
    assert before(tx.tensor(-1))[0].tolist() == [3, 4, 5]
    with pytest.raises(IndexError, match="-3:0 starts before"):
        before(tx.tensor(0))
    assert tx.jit(lambda i: x[tx.span(i, 3)])(tx.tensor(-3)).tolist() == [4, 5, 6]


def test_a_start_may_be_written_twice_under_vmap_and_scan():
    x, steps = tx.arange(6), tx.arange(2, 5)
    want = [[2, 3], [0, 1], [1, 2]]
    assert tx.vmap(lambda i: x[i % 3 : i % 3 + 2])(steps).tolist() == want
    assert tx.scan(lambda c, i: (c, x[i % 3 : i % 3 + 2]), 0, steps)[1].tolist() == want
    for wrap, given in ((tx.vmap, tx.ones((1, 2), int)), (tx.jit, tx.ones(2, int))):
        for f in (lambda i: x[i[0] % 3 : i[0] % 4 + 2], lambda i: x[slice(*tx.unstack(i))]):
            with pytest.raises(tx.TracingError, match="length of a slice"):
                wrap(f)(given)


def test_a_short_integer_as_a_bound_is_named():
    with tx.all_dtypes(), pytest.raises(tx.TracingError, match=r"uint8\[\].*astype\('int32'\)"):
        tx.jit(lambda i: tx.arange(6)[i : i + 2])(tx.tensor(1, "uint8"))


def test_roll_does_not_read_a_computed_shift(monkeypatch):
    shift = tx.tensor([1, -7]) + 0
    with monkeypatch.context() as patch:
        patch.setattr(tx.Tensor, "numpy", lambda x: pytest.fail("a read-back"))
        got = tx.roll(X, shift, (0, 2)), tx.roll(X, shift[1]), tx.roll(X, [shift[0], 2], (1, 2))
    wanted = np.roll(X, (1, -7), (0, 2)), np.roll(X, -7), np.roll(X, (1, 2), (1, 2))
    for y, want in zip(got, wanted, strict=True):
        assert_same(y, want)
