"""One-liners that give the same with `np` bound to numpy and to texelflow."""

import numpy as np
import pytest

import texelflow as tx
from conftest import on_cpu_and_webgl

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

#: In these, x and v take each float dtype in turn, and the result keeps it.
KEEP_FLOATS = """
x.std(ddof=1); x.var(1); (x * 200).std(); x.flatten(); x.ravel(); x.clip(0, 1); x.clip(min=0)
x.cumsum(1); x.cumprod(); x.prod(0); x.mT; x.real; x.imag; x.conj(); x.copy(); x.trace()
x.diagonal(1); x[None].squeeze(); x.swapaxes(0, 1); x.repeat(2, 1); x.take([1, -1]); x.dot(v)
x.round(1); np.round(x * 99, -1); divmod(x, 2)[1]; divmod(7, v)[0]; np.asarray(x)
np.array(v, ndmin=3); np.hstack([x, x]); np.hstack([v, v[0]]); np.vstack([x, v])
np.column_stack([v, x.T]); np.append(x, v); np.append(x, x, 0); np.array_split(v, 3)[0]
np.array_split(x, 5)[4]; np.ravel(x); np.atleast_1d(v[0]); np.atleast_2d(v); np.rot90(x)
np.rot90(x, 2); np.rot90(x[None], -1, (2, 1)); np.exp2(v); np.deg2rad(v); np.rad2deg(v)
np.sinc(v); np.sinc(v / 99); np.sinc(v * 0); np.ptp(x, 0); np.average(x); np.average(x, 1, v * v)
np.nansum(gaps, 0); np.nanmean(gaps, 0); np.nanmax(gaps, 0); np.nanmin(gaps, 1); np.nanmin(gaps)
np.median(x); np.median(x, 0); np.median(gaps, 1); np.median(x[None], (0, 2), keepdims=True)
np.median(x / 0 * x.clip(0).astype(bool).astype(x.dtype).clip(1), 0); np.quantile(x, 0.3)
np.percentile(x, [0, 10, 100], 0)
np.histogram(x, 4, weights=x)[0]; np.cov(x); np.cov(v); np.cov(x.T, v, False); np.corrcoef(x)
np.corrcoef(v, v * v); np.diff(x, 2); np.diff(x, 1, 0, 0, x); np.diff(v, 9); np.gradient(v)
np.gradient(x, 2, 0.5)[0]; np.gradient(x, axis=(1, 0))[0]; np.trapezoid(x, v)
np.trapezoid(x, axis=0)
np.interp(x, np.sort(v), v); np.interp(x, [0, 1], v[:2], -5, 5); np.interp(x, [0], v[:1])
np.interp(x, v, v * v, period=1.7); np.interp(gaps, [-1, 0, 0, 1], v); np.polyval(v, x)
np.interp(np.sort(v), np.sort(v), v / [1, 0, 1, 1]).astype(v.dtype); np.convolve(v, v[:2])
np.convolve(v[:2], v, 'same'); np.convolve(v, v[:3], 'same'); np.convolve(v, v[:3], 'valid')
np.take_along_axis(x, x.argsort(0), 0); np.take_along_axis(x, -n[None], 1)
np.take_along_axis(x, n, None); np.pad(x, 1, 'edge'); np.pad(x, ((1, 5), (0, 9)), 'wrap')
np.linspace(0, 1, 4, dtype=x.dtype); np.logspace(0, 2, 3, dtype=x.dtype); x[:, np.newaxis] * np.pi
"""
OTHERS = """
np.histogram(x)[1]; np.histogram(v[:1], 2)[1]
x.argmax(1); x.argmin(); np.count_nonzero(x > 0, 0); np.isin(n, [1, 2]); np.isin(x, v, invert=True)
np.array_equal(x, x); np.array_equal(x, v); np.array_equal(gaps, gaps, True); np.allclose(x, x + 1)
np.unravel_index(x.argmax(), x.shape)[0]; np.unravel_index(n, (2, 2))[1]; np.round(n * 15, -1)
np.round(n * -25, -1); np.median(n); np.diff(x > 0); np.histogram(x)[0]; np.histogram(n, 2)[0]
np.histogram(gaps, 3, (0, 1), True)[0]; np.histogram(n, [0, 2, 3])[0]; np.histogram(x[:0], 2)[0]
np.angle(z); np.angle(v, True); z.real; z.imag; np.round(z / 3, 2); np.convolve(z, z); np.cov(z)
np.interp(v, [0, 1], z); np.exp(1j * np.pi * v); np.nanmax(n); np.nansum(n); np.trunc(n); np.log2(n)
np.polyval([1, 2, 3], n); np.convolve(n, n); np.trapezoid(n); x.nbytes; x[x[0, 0] > 9, 1].size
"""
READ_VALUES = (
    "x.nonzero()[1]; np.flatnonzero(x > 0); np.argwhere(x > 0); np.unique(n, return_counts=True)[1]"
)


