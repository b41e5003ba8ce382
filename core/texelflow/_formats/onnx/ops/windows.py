"""The geometry that convolutions and pools share."""

from collections.abc import Callable

from texelflow._base.spec import Shape
from texelflow._formats.onnx.table import Ints, chosen
from texelflow._runtime.tensor import Tensor
from texelflow.kernels.window import Window

Pairs = list[tuple[int, int]]


def per_axis(what: str, given: Ints | None, count: int, default: int = 1) -> Shape:
    if given and (len(given) != count or min(given) < default):
        raise ValueError(f"{what} must be {count} numbers from {default} on, got {list(given)}")
    return tuple(given or (default,) * count)


def halves(total: int, auto_pad: str) -> tuple[int, int]:
    """The odd cell goes to the end for SAME_UPPER, and else to the start."""
    less, more = total // 2, total - total // 2
    return (less, more) if auto_pad == "SAME_UPPER" else (more, less)


def is_same(auto_pad: str) -> bool:
    ways = {"NOTSET": False, "": False, "VALID": False, "SAME_UPPER": True, "SAME_LOWER": True}
    return chosen("auto_pad", auto_pad, ways)


def stated_pads(pads: Ints | None, rank: int, auto_pad: str) -> Pairs:
    widths = per_axis("pads", None if auto_pad == "VALID" else pads, 2 * rank, 0)
    return list(zip(widths[:rank], widths[rank:], strict=True))


def window_over(
    lengths: Shape,
    size: Ints,
    strides: Ints | None,
    dilations: Ints | None,
    pads: Ints | None,
    auto_pad: str,
    ceil_mode: int = 0,
) -> tuple[Window, Pairs]:
    """Also the padding that counts as such, past which `ceil_mode` may take the last window."""
    rank, same = len(lengths), is_same(auto_pad)
    sizes, strides = per_axis("kernel_shape", size, rank), per_axis("strides", strides, rank)
    dilations, pairs = per_axis("dilations", dilations, rank), stated_pads(pads, rank, auto_pad)
    output, after = [], []
    for axis, (length, stride) in enumerate(zip(lengths, strides, strict=True)):
        span = (sizes[axis] - 1) * dilations[axis] + 1
        if same:
            pairs[axis] = halves(
                max((-(-length // stride) - 1) * stride + span - length, 0), auto_pad
            )
        head, tail = pairs[axis]
        slack = length + head + tail - span
        count = slack // stride + 1
        # No window may start in the padding at the end.
        count += bool(ceil_mode and slack % stride and count * stride < length + head)
        if count < 1 and length:
            raise ValueError(f"a window of {span} does not fit in {length + head + tail} cells")
        output.append(max(count, 0))
        after.append(max((count - 1) * stride + span - length - head, 0))
    before = tuple(head for head, _ in pairs)
    return Window(lengths, sizes, strides, dilations, before, tuple(after), tuple(output)), pairs


def edges(window: Window) -> Pairs:
    return list(zip(window.before, window.after, strict=True))


def as_images(function: Callable[[Tensor, Window], Tensor], x: Tensor, window: Window) -> Tensor:
    """Call a function of channels-last images or volumes, on sequences too."""
    if len(window.size) > 3:
        raise ValueError(f"at most 3 spatial axes are supported, and {x.spec} has more")
    if len(window.size) > 1:
        return function(x, window)
    flat = Window(
        *((one, *field) for one, field in zip((1, 1, 1, 1, 0, 0, 1), window, strict=True))
    )
    y = function(x.reshape(len(x), 1, *x.shape[1:]), flat)
    return y.reshape(len(y), *y.shape[2:])
