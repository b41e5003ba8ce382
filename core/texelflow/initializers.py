"""The first values of weights. They are drawn on the host, so every backend gets the same.

Without a `seed`, an initializer follows `tx.set_seed`. With one, it gives the same on every call.
"""

from texelflow.layers._parts.initializers import *  # noqa: F403
from texelflow.layers._parts.initializers import __all__ as __all__
