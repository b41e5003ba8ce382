"""What an ONNX model offers its callers."""

import pickle
import warnings

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper

import texelflow as tx
from support.onnx_builder import floats, graph, model, node, proto, run_op


def dense():
    nodes = [node("MatMul", "x w", "product", "dense"), node("Relu", "product", name="relu")]
    return nodes, {"x": ("float32", ["batch", 3])}, {"y": ("float32", ["batch", 2])}, {"w": W}


W, X = floats(3, 2), floats(4, 3)


def test_it_is_called_like_a_graph_model(backend, tmp_path):
    onnx.save(proto(*dense()), tmp_path / "m.onnx")
    m = tx.load_model(tmp_path / "m.onnx")
    assert isinstance(m, tx.OnnxModel) and m.count_params() == 6
    assert m.inputs == [tx.TensorInfo("x", (None, 3), "float32")]
    for given in (X, [X], {"x": X}, tx.tensor(X), np.float64(X)):
        assert_allclose(m.predict(given), np.maximum(X @ W, 0), atol=1e-6)
    by_value, by_node = m.predict(X, ["product", "dense"]).values()
    assert_array_equal(by_value, by_node)
    assert m.predict({"product": np.float32([-1, 2])}).tolist() == [0, 2]
    assert_array_equal(pickle.loads(pickle.dumps(m)).predict(X), m.predict(X))


def test_gradients_pass_through(backend):
    m = model(*dense())
    want = (X @ W > 0) @ W.T
    for slope in (tx.grad(lambda x: m(x).sum()), tx.jit(tx.grad(lambda x: m(x).sum()))):
        assert_allclose(slope(tx.tensor(X)), want, atol=1e-6)


@pytest.mark.parametrize("dtype", ["int64", "uint8", "float16", "uint64", "bool"])
def test_dtypes_are_those_of_the_file(backend, dtype):
    x = np.array([2**40 + 1, 0, 7]).astype("uint8" if dtype == "float16" else dtype).astype(dtype)
    y = run_op("Concat", x, x, axis=0)
    assert y.dtype == dtype and y.tolist() == x.tolist() * 2


def test_float64_is_float32_where_the_backend_lacks_it(webgl):
    x, fine = np.float64([1, 2]), 1 + 2.0**-30
    nodes = [node("Mul", "x w", "a"), node("Cast", "n", "b", to=TensorProto.DOUBLE)]
    m = model([*nodes, node("Add", "a b")], {"x": x}, {"y": x}, {"w": fine, "n": np.int64(3)})
    with tx.backend("webgl"):
        with pytest.warns(UserWarning, match="computes in float32"):
            y = m.predict(x)
        assert y.dtype == np.float64 and y.tolist() == m.predict(x).tolist() == [4, 5]
    with tx.backend("cpu"):
        assert m.predict(x).tolist() == [3 + fine, 3 + 2 * fine]


def test_a_weight_that_is_an_input_has_a_default():
    m = model(
        [node("Conv", "x w")], {"x": None, "w": floats(1, 1, 1)}, weights={"w": np.float32([[[2]]])}
    )
    x = np.ones((1, 1, 2), np.float32)
    assert [info.name for info in m.inputs] == ["x"] and m.predict(x).sum() == 4
    assert m.predict({"x": x, "w": np.float32([[[3]]])}).sum() == 6
    with pytest.raises(ValueError, match="'w' is a weight"):
        model(*dense()).predict({"x": X, "w": W})


def test_errors_name_the_node():
    m = model([node("Gather", "w i", name="lookup")], {"i": np.int64([0])}, weights={"w": W})
    assert_array_equal(m.predict([[-1]][0]), W[-1:])
    for index in (3, -4, 2**40):
        with pytest.raises(IndexError, match=r"node 'lookup' \(Gather\)"):
            m.predict(np.int64([index]))


@pytest.mark.parametrize(
    ("start", "end", "step", "want"),
    [
        (0, 2**63 - 1, 1, [0, 1, 2, 3]),
        (-1, -(2**63), -1, [3, 2, 1, 0]),
        (2**63 - 1, -(2**63) + 1, -2, [3, 1]),
        (-(2**63), -(2**63), -1, [0]),
        (1, 2**31 - 1, 2**62, [1]),
        (3, 1, 1, []),
    ],
)
def test_slice_bounds_may_be_sentinels(backend, start, end, step, want):
    bounds = (np.int64([n]) for n in (start, end, 0, step))
    assert run_op("Slice", np.float32([0, 1, 2, 3]), *bounds, constant=range(1, 5)).tolist() == want


