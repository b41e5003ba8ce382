"""Exported models and their pages, in real Chromium."""

import io
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from playwright.sync_api import Error, expect

import texelflow as tx
from conftest import ROOT
from pages import chromium, page, pretending, site  # noqa: F401
from texelflow import layers

RANDOM = np.random.default_rng(0)
HOSTILE = '</script><img src=x onerror="throw 1">*/ `${a}` \u2028 $mark "\\'


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


@pytest.fixture
def loaded(page, site, tmp_path):
    """Exports, and loads the result as `model` in an empty page."""

    def loaded(function, *inputs, before="", **options):
        tx.export(function, *inputs, to=tmp_path / "m", **options)
        page.goto(site)
        page.evaluate(f"() => {{ {before} }}")
        page.evaluate("async () => { window.model = await (await import('./m/model.js')).load() }")
        return page

    return loaded


def predict(page, *inputs, options=None):
    values = [np.ravel(x).view(np.float32) if np.iscomplexobj(x) else np.ravel(x) for x in inputs]
    outputs = page.evaluate(
        "async ([x, o]) => (await model.predict(x, o)).map(y => ({...y, data: [...y.data]}))",
        [[x.tolist() for x in values], options or {}],
    )
    kinds = {"complex64": "float32"}
    return [
        np.array(y["data"], kinds.get(y["dtype"], y["dtype"])).view(y["dtype"]).reshape(y["shape"])
        for y in outputs
    ]


def convnet():
    x = tx.Input((19, 21, 3))
    features = layers.BatchNormalization()(layers.Conv2D(6, 3, activation="relu")(x))
    scores = layers.Dense(7, activation="softmax", name="scores")(layers.Flatten()(features))
    return tx.Model(x, [scores, layers.Conv2D(3, 1, name="picture")(features)], name="A net")


@pytest.mark.parametrize(
    ("before", "targets"),
    [
        (pretending("llvmpipe"), 8),
        (pretending("ANGLE (NVIDIA GeForce RTX 3060)"), 8),
        (pretending("ANGLE (Intel(R) UHD Graphics 620)"), 4),
        (pretending(minimum=True), 4),
    ],
    ids=["software", "gpu", "intel", "minimum"],
)
def test_each_kind_of_browser_gets_pythons_result(loaded, before, targets):
    model = convnet()
    page = loaded(model, normal(1, 19, 21, 3), before=before)
    for x in (normal(1, 19, 21, 3), normal(1, 19, 21, 3)):
        for got, want in zip(predict(page, x), model.predict(x).values(), strict=True):
            assert_allclose(got, want, atol=2e-5)
    assert page.evaluate("mostTargets") == targets


def test_a_long_tensor_fits_the_least_limits(loaded):
    page = loaded(
        lambda x: tx.cumsum(tx.broadcast_to(x, (2**24 - 4,)))[-1],
        np.ones(1),
        before=pretending(minimum=True),
    )
    assert predict(page, [2.0])[0] == 2**25 - 8


def test_every_dtype_and_shape_comes_through(loaded):
    def function(z, whole, flag, empty, scalar):
        return (
            z * z,
            z[0, 0],
            whole + 1,
            ~flag,
            empty,
            scalar,
            scalar,
            tx.ones((2, 5)),
            tx.sort(whole),
        )

    inputs = [
        (normal(3, 5) + 1j * normal(3, 5)).astype(np.complex64),
        np.array([[2**31 - 2, -5, 2**24 + 1]], np.int32),
        normal(2, 3, 7) > 0,
        normal(0, 3),
        np.array(-np.inf, np.float32),
    ]
    got = predict(loaded(function, *inputs), *inputs)
    for y, want in zip(got, function(*map(tx.tensor, inputs)), strict=True):
        assert (y.dtype, y.shape) == (want.numpy().dtype, want.shape)
        assert_allclose(y, want.numpy(), rtol=1e-5 * (y.dtype.kind == "c"))


