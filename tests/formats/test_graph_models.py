"""Loading, calling and tracing graph models."""

import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import texelflow as tx
from graph_builder import GraphBuilder, shape_attr, small_convnet, type_attr
from texelflow._graphs.interpreter import Interpreter
from texelflow.extend import intercept

IMAGES = np.linspace(-1, 1, 384, dtype=np.float32).reshape(2, 8, 8, 3)
WORDS = np.array([b"one", b"two"], object)


@pytest.fixture
def convnet(tmp_path):
    graph, output = small_convnet()
    return graph.load(tmp_path, {"scores": output})


def eagerly():
    return intercept(lambda kernel, inputs, proceed: proceed())


def kernels_run(function, *arguments):
    names = []
    with intercept(lambda kernel, inputs, proceed: names.append(kernel.name) or proceed()):
        function(*arguments)
    return names


def work(backend, function, *arguments):
    before = dict(backend.counters())
    function(*arguments)
    return {name: count - before[name] for name, count in backend.counters().items()}


def test_inputs_by_position_or_name(tmp_path):
    graph = GraphBuilder()
    a, b = graph.input("a", [None]), graph.input("b", [], "DT_INT64")
    model = graph.load(tmp_path, {"less": graph.op("Sub", a, b), "more": graph.op("Add", a, b)})
    assert model.inputs == [("a", (None,), "float32"), ("b", (), "int32")]
    for inputs in ([[5.0], 2], (tx.tensor([5]), np.uint8(2)), {"b:0": 2, "a": np.float64([5])}):
        results = model.predict(inputs)
        assert [(name, x.tolist()) for name, x in results.items()] == [("less", [3]), ("more", [7])]
    for inputs, error, message in [
        ([[[5.0]], 2], ValueError, r"'a' must be float32\[\?\], got float32\[1,1\]"),
        ([[5.0], 2.5], TypeError, r"'b' must be int32\[\], got float32"),
        ({"a": [5.0]}, ValueError, r"\['b'\] are missing"),
        ({"a": [5.0], "c": 2}, ValueError, r"no input or node is named 'c'.*\['a', 'b'\]"),
        ({"a": [5.0], "a:0": [1.0]}, ValueError, "given twice"),
        (np.ones(2), ValueError, "as a list or a dict"),
    ]:
        with pytest.raises(error, match=message):
            model.predict(inputs)
    for second in (2, np.ones(2), tx.tensor([1.0]), tx.tensor(2), np.array(2)):
        with pytest.raises(TypeError, match="several inputs as one list"):
            model.predict([5.0], second)


def test_intermediate_nodes_out_and_in(convnet):
    inner = convnet.predict(IMAGES, ["conv:0", "pool", "scores"])
    np.testing.assert_allclose(inner["pool"], inner["conv:0"].mean((1, 2)), rtol=1e-5)
    np.testing.assert_allclose(convnet.predict({"pool": inner["pool"]}), inner["scores"], rtol=1e-6)
    assert kernels_run(convnet.predict, IMAGES, "conv") == ["FusedConv2D"]
    assert convnet.nodes["pool"] == "Mean"
    with pytest.raises(ValueError, match="no output or node is named 'nope'"):
        convnet.predict(IMAGES, "nope")
    with pytest.raises(ValueError, match=r"'pool'.*no 'pool:1'"):
        convnet.predict(IMAGES, "pool:1")


def test_a_default_input_can_be_replaced(tmp_path):
    graph = GraphBuilder()
    scale = graph.op("PlaceholderWithDefault", 2.0, name="scale", shape=shape_attr([]))
    graph.op("Mul", graph.input("x"), scale)
    model = graph.load(tmp_path)
    assert (model.predict(3.0), model.predict({"x": 3.0, "scale": 5.0})) == (6, 15)


def test_summary_escapes_names(tmp_path, capsys):
    graph = GraphBuilder()
    graph.op("Add", graph.input("x\x1b[2J", [None, 2]), [1.0, 2.0], name="y")
    graph.load(tmp_path).summary()
    text = capsys.readouterr().out
    assert r"x\x1b[2J  float32[?,2]" in text and "1  Add" in text and "2 values" in text


