"""The GPU backends as scripts/weak_gpu.py changes them, beside the real ones."""

import itertools

import texelflow as tx
from conftest import started
from texelflow.extend import Elementwise, apply, register_backend
from weak_gpu import weaken

_numbers = itertools.count()


def weak(base="webgl", **how):
    """Registers the backend, and gives its name."""
    name = "-".join(map(str, [base, *how, *how.values()]))
    if name not in tx.list_backends():
        weaken(weakened := type("Weak", (type(started(base)),), {}), **how)
        register_backend(name, weakened)
    return name


def in_glsl(backend, body, a, b=0.0):
    """What these statements return for a vec4 a and a vec4 b."""
    members = {"inputs": ("a", "b"), "glsl": f"vec4 snippet(vec4 a, vec4 b) {{ {body} }}"}
    kernel = type(f"Snippet{next(_numbers)}", (Elementwise,), {**members, "__module__": __name__})
    with tx.backend(backend):
        return apply(kernel(), a, b).numpy()