def test_float16_weights_are_widened_exactly(loaded):
    w = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(256, 256).astype(np.float32)
    page = loaded(lambda flag: tx.where(flag, w, 1.0), np.array(True), weights="float16")
    [got] = predict(page, True)
    assert_array_equal(got, w)
    assert_array_equal(np.signbit(got[w == 0]), [False, True])


def test_variables_keep_their_state_until_a_reset(loaded):
    w, (a, b) = tx.Variable(normal(9, 9) / 3), (tx.Variable(float(i)) for i in (1, 2))

    def step(x):
        before, first = w.value, a.value
        w.assign(before @ x)  # A product's result is tiled, and a first value is not.
        a.assign(b)
        b.assign(first)
        return before, first

    x = normal(9, 9) / 3
    page = loaded(step, x)
    expected = [[y.numpy() for y in step(tx.tensor(x))] for _ in range(3)]
    for _ in range(2):
        for want in expected:
            for got, y in zip(predict(page, x), want, strict=True):
                assert_allclose(got, y, atol=1e-5)
        page.evaluate("model.reset()")


def test_random_ops_draw_anew_unless_given_a_seed(loaded):
    page = loaded(lambda: (tx.random_uniform((50,)), tx.random_uniform((50,))))
    draws = [y for _ in range(2) for y in predict(page)]
    assert len({y.tobytes() for y in draws}) == 4
    assert_array_equal(predict(page, options={"seed": 5}), predict(page, options={"seed": 5}))


def test_calls_take_turns_and_copy_their_inputs_at_once(loaded):
    results = loaded(lambda x: x * 2, np.ones(1)).evaluate("""async () => {
        const x = new Float32Array(1);
        const calls = [1, 2, 3].map((n) => ((x[0] = n), model.predict({x})));
        return (await Promise.all(calls)).map(([y]) => y.data[0]);
    }""")
    assert results == [2, 4, 6]


def test_wrong_input_is_named_and_the_model_goes_on(loaded):
    table = normal(7, 3)
    page = loaded(lambda x, ids: x + tx.take(table, ids, 0), normal(3), np.array([1]))
    for given, message in {
        "[[1, 2, 3]]": r'takes the inputs \["x","ids"\], got 1',
        "{x: [1, 2, 3], id: [1]}": r'got \["x","id"\]',
        "[new Float32Array(4), [1]]": r'"x" \(float32\[3\]\) takes a flat array of 3 values, got 4',
        "['abc', [1]]": "takes a typed array, got String",
        "[[1, '2', 3], [1]]": "cannot hold the string 2",
        "[[1, 2, 3], new Float32Array([1.5])]": "cannot hold the number 1.5",
        "[[1, 2, 3], [7]]": "takes indices from -7 to 6, got 7",
        "[{shape: [1, 3], data: [1, 2, 3]}, [1]]": r"got the shape \[1,3\]",
        "[new ImageData(3, 1), [1]]": "does not take a picture",
    }.items():
        with pytest.raises(Error, match=message):
            page.evaluate(f"model.predict({given})")
    assert_allclose(predict(page, [0, 0, 0], [6])[0], table[6:])


PICTURES = """async (levels) => {
    const pixels = new ImageData(new Uint8ClampedArray(levels), 6, 5);
    const canvas = Object.assign(document.createElement("canvas"), {width: 6, height: 5});
    canvas.getContext("2d").putImageData(pixels, 0, 0);
    const image = Object.assign(new Image(), {src: canvas.toDataURL()});
    await image.decode();
    CanvasRenderingContext2D.prototype.getImageData = OffscreenCanvasRenderingContext2D.prototype.getImageData = null;
    const pictures = [pixels, canvas, image, await createImageBitmap(canvas)];
    return Promise.all(pictures.map(async (picture) => [...(await model.predict([picture]))[0].data]));
}"""


