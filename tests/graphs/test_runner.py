"""The graph runner, with a made-up table of ops that belongs to no format."""

import ast
import weakref
from pathlib import Path

import numpy as np
import pytest

import texelflow as tx
from conftest import on_cpu_and_webgl
from texelflow import _graphs
from texelflow._formats.tfjs.program import GRAPH_OPS
from texelflow._graphs.model import BaseGraphModel, Interface
from texelflow._graphs.nodes import DEAD, Attributes, FunctionName, Node, Port
from texelflow._graphs.program import Program
from texelflow._graphs.runner import MAX_PLANS, MAX_SETTINGS
from texelflow._graphs.table import Call, Known, OpTable, Role, Store
from texelflow._graphs.topology import Function, Topology
from texelflow._graphs.tracer import MAX_UNROLLED, Tracer
from texelflow.extend import intercept

OPS = OpTable(advice={"brew": "tea is made elsewhere"})
OPS.plain(plus=tx.add, times=tx.multiply, under=tx.less, total=lambda x: tx.sum(x))
OPS.plain(pick=lambda x, i: tx.gather(x, i), length=lambda x: tx.tensor(len(x)))
OPS.plain("host", positives=lambda x: tx.tensor(x.numpy()[x.numpy() > 0]))
OPS.plain("random", noise=lambda: tx.random_uniform([2]))
OPS.op("given", kind="flow", role=Role.INPUT)(lambda: None)
OPS.op("board", kind="flow", role=Role.INTO_LOOP, loop_name=lambda node: "ride")(lambda x: x)
OPS.op("alight", kind="flow", role=Role.OUT_OF_LOOP)(lambda x: x)
OPS.op("again", kind="flow", role=Role.CARRY)(lambda x: x)
OPS.op("onward", kind="flow", role=Role.LOOP_TEST)(lambda x: x)
OPS.op("either", kind="flow", role=Role.JOIN)(lambda a, b: b if a is DEAD else a)


@OPS.op("number", kind="flow")
def number(node: Node):
    return tx.tensor(node.attrs["value"])


@OPS.op("repeat")
def repeat(x, count: Known):
    return tx.tile(x, [int(count)])


@OPS.op("fork", kind="flow")
def fork(x, flag: Known):
    return (DEAD, x) if flag.item() else (x, DEAD)


@OPS.op("tally", kind="effect")
def tally(store: Store, x):
    store.tables["tally"] = store.tables.get("tally", 0) + 1
    return x


@OPS.op("fold", kind="flow")
def fold(node: Node, x, count: Known):
    for _ in range(int(count)):
        [x] = yield Call(node.attrs["step"], [x], repeats=True)
    return x


@OPS.op("until", kind="flow")
def until(node: Node, x):
    going = True
    while going:
        x, going = yield Call(node.attrs["step"], [x], known=(1,), repeats=True)
    return x


def graph(text):
    """From lines such as `y = plus x 1`. `@f` is a function, and `a.1` a second output."""
    nodes = {}
    for line in text.split(";"):
        name, _, op, *words = line.split()
        attrs = Attributes(("step", FunctionName(w[1:])) for w in words if w[0] == "@")
        for word in filter(str.isdecimal, words):
            nodes[word] = Node(word, "number", attrs=Attributes(value=int(word)))
        parts = [word.partition(".") for word in words if word[0] != "@"]
        ports = tuple(Port(node, int(output or 0)) for node, _, output in parts)
        nodes[name] = Node(name, op, ports, attrs=attrs)
    return Topology(list(nodes.values()), OPS)


def function(text, *results):
    return Function(graph(f"a = given; {text}"), (Port("a"),), tuple(map(Port, results)))


def model_of(text, inputs="x", **library):
    main = graph("".join(f"{name} = given; " for name in inputs) + text)
    interface = Interface(main)
    interface.inputs = {tx.TensorInfo(name, None, None): Port(name) for name in inputs}
    interface.outputs = {tx.TensorInfo(name, None, None): Port(name) for name in main.sinks()}
    return BaseGraphModel(Program(OPS, main, library), interface, Store({}))


@pytest.fixture
def run(monkeypatch):
    """Calls a model, and gives its result with the nodes that were interpreted or traced."""
    seen, call = [], type(OPS["plus"]).__call__

    def watched(op, store, node, inputs):
        seen.append(node.name)
        return call(op, store, node, inputs)

    def predict(model, inputs):
        seen.clear()
        return model.predict(inputs).tolist(), seen.copy()

    monkeypatch.setattr(type(OPS["plus"]), "__call__", watched)
    return predict


@on_cpu_and_webgl
def test_a_graph_that_reads_only_shapes_is_replayed_whole(backend, run):
    model = model_of("n = length x; m = plus n 1; y = repeat x m")
    assert run(model, [1.0]) == ([1, 1], ["n", "1", "m", "y"])
    assert run(model, [7.0]) == ([7, 7], [])
    assert run(model, [1.0, 2.0])[0] == [1, 2] * 3


def test_shape_arithmetic_runs_no_kernel_on_the_backend():
    model, kernels = model_of("n = length x; m = plus n 1; y = repeat x m"), []
    with intercept(lambda kernel, inputs, proceed: kernels.append(kernel.name) or proceed()):
        model.predict([1.0])
    assert kernels == ["Tile"]


@on_cpu_and_webgl
def test_only_what_follows_a_needed_value_is_interpreted(backend, run):
    model = model_of("a = plus x 1; p = positives a; s = total x; y = times p s")
    assert run(model, [1.0, -3.0])[0] == [-4]
    assert run(model, [1.0, 2.0]) == ([6, 9], ["p", "y"])


