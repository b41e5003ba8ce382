"""The structure of models, and layers of one's own."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import texelflow as tx
from texelflow import layers as L
from texelflow._training.formats.layers_format import named_weights, topology_of
from texelflow._training.formats.loading import network_from

X = np.random.default_rng(0).normal(size=(4, 3)).astype(np.float32)


def reloaded(model):
    return network_from(topology_of(model), {k: w.numpy() for k, w in named_weights(model).items()})


def test_a_stack_without_a_shape_is_built_by_its_first_call():
    model = tx.Sequential([L.Dense(2, name="a")])
    with pytest.raises(ValueError, match="no input shape"):
        model.summary()
    model(X)
    model.add(L.Dense(5, name="b"))
    assert model.inputs == [("a_input", (None, 3), "float32")]
    assert model.outputs == [("b", (None, 5), "float32")]
    assert model.pop().name == "b" and model(X[:1]).shape == (1, 2)


def test_a_layer_that_does_not_fit_leaves_the_stack_as_it_was():
    model = tx.Sequential([L.Dense(2, input_dim=3)])
    with pytest.raises(ValueError, match="takes rank 4"):
        model.add(L.Conv2D(1, 1))
    assert len(model.layers) == 1 and model(X).shape == (4, 2)


def test_several_inputs_and_outputs_and_a_shared_layer():
    a, b, dense = L.Input((3,), name="a"), L.Input((3,), name="b"), L.Dense(2, name="d")
    model = tx.Model([a, b], [dense(b), dense(a)])
    assert [y.name for y in model.outputs] == ["d", "d_1"] and model.count_params() == 8
    first, second = model({"b": X, "a": 2 * X})
    assert_allclose(2 * first.numpy(), second)
    with pytest.raises(ValueError, match=r"takes the inputs \['a', 'b'\]"):
        model(X)
    with pytest.raises(ValueError, match=r"depend on \['b'\]"):
        tx.Model(a, dense(b))


def test_a_model_is_cut_at_a_layer_and_extended():
    base = tx.Sequential([L.Input((3,)), L.Dense(4, name="hidden"), L.Dense(1)])
    for source in (base, reloaded(base), copy.deepcopy(base)):
        for inputs in (source.input, source.inputs):
            cut = tx.Model(inputs, source.get_layer("hidden").output)
            assert_array_equal(cut(X), base.layers[0](X))


def test_freezing_at_every_level():
    base = tx.Sequential([L.Dense(4, input_shape=(3,)), L.BatchNormalization()])
    model = tx.Sequential([base, L.Dense(1)])
    order = [weight.name for weight in model.weights]
    assert (len(order), len(model.trainable_weights)) == (8, 6)
    base.trainable = False
    assert len(model.trainable_weights) == len(reloaded(model).trainable_weights) == 2
    assert [weight.name for weight in model.weights] == order
    base.trainable, base.layers[0].trainable = True, False
    base.layers[1].beta.trainable = False
    assert len(model.trainable_weights) == 3 and len(model.non_trainable_weights) == 5


def test_set_weights_changes_all_or_nothing():
    model = tx.Sequential([L.Dense(2, input_shape=(3,), kernel_initializer="zeros")])
    with pytest.raises(ValueError, match="bias"):
        model.set_weights([np.ones((3, 2)), np.ones(3)])
    assert not model.get_weights()[0].any()


def test_summary(capsys):
    x = L.Input((3,), name="x")
    y = L.BatchNormalization(name="norm")(L.Dense(400, name="wide")(x))
    tx.Model(x, y, name="net").summary()
    assert capsys.readouterr().out.splitlines() == [
        "Model: net",
        "Layer (type)               Output shape  Parameters  Inputs",
        "-" * 59,
        "x (InputLayer)             (None, 3)              0",
        "wide (Dense)               (None, 400)        1,600  x",
        "norm (BatchNormalization)  (None, 400)        1,600  wide",
        "-" * 59,
        "Total parameters: 3,200",
        "Trainable parameters: 2,400",
        "Non-trainable parameters: 800",
    ]


@pytest.mark.parametrize(
    ("make", "kind"),
    [
        (lambda: L.Activation("sigmoid"), "sigmoid"),
        (lambda: L.Dense(3, "sigmoid", kernel_initializer="identity"), "sigmoid"),
        (lambda: tx.Sequential([L.Softmax(), L.Dropout(0.5)]), "softmax"),
        (lambda: L.TimeDistributed(L.Activation("softmax")), "softmax"),
        (lambda: L.Softmax(1), None),
        (lambda: tx.Sequential([L.Softmax(), L.Rescaling(2)]), None),
    ],
)
def test_logits_reach_the_loss(make, kind):
    [logits] = tx.Sequential([L.Input((4, 3)), make()])._forward([tx.tensor(X[None])], False).logits
    assert (logits and logits[0]) == kind
    if kind:
        assert_allclose(logits[1], X[None], atol=1e-6)


def test_masks_pass_through_nested_models_and_merges():
    a, b, embed = L.Input((3,)), L.Input((3,)), L.Embedding(3, 2, mask_zero=True)
    inner = tx.Sequential([L.GRU(2, return_sequences=True), L.TimeDistributed(L.Dense(2))])
    pair = [inner(embed(a)), embed(b)]
    outputs = [pair[0], L.Add()(pair), L.Concatenate(1)(pair), L.GRU(1)(pair[0])]
    inputs = [tx.tensor([[1, 0, 2]]), tx.tensor([[1, 1, 0]])]
    *masks, last = tx.Model([a, b], outputs)._forward(inputs, False).masks
    assert [mask.tolist() for mask in masks] == [[[1, 0, 1]], [[1, 0, 0]], [[1, 0, 1, 1, 1, 0]]]
    assert last is None


def test_penalties_and_constraints():
    rules = {
        "kernel_regularizer": tx.regularizers.L1(2),
        "activity_regularizer": tx.regularizers.L2(0.5),
        "kernel_constraint": tx.constraints.MaxNorm(0.5),
    }
    model = tx.Sequential([tx.Sequential([L.Dense(3, kernel_initializer="identity", **rules)])])
    model.build((None, 3))
    for version in (model, reloaded(model)):
        penalty = tx.jit(lambda x, version=version: version._forward([x], True).penalty)(X)
        assert float(penalty) == pytest.approx(6 + 0.5 * np.square(X).sum() / 4)
    model.apply_constraints()
    assert_allclose(model.get_weights()[0], np.eye(3) / 2, rtol=1e-6)
    assert tx.Sequential([L.Dense(1)])._forward([tx.tensor(X)], True).penalty is None


def test_a_call_can_fix_the_mode():
    x = L.Input((3,))
    model = tx.Model(x, tx.Sequential([L.Dropout(0.9)])(x, training=False))
    assert_array_equal(reloaded(model)(X, training=True), X)


@L.register
class Residual(L.Layer):
    def __init__(self, width, gain=1.0, **kwargs):
        super().__init__(**kwargs)
        self.width, self.gain = 2 * width, tx.Variable(gain)
        self.steps = [L.Dense(self.width, "relu"), L.Dropout(0.5)]

    def build(self, input_shape):
        self.back = self.add_weight("back", (self.width, input_shape[-1]), "he_normal")

    def call(self, inputs):
        self.add_loss(self.gain * 3)
        return inputs + self.gain * self.steps[1](self.steps[0](inputs)) @ self.back


def test_a_layer_of_ones_own_trains_saves_and_pickles():
    model = tx.Sequential([Residual(8, gain=0.5, name="r", input_shape=(3,))])
    assert list(named_weights(model)) == ["r/back", "r/gain", "r/steps/0/kernel", "r/steps/0/bias"]
    assert float(model._forward([tx.tensor(X)], False).penalty) == 1.5
    assert (model(X, training=True).numpy() != model(X).numpy()).any()
    for version in (reloaded(model), pickle.loads(pickle.dumps(model))):
        assert_array_equal(version(X), model(X))


def test_a_subclass_of_a_layer_is_saved_with_the_arguments_that_it_got():
    @L.register
    class Doubled(L.Dense):
        def __init__(self, units, **kwargs):
            super().__init__(2 * units, **kwargs)

    model = tx.Sequential([Doubled(2, activation=tx.tanh, input_shape=(3,))])
    assert_array_equal(reloaded(model)(X), model(X))


def test_a_layer_that_reads_values_declares_its_shape():
    @L.register
    class Sorted(L.Layer):
        def __init__(self, count):
            super().__init__()
            self.count = count

        def compute_output_shape(self, input_shape):
            return input_shape[0], self.count

        def call(self, inputs):
            return tx.tensor(np.sort(inputs.numpy())[:, : self.count])

    model = tx.Sequential([L.Input((3,)), Sorted(2)])
    assert reloaded(model).outputs == model.outputs
    assert_array_equal(model(X), np.sort(X)[:, :2])
    assert L.Conv1D(4, 3).compute_output_shape((None, 8, 2)) == (None, 6, 4)


def test_a_setting_that_was_changed_is_saved():
    @L.register
    class Scaled(L.Layer):
        def __init__(self, factor, batch_size=1, bias=True):
            super().__init__()
            self.factor, self.batch_size, self.bias = factor, batch_size, bias

        def build(self, input_shape):
            self.bias = self.add_weight("bias", input_shape[-1:], "ones")

        def call(self, inputs):
            return inputs * self.factor / self.batch_size + self.bias

    conv = L.Conv1D(1, 2)
    model = tx.Sequential([L.Input((None, 3)), scaled := Scaled(1.0, batch_size=4), conv])
    before = model.predict(X[None])
    scaled.factor, conv.strides, conv.activation = 2.0, 2, "tanh"
    assert (before.shape, model.predict(X[None]).shape) == ((1, 3, 1), (1, 2, 1))
    assert_array_equal(reloaded(model).predict(X[None]), model.predict(X[None]))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [("kernel", X, "kernel.assign"), ("use_bias", False, "once it is built"), ("units", 0, "1 or")],
)
def test_a_change_that_could_not_take_effect_is_refused(name, value, message):
    (dense := L.Dense(2))(X)
    with pytest.raises((AttributeError, ValueError), match=message):
        setattr(dense, name, value)


def test_a_list_of_one_input_stays_a_list():
    @L.register
    class First(L.Layer):
        def call(self, inputs):
            return inputs[0]

    x = L.Input((3,))
    assert_array_equal(reloaded(tx.Model(x, First()([x])))(X), X)


def test_a_class_is_never_loaded_as_its_built_in_namesake():
    class Softmax(L.Layer):
        def call(self, inputs):
            return tx.softmax(inputs / 2)

    class L2(tx.regularizers.Regularizer):
        def __call__(self, x):
            return x.sum()

    for layer in (Softmax(), L.Dense(1, kernel_regularizer=L2())):
        with pytest.raises(ValueError, match="would load as texelflow"):
            topology_of(tx.Sequential([L.Input((3,)), layer]))
    # As when a later release builds in a layer of the same name.
    topology = topology_of(tx.Sequential([L.Input((3,)), Residual(1)]))
    topology["config"]["layers"][1]["class_name"] = "ReLU"
    with pytest.raises(tx.ModelError, match="not texelflow's; register it"):
        network_from(topology, {})


@pytest.mark.parametrize(
    ("base", "method", "advice"),
    [(tx.Sequential, "call", "subclass tx.Model"), (tx.Model, "train_step", "minimize")],
)
def test_a_method_that_would_never_run_is_refused(base, method, advice):
    with pytest.raises(TypeError, match=advice):
        type("Mine", (base,), {method: lambda self, x: x})


def test_a_class_may_share_its_name_with_a_layer_that_tfjs_lacks():
    class Attention(L.Layer):
        def call(self, inputs):
            return inputs

    topology = topology_of(tx.Sequential([L.Input((3,)), Attention()]))
    with pytest.raises(tx.ModelError, match="not texelflow's; register it"):
        network_from(topology, {})


def test_mistakes_in_a_layer_of_ones_own_are_named():
    with pytest.raises(TypeError, match="a layer such as Activation"):
        tx.tanh(L.Input((3,)))
    with pytest.raises(TypeError, match="a name and then a shape"):
        L.Layer().add_weight((3, 2))


def test_a_function_must_be_registered_to_be_saved():
    def cube(x):
        return x * x * x

    model = tx.Sequential([L.Activation(cube, input_shape=(3,), name="mine")])
    with pytest.raises(ValueError, match=r"'mine' cannot be saved.*register"):
        topology_of(model)
    tx.activations.register(cube)
    assert_allclose(reloaded(model)(X), X**3, rtol=1e-6)


def test_a_deep_model_pickles():
    x = y = L.Input((3,), batch_size=4)
    for _ in range(600):
        y = L.Activation("linear")(y)
    assert_array_equal(pickle.loads(pickle.dumps(tx.Model(x, y)))(X), X)


def test_a_layer_in_two_nested_models_is_still_one_after_loading():
    dense = L.Dense(3, input_shape=(3,))
    model = tx.Sequential([tx.Sequential([dense]), tx.Sequential([dense])])
    with pytest.warns(match="several models"):
        back = reloaded(model)
    assert back.layers[0].layers[0] is back.layers[1].layers[0]
    assert_array_equal(back(X), model(X))