@pytest.mark.parametrize(
    ("mode", "first", "dtype"),
    [
        ("RGB", False, "float32"),
        ("RGB", True, "float32"),
        ("L", False, "int32"),
        ("RGBA", False, "int32"),
    ],
)
def test_a_picture_gives_what_its_pixels_do(loaded, mode, first, dtype):
    levels = RANDOM.integers(0, 256, (5, 6, 4), np.uint8)
    levels[..., 3] = 255
    want = np.asarray(Image.fromarray(levels).convert(mode), dtype).reshape(1, 5, 6, -1)
    want = want.transpose(0, 3, 1, 2) if first else want
    options = {"image_range": (-1, 1)} if dtype == "float32" else {}
    want = want / 127.5 - 1 if options else want
    for got in loaded(lambda x: x + 0, want, **options).evaluate(PICTURES, levels.ravel().tolist()):
        assert_allclose(np.reshape(got, want.shape), want, atol=1e-6)


def test_shrinking_a_picture_counts_every_pixel(loaded):
    levels = loaded(lambda x: x + 0, np.zeros((4, 4, 1))).evaluate("""async () => {
        const canvas = new OffscreenCanvas(64, 64);
        for (let x = 0; x < 64; x += 16) canvas.getContext("2d").fillRect(x, 0, 6, 64);
        return [...(await model.predict([canvas]))[0].data];
    }""")
    assert_allclose(levels, 10 / 16, atol=0.02)


def test_a_video_is_resized_and_a_clear_picture_gets_a_background(loaded):
    page = loaded(lambda x: tx.mean(x, (0, 1)), np.zeros((8, 8, 3)))
    video, white, black = page.evaluate("""async () => {
        const canvas = document.createElement("canvas"), pen = canvas.getContext("2d");
        const results = [await model.predict([canvas]), await model.predict([canvas], {background: "black"})];
        const video = Object.assign(document.createElement("video"), {muted: true, srcObject: canvas.captureStream()});
        pen.fillStyle = "#f00";
        setInterval(() => pen.fillRect(0, 0, 300, 150), 20);
        await video.play();
        return [await model.predict([video]), ...results].map(([y]) => [...y.data]);
    }""")
    assert_allclose([video, white, black], [[1, 0, 0], [1, 1, 1], [0, 0, 0]], atol=0.02)
    with pytest.raises(Error, match="wait until it has loaded"):
        page.evaluate("model.predict([new Image()])")


COUNTING = """
    window.alive = new Set();
    const proto = WebGL2RenderingContext.prototype;
    for (const kind of ["Texture", "Framebuffer", "Buffer", "Program", "Shader", "Sync"]) {
        const maker = kind === "Sync" ? "fenceSync" : `create${kind}`;
        const [make, free] = [proto[maker], proto[`delete${kind}`]];
        proto[maker] = function (...values) { window.gl = this; const made = make.apply(this, values); alive.add(made); return made; };
        proto[`delete${kind}`] = function (made) { alive.delete(made); free.call(this, made); };
    }
"""


def test_calls_leak_nothing_and_dispose_frees_everything(loaded):
    page = loaded(convnet(), normal(1, 19, 21, 3), before=COUNTING)
    counts = [
        page.evaluate("async () => (await model.predict([new ImageData(4, 4)]), alive.size)")
        for _ in "ab"
    ]
    assert counts[0] == counts[1] > 10
    with pytest.raises(Error, match="disposed"):
        page.evaluate(
            "() => { const call = model.predict([new ImageData(4, 4)]); model.dispose(); return call; }"
        )
    assert page.evaluate("[alive.size, gl.isContextLost()]") == [0, True]


def test_a_lost_context_and_a_missing_extension_are_errors(loaded):
    page = loaded(tx.relu, np.ones(1), before=COUNTING)
    page.evaluate("gl.getExtension('WEBGL_lose_context').loseContext()")
    with pytest.raises(Error, match="lost its WebGL context"):
        predict(page, [1.0])
    with pytest.raises(Error, match="lacks EXT_color_buffer_float"):
        loaded(
            tx.relu, np.ones(1), before="WebGL2RenderingContext.prototype.getExtension = () => null"
        )


