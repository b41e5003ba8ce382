"""Every op that TensorFlow.js 4.22 lists for graph models, by value."""

import copy
import math
import tracemalloc
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import texelflow as tx
from conftest import on_cpu_and_webgl
from graph_builder import GraphBuilder, shape_attr, type_attr
from graph_op_cases import CASES, X, Y, ints, texts
from texelflow._formats.tfjs.ops.lists import TensorList
from texelflow._formats.tfjs.slots import MAX_LENGTH, Slots
from texelflow._formats.tfjs.table import DECISION_FOREST_OPS, GRAPH_OPS
from texelflow._graphs.interpreter import Interpreter
from texelflow._graphs.tracer import Tracer
from texelflow._runtime.context import active_backend, changed_context
from texelflow._transforms.trace import Trace
from texelflow.extend import intercept

OP_NAMES = Path(__file__).with_name("graph_op_names.txt").read_text().split()
BEYOND_TFJS = {"Erfc", "StringLower", "StringSplitV2"}
FLOAT, INT, STRING = map(type_attr, ("float32", "int32", "string"))
#: Functions that add a few nodes to a graph with the input x, and return outputs and their values.
SCENES = []

pytestmark = pytest.mark.filterwarnings("ignore:results are those of TensorFlow;")


def assert_same(got, expected):
    expected = tx.tensor(expected).numpy()
    if expected.dtype.kind in "fc":
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5, strict=True)
    else:
        np.testing.assert_array_equal(got, expected, strict=True)


def case_graph(case, feed_all=False):
    graph, feeds, inputs = GraphBuilder(), {}, []
    for i, value in enumerate(case.inputs):
        if feed_all or isinstance(value, np.ndarray):
            x = feeds[f"in{i}"] = tx.tensor(value)
            value = graph.input(f"in{i}", x.shape, x.spec.dtype)
        inputs.append(value)
    graph.op(case.op, *inputs, name="op", **case.attrs)
    return graph, feeds, [f"op:{i}" for i in range(len(case.expected))]


def check_case(case, folder, feed_all=False):
    if case.op == "StringToHashBucketFast":
        pytest.importorskip("farmhash")
    graph, feeds, outputs = case_graph(case, feed_all)
    results = graph.load(folder, outputs).predict(feeds, outputs)
    for got, expected in zip(results.values(), case.expected, strict=True):
        assert_same(got, expected)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.op)
def test_op(case, tmp_path):
    check_case(case, tmp_path)
    check_case(case, tmp_path, feed_all=True)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.op)
def test_op_means_the_same_within_all_dtypes(case, tmp_path):
    if case.op == "StringToHashBucketFast":
        pytest.importorskip("farmhash")
    graph, feeds, outputs = case_graph(case)
    path = graph.save(tmp_path, outputs)
    with tx.all_dtypes():
        results = tx.load_model(path).predict(feeds, outputs)
    for got, expected in zip(results.values(), case.expected, strict=True):
        assert_same(got, expected)


def test_a_shorter_float_is_widened_and_keeps_its_gradient(tmp_path):
    graph = GraphBuilder()
    model = graph.load(tmp_path, [graph.op("Square", graph.input("x", []))])
    with tx.all_dtypes():
        slope = tx.grad(model)(np.float16(3))
    assert (slope.dtype, slope.item()) == ("float16", 6)


@pytest.mark.parametrize("case", CASES[::16], ids=lambda case: case.op)
def test_op_on_gpu(case, gpu, tmp_path):
    check_case(case, tmp_path)


def scene(function):
    SCENES.append(function)
    return function


@scene
def list_of_rows(g, x):
    rows = g.op("TensorListFromTensor", x, [3], element_dtype=FLOAT)
    changed = g.op("TensorListSetItem", rows, 0, Y)
    return {
        g.op("TensorListStack", changed, -1, element_dtype=FLOAT, num_elements=2): [Y, X[1]],
        # A list is a value, which setting an item leaves as it was.
        g.op("TensorListGetItem", rows, 0, [3], f"^{changed}", element_dtype=FLOAT): X[0],
        g.op("TensorListGather", rows, [1, 1], [-1], element_dtype=FLOAT): X[[1, 1]],
        g.op("TensorListLength", rows): 2,
        g.op("TensorListStack", g.op("TensorListResize", rows, 3), -1): [*X, [0, 0, 0]],
        g.op("TensorListStack", g.op("TensorListResize", rows, 0), -1): X[:0],
        g.op("TensorListConcat", rows, element_dtype=FLOAT): X.ravel(),
    }


