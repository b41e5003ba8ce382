"""Every layer class, with arguments away from their defaults, in a model of its own."""

from functools import partial
from typing import NamedTuple

import numpy as np

import texelflow as tx
from texelflow import layers as L
from texelflow.layers._tfjs import TFJS_ACTIVATIONS

FIRST = {"data_format": "channels_first"}
VECTOR, SEQUENCE, IMAGE, VOLUME = (5,), (6, 3), (7, 6, 3), (5, 4, 6, 2)


class Case(NamedTuple):
    make: object
    shapes: tuple
    #: Inputs are indices below this, some of them 0.
    tokens: int = 0
    #: Why TensorFlow.js cannot be compared with.
    gap: str = ""

    def model(self):
        """With random weights, since zeros and ones would hide mistakes."""
        inputs = [L.Input(shape) for shape in self.shapes]
        model = tx.Model(inputs, self.make()(inputs if len(inputs) > 1 else inputs[0]))
        random = np.random.default_rng(1)
        for weight in model.weights:
            weight.assign(
                random.uniform(0.1 if "variance" in weight.name else -0.6, 0.6, weight.shape)
            )
        model.apply_constraints()  # TensorFlow.js does so when it loads weights.
        return model

    def inputs(self):
        random = np.random.default_rng(2)
        draw = (
            partial(random.integers, 0, self.tokens)
            if self.tokens
            else partial(random.normal, 0, 1)
        )
        return [draw((3, *shape)).astype(np.float32) for shape in self.shapes]


def chain(*layers):
    def apply(x):
        for layer in layers:
            x = layer(x)
        return x

    return apply


def second(kind, shape, *args):
    """In TensorFlow.js these layers overwrite the shape of a model input that feeds them."""
    return chain(L.Reshape(shape), kind(*args))


def masked(layer):
    return chain(L.Embedding(3, 4, mask_zero=True), layer)


def encoder_decoder(xs):
    _, *states = L.LSTM(4, return_state=True)(xs[0])
    return L.LSTM(4, return_sequences=True)(xs[1], initial_state=states)


def shared_twice(xs):
    x = L.Input(VECTOR)
    tower = tx.Model(x, [L.Dense(3)(x), L.Dense(3, "tanh")(x)])
    first, second = tower(xs[0]), tower(xs[1])
    dense = L.Dense(3)
    return L.Add()([dense(dense(first[0])), second[1]])


def same_names():
    return chain(*(tx.Sequential([L.Dense(5, name="twin", input_shape=VECTOR)]) for _ in range(2)))


def ruled():
    return L.Dense(
        3,
        kernel_initializer=tx.initializers.LecunNormal(seed=1),
        bias_initializer=tx.initializers.Constant(0.5),
        kernel_regularizer=tx.regularizers.L2(0.1),
        bias_regularizer="l1",
        activity_regularizer=tx.regularizers.L1L2(0.1, 0.2),
        kernel_constraint=tx.constraints.MinMaxNorm(0.1, 2, 0.5),
        bias_constraint="non_neg",
    )


CASES = {}


def case(name, make, *shapes, **more):
    assert name not in CASES
    CASES[name] = Case(make, shapes, **more)


def plain(kind, shape, *args, gap="", **kwargs):
    shapes = shape if isinstance(shape, list) else [shape]
    name = "-".join([kind.__name__, *map(str, args), *(f"{k}={v}" for k, v in kwargs.items())])
    case(name.replace(" ", ""), partial(kind, *args, **kwargs), *shapes, gap=gap)


for activation in sorted({*tx.activations.__all__} - {"get", "register"}):
    known = activation in {*TFJS_ACTIVATIONS, "silu"}
    plain(
        L.Activation,
        (4,) if activation == "glu" else VECTOR,
        activation,
        gap="warned" * (not known),
    )
plain(L.Dense, SEQUENCE, 4, "elu", use_bias=False)
case("Dense-rules", ruled, VECTOR)
plain(L.ReLU, VECTOR, 0.5)
plain(L.ReLU, VECTOR, 0.9, 0.1, 0.2, gap="warned")
plain(L.LeakyReLU, VECTOR, 0.1)
plain(L.PReLU, IMAGE, shared_axes=[1, 2])
plain(L.ELU, VECTOR)
plain(L.ELU, VECTOR, 0.5, gap="warned")
plain(L.ThresholdedReLU, VECTOR, 0.3)
plain(L.Softmax, SEQUENCE)
plain(L.Softmax, SEQUENCE, [1, 2])
plain(L.Softmax, SEQUENCE, 1, gap="it takes only the last axis")