def test_a_replay_uploads_only_the_input(gpu, tmp_path):
    graph = GraphBuilder()
    x = graph.input("x", [None, 2, 3])
    rows = graph.op("Mul", graph.op("Slice", graph.op("Shape", x), [0], [1]), 2)
    flat = graph.op("Reshape", x, graph.op("ConcatV2", rows, [-1], 0))
    graph.op("MatMul", flat, np.eye(3))
    model, x = graph.load(tmp_path), np.ones((4, 2, 3), np.float32)
    first, second = work(gpu, model.predict, x), work(gpu, model.predict, x)
    assert (first["uploads"], first["downloads"]) == (2, 1)
    assert (second["uploads"], second["downloads"], second["compiles"]) == (1, 1, 0)
    assert work(gpu, model.predict, x[:3])["uploads"] == 1
    np.testing.assert_array_equal(model.predict(x), np.ones((8, 3)))


@pytest.fixture
def nodes_run(monkeypatch):
    """The ops of the nodes that the interpreter has run or traced."""
    seen, evaluate = [], Interpreter._evaluate

    def watched(self, op, node, inputs):
        seen.append(node.op)
        return evaluate(self, op, node, inputs)

    monkeypatch.setattr(Interpreter, "_evaluate", watched)
    return seen


def test_what_precedes_a_dynamic_op_is_replayed(backend, tmp_path, nodes_run):
    graph = GraphBuilder()
    y = graph.op("Square", graph.input("x", [None]))
    graph.op("GatherNd", y, graph.op("Where", graph.op("Greater", y, 1.0)))
    model = graph.load(tmp_path)
    assert model.predict([1.0, 2.0, 3.0]).tolist() == [4, 9]
    nodes_run.clear()
    assert model.predict([5.0, 0.0, 0.0]).tolist() == [25]
    assert nodes_run == ["Where", "GatherNd"]
    assert model.predict([0.0, 0.0, 0.0]).tolist() == []


def test_a_scalar_that_decides_shapes_gets_its_own_trace(backend, tmp_path, nodes_run):
    graph = GraphBuilder()
    x, count = graph.input("x", [2]), graph.input("count", [1], "int32")
    graph.op("Neg", graph.op("Tile", x, count))
    model = graph.load(tmp_path)
    for count in range(1, 12):
        assert model.predict([[1.0, 2.0], [count]]).tolist() == [-1, -2] * count
    nodes_run.clear()
    assert model.predict([[3.0, 4.0], [2]]).tolist() == [-3, -4, -3, -4]
    assert not nodes_run


@pytest.mark.parametrize("dynamic", [False, True])
def test_random_ops_draw_alike_traced_or_not(tmp_path, dynamic):
    graph = GraphBuilder()
    x = graph.input("x", [3])
    shape = graph.op("Shape", graph.op("Where", x) if dynamic else x)
    graph.op("Add", graph.op("Sum", graph.op("RandomUniform", shape), 0), x, name="first")
    graph.op("RandomUniform", [2], name="second")
    model, x = graph.load(tmp_path), np.float32([1, 0, 1])
    model.predict(x)
    tx.set_seed(1)
    traced = [model.predict(x) for _ in range(2)]
    tx.set_seed(1)
    with eagerly():
        np.testing.assert_equal([model.predict(x) for _ in range(2)], traced)
    assert not np.array_equal(traced[0]["second"], traced[1]["second"])


def test_print_prints_on_every_call(tmp_path, capsys):
    graph = GraphBuilder()
    graph.op("Print", graph.input("x"), [1, 2, 3], message="\x1bsaw", summarize=2)
    model = graph.load(tmp_path)
    assert [model.predict([1.0, 2.0])[1] for _ in range(2)] == [2, 2]
    assert capsys.readouterr().err == "\\x1bsaw [1, 2]\n" * 2


