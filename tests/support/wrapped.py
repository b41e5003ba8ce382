"""Backends that are `cpu` but for what a test changes."""

import itertools

from texelflow.extend import Backend, register_backend
from texelflow_cpu import CpuBackend

_numbers = itertools.count()


def altered_cpu(change=None, **methods):
    """Registers a backend whose results pass through `change(call, array)`, and gives its name."""

    def run(self, call, inputs):
        return [change(call, y) if change else y for y in CpuBackend.run(self, call, inputs)]

    name = f"altered-{next(_numbers)}"
    register_backend(
        name, type("Altered", (CpuBackend,), {"run": run, "compile": Backend.compile, **methods})
    )
    return name