@scene
def list_as_stack(g, x):
    empty = g.op("EmptyTensorList", [-1, 3], -1, element_dtype=FLOAT)
    popped = g.op(
        "TensorListPopBack",
        g.op("TensorListPushBack", g.op("TensorListPushBack", empty, x), -X),
        [2, -1],
    )
    return {f"{popped}:1": -X, g.op("TensorListStack", popped, [2, 3]): [X]}


@scene
def list_with_gaps(g, x):
    reserved = g.op("TensorListReserve", [-1], 2, element_dtype=FLOAT)
    zeros = [0, 0, 0]
    return {
        g.op("TensorListStack", g.op("TensorListSetItem", reserved, 1, Y), -1): [zeros, Y],
        g.op("TensorListStack", g.op("TensorListScatter", x, [1, 0], [3]), -1): X[::-1],
        g.op("TensorListStack", g.op("TensorListScatterV2", x, [0, 1], [3], 3), -1): [*X, zeros],
    }


@scene
def list_of_pieces(g, x):
    pieces = g.op("TensorListSplit", g.op("Reshape", x, [-1]), [-1], [2, 4], element_dtype=FLOAT)
    joined = g.op("TensorListConcatV2", pieces, [-1], ints([]), element_dtype=FLOAT)
    second = g.op("TensorListGetItem", pieces, 1, -1)
    return {joined: X.ravel(), f"{joined}:1": [2, 4], second: X.ravel()[2:]}


@scene
def named_outputs_in_a_function(g, x):
    best = g.function("best", ["a"], lambda f, a: [f.op("TopKV2", a, 1) + ":indices:0"])
    return {g.op("If", True, x, then_branch=best, else_branch=best): [[2], [0]]}


@scene
def array_that_grows(g, x):
    array = g.op("TensorArrayV3", 2, dtype=FLOAT, dynamic_size=True, element_shape=shape_attr([3]))
    flow = g.op("TensorArrayScatterV3", array, [1, 0], x, f"{array}:1")
    flow = g.op("TensorArrayWriteV3", array, 2, Y, flow)
    outputs = {
        g.op("TensorArrayReadV3", array, 0, flow): X[1],
        g.op("TensorArrayGatherV3", array, [2, 1], flow): [Y, X[0]],
        g.op("TensorArraySizeV3", array, flow): 3,
    }
    closed = g.op("TensorArrayCloseV3", array, *(f"^{name}" for name in outputs))
    return outputs | {g.op("TensorArraySizeV3", array, flow, f"^{closed}"): 0}


@scene
def array_of_pieces(g, x):
    array = g.op("TensorArrayV3", 2, dtype=FLOAT)
    flow = g.op("TensorArraySplitV3", array, g.op("Transpose", x, [1, 0]), [1, 2], f"{array}:1")
    joined = g.op("TensorArrayConcatV3", array, flow)
    return {joined: X.T, f"{joined}:1": [1, 2], g.op("TensorArrayReadV3", array, 1, flow): X.T[1:]}


@scene
def tables(g, x):
    outputs = {}
    for fill in (
        "InitializeTable",
        "InitializeTableV2",
        "LookupTableImport",
        "LookupTableImportV2",
    ):
        version = "V2" * fill.endswith("V2")
        table = g.op(f"HashTable{version}", key_dtype=STRING, value_dtype=INT)
        filled = "^" + g.op(fill, table, texts(["a", "b"]), [10, len(fill)])
        found = g.op(f"LookupTableFind{version}", table, texts([["b", "?"]]), -1, filled)
        outputs |= {found: [[len(fill), -1]], g.op(f"LookupTableSize{version}", table, filled): 2}
    return outputs


@scene
def branches_by_switch(g, x):
    outputs = {}
    for bound, expected, index in ((0.0, X * 2, 1), (99.0, -X, 0)):
        switch = g.op("Switch", x, g.op("Greater", g.op("Sum", x, [0, 1]), bound))
        merged = g.op("Merge", g.op("Neg", switch), g.op("Mul", f"{switch}:1", 2.0))
        outputs |= {merged: expected, f"{merged}:1": index}
    return outputs


@scene
def branches_by_function(g, x):
    functions = {
        "then_branch": g.function("twice", ["a"], lambda f, a: [f.op("Mul", a, 2.0) + ":z:0"]),
        "else_branch": g.function("same", ["a"], lambda f, a: [a]),
    }
    total = g.op("Sum", x, [0, 1])
    return {
        g.op("If", g.op("Greater", total, 0.0), x, **functions): X * 2,
        g.op("StatelessIf", g.op("Less", total, 0.0), x, **functions): X,
    }