def test_values_are_freed_after_their_last_use(tmp_path):
    graph = GraphBuilder()
    x = graph.input("x")
    for _ in range(20):
        x = graph.op("Neg", x)
    made, most_alive = [], []

    def watch(kernel, inputs, proceed):
        most_alive.append(sum(ref() is not None for ref in made))
        outputs = proceed()
        made.append(weakref.ref(outputs[0]))
        return outputs

    with intercept(watch):
        assert graph.load(tmp_path).predict(1.0) == 1
    assert max(most_alive) == 1


def test_dropping_a_model_frees_its_weights_at_once(tmp_path):
    graph, output = small_convnet()
    model = graph.load(tmp_path, [output])
    model.predict(IMAGES)
    weights = [weakref.ref(weight) for weight in model._store.weights.values()]
    del model
    assert [weight() for weight in weights] == [None] * 4


def test_a_deep_chain_needs_no_recursion(tmp_path):
    graph = GraphBuilder()
    x = graph.op("Neg", graph.input("x"))
    for _ in range(50_000):
        x = graph.op("Identity", x)
    graph.nodes.reverse()
    assert graph.load(tmp_path).predict(1.0) == -1


def test_grad_and_jit_see_through_a_model(convnet):
    def score(images):
        return convnet(images)[0, 1]

    direction = np.cos(IMAGES * 40)
    slope = (score(IMAGES + direction / 500) - score(IMAGES - direction / 500)).item() * 250
    gradient = tx.jit(tx.grad(score))(IMAGES).numpy()
    assert (gradient * direction).sum() == pytest.approx(slope, rel=0.02)


def counting_model(folder):
    """Adds up i * j for j < i < n, the odd i negated."""
    graph = GraphBuilder()
    n = graph.input("n", [None], "int32")

    def outer(i, total, n):
        _, part = graph.while_loop(
            "inner",
            [graph.const(0, after=[i]), graph.const(0, after=[i])],
            lambda j, part, i: graph.op("Less", j, i),
            lambda j, part, i: [
                graph.op("Add", j, 1),
                graph.op("Add", part, graph.op("Mul", i, j)),
            ],
            constants=[i],
        )
        switch = graph.op("Switch", part, graph.op("Equal", graph.op("FloorMod", i, 2), 1))
        signed = graph.op("Merge", switch, graph.op("Neg", f"{switch}:1"), name="signed")
        return [graph.op("Add", i, 1), graph.op("Add", total, signed)]

    limit = graph.op("Sum", n, 0)
    _, total = graph.while_loop(
        "outer", [0, 0], lambda i, _, n: graph.op("Less", i, n), outer, [limit]
    )
    return graph.load(folder, [total])


def test_nested_loops_with_a_branch_inside(tmp_path):
    model = counting_model(tmp_path)
    for n in (0, 1, 6):
        assert model.predict([n, 0]) == sum((-1) ** i * i * j for i in range(n) for j in range(i))
    with pytest.raises(ValueError, match=r"'signed'.*inside a loop"):
        model.predict([1, 0], "signed")


def test_loop_variables_that_swap(tmp_path):
    graph = GraphBuilder()
    _, a, _ = graph.while_loop(
        "loop",
        [0, graph.input("x"), 1.0],
        lambda i, a, b: graph.op("Less", i, 600),  # Too long to unroll.
        lambda i, a, b: [graph.op("Add", i, 1), b, graph.op("Add", a, 1.0)],
    )
    assert graph.load(tmp_path, [a]).predict([5.0, 6.0]).tolist() == [305, 306]


def test_a_branch_not_taken_does_not_run(tmp_path):
    graph = GraphBuilder()
    switch = graph.op("Switch", graph.input("x"), graph.input("flag", [], "bool"))
    constant = graph.const(7.0, after=[graph.op("Identity", switch)])
    [grown] = graph.while_loop(
        "loop",
        [graph.op("Reshape", f"{switch}:1", [], name="scalar")],
        lambda x: graph.op("Less", x, 10.0),
        lambda x: [graph.op("Mul", x, 2.0)],
    )
    model = graph.load(tmp_path, [graph.op("Merge", constant, grown)])
    assert (model.predict([[1.0, 2.0], False]), model.predict([[3.0], True])) == (7, 12)
    with pytest.raises(ValueError, match="'scalar' lies on a branch that was not taken"):
        model.predict([[1.0, 2.0], False], "scalar")