plain(L.Conv1D, SEQUENCE, 4, 3, 2, "same", activation="relu")
plain(L.Conv1D, SEQUENCE, 4, 2, dilation_rate=2)
plain(L.Conv1D, SEQUENCE, 4, 2, padding="causal", dilation_rate=2, gap="warned")
plain(L.Conv1D, SEQUENCE, 4, 2, **FIRST, gap="warned")
plain(L.Conv2D, IMAGE, 4, (3, 2), (2, 1), "same", activation="relu6")
plain(L.Conv2D, IMAGE, 4, 2, dilation_rate=2, activation="softmax")
plain(L.Conv2D, IMAGE, 4, 2, activation="tanh", **FIRST)
plain(L.Conv2D, IMAGE, 6, 2, groups=3, activation="relu", gap="warned")
plain(L.Conv3D, VOLUME, 3, (2, 3, 2), (2, 1, 2), "same", activation="relu")
plain(L.Conv3D, VOLUME, 3, 2, **FIRST)
plain(L.Conv2DTranspose, IMAGE, 2, (3, 2), (2, 3), activation="elu")
plain(L.Conv2DTranspose, IMAGE, 2, 3, 2, "same", **FIRST)
plain(L.Conv2DTranspose, IMAGE, 2, 3, 2, "same", output_padding=(0, 1), gap="warned")
plain(L.Conv2DTranspose, IMAGE, 2, 3, dilation_rate=2, gap="warned")
plain(L.Conv3DTranspose, VOLUME, 3, (2, 3, 2), (2, 1, 2))
plain(L.Conv3DTranspose, VOLUME, 3, 3, 2, "same", **FIRST)
plain(L.DepthwiseConv2D, IMAGE, (3, 2), 2, "same", depth_multiplier=2, activation="relu")
plain(L.DepthwiseConv2D, IMAGE, 2, **FIRST)
plain(L.DepthwiseConv2D, IMAGE, 2, dilation_rate=2, gap="warned")
plain(L.SeparableConv2D, IMAGE, 4, 3, 2, "same", depth_multiplier=2, activation="elu")
plain(L.SeparableConv2D, IMAGE, 4, 2, dilation_rate=2)
plain(L.SeparableConv2D, IMAGE, 4, 2, **FIRST, gap="warned")

for kind in ("Max", "Average"):
    for rank, shape in enumerate((SEQUENCE, IMAGE, VOLUME), 1):
        plain(getattr(L, f"{kind}Pooling{rank}D"), shape, 3, 2, "same")
        plain(getattr(L, f"{kind}Pooling{rank}D"), shape, **FIRST, gap="warned" * (rank == 1))
    plain(getattr(L, f"Global{kind}Pooling1D"), SEQUENCE)
    plain(getattr(L, f"Global{kind}Pooling2D"), IMAGE, **FIRST)
    plain(getattr(L, f"Global{kind}Pooling2D"), IMAGE, keepdims=True, gap="warned")

plain(L.BatchNormalization, IMAGE, epsilon=0.1, momentum=0.5)
plain(L.BatchNormalization, IMAGE, center=False)
plain(L.BatchNormalization, IMAGE, 1, gap="its cpu backend broadcasts only along the last axis")
plain(L.BatchNormalization, VECTOR, scale=False)
plain(L.BatchNormalization, IMAGE, [1, 3], gap="warned")
plain(L.LayerNormalization, SEQUENCE, epsilon=0.1)
plain(L.LayerNormalization, IMAGE, [1, 3])
plain(L.LayerNormalization, SEQUENCE, 1)
plain(L.LayerNormalization, SEQUENCE, center=False, scale=False)
plain(L.Dropout, SEQUENCE, 0.4, (None, 1, 3), seed=3)
plain(L.SpatialDropout1D, SEQUENCE, 0.4)
plain(L.AlphaDropout, VECTOR, 0.2)
plain(L.GaussianDropout, VECTOR, 0.2)
plain(L.GaussianNoise, VECTOR, 0.2)

plain(L.Flatten, IMAGE)
plain(L.Flatten, IMAGE, **FIRST)
plain(L.Reshape, IMAGE, (2, -1))
plain(L.Permute, IMAGE, (3, 1, 2))
plain(L.RepeatVector, VECTOR, 3)
plain(L.ZeroPadding2D, IMAGE, ((1, 2), (0, 3)))
plain(L.ZeroPadding2D, IMAGE, (1, 2), **FIRST)
plain(L.Cropping2D, IMAGE, ((1, 2), (0, 3)))
plain(L.Cropping2D, IMAGE, 1, **FIRST)
plain(L.UpSampling2D, IMAGE, (2, 3))
plain(L.UpSampling2D, IMAGE, 3, interpolation="bilinear", **FIRST)

