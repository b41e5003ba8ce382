"""The Target that each kind of device gets, and what `texelflow tune` may change in it."""

from texelflow_webgl._ir.hardware import Hardware
from texelflow_webgl._ir.target import Target


def usual_target(style: Target, hardware: Hardware, gl_version: int) -> Target:
    """`style` has the device's limits, and the largest tile that the backend can have."""
    if hardware.kind == "software":
        # llvmpipe samples faster than it fetches, and gathers a uniform anew for each fragment.
        return style._replace(narrow=True, most_work=2**29)
    # With 8 rows, Intel spills registers, and shaders fail unreported on GPUs from before OpenGL 4.
    # 16 rows halve what AMD runs at once.
    few_registers = hardware.vendor == "intel" or gl_version < 400
    discrete = hardware.kind == "discrete"
    return style._replace(
        largest_tile=min(style.largest_tile, 4 if few_registers else 8),
        sampled=False,
        passed=0,
        threads=32768 if discrete else 8192,
        # A band must be able to fill it.
        most_work=2**33 if discrete else 2**31,
    )


def settings(style: Target) -> dict[str, list[int]]:
    """The values that fields of a Target can take. The unpacked variant is for checking only."""
    if style.lanes == 1:
        return {}
    return {
        "largest_tile": [tile for tile in (4, 8, 16, 2, 1) if tile <= style.largest_tile],
        "sampled": [0, 1],
        **({} if style.compute else {"passed": [0, style.passed]}),
        "threads": [1024, 8192, 32768, 131072],
    }