def test_an_effect_happens_once_in_each_call_even_a_failing_one():
    model = model_of("t = tally x; y = pick t i", "xi")
    for count in (1, 2):
        model.predict([[1.0, 2.0], [0, 1]])
        assert model._store.tables["tally"] == count
    with pytest.raises(IndexError):
        model.predict([[1.0, 2.0], [0, 2]])
    assert model._store.tables["tally"] == 3


def test_a_tracing_error_is_not_taken_for_a_declaration(monkeypatch):
    monkeypatch.setitem(OPS, "peek", type(OPS["plus"])(lambda x: tx.tensor(x.item())))
    with pytest.raises(tx.TracingError, match=r"node 'y' \(peek\)"):
        model_of("y = peek x").predict(1.0)


def test_seeds_are_drawn_in_the_graphs_order():
    model = model_of("p = positives x; a = fold p 1 @f; b = noise", f=function("n = noise", "n"))
    tx.set_seed(1)
    planned = [model.predict([1.0, 2.0]) for _ in range(2)]
    tx.set_seed(1)
    with intercept(lambda kernel, inputs, proceed: proceed()):
        np.testing.assert_equal([model.predict([1.0, 2.0]) for _ in range(2)], planned)


@pytest.mark.parametrize("count", [0, MAX_UNROLLED, MAX_UNROLLED + 1])
def test_a_counted_loop_is_unrolled_up_to_a_limit(run, count):
    model = model_of(f"y = fold x {count} @f", f=function("b = plus a 1", "b"))
    run(model, [5.0, 5.0])
    result, interpreted = run(model, [0.0, 1.0])
    assert (result, bool(interpreted)) == ([count, count + 1], count > MAX_UNROLLED)


DOUBLING = function("b = plus a a; s = total b; c = under s 20", "b", "c")
RIDE = (
    "in = board x; m = either in next; s = total m; c = under s 20; go = onward c;"
    "f = fork m go; twice = plus f.1 f.1; next = again twice; y = alight f"
)


@on_cpu_and_webgl
@pytest.mark.parametrize(("text", "last"), [("y = until x @f", "c"), (RIDE, "go")])
def test_a_loop_that_values_steer_is_interpreted(backend, run, text, last):
    model = model_of(text, f=DOUBLING)
    assert run(model, [1.0, 2.0])[0] == [8, 16]
    result, interpreted = run(model, [3.0, 4.0])
    assert result == [12, 16] and last in interpreted


def test_unrolled_and_interpreted_iterations_count_together():
    step = function("b = plus a 0", "b")
    model = model_of("a = fold x 4 @g; y = until a @f", f=DOUBLING, g=step)
    model.max_iterations = 7
    assert model.predict([1.0, 2.0]).tolist() == [8, 16]
    model.max_iterations = 6
    with pytest.raises(RuntimeError, match="more than 6 iterations"):
        model.predict([1.0, 2.0])


@on_cpu_and_webgl
def test_a_replay_names_the_node_of_a_bad_index(backend, monkeypatch):
    lookup = function("n = noise; b = pick n a", "b")
    model = model_of("y = fold x 1 @f", f=lookup)
    model.predict([0, 1])
    monkeypatch.delattr(Tracer, "survey")
    monkeypatch.delattr(type(OPS["plus"]), "__call__")
    with pytest.raises(IndexError, match=r"^node 'y' \(fold\): node 'b' \(pick\): .*7"):
        model.predict([0, 7])


def test_the_first_settings_of_a_scalar_get_plans_of_their_own(run):
    model = model_of("y = repeat x n", "xn")
    for count in range(MAX_SETTINGS + 1):
        assert run(model, [[1.0, 2.0], count])[0] == [1, 2] * count
    assert run(model, [[3.0, 4.0], MAX_SETTINGS - 1]) == ([3, 4] * (MAX_SETTINGS - 1), [])
    assert run(model, [[3.0, 4.0], MAX_SETTINGS]) == ([3, 4] * MAX_SETTINGS, ["y"])


def test_a_scalar_of_a_static_graph_is_an_ordinary_input(run):
    model = model_of("y = times x n", "xn")
    run(model, [[1.0], 2.0])
    assert run(model, [[1.0], 3.0]) == ([3], [])


def test_the_least_recent_plan_is_dropped(run):
    model = model_of("y = total x")
    for length in range(1, MAX_PLANS + 1):
        run(model, np.ones(length))
    assert run(model, np.ones(2)) == (2, [])
    assert run(model, np.ones(1)) == (1, ["y"])


def test_plans_do_not_keep_a_dropped_model_alive():
    model = model_of("p = positives x; y = pick p 0")
    model.predict([1.0])
    store = weakref.ref(model._store)
    del model
    assert store() is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y = brew x; z = boil y", "'boil'.*'brew'.*; tea is made elsewhere"),
        ("y = alight x", "no board node leads to it"),
        ("y = repeat x", "at least 2 inputs"),
        ("y = fold x 1 @gone", "the function 'gone'"),
        ("a = plus x b; b = plus a x", "the graph has a cycle through 'a', 'b'"),
    ],
)
def test_bad_graphs_are_refused_in_the_tables_terms(text, message):
    with pytest.raises(tx.ModelError, match=message):
        model_of(text)


def test_the_runner_names_no_op_of_a_format():
    for file in Path(_graphs.__file__).parent.glob("*.py"):
        tree = ast.parse(file.read_text("utf-8"))
        texts = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
        assert not texts & GRAPH_OPS.keys(), file.name
