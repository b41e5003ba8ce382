import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import texelflow as tx
from conftest import on_cpu_and_webgl

SIGNAL = np.random.default_rng(0).normal(size=(3, 10, 7)).astype(np.float32)
COMPLEX = SIGNAL + 1j * SIGNAL[::-1, ::-1]


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft"])
def test_transforms_match_numpy(name, backend):
    x = SIGNAL if name == "rfft" else COMPLEX
    for n, axis in [(None, -1), (None, 1), (1, -1), (2, 0), (5, 1), (12, -1), (71, 0)]:
        got, want = getattr(tx, name)(x, n, axis), getattr(np.fft, name)(x, n, axis)
        assert got.shape == want.shape and got.dtype.kind == want.dtype.kind
        assert_allclose(got, want, atol=1e-5)


def test_a_prime_length_whose_square_passes_int32_stays_accurate(webgl):
    x = np.random.default_rng(1).normal(size=65537)
    assert_allclose(tx.fft(x), np.fft.fft(x), atol=4e-6 * np.linalg.norm(x))


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft"])
def test_gradient_is_the_adjoint(name, backend):
    x = SIGNAL if name == "rfft" else COMPLEX
    y, pullback = tx.vjp(getattr(tx, name), tx.tensor(x))
    dy, step = y.numpy()[::-1, ::-1, ::-1], np.roll(x, 1)
    [dx] = pullback(dy)
    want = np.vdot(dy, getattr(np.fft, name)(step)).real
    assert np.vdot(dx.numpy(), step).real == pytest.approx(want, rel=1e-4)


@pytest.mark.parametrize(("op", "symmetric"), [("hann", np.hanning), ("hamming", np.hamming)])
def test_windows(op, symmetric, backend):
    window = getattr(tx, f"{op}_window")
    assert_allclose(window(1), [1])
    assert_allclose(window(7), symmetric(7), atol=1e-6)
    assert_allclose(window(8), symmetric(9)[:-1], atol=1e-6)
    assert_allclose(window(8, periodic=False), symmetric(8), atol=1e-6)
    assert_allclose(window(7, periodic=True), symmetric(8)[:-1], atol=1e-6)


def test_frame(backend):
    x = [1, 2, 3, 4, 5]
    assert tx.frame(x, 3, 2).tolist() == [[1, 2, 3], [3, 4, 5]]
    assert tx.frame(x, 3, 3, pad_end=True, pad_value=9).tolist() == [[1, 2, 3], [4, 5, 9]]
    assert tx.frame(x, 1, 3, pad_end=True).tolist() == [[1], [4]]
    assert tx.frame(x, 8, 1).shape == (0, 8)
    assert_array_equal(tx.frame(SIGNAL, 5, 5, axis=1), SIGNAL.reshape(3, 2, 5, 7))


def test_stft(backend):
    x = SIGNAL.reshape(2, -1)
    frames = np.lib.stride_tricks.sliding_window_view(x, 20, -1)[:, ::8]
    want = np.fft.rfft(frames * np.hanning(21)[:-1], 32)
    assert_allclose(tx.stft(x, 20, 8), want, atol=1e-5)
    assert_allclose(tx.jit(tx.stft)(x, 20, 8), want, atol=1e-5)
    assert_allclose(tx.stft(x, 20, 8, 20, None), np.fft.rfft(frames), atol=1e-5)
    assert tx.stft(x, 200, 8).shape == (2, 0, 129)


def test_bad_input():
    with pytest.raises(TypeError, match="use fft"):
        tx.rfft(COMPLEX)
    with pytest.raises(ValueError, match="at least 1"):
        tx.fft(SIGNAL, 0)
    with pytest.raises(ValueError, match="at least 1"):
        tx.irfft([1.0])
    with pytest.raises(ValueError, match="frame_step"):
        tx.frame(SIGNAL, 2, 0)
    with pytest.raises(ValueError, match="axis 3"):
        tx.ifft(SIGNAL, axis=3)


@on_cpu_and_webgl
@pytest.mark.parametrize("norm", ["backward", "ortho", "forward"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {"n": 5, "axis": 1}) for name in ("fft", "ifft", "irfft", "hfft", "ihfft")),
        *((name, {}) for name in ("fft2", "ifft2", "rfft2", "irfft2", "fftn", "irfftn", "hfft")),
        *((name, {"s": (-1, 5), "axes": (2, 0)}) for name in ("ifftn", "rfftn", "irfftn")),
    ],
)
def test_several_axes_and_norms(backend, name, options, norm):
    x, other = np.random.default_rng(0).normal(size=(2, 2, 3, 4)).astype("float32")
    x = x if name.startswith(("rfft", "ihfft")) else x + 1j * other
    got, want = (getattr(m, name)(x, norm=norm, **options) for m in (tx, np.fft))
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    np.testing.assert_allclose(got.numpy(), want, atol=2e-5)


@pytest.mark.parametrize("n", [1, 4, 5])
def test_frequencies_and_shifts(n):
    for name in ("fftfreq", "rfftfreq"):
        np.testing.assert_allclose(getattr(tx, name)(n, 0.1), getattr(np.fft, name)(n, 0.1), 1e-6)
    x = np.arange(3 * n).reshape(3, n)
    np.testing.assert_array_equal(tx.fftshift(x), np.fft.fftshift(x))
    np.testing.assert_array_equal(tx.ifftshift(x, -1), np.fft.ifftshift(x, -1))


def test_bad_norms_and_axes():
    with pytest.raises(ValueError, match="ortho"):
        tx.fft([1.0], norm="unit")
    with pytest.raises(ValueError, match="do not match"):
        tx.fft2(tx.ones((2, 2)), s=[2])
    with pytest.raises(ValueError, match="needs an axis"):
        tx.rfftn(1.0)


def test_a_signal_of_doubles_gets_a_window_of_doubles():
    x = np.linspace(0.1, 1, 7)
    with tx.all_dtypes():
        got = tx.stft(x, 7, 1, 7)
    assert_allclose(got[0], np.fft.rfft(x * np.hanning(7)), atol=1e-14)