def test_data_may_decide_sizes(backend):
    nodes = [node("NonZero", "x", "at"), node("Gather", "x at", "kept"), node("Exp", "kept")]
    m = model(nodes, {"x": ("float32", [None])})
    for x in ([0, 1, 2], [0, 0, 0], [3, 0, 0]):
        assert_allclose(m.predict(np.float32(x)), np.exp([[n for n in x if n]]), rtol=1e-6)


def counting_loop(limit):
    """Doubles x while its sum is below the captured `most`, and stacks each value."""
    nodes = [
        node("Add", "state state", "next"),
        node("ReduceSum", "next", "total", keepdims=0),
        node("Less", "total most", "more"),
    ]
    body = graph(nodes, "i go state", {"more": None, "next": None, "total": ("float32", [])})
    loop = node("Loop", ["limit" if limit is not None else "", "go", "x"], "y totals", body=body)
    weights = {"go": True} | ({} if limit is None else {"limit": np.int64(limit)})
    return model([loop], {"x": floats(2), "most": ("float32", [])}, "y totals", weights)


def test_loops_capture_stack_and_stop(backend):
    given = [np.float32([1, 0]), np.float32(5)]
    y, totals = counting_loop(None).predict(given).values()
    assert y.tolist() == [8, 0] and totals.tolist() == [2, 4, 8]
    assert counting_loop(2).predict(given)["totals"].tolist() == [2, 4]
    assert counting_loop(0).predict(given)["totals"].shape == (0,)


def test_a_body_that_repeats_is_replayed_with_each_calls_values(backend):
    m = counting_loop(None)
    for first, most in ((1, 2**20), (3, 2**30)):
        totals = m.predict([np.float32([first, 0]), np.float32(most)])["totals"].tolist()
        assert totals == [first * 2**n for n in range(1, 31) if first * 2 ** (n - 1) < most]
    with tx.profile(fused=True) as profile:
        m.predict([np.float32([1, 0]), np.float32(2**20)])
    assert "->" in str(profile), "no pass of a trace ran"


def test_loop_limits_apply():
    m = counting_loop(2**63 - 1)
    m.max_iterations = 20
    with pytest.raises(RuntimeError, match="more than 20 iterations"):
        m.predict([np.zeros(2), 1.0])


def test_branches_reuse_names_and_see_outer_values(backend):
    inner = node(
        "If",
        "second",
        "z",
        then_branch=graph([node("Mul", "x w", "t")], outputs="t"),
        else_branch=graph([node("Mul", "x w", "t")], outputs="t", weights={"w": np.float32(5)}),
    )
    outer = node(
        "If", "first", then_branch=graph([inner], outputs="z"), else_branch=graph([], outputs="x")
    )
    flag = ("bool", [])
    m = model([outer], {"x": floats(), "first": flag, "second": flag}, weights={"w": np.float32(3)})
    flags = [(True, True), (True, False), (False, True)]
    assert [m.predict([2.0, *pair]).item() for pair in flags] == [6, 10, 2]


def test_local_functions_take_attributes_and_nest():
    leaky = node("LeakyRelu", "a", "b")
    leaky.attribute.append(helper.make_attribute_ref("alpha", onnx.AttributeProto.FLOAT))
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]
    half = [helper.make_attribute("alpha", 0.5)]
    once = helper.make_function(
        "local", "Once", ["a"], ["b"], [leaky], opsets, attribute_protos=half
    )
    calls = [node("local.Once", "a", "t"), node("local.Once", "t", "b", alpha=0.25)]
    twice = helper.make_function("local", "Twice", ["a"], ["b"], calls, opsets)
    m = model([node("local.Twice", "x", name="call")], {"x": floats(2)}, functions=[once, twice])
    assert m.predict(np.float32([-8, 8])).tolist() == [-1, 8]
    assert m.predict(np.float32([-8, 8]), "call/t").tolist() == [-4, 8]


