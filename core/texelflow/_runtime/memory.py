"""What the backends hold, and how to free it."""

from texelflow._runtime.dispatch import resolve
from texelflow._runtime.registry import started_backends
from texelflow._runtime.tensor import shared_scalar


def memory() -> dict[str, dict[str, int]]:
    """For each backend that has started: its textures and programs, and their bytes.

    Textures are in use by tensors, kept for the working of jitted functions, or pooled. The bytes
    of programs are an estimate. The cpu backend holds only numpy arrays, and reports nothing.
    """
    return {name: dict(backend.memory()) for name, backend in started_backends().items()}


def clear_caches() -> None:
    """Free idle textures, plans and programs. Tensors and the traces of jitted functions stay."""
    resolve.cache_clear()
    shared_scalar.cache_clear()
    for backend in started_backends().values():
        backend.clear_caches()
