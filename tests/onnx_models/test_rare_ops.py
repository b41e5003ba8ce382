"""What ONNX's node cases leave out of the ops on regions, spectra, text and image files."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import texelflow as tx
from support.onnx_builder import floats, model, node, run_op


def texts(*items):
    return np.array(items, object)


def test_grid_positions_that_are_infinite_lie_outside():
    x, grid = floats(1, 1, 3), np.float32([[[-np.inf], [0], [np.inf]]])
    assert_allclose(run_op("GridSample", x, grid)[0, 0], [0, x[0, 0, 1], 0])
    assert_allclose(run_op("GridSample", x, grid, padding_mode="border"), x)


def test_grid_sample_has_the_slope_of_the_image():
    ramp, grid = np.float32([[[0, 3, 6, 9, 12]]]), np.float32([[[-0.3], [0.1]]])
    only = node("GridSample", "x grid", align_corners=1)
    sampler = model([only], {"grid": grid}, weights={"x": ramp})
    assert_allclose(tx.grad(lambda grid: sampler(grid).sum())(grid).numpy(), [[[6], [6]]], 1e-5)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_deformable_conv_without_offsets_is_a_conv(rank):
    x, w, b = floats(2, 4, *[5] * rank), floats(6, 2, *[2] * rank), floats(6)
    window = {"group": 2, "strides": [2] * rank, "dilations": [2] * rank, "pads": [1, 1] * rank}
    expected = run_op("Conv", x, w, b, **window)
    offsets = np.zeros((2, 2 * 2**rank * rank, *expected.shape[2:]), np.float32)
    y = run_op("DeformConv", x, w, offsets, b, offset_group=2, **window)
    assert_allclose(y, expected, atol=1e-5)


def test_regions_take_as_many_samples_as_their_size_asks():
    x, images = floats(2, 3, 8, 8), np.int64([1, 0, 1])
    boxes = np.float32([[0, 0, 6, 2], [1, 2, 3, 3], [2, 2, 2, 2]])
    expected = [x[1, :, :2, :6].mean((1, 2)), x[0, :, 2:3, 1:3].mean((1, 2)), np.zeros(3)]
    assert_allclose(run_op("RoiAlign", x, boxes, images)[..., 0, 0], expected, atol=1e-6)
    assert run_op("RoiAlign", x, boxes[:0], images[:0]).shape == (0, 3, 1, 1)
    with pytest.raises(IndexError, match="RoiAlign"):
        run_op("RoiAlign", x, boxes, images + 1)


def test_regions_with_a_sampling_ratio_may_be_traced():
    x, box = floats(1, 2, 4, 4), np.float32([[1, 1, 3, 3]])
    only = node("RoiAlign", "x box image", sampling_ratio=2)
    aligned = model([only], {"box": box}, weights={"x": x, "image": np.int64([0])})
    assert_allclose(tx.jit(aligned)(box).numpy()[..., 0, 0], x[..., 1:3, 1:3].mean((2, 3)), 1e-5)


def test_max_roi_pool():
    x = floats(2, 3, 6, 6)
    regions = np.float32([[1, 0, 2, 4, 8], [0, 20, 20, 30, 30]])
    y = run_op("MaxRoiPool", x, regions, pooled_shape=[1, 2], spatial_scale=0.5)
    halves = [x[1, :, 1:5, columns].max((1, 2)) for columns in (slice(0, 2), slice(1, 3))]
    assert_array_equal(y[0, :, 0].T, halves)
    assert not y[1].any()


def test_suppression_without_a_limit_or_a_candidate():
    boxes, scores = np.float32([[[0, 0, 1, 1], [2, 2, 3, 3]]]), np.float32([[[0.2, 0.9]]])
    limits = np.int64([2**63 - 1]), np.float32([0.5])
    assert run_op("NonMaxSuppression", boxes, scores, *limits).tolist() == [[0, 0, 1], [0, 0, 0]]
    assert run_op("NonMaxSuppression", boxes, scores, *limits, np.float32([1])).shape == (0, 3)


def test_stft_of_a_signal_without_its_last_axis():
    x, window = floats(2, 20), floats(8)
    expected = np.fft.rfft(np.lib.stride_tricks.sliding_window_view(x, 8, 1)[:, ::3] * window)
    y = run_op("STFT", x, np.int64(3), window)
    assert_allclose(y[..., 0] + 1j * y[..., 1], expected, atol=1e-5)


def test_a_label_that_is_no_class_spoils_the_loss():
    x, labels = floats(3, 2), np.int64([1, 2, -100])
    y = run_op("NegativeLogLikelihoodLoss", x, labels, reduction="none", ignore_index=-100)
    assert_array_equal(y, [-x[0, 1], np.nan, 0])


def test_gram_weights_are_in_the_order_of_the_pool():
    y = run_op(
        "TfIdfVectorizer", texts("é", "b", "é"), mode="TFIDF", pool_strings=["é", "b", "é", "é"],
        ngram_counts=[0, 2], ngram_indexes=[2, 0, 1], weights=[1.0, 10.0, 100.0],
        min_gram_length=1, max_gram_length=2, max_skip_count=1,
    )  # fmt: skip
    assert y.tolist() == [10, 100, 2]


def test_case_changes_keep_a_word_as_long_as_it_is():
    words = texts("Été", "straße")
    y = run_op("StringNormalizer", words, case_change_action="UPPER", stopwords=["éTÉ"])
    assert y.tolist() == ["STRAßE"]


def test_patterns_mean_what_they_do_in_re2():
    assert run_op("RegexFullMatch", texts("12", "١٢"), pattern=r"\d+").tolist() == [True, False]
    with pytest.raises(ValueError, match="only for ASCII"):
        run_op("RegexFullMatch", texts("É"), pattern="(?i)é")


def decoded(pixels, **attributes):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return run_op("ImageDecoder", np.frombuffer(file.getvalue(), np.uint8), **attributes)


def test_image_decoder():
    pixels = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
    assert_array_equal(decoded(pixels), pixels[..., :3])
    assert_array_equal(decoded(pixels, pixel_format="BGR"), pixels[..., 2::-1])
    deep = pixels[..., 0].astype(np.uint16) << 8
    assert_array_equal(decoded(deep, pixel_format="Grayscale"), pixels[..., :1])
    with pytest.raises(ValueError, match="no image"):
        run_op("ImageDecoder", pixels.ravel())