@scene
def loops_by_function(g, x):
    def small(f, count, value):
        return [f.op("Less", f.op("Max", value, [0, 1]), 50.0)]

    def double(f, count, value):
        return [f.op("AddV2", count, 1), f.op("AddV2", value, value)]

    functions = {
        "cond": g.function("small", ["count", "value"], small),
        "body": g.function("double", ["count", "value"], double),
    }
    first, second = (g.op(op, 0, x, **functions) for op in ("While", "StatelessWhile"))
    return {first: 3, f"{second}:1": X * 8}


@scene
def loop_by_frame(g, x):
    _, total = g.while_loop(
        "frame",
        [0, x],
        lambda i, total, x: g.op("Less", i, 3),
        lambda i, total, x: [g.op("Add", i, 1), g.op("Add", total, x)],
        constants=[x],
    )
    return {total: X * 4}


@scene
def nodes_that_only_order(g, x):
    printed = g.op("Print", x, x, message="x is", summarize=2)
    return {g.op("Neg", x, "^" + g.op("NoOp", f"^{printed}")): -X, printed: X}


def scene_graph(build):
    graph = GraphBuilder()
    return graph, build(graph, graph.input("x", [2, 3]))


@pytest.mark.parametrize("build", SCENES, ids=lambda build: build.__name__)
def test_ops_together(build, backend, tmp_path):
    graph, expected = scene_graph(build)
    model = graph.load(tmp_path, list(expected))
    for _ in range(2):
        for name, got in model.predict(X, list(expected)).items():
            assert_same(got, expected[name])


def test_list_versions_match_plain_dicts():
    random, x = np.random.default_rng(0), tx.tensor(1.0)
    places = [0, 1, 31, 32, 33, 1023, 1024, 1056, 32767, 32768, 40000, MAX_LENGTH - 1]
    versions = [(Slots(), {})]
    for index in map(int, random.choice(places, 400)):
        slots, plain = versions[-min(random.integers(1, 4), len(versions))]
        if random.random() < 0.2:
            versions.append((slots.below(index), {i: y for i, y in plain.items() if i < index}))
        else:
            x = x + 1
            versions.append((slots.with_item(index, x), plain | {index: x}))
    for slots, plain in versions:
        assert all(slots.get(index) is plain.get(index) for index in places)
        assert id(slots.any_item()) in map(id, plain.values() or [None])


def test_a_write_does_not_copy_a_long_list():
    x = tx.tensor(1.0)
    full = TensorList("float32", ()).updated(range(5000), [x] * 5000, grow=True)
    tracemalloc.start()
    versions = [full.updated([7], [x], grow=False), full.resized(4999)]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert [version.length for version in versions] == [5000, 4999]
    assert peak < 5000 * 4  # Less than a pointer for each element.


#: Inputs, attributes, and the least, greatest, mean and standard deviation of the results.
RANDOM = {
    "RandomUniform": ([[4000]], {}, (0, 1, 0.5, 12**-0.5)),
    "RandomUniformInt": ([[4000], 2, 4], {}, (2, 3, 2.5, 0.5)),
    "RandomStandardNormal": ([[4000]], {}, (-7, 7, 0, 1)),
    "TruncatedNormal": ([[4000]], {"means": 5.0}, (3, 7, 5, 0.88)),
    "Multinomial": ([np.log([[0.2, 0.8]]), 4000], {}, (0, 1, 0.8, 0.4)),
}


@pytest.mark.parametrize("op", RANDOM)
def test_random_op(op, tmp_path):
    inputs, attrs, (least, greatest, mean, deviation) = RANDOM[op]
    graph = GraphBuilder()
    graph.op(op, *inputs, name="seeded", seed=1, seed2=2, **attrs)
    graph.op(op, *inputs, name="free", **attrs)
    model = graph.load(tmp_path)
    first, second = model.predict(), model.predict()
    values = first["seeded"]
    assert least <= values.min() and values.max() <= greatest
    assert (values.mean(), values.std()) == pytest.approx((mean, deviation), abs=0.05)
    np.testing.assert_array_equal(values, second["seeded"])
    assert not np.array_equal(first["free"], second["free"])


@pytest.mark.parametrize("op", DECISION_FOREST_OPS)
def test_decision_forests_are_refused_with_advice(op, tmp_path):
    graph = GraphBuilder()
    graph.op(op)
    with pytest.raises(tx.ModelError, match=f"{op}.*decision forests"):
        graph.load(tmp_path)


