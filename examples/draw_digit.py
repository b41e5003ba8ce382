"""Train a digit classifier, and export it to a page where you draw a digit.

pip install "texelflow[examples]"
python examples/draw_digit.py
python -m http.server --bind 127.0.0.1 --directory digit-page
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
from digits import BATCH_SIZE, load_split, make_model

import texelflow as tx

COPIES = 6


def varied(images, random):
    """Slanted, stretched and moved a little, as drawing with a mouse or a finger does."""
    count = len(images)
    matrices = np.eye(2) + random.uniform(-1, 1, (count, 2, 2)) * [[0.25, 0.25], [0.12, 0.08]]
    offsets = 3.5 - 3.5 * matrices.sum(2) + random.uniform(-0.4, 0.4, (count, 2))
    rows = np.concatenate([matrices, offsets[..., np.newaxis]], 2).reshape(count, 6)
    transforms = np.pad(rows, ((0, 0), (0, 2)))
    attributes = {"interpolation": "bilinear"}
    moved = tx.run_kernel("Transform", {"image": images, "transforms": transforms}, attributes)
    return np.clip(moved.numpy() * random.uniform(0.8, 1.4, (count, 1, 1, 1)), 0, 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--out", type=Path, default="digit-page", help="folder for the page")
    options = parser.parse_args()
    tx.set_seed(0)
    random = np.random.default_rng(0)

    x, held_x, y, held_y = load_split(seed=0)
    x = np.concatenate([x, *(varied(x, random) for _ in range(COPIES - 1))])
    model = make_model(steps=options.epochs * len(x) / BATCH_SIZE)
    model.fit(x, np.tile(y, COPIES), BATCH_SIZE, options.epochs)
    accuracy = np.mean(model.predict(held_x).argmax(-1) == held_y)

    # In the data, ink is 1 and paper 0. On the page, ink is black and paper white.
    tx.export(model, held_x[:1], to=options.out / "model", image_range=(1, 0))
    shutil.copytree(Path(__file__).with_name("digit_page"), options.out, dirs_exist_ok=True)
    print(f"{accuracy:.1%} of {len(held_y)} held-out digits right. To draw your own:")
    print(f"python -m http.server --bind 127.0.0.1 --directory {options.out}")


if __name__ == "__main__":
    main()
