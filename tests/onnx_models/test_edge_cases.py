"""What ONNX's node cases leave out of the common ops. The values are also onnxruntime's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from support.onnx_builder import floats, run_op

LINE = np.arange(9, dtype=np.float32).reshape(1, 1, 9)


def resized(x, scale, **attributes):
    return run_op("Resize", x, None, np.float32([1, 1, scale]), **attributes)[0, 0]


def test_a_scale_of_a_third_reads_every_third_cell():
    like_pytorch = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    assert resized(LINE, 1 / 3, **like_pytorch).tolist() == [0, 3, 6]


def test_aligned_corners_stay_aligned_at_a_scale_that_leaves_a_fraction():
    y = resized(LINE, 0.6, mode="linear", coordinate_transformation_mode="align_corners")
    assert_allclose(y, [0, 2, 4, 6, 8])


def test_the_overshoot_of_cubic_bytes_does_not_wrap_around():
    y = resized(np.uint8([[[0, 0, 255, 255]]]), 2, mode="cubic", antialias=1)
    assert y[:3].tolist() == [0] * 3 and y[-3:].tolist() == [255] * 3


def test_unpooling_puts_values_back_into_an_image_of_odd_size():
    x, window = np.abs(floats(2, 3, 5, 7)), {"kernel_shape": [2, 2], "strides": [2, 2]}
    best, places = run_op("MaxPool", x, outputs=2, **window)
    y = run_op("MaxUnpool", best, places, np.int64(x.shape), **window)
    assert_array_equal(y, np.where(np.isin(x, best), x, 0))


@pytest.mark.parametrize(("dilation", "means"), [(1, [1, 3, 5, 6.5]), (2, [2, 4, 5])])
def test_cells_past_the_padding_never_count(dilation, means):
    window = {"kernel_shape": [3], "strides": [2], "dilations": [dilation], "ceil_mode": 1}
    y = run_op("AveragePool", LINE[..., :8], count_include_pad=1, **window)
    assert_allclose(y[0, 0], means, 1e-6)


@pytest.mark.parametrize("end", [2**31 - 1, 2**63 - 1, -(2**63)])
def test_either_sentinel_takes_a_backward_slice_to_the_start(end):
    assert_array_equal(run_op("Slice", LINE, *np.int64([[-1], [end], [2], [-1]])), LINE[..., ::-1])


def test_a_cut_may_go_on_into_the_padding():
    x = np.float32([1, 2, 3])
    assert run_op("Pad", x, np.int64([3, -4])).tolist() == [0, 0]
    with pytest.raises(ValueError, match="cut more than"):
        run_op("Pad", x, np.int64([-2, -2]))


def test_numbers_that_are_inputs_become_text():
    assert run_op("Cast", np.float32([1.5, -2]), to=8).tolist() == ["1.5", "-2"]


def test_einsum_broadcasts_an_axis_of_length_1():
    a, b = floats(4, 2, 1), floats(1, 3)
    assert_allclose(run_op("Einsum", a, b, equation="...ij, ij -> ...ji"), (a * b).mT, 1e-6)


def test_activations_of_integers():
    assert_array_equal(
        run_op("PRelu", np.int64([-2, 2**40 + 1]), np.int64([3])), [-6, 2**40 + 1], strict=True
    )
    assert run_op("Shrink", np.uint8([1, 2, 9]), lambd=1.5, bias=1.25).tolist() == [0, 0, 7]


@pytest.mark.parametrize("opset", [7, 13, 29])
def test_the_variance_of_values_far_from_0(opset):
    x = np.float32([9999, 10001]).reshape(1, 1, 1, 2)
    assert_allclose(run_op("MeanVarianceNormalization", x, opset=opset).ravel(), [-1, 1])


IMAGE = floats(1, 2, 4, 5)


@pytest.mark.parametrize(
    ("kind", "attributes", "expected"),
    [
        ("ImageScaler", {"scale": 2.0, "bias": [1.0, 3.0]}, 2 * IMAGE + [[[1]], [[3]]]),
        ("Crop", {"border": [1, 0, 2, 1]}, IMAGE[..., :3, 1:3]),
        ("Crop", {"border": [1, 2, 0, 0], "scale": [1, 3]}, IMAGE[..., 2:3, 1:4]),
        ("Affine", {"alpha": 2.0, "beta": 3.0}, 2 * IMAGE + 3),
        ("ScaledTanh", {"alpha": 2.0, "beta": 3.0}, 2 * np.tanh(3 * IMAGE)),
        ("ParametricSoftplus", {"alpha": 2.0, "beta": 3.0}, 2 * np.logaddexp(0, 3 * IMAGE)),
        ("ThresholdedRelu", {"alpha": 0.5}, IMAGE * (IMAGE > 0.5)),
    ],
)
def test_the_experimental_ops_of_early_opsets(kind, attributes, expected):
    assert_allclose(run_op(kind, IMAGE, opset=8, **attributes), expected, 1e-5, 1e-6)


def test_dynamic_slice():
    assert run_op("DynamicSlice", LINE, *np.int64([[2], [4], [2]]), opset=9).tolist() == [[[2, 3]]]


def test_bad_shapes_and_steps_are_explained():
    with pytest.raises(ValueError, match="copies an axis that float32"):
        run_op("Reshape", floats(3), np.int64([3, 0]))
    with pytest.raises(ValueError, match="its step is 0"):
        run_op("Range", *np.float32([0, 2, 0]))
