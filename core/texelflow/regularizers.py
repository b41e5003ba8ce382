"""Penalties on weights or on a layer's outputs, which training adds to the loss."""

from texelflow.layers._parts.regularizers import *  # noqa: F403
from texelflow.layers._parts.regularizers import __all__ as __all__
