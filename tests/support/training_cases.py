"""Small data and models for the tests of training and saving."""

import json

import numpy as np

import texelflow as tx
from texelflow import layers, optimizers

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(50, 4)).astype(np.float32)
CLASSES = X[:, :3].argmax(-1)
HOT = np.eye(3)[CLASSES]
TARGET = X @ [1.0, -2.0, 0.5, 0.0]
SPARSE = "sparse_categorical_crossentropy"


def classifier(*middle, optimizer="adam", loss=SPARSE, metrics=("accuracy",)):
    tx.set_seed(0)
    model = tx.Sequential(
        [tx.Input((4,)), layers.Dense(8, "tanh"), *middle, layers.Dense(3, "softmax", name="out")]
    )
    model.compile(optimizer, loss, metrics=metrics)
    return model


def linear(rate=0.1, loss="mse", metrics=None, **options):
    dense = layers.Dense(1, use_bias=False, kernel_initializer="zeros", **options)
    model = tx.Sequential([tx.Input((4,)), dense])
    model.compile(optimizers.SGD(rate), loss, metrics=metrics)
    return model


def two_headed():
    a, b = tx.Input((4,), name="a"), tx.Input((2,), name="b")
    joined = layers.Concatenate()([a, b])
    heads = [layers.Dense(3, "softmax", name="kind"), layers.Dense(1, name="amount")]
    return tx.Model([a, b], [head(joined) for head in heads])


def flat(model):
    return np.concatenate([w.ravel() for w in model.get_weights()])


def trained(steps=1):
    model = classifier()
    for _ in range(steps):
        model.train_on_batch(X, CLASSES)
    return model


def state(model):
    return flat(model).tolist(), int(model.optimizer.iterations)


def edit(folder, change):
    document = json.loads((folder / "model.json").read_text())
    change(document)
    (folder / "model.json").write_text(json.dumps(document))