def lines(text):
    return [line.strip() for line in text.replace("\n", ";").split(";") if line.strip()]


def inputs(dtype="float32"):
    x, v = np.split(np.random.default_rng(0).normal(size=(4, 4)).astype(dtype), [3])
    gaps = np.where([[1, 0, 0, 1], [1, 0, 0, 0], [1, 1, 0, 0]], np.nan, x)
    others = {"n": np.array([1, 3, 2, 3], "int32"), "z": np.array([1 + 2j, -3j], "complex64")}
    return {"x": x, "v": v[0], "gaps": gaps, **others}


def check(line, arrays, tolerance=2e-5, wrap=lambda f: f):
    with tx.all_dtypes():
        tensors = {name: tx.tensor(a) for name, a in arrays.items()}
    got = wrap(lambda tensors: eval(line, {"np": tx, **tensors}))(tensors)
    wide = {name: a.astype("float32") if a.dtype == "float16" else a for name, a in arrays.items()}
    want = eval(line, {"np": np, **wide})
    assert np.shape(got) == np.shape(want), line
    np.testing.assert_allclose(np.asarray(got), want, tolerance, tolerance, err_msg=line)
    return got


@on_cpu_and_webgl
def test_values(backend):
    for line in lines(f"{KEEP_FLOATS};{OTHERS};{READ_VALUES}"):
        check(line, inputs())


def test_under_jit():
    for line in lines(f"{KEEP_FLOATS};{OTHERS}")[:-1]:
        check(line, inputs(), wrap=tx.jit)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 1e-2), ("float64", 1e-9)])
def test_floats_keep_their_dtype(dtype, tolerance):
    for line in lines(KEEP_FLOATS):
        assert check(line, inputs(dtype), tolerance).dtype == dtype, line


def test_all_dtypes_widens_no_result():
    for line in lines(f"{KEEP_FLOATS};{OTHERS};{READ_VALUES}"):
        outside = check(line, inputs())
        with tx.all_dtypes():
            assert np.result_type(check(line, inputs())) == np.result_type(outside), line


def test_gradients():
    x = tx.tensor([3.0, 1, 4, 2])
    assert tx.grad(tx.median)(x).tolist() == [0.5, 0, 0, 0.5]
    assert tx.grad(lambda x: tx.pad(x, (2, 1), "edge").sum())(x).tolist() == [3, 1, 1, 2]
    slopes = tx.grad(lambda at: tx.interp(at, [0, 1, 2, 4], x).sum())(tx.tensor([-1, 0.5, 1, 3, 5]))
    assert slopes.tolist() == [0, -2, 3, -1, 0]
    assert tx.grad(lambda f: tx.interp(0.25, [0, 1, 2, 4], f))(x).tolist() == [0.75, 0.25, 0, 0]
    assert tx.grad(tx.sinc)(0.0).item() == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("np.interp(x, [1, 0], [1, 2])", "must not fall"),
        ("np.interp(x, [0, 1], v)", "a value for each"),
        ("np.histogram(gaps)", "must be finite"),
        ("np.histogram(x, [2, 1])", "rising"),
        ("np.histogram(x, 2, (0, 1, 2))", "a lower and an upper limit"),
        ("np.histogram(x, 'auto')", "number of bins"),
        ("np.quantile(x, 50)", "from 0 to 1"),
        ("np.pad(x, 1, 'mean')", "edge or wrap"),
        ("np.pad(x[:0], 1, 'wrap')", "cannot wrap-pad"),
        ("np.take_along_axis(x, n, 1)", "need the rank"),
        ("np.average(x, 0, v)", "fit neither"),
        ("np.gradient(v, v)", "one scalar"),
        ("v.mT", "rank 2"),
        ("np.amax(x)", "use tx.max"),
    ],
)
def test_errors_name_their_cause(line, message):
    with pytest.raises((ValueError, TypeError, AttributeError), match=message):
        eval(line, {"np": tx, **{name: tx.tensor(a) for name, a in inputs().items()}})


@on_cpu_and_webgl
def test_a_histogram_takes_edges_that_its_dtype_cannot_hold(backend):
    with tx.all_dtypes():
        pixels, halves = tx.tensor([0, 7, 255], "uint8"), tx.tensor([1, 2], "float16")
    assert tx.histogram(pixels, [-1, 128, 256])[0].tolist() == [2, 1]
    assert tx.histogram(halves, [0, 1.0001, 3])[0].tolist() == [1, 1]


def test_values_beside_float64_places_keep_their_digits():
    with tx.all_dtypes():
        at = tx.tensor([0, 0.5], "float64")
    assert tx.interp(at, [0, 1], [0, 0.1]).tolist() == [0, 0.05]
    assert tx.interp([0.25], at, [0, 0.1]).tolist() == [0.05]
    assert tx.trapezoid([0.1, 0.1], at).item() == 0.05
