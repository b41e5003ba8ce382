"""onnxruntime's quantised ops, against their float ops on dequantised values."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from support.onnx_builder import RANDOM, floats, model, node, run_op

RESULT = np.float32(0.013), np.uint8(100)


def contrib(kind, *inputs, **attributes):
    return run_op(f"com.microsoft.{kind}", *inputs, **attributes)


def close(got, expected):
    assert_allclose(got, expected, 1e-5, 1e-4)


def quantised(*shape, channels=()):
    """The values, scale and zero point, and what they stand for."""
    values, zero = (RANDOM.integers(0, 256, size, np.uint8) for size in (shape, channels))
    scale = RANDOM.uniform(0.002, 0.01, channels).astype(np.float32)
    return (values, scale, zero), (values.astype(np.float32) - zero) * scale


def as_result(y):
    return run_op("QuantizeLinear", y, *RESULT)


def through_bytes(x):
    return run_op("DequantizeLinear", *run_op("DynamicQuantizeLinear", x, outputs=3))


def packed(values, bits):
    each = 8 // bits
    values = np.pad(values, [(0, 0), (0, -values.shape[1] % each)]).reshape(len(values), -1, each)
    return (values << np.arange(each) * bits).sum(-1).astype(np.uint8)


def in_blocks(bits):
    values, zeros = (RANDOM.integers(0, 2**bits, (5, n)) for n in (48, 3))
    return values, floats(5, 3) / 2**bits, zeros


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zero_points", ["none", "packed", "float"])
def test_matmul_with_few_bits(bits, zero_points):
    (values, scales, zeros), a, bias = in_blocks(bits), floats(2, 40), floats(5)
    given = {"none": None, "packed": packed(zeros, bits), "float": np.float32(zeros)}[zero_points]
    zeros = np.full_like(zeros, 2 ** (bits - 1)) if given is None else zeros
    sizes = {"K": 40, "N": 5, "bits": bits, "block_size": 16, "constant": (1, 2, 3, 4)}
    for order in (None, RANDOM.integers(0, 3, 40, np.int32)):
        blocks = np.arange(40) // 16 if order is None else order
        weights = (values[:, :40] - zeros[:, blocks]) * scales[:, blocks]
        inputs = packed(values, bits).reshape(5, 3, -1), scales.ravel(), given, order, bias
        close(contrib("MatMulNBits", a, *inputs, **sizes), a @ weights.T + bias)


def test_few_bits_are_dequantised_at_load():
    values, scales, _ = in_blocks(4)
    only = node("com.microsoft.MatMulNBits", "a b s", K=48, N=5, block_size=16)
    loaded = model([only], "a", weights={"b": packed(values, 4), "s": scales})
    assert [x.shape for x in loaded._source.weights.values()] == [(48, 5)]


@pytest.mark.parametrize("is_packed", [True, False])
def test_gather_block_quantized(is_packed):
    (values, scales, zeros), rows = in_blocks(4), np.int64([[4, -2], [0, 0]])
    data, points = (
        packed(x, 4) if is_packed else x.astype(ml_dtypes.uint4) for x in (values, zeros)
    )
    for given, zero in ((points, zeros.repeat(16, 1)), (None, 8 * is_packed)):
        inputs = data, rows, scales, given
        y = contrib("GatherBlockQuantized", *inputs, block_size=16, constant=(0, 2, 3))
        close(y, ((values - zero) * scales.repeat(16, 1))[rows])


def test_gather_along_the_quantised_axis():
    (values, scales, _), columns = in_blocks(4), np.int64([47, 3, -20])
    inputs = values.astype(ml_dtypes.uint4), columns, scales
    y = contrib("GatherBlockQuantized", *inputs, block_size=16, gather_axis=1, constant=(0, 2))
    close(y, (values * scales.repeat(16, 1))[:, columns])


def test_products_that_give_floats():
    (a, real_a), (b, real_b) = quantised(2, 3, 4), quantised(4, 6, channels=6)
    x, bias = floats(3, 4), floats(6)
    by_turns = [part for pair in zip(a, b, strict=True) for part in pair]
    close(contrib("MatMulIntegerToFloat", *by_turns, bias), real_a @ real_b + bias)
    close(contrib("DynamicQuantizeMatMul", x, *b, bias), through_bytes(x) @ real_b + bias)
    lengths = np.int32([3, 2])
    y = contrib("QAttention", a[0], b[0], bias, a[1], b[1], lengths, a[2], b[2], num_heads=2)
    close(y, contrib("Attention", real_a, real_b, bias, lengths, num_heads=2))


def test_quantized_gemm():
    (a, real_a), (b, real_b), c = quantised(4, 3), quantised(4, 2, channels=2), np.int32([900, -70])
    inputs, attributes = (*a, b[0].T, *b[1:], c), {"transA": 1, "transB": 1, "alpha": 0.5}
    expected = (real_a.T @ real_b + np.float32(c) * a[1] * b[1]) / 2
    close(contrib("QGemm", *inputs, **attributes), expected)
    assert_array_equal(contrib("QGemm", *inputs, *RESULT, **attributes), as_result(expected))


def test_quantized_embeddings():
    parts, real = zip(*(quantised(*shape) for shape in ((5, 4), (3, 4), (4,), (4,))), strict=True)
    values, scales, zeros = ([*x[:2], None, *x[2:]] for x in zip(*parts, strict=True))
    ids = np.int32([[4, 0, 2]])
    y = contrib("QEmbedLayerNormalization", ids, None, *values, None, *scales, *zeros)
    close(y, contrib("EmbedLayerNormalization", ids, None, *real[:2], None, *real[2:]))


def test_dynamic_lstm_rounds_its_input_and_its_state():
    (w, real_w), (r, real_r) = (
        quantised(1, 4, 12, channels=(1, 12)),
        quantised(1, 3, 12, channels=1),
    )
    x, bias, h = floats(1, 2, 4), floats(1, 24), floats(1, 2, 3)
    inputs = x, w[0], r[0], bias, None, h, None, None, *w[1:], *r[1:]
    weights = real_w.swapaxes(1, 2), real_r.swapaxes(1, 2), bias
    expected = run_op("LSTM", through_bytes(x), *weights, None, through_bytes(h))
    close(contrib("DynamicQuantizeLSTM", *inputs, hidden_size=3), expected)


@pytest.mark.parametrize(
    ("kind", "attributes"),
    [
        ("Sigmoid", {}),
        ("LeakyRelu", {"alpha": 0.3}),
        ("AveragePool", {"kernel_shape": [2, 2], "pads": [1, 0, 0, 1]}),
        ("GlobalAveragePool", {}),
    ],
)
def test_ops_of_one_input(kind, attributes):
    x, real = quantised(1, 2, 3, 4)
    expected = as_result(run_op(kind, real, **attributes))
    assert_array_equal(contrib(f"QLinear{kind}", *x, *RESULT, **attributes), expected)
    if "Pool" in kind:
        last = np.moveaxis(x[0], 1, 3), *x[1:]
        y = contrib(f"QLinear{kind}", *last, *RESULT, channels_last=1, **attributes)
        assert_array_equal(np.moveaxis(y, 3, 1), expected)


@pytest.mark.parametrize("opset", [11, 13])
def test_softmax_follows_the_opset_in_its_attribute(opset):
    x, real = quantised(2, 3, 2)
    only = node("com.microsoft.QLinearSoftmax", "a b c d e", axis=1, opset=opset)
    y = model([only], weights=dict(zip("abcde", [*x, *RESULT], strict=True))).predict()
    assert_array_equal(y, as_result(run_op("Softmax", real, axis=1, opset=opset)))


def test_ops_of_several_inputs():
    (a, real_a), (b, real_b), flags = quantised(2, 3), quantised(1, 3), floats(2, 3) > 0
    for y, expected in (
        (contrib("QLinearAdd", *a, *b, *RESULT), real_a + real_b),
        (contrib("QLinearMul", *a, *b[:2], None, *RESULT), real_a * (b[0] * b[1])),
        (contrib("QLinearWhere", flags, *a, *b, *RESULT), np.where(flags, real_a, real_b)),
        (contrib("QLinearConcat", *RESULT, *a, *b, axis=0), np.concatenate([real_a, real_b])),
    ):
        assert_array_equal(y, as_result(expected))


@pytest.mark.parametrize("constant", [(), (1, 2)])
@pytest.mark.parametrize(
    ("kind", "values"), [(0, [-1 / 4, 0, 1]), (1, [1, -1, -0.3949175])], ids=["fp4", "nf4"]
)
def test_bitsandbytes_blocks_run_across_rows(kind, values, constant):
    a, packed, scales = floats(2, 7), np.uint8([0xF0, 0x3F, 0x03] * 4)[:11], np.float32([2, 3])
    weights = (np.tile(values, 7) * np.repeat(scales, 16)[:21]).reshape(3, 7)
    sizes = {"K": 7, "N": 3, "block_size": 16, "quant_type": kind}
    y = run_op("com.microsoft.MatMulBnb4", a, packed, scales, constant=constant, **sizes)
    assert_allclose(y, a @ weights.T, atol=1e-5)
