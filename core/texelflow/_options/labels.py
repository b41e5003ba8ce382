"""The names of a classifier's classes, and its best guesses."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from texelflow._base.spec import Array


def read_labels(path: Path) -> list[str]:
    """A line for each class; or JSON with a list, or a dict by number, alone or as `id2label`."""
    try:
        if path.suffix.lower() != ".json":
            return [line.strip() for line in path.read_text("utf-8-sig").rstrip().split("\n")]
        return _listed(json.loads(path.read_bytes()))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} holds no labels as UTF-8 lines or JSON: {error}") from None


def _listed(document: Any) -> list[str]:
    if isinstance(document, dict):
        numbered = document.get("id2label", document)
        keys = list(map(str, range(len(numbered)))) if isinstance(numbered, dict) else None
        if keys is None or numbered.keys() != set(keys):
            raise ValueError("its keys must be the numbers from 0 on")
        document = [numbered[key] for key in keys]
    if not isinstance(document, list):
        raise ValueError("it is neither a list nor a dict")
    return [" ".join(map(str, x)) if isinstance(x, list) else str(x) for x in document]


def score_rows(y: Array, count: int) -> Array | None:
    """A row for each example, if the last axis that is longer than 1 has this many scores."""
    fits = y.dtype.kind in "iuf" and [1, *(n for n in y.shape if n != 1)][-1] == count
    return y.reshape(-1, count) if fits else None


def top_classes(scores: Array, labels: list[str], count: int) -> list[dict[str, Any]]:
    """Floats that do not all lie between 0 and 1 are taken as logits."""
    chances = scores = scores.astype(float) if scores.dtype.kind == "f" else scores
    if scores.dtype.kind == "f" and (scores.min() < 0 or scores.max() > 1):
        with np.errstate(invalid="ignore"):
            chances = np.exp(scores - scores.max())
            chances /= chances.sum()
    best = np.argsort(-scores.astype(float), kind="stable")[:count]
    return [{"index": int(i), "label": labels[i], "score": chances[i].item()} for i in best]
