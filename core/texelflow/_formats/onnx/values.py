"""What ops pass each other beside tensors."""

from dataclasses import dataclass

from texelflow._runtime.tensor import Tensor


@dataclass(frozen=True, eq=False)
class TensorSequence:
    items: tuple[Tensor, ...] = ()


class NoElement:
    """An optional that is empty. One that is not is just its element."""