def test_the_iteration_limit(tmp_path):
    model = counting_model(tmp_path)
    assert model.predict([3]) == 2
    model.max_iterations = 5
    with pytest.raises(RuntimeError, match=r"loop 'outer'.*more than 5 iterations.*max_iterations"):
        model.predict([3])
    graph = GraphBuilder()
    always = graph.function("always", ["x"], lambda f, x: [f.const(True)])
    same = graph.function("same", ["x"], lambda f, x: [x])
    graph.op("While", graph.input("x"), name="forever", cond=always, body=same)
    model = graph.load(tmp_path)
    model.max_iterations = 2000
    with pytest.raises(RuntimeError, match=r"'forever'.*2,000 iterations"):
        model.predict(1.0)


def test_functions_name_the_outputs_of_their_nodes(tmp_path):
    def best(f, x):
        top = f.op("TopKV2", x, 1)
        return [f"{top}:indices:0", f"{top}:values:0", f.op("Unpack", x) + ":output:1"]

    graph = GraphBuilder()
    function = graph.function("best", ["x"], best)
    graph.op("If", True, graph.input("x"), name="y", then_branch=function, else_branch=function)
    results = graph.load(tmp_path, ["y:0", "y:1", "y:2"]).predict([3.0, 4.0, 9.0])
    assert [x.tolist() for x in results.values()] == [[2], [9], 4]


def lookup_model(folder, as_resource):
    attrs = {"key_dtype": type_attr("string"), "value_dtype": type_attr("DT_INT64")}
    graph = GraphBuilder()
    initializer = GraphBuilder("init/", graph.weights)
    table = initializer.op("HashTableV2", name="table", **attrs)
    initializer.op("NoOp", "^" + initializer.op("LookupTableImportV2", table, WORDS, [1, 2]))
    fields = {"modelInitializer": {"node": initializer.nodes}}
    if as_resource:
        table = graph.input("unknown", [], "DT_RESOURCE")
        fields["initializerSignature"] = {"outputs": {"t": {"name": "table:0", "resourceId": 4}}}
        inputs = {"unknown:0": {"name": "unknown:0", "resourceId": 4}, "words": {"name": "words:0"}}
        fields["signature"] = {"inputs": inputs}
    else:
        graph.op("HashTableV2", name="table", **attrs)
    found = graph.op("LookupTableFindV2", table, graph.input("words", [None], "string"), 0)
    graph.op("Gather", [0.5, 1.5, 2.5], found)
    return graph.load(folder, **fields)


@pytest.mark.parametrize("as_resource", [False, True])
def test_tables_come_from_the_initializer(backend, tmp_path, as_resource):
    model = lookup_model(tmp_path, as_resource)
    assert [info.name for info in model.inputs] == ["words"]
    assert model.predict(["two", "three", "one"]).tolist() == [2.5, 0.5, 1.5]
    assert pickle.loads(pickle.dumps(model)).predict(["one"]).tolist() == [1.5]


def test_threads_share_a_model(backend, convnet, tmp_path):
    counting = counting_model(tmp_path)

    def run(i):
        with tx.backend(backend):
            return convnet.predict(IMAGES * i), counting.predict([i % 4, 0])

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(run, range(16)))
    np.testing.assert_equal(results, [run(i) for i in range(16)])


def test_errors_name_the_node(backend, tmp_path):
    graph = GraphBuilder()
    graph.op("MatMul", graph.input("x"), np.eye(2), name="dense")
    graph.op("Gather", [1.0, 2.0], graph.input("i", [2], "int32"), name="pick")
    graph.op("MaxPool", "x", name="pool")
    model = graph.load(tmp_path)
    with pytest.raises(ValueError, match=r"node 'dense' \(MatMul\).*float32\[1,3\]"):
        model.predict({"x": np.ones((1, 3))}, "dense")
    with pytest.raises(IndexError, match=r"node 'pick'.*5"):
        model.predict({"i": [0, 5]}, "pick")
    with pytest.raises(ValueError, match=r"node 'pool'.*'ksize' is missing"):
        model.predict({"x": 1.0}, "pool")