def test_erfc_keeps_its_digits_in_the_tail_and_has_its_gradient(tmp_path):
    graph = GraphBuilder()
    model = graph.load(tmp_path, [graph.op("Erfc", graph.input("x", [None]))])
    x = np.arange(-40, 73, dtype=np.float32) / 8
    np.testing.assert_allclose(model.predict(x), np.vectorize(math.erfc)(x), rtol=2e-6)
    assert_same(model.predict(np.float32([np.inf, -np.inf, np.nan])), [0.0, 2.0, np.nan])
    assert_same(tx.grad(lambda x: model(x).sum())(x).numpy(), -2 / np.pi**0.5 * np.exp(-x * x))


def test_every_listed_op_is_in_the_table_and_tested():
    assert len(set(OP_NAMES)) == 248
    assert set(GRAPH_OPS) == set(OP_NAMES) - set(DECISION_FOREST_OPS) | BEYOND_TFJS
    in_scenes = {node["op"] for build in SCENES for node in scene_graph(build)[0].nodes}
    assert {case.op for case in CASES} | in_scenes | set(RANDOM) == set(GRAPH_OPS)


def every_graph():
    """Builders, with their feeds and outputs."""
    yield from map(case_graph, CASES)
    for graph, expected in map(scene_graph, SCENES):
        yield graph, {"x": X}, list(expected)
    for op, (inputs, attrs, _) in RANDOM.items():
        graph = GraphBuilder()
        yield graph, {}, [graph.op(op, *inputs, **attrs)]


@pytest.fixture
def every_evaluation(tmp_path, monkeypatch):
    """Each node that the cases and scenes run: its interpreter, op, node and inputs."""
    pytest.importorskip("farmhash")
    seen, evaluate = [], Interpreter._evaluate

    def watched(self, op, node, inputs):
        seen.append((self, op, node, copy.deepcopy(inputs)))
        return evaluate(self, op, node, inputs)

    with monkeypatch.context() as patch, intercept(lambda kernel, inputs, proceed: proceed()):
        patch.setattr(Interpreter, "_evaluate", watched)
        for graph, feeds, outputs in every_graph():
            graph.load(tmp_path, outputs).predict(feeds, outputs)
    return seen


def stops_at_stand_in(kind, call, op, node, inputs, position):
    trace, inputs = Trace(active_backend()), copy.deepcopy(inputs)
    inputs[position] = trace.argument(inputs[position].spec)
    runner = kind(call.program, call.store, 100, *[trace] * (kind is Tracer))
    with changed_context(recorder=trace):
        try:
            runner._evaluate(op, node, inputs)
        except tx.TracingError:
            assert kind is Interpreter, f"{node.op} reads input {position}, but does not say so"
            return True
    return runner.halted


@on_cpu_and_webgl
def test_ops_declare_just_the_inputs_that_they_read(backend, every_evaluation):
    declared, read, counts = set(), set(), defaultdict(int)
    for call, op, node, inputs in every_evaluation:
        counts[node.op] = max(counts[node.op], len(inputs))
        for position, x in enumerate(inputs):
            if isinstance(x, tx.Tensor) and x.spec.dtype != "string":
                for kind, found in ((Tracer, declared), (Interpreter, read)):
                    if stops_at_stand_in(kind, call, op, node, inputs, position):
                        found.add((node.op, position))
    assert sorted(declared - read) == []
    assert counts.keys() == GRAPH_OPS.keys() - {"Placeholder"}
    # Optional inputs too must have been tried, by one of the ops that share a function.
    tried = defaultdict(int)
    for name, count in counts.items():
        tried[GRAPH_OPS[name].function] = max(tried[GRAPH_OPS[name].function], count)
    most = {name: GRAPH_OPS[name].input_counts[1] for name in counts}
    assert [name for name in counts if tried[GRAPH_OPS[name].function] < most[name] < np.inf] == []


def test_ops_that_draw_seeds_are_declared_random(every_evaluation):
    drawing = set()
    for call, op, node, inputs in every_evaluation:
        tracer = Tracer(call.program, call.store, 100, Trace(active_backend()))
        with changed_context(recorder=tracer.trace):
            tracer._evaluate(op, node, inputs)
        drawing |= {node.op} if tracer.trace.sources else set()
    assert drawing == {name for name, op in GRAPH_OPS.items() if op.kind == "random"}
