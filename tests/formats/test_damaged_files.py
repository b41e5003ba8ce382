"""Damaged model files raise the documented errors, soon, and in little memory."""

import faulthandler
import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import texelflow as tx
from graph_builder import GraphBuilder, small_convnet, write_model
from texelflow import layers

pytestmark = pytest.mark.filterwarnings("ignore")

DELETED = object()
NUMBERS = [-1, 0, 1, 3, 0.5, 2**40, 10**30, float("nan"), float("inf")]
OTHERS = [DELETED, None, True, "", "x", "-1", str(2**40), [], [[]], [None], [2**40], {}, {"x": 1}]
MAX_BYTES = 2**26


def convnet(folder):
    graph, output = small_convnet()
    graph.save(folder, [output])
    return np.ones((2, 8, 8, 3))


def loops(folder):
    graph = GraphBuilder()
    _, x = graph.while_loop(
        "frame",
        [graph.const(0), graph.input("x", [None, 2])],
        lambda i, x: graph.op("Less", i, 3),
        lambda i, x: [graph.op("Add", i, 1), graph.op("Tanh", x)],
    )
    cond = graph.function("cond", ["i", "x"], lambda g, i, x: [g.op("Less", i, 2)])
    body = graph.function("body", ["i", "x"], lambda g, i, x: [g.op("Add", i, 1), g.op("Neg", x)])
    graph.save(folder, [graph.op("While", 0, x, cond=cond, body=body) + ":1"])
    return np.ones((2, 2))


def trained(folder):
    stack = [layers.Conv2D(2, 2), layers.BatchNormalization(), layers.MaxPooling2D()]
    model = tx.Sequential([tx.Input((4, 4, 1)), *stack, layers.Flatten(), layers.Dense(2)])
    model.compile("adam", "mse", metrics=["mae"])
    model.train_on_batch(x := np.ones((2, 4, 4, 1)), np.ones((2, 2)))
    model.save(folder)
    return x


def recurrent(folder):
    x = tx.Input((2,), batch_size=2)
    y = layers.GRU(2, stateful=True)(layers.Embedding(3, 2, mask_zero=True)(x))
    head = tx.Sequential([tx.Input((2,)), layers.Dense(2)])
    tx.Model(x, layers.Concatenate()([y, head(y)])).save(folder)
    return np.ones((2, 2), int)


def fields_of(tree):
    """Each list or dict in the tree, with each of its keys."""
    if isinstance(tree, list | dict):
        for key in tree if isinstance(tree, dict) else range(len(tree)):
            yield tree, key
            yield from fields_of(tree[key])


def damage(document, shards, random):
    if random.random() < 0.1:
        name = random.choice(sorted(shards))
        data, at = shards[name], random.randrange(len(shards[name]))
        shards[name] = data[:at] + random.choice([b"", b"\xff\x7f" + data[at + 2 :], data])
        return
    fields = list(fields_of(document))
    holder, key = random.choice(fields)
    other, other_key = random.choice(fields)
    value = random.choice(random.choice([NUMBERS, OTHERS, [other[other_key]]]))
    if value is DELETED:
        del holder[key]
    else:
        holder[key] = json.loads(json.dumps(value))


def load_and_predict(folder, x):
    try:
        model = tx.load_model(folder)
    except tx.ModelError:
        return
    model.max_iterations = 50
    try:
        model.predict(x)
    except (ValueError, TypeError):
        pass
    except RuntimeError as error:
        if "max_iterations" not in str(error):
            raise


@pytest.fixture
def watched():
    faulthandler.dump_traceback_later(300, exit=True)  # Makes a hang a failure.
    yield
    faulthandler.cancel_dump_traceback_later()


@pytest.mark.parametrize("make", [convnet, loops, trained, recurrent])
def test_damage_raises_only_the_documented_errors(make, tmp_path, watched):
    x = make(tmp_path)
    text = (tmp_path / "model.json").read_text()
    whole = {path.name: path.read_bytes() for path in tmp_path.glob("*.bin")}
    tx.load_model(tmp_path).predict(x)

    @settings(
        max_examples=100,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.randoms(use_true_random=True))
    def check(random):
        document, shards = json.loads(text), dict(whole)
        damage(document, shards, random)
        write_model(tmp_path, document, shards)
        tracemalloc.start()
        try:
            load_and_predict(tmp_path, x)
            assert tracemalloc.get_traced_memory()[1] < MAX_BYTES
        finally:
            tracemalloc.stop()

    check()


@pytest.mark.parametrize(
    ("make", "old", "new"),
    [
        (trained, '"units": 2', f'"units": {2**40}'),
        (recurrent, '"batch_input_shape": [2, 2]', f'"batch_input_shape": [{2**40}, 2]'),
    ],
)
def test_a_config_cannot_claim_far_more_than_the_file_holds(make, old, new, tmp_path):
    make(tmp_path)
    path = tmp_path / "model.json"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(tx.ModelError, match="more than the file holds"):
        tx.load_model(path)


def test_a_loop_whose_condition_gives_nothing_is_refused_at_load(tmp_path):
    graph = GraphBuilder()
    cond = graph.function("cond", ["x"], lambda g, x: [])
    body = graph.function("body", ["x"], lambda g, x: [g.op("Neg", x)])
    with pytest.raises(tx.ModelError, match="must give 1 and 1 results"):
        graph.load(tmp_path, [graph.op("While", graph.input("x"), cond=cond, body=body)])


def test_damaged_training_settings_are_refused_or_named(tmp_path):
    x = trained(tmp_path)
    document = json.loads((tmp_path / "model.json").read_text())
    entries = document["texelflow"]["training"]["state"][0]["weights"]
    skipped = {id(holder) for holder, _ in fields_of(entries[2:])}  # These are all alike.
    for holder, key in list(fields_of(document["texelflow"])):
        whole = holder[key]
        for value in () if id(holder) in skipped else (None, "x", -1, [], {"x": 1}):
            holder[key] = value
            try:
                tx.load_model(write_model(tmp_path, document, {})).train_on_batch(x, x[:, 0, :2, 0])
            except tx.ModelError:
                pass
            except RuntimeError as error:
                assert "could not be restored" in str(error)
        holder[key] = whole