def verdict_of(page, site):
    page.goto(site)
    page.wait_for_selector("#verdict.good, #verdict.bad")
    return page.inner_text("#verdict")


def test_the_page_checks_the_result_and_takes_a_picture(page, site, tmp_path):
    tx.export(convnet(), RANDOM.random((1, 19, 21, 3)), to=tmp_path)
    page.set_viewport_size({"width": 320, "height": 640})
    assert "matches Python's" in verdict_of(page, site)
    assert page.inner_text("#gpu") and "ms" in page.inner_text("#later")
    assert page.locator("#outputs canvas").count() == page.locator("#outputs .scores").count() == 1
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    recorded, file = page.inner_text("#outputs"), io.BytesIO()
    Image.new("RGB", (40, 30), "red").save(file, "PNG")
    page.set_input_files(
        "input", {"name": "red.png", "mimeType": "image/png", "buffer": file.getvalue()}
    )
    expect(page.locator("#heading")).to_have_text("Result for red.png")
    assert page.inner_text("#outputs") != recorded
    page.evaluate("""() => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File(["words"], "notes.txt"));
        document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
    }""")
    expect(page.get_by_role("alert")).to_contain_text("notes.txt: this browser cannot read it")


def test_the_page_sees_wrong_numbers_and_damaged_files(page, site, tmp_path):
    w = normal(4, 4)
    tx.export(lambda x: x @ w + tx.random_normal((4,)), normal(2, 4), to=tmp_path)
    assert "matches Python's" in verdict_of(page, site)
    [weights] = tmp_path.glob("weights*")
    page.route("**/*.bin", lambda route: route.continue_())  # It turns the cache off.
    weights.write_bytes(weights.read_bytes().replace(w.tobytes(), (w + 0.1).tobytes()))
    assert "differs from Python's" in verdict_of(page, site)
    weights.write_bytes(b"short")
    assert "is damaged: it has 5 bytes" in verdict_of(page, site)
    weights.unlink()
    assert "answers 404" in verdict_of(page, site)


def test_names_stay_text(page, site, tmp_path):
    x = tx.Input((3,), name=HOSTILE)
    tx.export(
        tx.Model(x, layers.Dense(2, name="__proto__")(x), name=HOSTILE), normal(1, 3), to=tmp_path
    )
    assert "matches Python's" in verdict_of(page, site)
    assert page.text_content("h1") == HOSTILE and page.locator("img").count() == 0
    call = "async (name) => (await (await (await import('./model.js')).load()).predict({[name]: [1, 2, 3]}))[0].name"
    assert page.evaluate(call, HOSTILE) == "__proto__"


SHAPES = {
    1: [(160, 40), (160, 280)],
    7: [(80, 60), (240, 60), (140, 280)],
    0: [(160 + 70 * np.sin(t), 160 - 110 * np.cos(t)) for t in np.linspace(0, 6.3, 20)],
    3: [(100, 60), (180, 40), (220, 90), (150, 150), (230, 200), (190, 270), (90, 260)],
}


def test_the_example_reads_drawn_digits(page, site, tmp_path):
    example = [
        sys.executable,
        ROOT / "examples" / "draw_digit.py",
        "--epochs",
        "2",
        "--out",
        tmp_path,
    ]
    subprocess.run(example, check=True, capture_output=True)
    page.goto(site)
    box = page.locator("canvas").bounding_box()
    for digit, points in SHAPES.items():
        page.click("button")
        expect(page.locator("output")).to_have_text("?")
        for i, point in enumerate(np.array(points) * box["width"] / 320 + (box["x"], box["y"])):
            page.mouse.move(*point)
            if not i:
                page.mouse.down()
        page.mouse.up()
        expect(page.locator("output")).to_have_text(str(digit), timeout=20_000)
