"""Activation functions, which layers also take by name."""

from texelflow.layers._parts.activations import *  # noqa: F403
from texelflow.layers._parts.activations import __all__ as __all__