for kind in (L.Add, L.Average, L.Multiply, L.Maximum, L.Minimum):
    plain(kind, [SEQUENCE, (3,), (6, 1)])
plain(L.Concatenate, [SEQUENCE, (2, 3)], 1)
plain(L.Dot, [VECTOR, VECTOR], -1, normalize=True)
plain(L.Dot, [SEQUENCE, (4, 6)], (1, 2))
plain(L.Dot, [SEQUENCE, (3,)], (2, 1))

plain(L.Rescaling, IMAGE, 0.5, -1)
plain(L.Resizing, IMAGE, 4, 9, gap="warned")
plain(L.Resizing, IMAGE, 4, 9, "nearest", True, gap="warned")
for size in ((4, 5), (6, 2)):
    case(f"CenterCrop-{size[0]}", partial(second, L.CenterCrop, IMAGE, *size), IMAGE)
plain(L.RandomWidth, IMAGE, 0.5, "nearest", seed=1, gap="warned")
plain(L.CenterCrop, IMAGE, 8, 3, gap="it cannot enlarge within a model")
for mode, length in (("multi_hot", 4), ("count", 4), ("one_hot", 1)):
    encoding = partial(second, L.CategoryEncoding, (length,), 5, mode)
    case(f"CategoryEncoding-{mode}", encoding, (length,), tokens=5)
case("Embedding", partial(L.Embedding, 7, 3, input_length=4), (4,), tokens=7)

plain(L.SimpleRNN, SEQUENCE, 4, activation="relu", go_backwards=True, return_sequences=True)
plain(L.GRU, SEQUENCE, 4, recurrent_activation="hard_sigmoid", return_state=True, dropout=0.2)
plain(L.GRU, SEQUENCE, 4, use_bias=False, recurrent_dropout=0.2)
plain(L.GRU, SEQUENCE, 4, reset_after=True, gap="warned")
plain(L.LSTM, SEQUENCE, 4, return_sequences=True, return_state=True, activation="softsign")
plain(L.ConvLSTM2D, (3, *IMAGE), 2, (3, 2), 2, "same", return_sequences=True)
plain(L.ConvLSTM2D, (3, *IMAGE), 2, 2, dilation_rate=2, return_state=True, go_backwards=True)
plain(L.ConvLSTM2D, (3, *IMAGE), 2, 2, **FIRST)
case("RNN-cell", lambda: L.RNN(L.GRUCell(4), return_sequences=True), SEQUENCE)
case(
    "RNN-stack",
    lambda: masked(L.RNN([L.SimpleRNNCell(2), L.LSTMCell(3), L.GRUCell(4)], return_state=True)),
    (6,),
    tokens=3,
)
plain(L.LSTMCell, [VECTOR, (4,), (4,)], 4, gap="its cells have no output shapes of their own")
plain(L.ConvLSTM2DCell, IMAGE, 2, 3, gap="its cells have no output shapes of their own")
case("LSTM-masked", lambda: masked(L.LSTM(3, return_sequences=True)), (6,), tokens=3)
case("GRU-masked-backwards", lambda: masked(L.GRU(3, go_backwards=True)), (6,), tokens=3)
case("Masking", lambda: chain(L.Masking(1), L.Dense(2), L.SimpleRNN(3)), (6, 2), tokens=2)
case("LSTM-initial-state", lambda: encoder_decoder, SEQUENCE, (4, 2))
for mode in ("concat", "sum", "mul", "ave", None):
    case(
        f"Bidirectional-{mode}",
        lambda mode=mode: masked(L.Bidirectional(L.GRU(3, return_sequences=True), mode)),
        (6,),
        tokens=3,
    )
case("Bidirectional-states", lambda: L.Bidirectional(L.LSTM(3, return_state=True)), SEQUENCE)
case(
    "Bidirectional-two-layers",
    lambda: L.Bidirectional(L.GRU(3), backward_layer=L.LSTM(2, go_backwards=True)),
    SEQUENCE,
    gap="warned",
)
case("TimeDistributed", lambda: L.TimeDistributed(L.Conv1D(2, 3)), IMAGE)
case(
    "TimeDistributed-model",
    lambda: L.TimeDistributed(tx.Sequential([L.Flatten(input_shape=SEQUENCE), L.Dense(2)])),
    IMAGE,
)
case("Model-shared", lambda: shared_twice, VECTOR, VECTOR)
case("Sequential-same-names", same_names, VECTOR)
case("Sequential-deferred", lambda: tx.Sequential([L.Dense(3), L.BatchNormalization()]), VECTOR)
case(
    "Sequential-nested",
    lambda: tx.Sequential([tx.Sequential([L.Input(VECTOR), L.Dense(3)])]),
    VECTOR,
)

