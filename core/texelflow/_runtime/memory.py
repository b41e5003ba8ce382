"""What the backends hold, and how to free it."""

from texelflow._runtime.backend import started_backends
from texelflow._runtime.dispatch import resolve
from texelflow._runtime.tensor import shared_scalar


def memory() -> dict[str, dict[str, int]]:
    """For each backend that has started: its textures and bytes, in use and pooled, and programs.

    The cpu backend holds only numpy arrays, and reports nothing.
    """
    return {name: dict(backend.memory()) for name, backend in started_backends().items()}


def clear_caches() -> None:
    """Free pooled textures, plans and programs. Tensors and jitted functions keep what they use."""
    resolve.cache_clear()
    shared_scalar.cache_clear()
    for backend in started_backends().values():
        backend.clear_caches()