def recursive(graph):
    call = {"func": {"name": "f"}}
    branches = {"then_branch": call, "else_branch": call}
    graph.function("f", ["a"], lambda f, a: [f.op("If", True, a, **branches)])
    graph.op("If", True, "x", **branches)


def unsupported(graph):
    function = graph.function("f", ["a"], lambda f, a: [f.op("Zeta", a)])
    x = graph.op("Lgamma", graph.op("PyFunc", "x"))
    graph.op("If", True, x, then_branch=function, else_branch=function)


def nested(graph):
    x = "x"
    for depth in range(40):
        x = graph.op("Enter", x, frame_name=f"loop{depth}")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (unsupported, "unsupported ops: 'Lgamma'.*'PyFunc'.*'Zeta'"),
        (lambda g: g.op("Neg", g.op("Add", "x", "b", name="a"), name="b"), "cycle.*'a', 'b'"),
        (lambda g: g.op("Neg", "x", "^a", name="a"), "cycle through 'a'"),
        (lambda g: g.op("Neg", "gone:1", name="a"), "node 'a'.*dangling.*'gone'"),
        (lambda g: g.op("Neg", "x", name="x"), "more than one node named 'x'"),
        (lambda g: g.op("Add", "x", name="a"), "node 'a'.*at least 2 inputs, but has 1"),
        (lambda g: g.op("Neg", "x", "x"), "at most 1 inputs"),
        (lambda g: g.op("Const", name="c"), "node 'c'.*no weight"),
        (lambda g: g.op("Exit", "x"), "not inside a loop"),
        (lambda g: g.op("Neg", "x", n={"i": "many"}), "the attribute 'n'"),
        (lambda g: g.op("While", "x", body={"func": {"name": "f"}}), "function 'f', which"),
        (recursive, "function library has a cycle through 'f'"),
        (nested, "more than 16 nested loops"),
    ],
)
def test_bad_graphs_are_refused_at_load(tmp_path, build, message):
    graph = GraphBuilder()
    graph.input("x")
    build(graph)
    with pytest.raises(tx.ModelError, match=message):
        graph.load(tmp_path)


def test_an_unsupported_op_matters_only_where_it_is_needed(tmp_path):
    graph = GraphBuilder()
    graph.op("Lgamma", graph.input("x"), name="unused")
    model = graph.load(tmp_path, [graph.op("Neg", "x")])
    assert model.predict(1.0) == -1
    with pytest.raises(tx.ModelError, match="Lgamma"):
        model.predict(1.0, "unused")
    with pytest.raises(tx.ModelError, match="output 'gone' dangles"):
        graph.load(tmp_path, ["gone"])


def _with_structured_keys(folder, signature):
    graph = GraphBuilder()
    graph.op("Neg", graph.input("x", [1]), name="Identity")
    graph.op("Square", "x", name="Identity_1")
    metadata = {"structuredOutputKeys": ["negated", "squared"]}
    return graph.load(folder, signature, userDefinedMetadata=metadata)


def test_structured_output_keys_are_further_names(tmp_path, capsys):
    model = _with_structured_keys(tmp_path, {"first": "Identity:0", "second": "Identity_1:0"})
    x = np.float32([3])
    for outputs in (model.predict(x), model(x), tx.jit(model)(x)):
        assert list(outputs) == ["first", "second"]
        found = outputs["negated"], outputs.get("squared"), outputs["second"]
        assert [y.tolist() for y in found] == [[-3], [9], [9]]
        assert "negated" in outputs
        assert "other" not in outputs
    assert model.predict(x, "squared") == 9
    model.summary()
    assert "second is also called squared" in capsys.readouterr().out


def test_structured_output_keys_follow_the_function_and_not_the_signature(tmp_path):
    with pytest.warns(match="mixes them up"):
        model = _with_structured_keys(tmp_path, ["Identity_1:0", "Identity:0"])
    assert model.predict(np.float32([3]))["squared"] == 9
    with pytest.warns(match="does not name 1 outputs"):
        _with_structured_keys(tmp_path, ["Identity:0"])