# What TensorFlow.js lacks.
lacking = partial(plain, gap="warned")
lacking(L.Conv1DTranspose, SEQUENCE, 2, 3, 2, "same", activation="tanh")
lacking(L.DepthwiseConv1D, SEQUENCE, 2, depth_multiplier=2, **FIRST)
lacking(L.SeparableConv1D, SEQUENCE, 4, 2, padding="causal", dilation_rate=2)
lacking(L.ConvLSTM1D, IMAGE, 2, 3, return_sequences=True)
lacking(L.ConvLSTM3D, (2, 3, 3, 3, 1), 1, 2)
lacking(L.GlobalMaxPooling3D, VOLUME)
lacking(L.GlobalAveragePooling3D, VOLUME, **FIRST)
lacking(L.ZeroPadding1D, SEQUENCE, (1, 2))
lacking(L.ZeroPadding3D, VOLUME, (1, (0, 2), 0), **FIRST)
lacking(L.Cropping1D, SEQUENCE)
lacking(L.Cropping3D, VOLUME, ((1, 0), (0, 1), (2, 1)))
lacking(L.UpSampling1D, SEQUENCE, 3)
lacking(L.UpSampling3D, VOLUME, (1, 2, 3))
lacking(L.SpatialDropout2D, IMAGE, 0.4, **FIRST)
lacking(L.SpatialDropout3D, VOLUME, 0.4)
lacking(L.Subtract, [SEQUENCE, (3,)])
lacking(L.Identity, VECTOR)
lacking(L.ActivityRegularization, VECTOR, 0.1, 0.2)
lacking(L.EinsumDense, SEQUENCE, "abc,cde->abde", (None, 2, 4), "tanh", "d")
lacking(L.LayerNormalization, SEQUENCE, rms_scaling=True)
lacking(L.GroupNormalization, IMAGE, 2, 2)
lacking(L.RMSNormalization, IMAGE, [1, 3])
lacking(L.UnitNormalization, SEQUENCE, 1)
lacking(L.Normalization, SEQUENCE, None)
lacking(L.Normalization, SEQUENCE, -1, [1, 2, 3], [4, 5, 6], True)
lacking(L.Attention, [SEQUENCE, (4, 3)], True, dropout=0.1)
lacking(L.Attention, [SEQUENCE, (4, 2), (4, 3)], True, "concat")
lacking(L.AdditiveAttention, [SEQUENCE, (4, 3)])
lacking(L.RandomFlip, IMAGE, "vertical", seed=1)
lacking(L.RandomRotation, IMAGE, 0.1, fill_mode="wrap")
lacking(L.RandomTranslation, IMAGE, 0.1, (0, 0.2))
lacking(L.RandomZoom, IMAGE, 0.1)
lacking(L.RandomShear, IMAGE, 0.1)
lacking(L.RandomCrop, IMAGE, 4, 2, **FIRST)
lacking(L.RandomHeight, IMAGE, 0.2)
lacking(L.RandomBrightness, IMAGE, 0.2, (0, 1))
lacking(L.RandomContrast, IMAGE, (0.1, 0.2))


def crossed(xs):
    attend = L.MultiHeadAttention(2, 3, 4, output_shape=5, use_gate=True)
    allowed = xs[0][:, :, :1] > xs[1][:, None, :, 0]
    return attend(xs[0], xs[1], key=xs[1] * 2, attention_mask=allowed, return_attention_scores=True)


def padded(layer, **options):
    return chain(L.Embedding(3, 4, mask_zero=True), lambda x: layer(x, x, **options))


def operators(xs):
    a, b = xs
    y = (2 - a[:, 1:, ::-2] / b[..., None, :2].clip(1, 2)) ** 2 @ np.float32([[1, 2], [3, 4]])
    return tx.ones(2) * abs(-y).mean(1)[:, [1, 0]]


def looked_up(layer):
    return chain(layer, L.Embedding(5, 2))


case("MultiHeadAttention-crossed", lambda: crossed, SEQUENCE, (4, 2), gap="warned")
for kind, sizes in ((L.MultiHeadAttention, (2, 3)), (L.GroupedQueryAttention, (3, 4, 2))):
    make = partial(lambda kind, sizes: padded(kind(*sizes), use_causal_mask=True), kind, sizes)
    case(f"{kind.__name__}-padded", make, (6,), tokens=3, gap="warned")
case(
    "GlobalAveragePooling1D-masked",
    lambda: masked(L.GlobalAveragePooling1D()),
    (6,),
    tokens=3,
    gap="warned",
)
case("operators", lambda: operators, SEQUENCE, VECTOR, gap="warned")
case("Discretization", lambda: looked_up(L.Discretization([0.5, 2])), (4,), tokens=4, gap="warned")
