"""A graph model whose weights a backend may keep in fewer bits."""

from texelflow._graphs.model import BaseGraphModel
from texelflow._runtime.small import small_weight
from texelflow._runtime.tensor import SmallCopies


def make_weights_small(model: BaseGraphModel) -> None:
    weights = model._store.weights
    for name in weights:
        weights[name] = small_weight(weights[name])


def has_small_weights(model: BaseGraphModel) -> bool:
    return any(type(x._copies) is SmallCopies for x in model._store.weights.values())
