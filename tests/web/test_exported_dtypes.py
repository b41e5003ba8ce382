"""The dtypes beyond the basic ones, in real Chromium."""

import numpy as np
import pytest
from playwright.sync_api import Error, expect

import texelflow as tx
from conftest import started
from pages import chromium, page, site  # noqa: F401
from test_exported_models import loaded  # noqa: F401
from wide import EMULATED, kept, same, spread

ARRAYS = {
    "int8": "Int8Array",
    "int16": "Int16Array",
    "int64": "BigInt64Array",
    "uint8": "Uint8Array",
    "uint16": "Uint16Array",
    "uint32": "Uint32Array",
    "uint64": "BigUint64Array",
    "float16": "Float32Array",
}


def predict(page, source):
    """From JavaScript for the inputs. Values come back as text, which loses no bit."""
    outputs = page.evaluate(
        f"async () => (await model.predict([{source}])).map(y => "
        "({...y, kind: y.data.constructor.name, data: Array.from(y.data, String)}))"
    )
    assert [y["kind"] for y in outputs] == [ARRAYS.get(y["dtype"], "Float32Array") for y in outputs]
    return [np.array(y["data"]).astype(y["dtype"]).reshape(y["shape"]) for y in outputs]


def typed(x):
    kind = ARRAYS[x.dtype.name]
    return f"{kind}.from({[str(value) for value in x.ravel().tolist()]}, {'BigInt' if 'Big' in kind else 'Number'})"


@pytest.mark.parametrize("dtype", EMULATED)
def test_inputs_constants_state_and_outputs_are_exact(loaded, tmp_path, site, dtype):
    a, b, c = spread(dtype, 3, 2, 5)
    constant, fixed, state = kept(b), tx.Variable(kept(a[0, 1])), tx.Variable(kept(c))

    def step(x, scalar):
        state.assign(state + x * constant)
        return state.value, x[0] + fixed, scalar, constant, x[:0]

    page = loaded(step, kept(b), kept(b[0, 0]))
    for _ in range(2):
        c = c + a * b
        got = predict(page, f"{typed(a)}, {typed(a[0, 0])}")
        for y, want in zip(got, (c, a[0] + a[0, 1], a[0, 0], b, a[:0]), strict=True):
            same(y, want)
    assert f'"{dtype}"; data: {ARRAYS[dtype]}' in (tmp_path / "m" / "model.d.ts").read_text()
    page.goto(f"{site}m/")
    expect(page.locator("#verdict")).to_contain_text("Every value is the same", timeout=30_000)
    if dtype != "float16":
        expect(page.locator("#outputs")).to_contain_text(str(b[0, 0]))


def test_values_are_converted_exactly_or_refused(loaded):
    page = loaded(lambda long, byte: (long, byte), kept([0], "int64"), kept([0], "uint8"))
    assert [y.item() for y in predict(page, "[-(2**53) + 1], [255n]")] == [1 - 2**53, 255]
    for bad in (
        "[2**53], [0]",
        "[2n**63n], [0]",
        "[0.5], [0]",
        "['1'], [0]",
        "[0], [256]",
        "[0], [-1]",
    ):
        with pytest.raises(Error, match="cannot hold"):
            predict(page, bad)


def test_float16_inputs_are_rounded_as_numpy_does(loaded):
    x = np.float64(
        [0.1, 2049, 2051, 2049.0001, 65519.9, 65520, -1e9, 2**-25, 3 * 2**-25, 0, 6.1e-5]
    )
    page = loaded(lambda x: x.astype("float32"), kept(np.zeros(len(x)), "float16"))
    with np.errstate(over="ignore"):
        same(predict(page, str(x.tolist()))[0], x.astype(np.float16).astype(np.float32))


@pytest.mark.parametrize(("dtype", "bad"), [("int64", "2n**32n"), ("uint8", "200"), ("int8", "-1")])
def test_indices_of_any_dtype_are_checked(loaded, dtype, bad):
    page = loaded(lambda i: tx.gather(tx.arange(200.0), i), kept([0], dtype))
    assert predict(page, "[127]")[0] == 127
    with pytest.raises(Error, match="takes indices from 0 to"):
        predict(page, f"[{bad}]")


@pytest.mark.parametrize(
    ("dtype", "black", "white"), [("uint8", 0, 255), ("int8", -128, 127), ("float16", 0, 1)]
)
def test_a_picture_becomes_the_inputs_dtype(loaded, dtype, black, white):
    page = loaded(lambda x: x.astype("float32"), kept(np.zeros((1, 8, 8, 3)), dtype))
    pixels = np.arange(256).reshape(1, 8, 8, 4) | [0, 0, 0, 255]
    [got] = predict(page, f"new ImageData(Uint8ClampedArray.from({pixels.ravel().tolist()}), 8)")
    same(got, (pixels[..., :3] * ((white - black) / 255) + black).astype(dtype).astype(np.float32))


def test_what_a_page_cannot_hold_is_refused(tmp_path):
    double = kept([0.1], "float64")
    with pytest.raises(TypeError, match="input 'x' is float64"):
        tx.export(lambda x: x, double, to=tmp_path)
    with pytest.raises(TypeError, match="output 'output' is float64"):
        tx.export(lambda x: double, np.ones(1), to=tmp_path)
    with pytest.raises(ValueError, match="does not fit the uint8 input"):
        tx.export(lambda x: x, kept(np.zeros((8, 8, 3)), "uint8"), to=tmp_path, image_range=(-1, 1))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("dtype", EMULATED)
def test_the_browser_backend_has_them(dtype):
    a, b = spread(dtype, 2, 3, 5)
    with tx.backend(started("browser").name):
        same(tx.jit(lambda x, y: x * y - x)(kept(a), kept(b)), a * b - a)
        same(kept(a).max(0), a.max(0))
