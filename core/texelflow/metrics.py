"""Metrics. `compile` also takes their names, "accuracy", and any loss."""

from texelflow._training.metrics import (
    BinaryAccuracy,
    CategoricalAccuracy,
    CosineSimilarity,
    Metric,
    Precision,
    Recall,
    SparseCategoricalAccuracy,
    SparseTopKCategoricalAccuracy,
    TopKCategoricalAccuracy,
    register,
)

__all__ = [
    "BinaryAccuracy",
    "CategoricalAccuracy",
    "CosineSimilarity",
    "Metric",
    "Precision",
    "Recall",
    "SparseCategoricalAccuracy",
    "SparseTopKCategoricalAccuracy",
    "TopKCategoricalAccuracy",
    "register",
]
