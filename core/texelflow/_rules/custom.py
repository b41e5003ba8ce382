from texelflow._rules._broadcast import broadcasting
from texelflow._runtime.dispatch import as_tuple
from texelflow._runtime.tensor import Tensor, as_tensor
from texelflow._transforms.tape import GRADIENTS, MissingGradientError, Pullback, Pullbacks
from texelflow.kernels.custom import Elementwise, ShaderKernel


@GRADIENTS.register(Elementwise, when=lambda k, *specs: k.has_gradient)
def elementwise(k: Elementwise, y: Tensor, *inputs: Tensor) -> Pullbacks:
    def to_input(position: int) -> Pullback:
        return lambda dy: as_tuple(k.gradient(dy, y, *inputs))[position]

    return broadcasting(*((x, to_input(position)) for position, x in enumerate(inputs)))


@GRADIENTS.register(ShaderKernel, when=lambda k, *specs: k.has_gradient)
def shader_kernel(k: ShaderKernel, y: Tensor, *inputs: Tensor) -> Pullbacks:
    # One call of `gradient` serves all inputs. Each takes its cotangent out, by dy and position.
    waiting: dict[tuple[int, int], Tensor | None] = {}

    def to_input(position: int) -> Pullback:
        def pullback(dy: Tensor) -> Tensor:
            if (dy._serial, position) not in waiting:
                cotangents = as_tuple(k.gradient(dy, y, *inputs))
                if len(cotangents) != len(inputs):
                    raise ValueError(
                        f"{k.name}.gradient must give a cotangent or None for each of "
                        f"{k.inputs}, and gave {len(cotangents)}"
                    )
                waiting.clear()
                waiting.update({(dy._serial, i): dx for i, dx in enumerate(cotangents)})
            return _checked(k, position, inputs[position], waiting.pop((dy._serial, position)))

        return pullback

    return list(map(to_input, range(len(inputs))))


def _checked(k: ShaderKernel, position: int, x: Tensor, cotangent: Tensor | None) -> Tensor:
    name = k.inputs[position]
    if cotangent is None:
        raise MissingGradientError(
            f"{k.name} has no gradient for {name}; wrap that input in tx.stop_gradient"
        )
    if (dx := as_tensor(cotangent)).spec != x.spec:
        raise ValueError(f"{k.name}.gradient gave {dx.spec} for {name}, which is {x.spec}")
    return dx
