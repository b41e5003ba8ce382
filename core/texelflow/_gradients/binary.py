from texelflow._autodiff import stop_gradient
from texelflow._dispatch import apply
from texelflow._gradients._broadcast import broadcasting
from texelflow._ops import every as ops
from texelflow._tape import GRADIENTS, Pullbacks
from texelflow._tensor import Tensor
from texelflow.kernels import binary as kernels


def _same(dy: Tensor) -> Tensor:
    return dy


@GRADIENTS.register(kernels.Add, kernels.AddN)
def add(k: kernels.Add, y: Tensor, *terms: Tensor) -> Pullbacks:
    return broadcasting(*((term, _same) for term in terms))


@GRADIENTS.register(kernels.Sub)
def subtract(k: kernels.Sub, y: Tensor, a: Tensor, b: Tensor) -> Pullbacks:
    return broadcasting((a, _same), (b, ops.negative))


@GRADIENTS.register(kernels.Multiply)
def multiply(k: kernels.Multiply, y: Tensor, a: Tensor, b: Tensor) -> Pullbacks:
    return broadcasting((a, lambda dy: dy * b), (b, lambda dy: dy * a))


@GRADIENTS.register(kernels.RealDiv)
def divide(k: kernels.RealDiv, y: Tensor, a: Tensor, b: Tensor) -> Pullbacks:
    return broadcasting((a, lambda dy: dy / b), (b, lambda dy: -dy * y / b))


@GRADIENTS.register(kernels.Mod)
def mod(k: kernels.Mod, y: Tensor, a: Tensor, b: Tensor) -> Pullbacks:
    return broadcasting((a, _same), (b, lambda dy: -dy * ops.round((a - y) / b)))


@GRADIENTS.register(kernels.Pow)
def power(k: kernels.Pow, y: Tensor, a: Tensor, b: Tensor) -> Pullbacks:
    # The stand-in values keep 0 * inf out where the true gradient is 0.
    return broadcasting(
        (a, lambda dy: dy * b * a ** ops.where(b == 0, 1, b - 1)),
        (b, lambda dy: dy * ops.where(a > 0, y, 0) * ops.log(ops.where(a > 0, a, 1))),
    )


@GRADIENTS.register(kernels.Maximum, kernels.Minimum)
def extreme(k: kernels.Binary, y: Tensor, a: Tensor, b: Tensor) -> Pullbacks:
    first_wins = ops.greater_equal if isinstance(k, kernels.Maximum) else ops.less_equal
    return broadcasting(
        (a, lambda dy: ops.where(first_wins(a, b), dy, 0)),
        (b, lambda dy: ops.where(first_wins(a, b), 0, dy)),
    )


@GRADIENTS.register(kernels.SquaredDifference)
def squared_difference(k: kernels.SquaredDifference, y: Tensor, a: Tensor, b: Tensor) -> Pullbacks:
    return broadcasting((a, lambda dy: dy * 2 * (a - b)), (b, lambda dy: dy * 2 * (b - a)))


@GRADIENTS.register(kernels.Atan2)
def atan2(k: kernels.Atan2, y: Tensor, a: Tensor, b: Tensor) -> Pullbacks:
    def over_squared_radius(side: Tensor) -> Tensor:
        size = stop_gradient(ops.maximum(abs(a), abs(b)))  # Keeps the squares in range.
        return side / size / (ops.square(a / size) + ops.square(b / size)) / size

    return broadcasting(
        (a, lambda dy: dy * over_squared_radius(b)), (b, lambda dy: -dy * over_squared_radius(a))
    )


@GRADIENTS.register(kernels.Prelu)
def prelu(k: kernels.Prelu, y: Tensor, x: Tensor, alpha: Tensor) -> Pullbacks:
    return broadcasting(
        (x, lambda dy: ops.where(x > 0, dy, dy * alpha)),
        (alpha, lambda dy: ops.where(x > 0, 0, dy * x)),
    )


@GRADIENTS.register(kernels.EluGrad)
def elu_grad(k: kernels.EluGrad, dx: Tensor, dy: Tensor, y: Tensor) -> Pullbacks:
    return broadcasting((dy, lambda d: apply(k, d, y)), (y, lambda d: ops.where(y > 0, 0, d * dy)))


@GRADIENTS.register(kernels.Select)
def select(k: kernels.Select, y: Tensor, condition: Tensor, t: Tensor, e: Tensor) -> Pullbacks:
    branches = broadcasting(
        (t, lambda dy: ops.where(condition, dy, 0)), (e, lambda dy: ops.where(condition, 0, dy))
    )
    return [None, *branches]


@GRADIENTS.register(kernels.Comparison, kernels.FloorDiv)
def flat(k: kernels.Binary, y: Tensor, a: Tensor, b: Tensor) -> None:
    return None
