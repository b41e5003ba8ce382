from texelflow._rules._broadcast import broadcasting
from texelflow._runtime.dispatch import as_tuple
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.tape import GRADIENTS, Pullback, Pullbacks
from texelflow.kernels.custom import Elementwise


@GRADIENTS.register(Elementwise, when=lambda k, *specs: k.has_gradient)
def elementwise(k: Elementwise, y: Tensor, *inputs: Tensor) -> Pullbacks:
    def to_input(position: int) -> Pullback:
        return lambda dy: as_tuple(k.gradient(dy, y, *inputs))[position]

    return broadcasting(*((x, to_input(position)) for position, x in enumerate(inputs)))
