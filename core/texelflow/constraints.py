"""Projections that training applies to a weight after each update."""

from texelflow.layers._parts.constraints import *  # noqa: F403
from texelflow.layers._parts.constraints import __all__ as __all__
