"""onnxruntime's ops on floats, against formulas and against the standard ops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import texelflow as tx
from support.onnx_builder import floats, run_op


def contrib(kind, *inputs, **attributes):
    return run_op(f"com.microsoft.{kind}", *inputs, **attributes)


def close(got, expected):
    assert_allclose(got, expected, 1e-5, 1e-5)


def standard_attention(*inputs, heads=2, shared=2, **attributes):
    return run_op(
        "Attention", *inputs, opset=25, q_num_heads=heads, kv_num_heads=shared, **attributes
    )


def normalised(x):
    return (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)


def test_fused_conv_adds_before_it_activates():
    x, w, b, z = floats(1, 2, 4, 4), floats(3, 2, 3, 3), floats(3), floats(1, 3, 4, 4)
    y = contrib(
        "FusedConv", x, w, b, z, pads=[1] * 4, activation="Clip", activation_params=[0.0, 2.0]
    )
    close(y, (run_op("Conv", x, w, b, pads=[1] * 4) + z).clip(0, 2))


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        *((name, {}) for name in ("Relu", "Softsign", "Softplus", "HardSwish", "Selu")),
        *((name, {"alpha": 0.4}) for name in ("LeakyRelu", "Elu", "Celu", "ThresholdedRelu")),
        ("HardSigmoid", {"alpha": 0.4, "beta": 0.1}),
        ("Selu", {"alpha": 0.4, "gamma": 3.0}),
    ],
)
def test_fused_gemm(name, numbers):
    a, b, c = floats(3, 4), floats(5, 4), floats(5)
    attributes = {f"activation_{key}": value for key, value in numbers.items()}
    y = contrib("FusedGemm", a, b, c, transB=1, activation=name, **attributes)
    close(y, run_op(name, a @ b.T + c, **numbers))


def test_fused_matmul():
    a, b = floats(4, 2, 3), floats(2, 5, 4)
    y = contrib("FusedMatMul", a, b, alpha=0.5, transBatchA=1, transA=1, transB=1)
    close(y, np.einsum("kbm,bnk->bmn", a, b) / 2)


def test_gelus():
    x, bias = floats(2, 3), floats(3)
    close(contrib("Gelu", x), run_op("Gelu", x))
    close(contrib("BiasGelu", x, bias), run_op("Gelu", x + bias))
    close(contrib("FastGelu", x, bias), run_op("Gelu", x + bias, approximate="tanh"))
    close(contrib("QuickGelu", x), x / (1 + np.exp(-1.702 * x)))


def test_skip_norms():
    x, skip, (scale, offset, bias) = floats(2, 3, 4), floats(3, 4), floats(3, 4)
    total = x + skip + bias
    y, _, _, kept = contrib("SkipLayerNormalization", x, skip, scale, offset, bias, outputs=4)
    close([y, kept], [normalised(total) * scale + offset, total])
    y, _, _, kept = contrib("SkipSimplifiedLayerNormalization", x, skip, scale, bias, outputs=4)
    close([y, kept], [total / np.sqrt((total**2).mean(-1, keepdims=True)) * scale, total])


def test_embed_layer_norm():
    ids, flags = np.int32([[4, 0, 2]]), np.int32([[1, 1, 0]])
    words, places, segments, (scale, offset) = (
        floats(5, 4),
        floats(3, 4),
        floats(2, 4),
        floats(2, 4),
    )
    inputs = ids, flags, words, places, segments, scale, offset, flags
    y, lengths = contrib("EmbedLayerNormalization", *inputs, outputs=2)
    close(y, normalised(words[ids] + places + segments[flags]) * scale + offset)
    assert lengths.tolist() == [2]
    inputs = ids, None, words, places, None, scale, offset, None, flags
    _, _, total = contrib("EmbedLayerNormalization", *inputs, outputs=3)
    close(total, words[ids] + places[flags])
    with pytest.raises(tx.ModelError, match="not optional"):
        contrib("EmbedLayerNormalization", ids, None, None, places, None, scale, offset)


@pytest.mark.parametrize(
    ("mask", "seen"),
    [
        ([3, 2], [[1, 1, 1], [1, 1, 0]]),
        ([3, 2, 1, 0], [[0, 1, 1], [1, 1, 0]]),
        ([[1, 0, 1], [0, 1, 1]], [[1, 0, 1], [0, 1, 1]]),
    ],
)
def test_attention_masks(mask, seen):
    x, w, b = floats(2, 3, 5), floats(5, 14), floats(14)
    y = contrib("Attention", x, w, b, np.int32(mask), num_heads=2, qkv_hidden_sizes=[4, 4, 6])
    close(y, standard_attention(*np.split(x @ w + b, [4, 8], -1), np.bool_(seen)[:, None, None]))


def test_attention_with_a_cache():
    x, w, b, past = floats(1, 2, 5), floats(5, 12), floats(12), floats(2, 1, 2, 3, 2)
    y, present = contrib("Attention", x, w, b, None, past, num_heads=2, unidirectional=1, outputs=2)
    parts = np.split(x @ w + b, 3, -1)
    expected, *caches = standard_attention(*parts, None, *past, is_causal=1, outputs=3)
    close(y, expected)
    close(present, caches)


def test_multi_head_attention():
    parts, biases, added = floats(3, 2, 3, 4), floats(3, 1, 1, 4), floats(1, 2, 3, 3)
    expected = standard_attention(*(parts + biases), added, scale=0.3)
    packed = np.moveaxis(parts.reshape(3, 2, 3, 2, 2), 0, 3)
    for inputs in (parts, [packed, None, None], [parts[0], packed[:, :, :, 1:], None]):
        y = contrib(
            "MultiHeadAttention", *inputs, biases.ravel(), None, added, num_heads=2, scale=0.3
        )
        close(y, expected)


@pytest.mark.parametrize("room", [0, 6])
def test_grouped_decoding_agrees_with_one_pass(room):
    q, k, v, (cos, sin) = floats(2, 4, 32), floats(2, 4, 16), floats(2, 4, 16), floats(2, 6, 2)
    places = np.tile(np.arange(4), (2, 1))
    turned = [
        run_op(
            "RotaryEmbedding", x, cos, sin, places, opset=23, num_heads=n, rotary_embedding_dim=4
        )
        for x, n in ((q, 4), (k, 2))
    ]
    whole = standard_attention(*turned, v, heads=4, is_causal=1, left_window_size=1)

    def step(x, cache, lengths):
        totals = np.int32(lengths) - 1, np.int32(max(lengths))
        return contrib(
            "GroupQueryAttention", x, None, None, *cache, *totals, cos, sin,
            num_heads=4, kv_num_heads=2, do_rotary=1, local_window_size=2, outputs=3,
        )  # fmt: skip

    packed = np.concatenate([q, k, v], -1)
    y, *cache = step(packed[:, :3], floats(2, 2, 2, room, 8), [3, 1])
    close(y[0], whole[0, :3])
    close(y[1, :1], whole[1, :1])
    y, *cache = step(packed[[0, 1], [3, 1], None], cache, [4, 2])
    close(y[:, 0], whole[[0, 1], [3, 1]])
    assert cache[0].shape == (2, 2, room or 4, 8)


def test_a_sink_takes_its_share_of_the_attention():
    (q, k, v), sink = floats(3, 1, 1, 4), floats(1)
    inputs = q, k, v, None, None, np.int32([0]), np.int32(1), None, None, None, None, sink
    y = contrib("GroupQueryAttention", *inputs, num_heads=1, kv_num_heads=1)
    close(y, v / (1 + np.exp(sink - (q * k).sum() / 2)))


def test_rotary_embedding_counts_on_from_a_single_position():
    x, (cos, sin), places = floats(2, 3, 8), floats(2, 6, 2), np.int64([[2, 3, 4]] * 2)
    expected = run_op("RotaryEmbedding", x, cos, sin, places, opset=23, num_heads=2, interleaved=1)
    for given in (places, np.int64([2])):
        assert_array_equal(contrib("RotaryEmbedding", x, given, cos, sin, interleaved=1), expected)


def test_options_that_are_not_implemented_are_refused():
    x, lengths = floats(1, 1, 6), [np.int32([0]), np.int32(1)]
    with pytest.raises(ValueError, match="'do_rotary' is not supported"):
        contrib("Attention", x, floats(6, 6), num_heads=1, do_rotary=1)
    with pytest.raises(ValueError, match="'k_quant_type' is not supported"):
        contrib(
            "GroupQueryAttention", x, x, x, None, None, *lengths,
            num_heads=1, kv_num_heads=1, k_quant_type="PER_TENSOR",
        )  # fmt: skip
    with pytest.raises(tx.ModelError, match="unsupported attribute 'other'"):
        contrib("FusedGemm", x[0], x[0].T, other=1)
