"""Train a small convolutional network on scikit-learn's handwritten digits, and plot its curve.

pip install "texelflow[examples]"
python examples/digits.py --backend webgl
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import texelflow as tx
from texelflow import layers

BATCH_SIZE = 32


def load_split(seed):
    """1,797 images of 8 x 8 pixels, by E. Alpaydin and C. Kaynak (UCI repository, CC BY 4.0)."""
    digits = load_digits()
    images = digits.images[..., np.newaxis] / 16
    return train_test_split(
        images, digits.target, test_size=0.2, stratify=digits.target, random_state=seed
    )


def make_model(steps):
    model = tx.Sequential(
        [
            tx.Input((8, 8, 1)),
            layers.Conv2D(16, 3, padding="same", activation="relu"),
            layers.Conv2D(32, 3, activation="relu"),
            layers.BatchNormalization(momentum=0.9),
            layers.MaxPooling2D(),
            layers.Flatten(),
            layers.Dropout(0.3),
            layers.Dense(10, activation="softmax"),
        ]
    )
    model.compile(
        optimizer=tx.optimizers.Adam(tx.optimizers.schedules.CosineDecay(0.01, steps)),
        loss="sparse_categorical_crossentropy",
        metrics=["accuracy"],
    )
    return model


def plot(history, title, path):
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    figure.suptitle(title)
    epochs = np.add(history.epoch, 1)
    for axes, name in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
        axes.plot(epochs, history.history[name], ".-", label="training, with dropout")
        axes.plot(epochs, history.history[f"val_{name}"], ".-", label="held out")
        axes.set(xlabel="epoch", ylabel=name, yscale="log" if name == "loss" else "linear")
        axes.locator_params(axis="x", integer=True)
        axes.grid(alpha=0.3)
        axes.legend()
    figure.savefig(path, dpi=120)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", choices=tx.list_backends())
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default="digits-model", help="folder for the results")
    options = parser.parse_args()
    if options.backend:
        tx.set_backend(options.backend)
    tx.set_seed(options.seed)

    x, held_x, y, held_y = load_split(options.seed)
    model = make_model(steps=options.epochs * len(x) / BATCH_SIZE)
    model.summary()
    # The held-out images are only watched: nothing is stopped or chosen by them.
    history = model.fit(x, y, BATCH_SIZE, options.epochs, validation_data=(held_x, held_y))
    model.save(options.out)

    accuracy = np.mean(tx.load_model(options.out).predict(held_x).argmax(-1) == held_y)
    result = f"{accuracy:.1%} of {len(held_y)} held-out digits right on {tx.get_backend()}"
    plot(history, result, options.out / "curve.png")
    print(f"{result}. The model and curve.png are in {options.out}")


if __name__ == "__main__":
    main()