def test_sequences_go_in_and_out(backend):
    listed = helper.make_sequence_type_proto(helper.make_tensor_type_proto(TensorProto.FLOAT, None))
    nodes = [node("Neg", "x", "minus"), node("SequenceInsert", "items minus")]
    m = model(nodes, {"items": listed, "x": floats(1)})
    for value in (2, 3):
        y = m.predict({"items": [np.float32([1, 1])], "x": np.float32([value])})
        assert [item.tolist() for item in y] == [[1, 1], [-value]]
    made = model(
        [node("Neg", "x", "minus"), node("SequenceConstruct", "x minus")], {"x": floats(1)}
    )
    assert [item.tolist() for item in made.predict([[4.0]][0])] == [[4], [-4]]


def test_nodes_may_be_out_of_order_unnamed_or_needless():
    nodes = [node("Neg", "a", name="same"), node("Exp", "x", "a", "same"), node("x.Odd", "x", "b")]
    assert model(nodes, {"x": floats()}).predict(0.0) == -1


def test_random_ops(backend):
    x = np.zeros(4000, np.float32)
    m = model([node("RandomNormalLike", "x", mean=3.0, scale=2.0)], {"x": x})
    first, second = m.predict(x), m.predict(x)
    assert abs(first.mean() - 3) < 0.2 and abs(first.std() - 2) < 0.2 and (first != second).any()
    seeded = [run_op("RandomUniform", shape=[50], low=1.0, high=2.0, seed=1.5) for _ in range(2)]
    assert_array_equal(*seeded)
    assert 1 <= seeded[0].min() < seeded[0].max() < 2
    assert abs(run_op("Bernoulli", x + 0.25).mean() - 0.25) < 0.05
    assert run_op("Multinomial", np.float32([[-99, 0, -99]]), sample_size=2).tolist() == [[1, 1]]
    y, kept = run_op("Dropout", x + 3, np.float32(0.25), True, outputs=2, constant=[1, 2])
    assert_allclose(y, 4 * kept, rtol=1e-6)
    assert abs(kept.mean() - 0.75) < 0.05


def test_integer_products_are_exact_past_float32(backend):
    a, b = np.full((2, 3001), 255, np.uint8), np.full((3001, 3), 255, np.uint8)
    a[0, :7], b[5:9, 1] = 3, 100
    for constant in ([], [1, 3]):
        y = run_op("MatMulInteger", a, b, np.uint8(1), np.uint8(2), constant=constant)
        assert_array_equal(y, (np.int32(a) - 1) @ (np.int32(b) - 2))
    y = run_op("MatMulInteger", 255 - a, b, np.uint8(255))
    assert_array_equal(y, -np.int32(a) @ np.int32(b))


@pytest.mark.parametrize(
    ("kind", "opset", "inputs", "attributes", "want"),
    [
        ("Softmax", 11, [[[[0, 0], [0, 0]]]], {}, [[[0.25] * 2] * 2]),
        ("Clip", 9, [[-2, 0, 2]], {"min": -1.0}, [-1, 0, 2]),
        ("Slice", 9, [[1, 2, 3]], {"starts": [1], "ends": [9]}, [2, 3]),
        ("Pad", 10, [[1, 2, 3]], {"pads": [-1, 1], "value": 7.0}, [2, 3, 7]),
        ("Unsqueeze", 11, [[1, 2]], {"axes": [-1, 0]}, [[[1], [2]]]),
        ("ReduceSum", 11, [[[1, 2], [3, 4]]], {"axes": [0], "keepdims": 0}, [4, 6]),
        ("Upsample", 7, [[[1, 2]]], {"scales": [1.0, 2.0]}, [[1, 1, 2, 2]]),
        ("Resize", 10, [[[1, 3]], [1, 2]], {"mode": "linear"}, [[1, 2, 3, 3]]),
        ("Shrink", 9, [[-2, 0.2, 2]], {"bias": 1.0}, [-1, 0, 1]),
    ],
)
def test_earlier_opsets(kind, opset, inputs, attributes, want):
    assert run_op(kind, *map(np.float32, inputs), opset=opset, **attributes).tolist() == want


def test_tools_name_the_nodes(webgl):
    m = model(*dense())
    with tx.backend("webgl"):
        assert "dense, relu" in str(tx.explain(m, X))
    with warnings.catch_warnings(action="error"):
        comparison = tx.compare(m, X, backends=["cpu", "webgl"])
    comparison.assert_ok()
