import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import texelflow as tx
from texelflow.extend import DECOMPOSITIONS, intercept
from texelflow.kernels.image import SamplePixels
from texelflow_conformance import cases, run_case

RGB = np.random.default_rng(0).integers(0, 256, (4, 5, 3), np.uint8)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P", "CMYK", "1"])
def test_from_pixels_reads_colours_in_any_mode(mode):
    image = Image.fromarray(RGB).convert(mode)
    assert_array_equal(tx.from_pixels(image, 4), image.convert("RGBA"))
    assert_array_equal(tx.run_kernel("FromPixels", {"pixels": image}), image.convert("RGB"))


def test_from_pixels_refuses_deep_images():
    with pytest.raises(ValueError, match="not 8-bit"):
        tx.from_pixels(Image.new("I;16", (2, 2)))


def test_pixels_survive_a_round_trip(backend):
    image = tx.from_pixels(RGB) / 255
    array, picture = np.zeros_like(RGB), Image.new("RGBA", (5, 4))
    tx.draw(image, array)
    options = {"imageOptions": {"alpha": 0.5}}
    tx.run_kernel("Draw", {"image": image}, {"canvas": picture, "options": options})
    assert_array_equal(array, RGB)
    assert_array_equal(picture, np.dstack([RGB, np.full((4, 5), 128)]))
    assert_array_equal(tx.to_pixels(image, 0.5), np.asarray(picture), strict=True)


def test_draw_paints_each_canvas_and_keeps_none():
    for level in range(3):
        canvas = np.full((1, 1), 9, np.uint8)
        tx.draw([[level]], canvas)
        assert canvas.item() == level
    held = weakref.ref(canvas)
    del canvas
    assert held() is None


@pytest.mark.parametrize("shape", [(5, 4, 3), (4, 5), (4, 5, 5)])
def test_draw_leaves_an_unfit_canvas_alone(shape):
    canvas = np.zeros(shape, np.uint8)
    with pytest.raises(ValueError, match="cannot hold"):
        tx.draw(RGB, canvas)
    assert not canvas.any()


def test_warps(backend):
    assert_array_equal(tx.flip_left_right(RGB), RGB[:, ::-1])
    turned = tx.rotate_with_offset(RGB[:, :4], np.pi / 2, center=3 / 8)
    assert_array_equal(turned, np.rot90(RGB[:, :4]))
    shifted = tx.transform_images(RGB, [1, 0, 2, 0, 1, 0, 0, 0], fill_mode="nearest")
    assert_array_equal(shifted, RGB[:, [2, 3, 4, 4, 4]])
    crop = tx.jit(lambda boxes: tx.crop_and_resize(RGB[None], boxes, [0], (4, 3)))
    assert_array_equal(crop(tx.tensor([[0, 0.5, 1, 1]]))[0], RGB[:, 2:])
    assert_array_equal(tx.sample_pixels(RGB[None], 1, [-0.5], fill_value=0), RGB[None, 1:2, :1] / 2)


def test_sampling_conforms_through_its_decomposition(backend):
    ran = []

    def decomposed(kernel, inputs, proceed):
        if not isinstance(kernel, SamplePixels):
            return proceed()
        proceed()  # For its validation.
        ran.append(kernel)
        return (DECOMPOSITIONS.find(kernel, [x.spec for x in inputs])(kernel, *inputs),)

    with intercept(decomposed):
        results = [run_case(case, backend) for case in cases(["SamplePixels"])]
    assert ran
    assert [result.message for result in results if not result.ok] == []


def test_warps_have_gradients(backend):
    # On a ramp, the slope in y is 4 and that in x is 1.
    ramp = np.arange(12, dtype=np.float32).reshape(1, 3, 4, 1)
    box = tx.tensor([[0, 0, 1, 1.0]])
    _, pullback = tx.vjp(lambda x, b: tx.crop_and_resize(x, b, [0], (1, 1)), ramp, box)
    d_image, d_box = pullback(tx.ones((1, 1, 1, 1)))
    assert d_image[0, ..., 0].tolist() == [[0] * 4, [0, 0.5, 0.5, 0], [0] * 4]
    assert_allclose(d_box, [[4, 1.5, 4, 1.5]])
    at_corner = tx.grad(lambda t: tx.transform_images(ramp, t, "bilinear")[0, 0, 0, 0])
    assert at_corner(tx.tensor([1.0, 0, 0, 0, 1, 0, 0, 0])).tolist() == [0, 0, 1, 0, 0, 4, 0, 0]
    assert_array_equal(tx.grad(lambda x: tx.sum(tx.rotate_with_offset(x, 0) ** 2))(ramp), 2 * ramp)
    with pytest.raises(IndexError):
        tx.vjp(lambda x: tx.crop_and_resize(x, [[0, 0, 1, 1]], [1], (1, 1)), ramp)


def test_grayscale(backend):
    gray = tx.rgb_to_grayscale(RGB / 255)
    assert_allclose(gray[..., 0], RGB / 255 @ [0.2989, 0.587, 0.114], rtol=1e-6)
    assert_array_equal(tx.grayscale_to_rgb(gray), np.repeat(gray.numpy(), 3, 2))
    assert tx.rgb_to_grayscale([[100, 0, 0]]).tolist() == [[29]]
    with pytest.raises(ValueError, match="length 3"):
        tx.rgb_to_grayscale(gray)


def test_thresholds(backend):
    gray = RGB[..., :1].astype(int) // 2
    assert_array_equal(tx.threshold_image(gray, inverted=True, threshold=0.25), 255 * (gray < 64))

    def variance_within(level):
        return sum(part.var() * part.size for part in (gray[gray <= level], gray[gray > level]))

    best = min(range(gray.min(), gray.max()), key=variance_within)
    assert_array_equal(tx.threshold_image(gray, "otsu"), 255 * (gray > best))
    assert_array_equal(tx.threshold_image(np.zeros((2, 2, 3)), "otsu"), np.full((2, 2, 1), 255))


def test_a_picture_that_is_all_in_its_alpha_channel_is_not_read_blank_in_silence():
    ink = np.uint8([[[0, 0, 0, 255], [0, 0, 0, 0]]])
    assert_array_equal(tx.from_pixels(ink, 4), ink)
    with pytest.warns(match="blank without its alpha"):
        tx.from_pixels(ink)
