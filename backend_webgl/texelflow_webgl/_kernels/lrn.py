from texelflow.kernels.lrn import LRN, LocalResponse, LRNGrad
from texelflow_webgl._ir.target import texel_count
from texelflow_webgl._ir.values import Value, elementwise, scalar, webgl
from texelflow_webgl._kernels.reduce import MAX_STEPS, looped


def _local_products(k: LocalResponse, a: Value, b: Value, cheap: bool = True) -> Value:
    """The sums of a * b over neighbouring channels. A cheap product is made again at each read."""
    radius = k.radius(a.shape[-1])
    reach = texel_count(radius)
    return looped(
        "local_sums",
        a.shape,
        {"x": elementwise("op_multiply", a, b)},
        2 * reach + 1,
        MAX_STEPS,
        radius=radius,
        reach=reach,
        fetches=int(cheap),
    )


def _scaled(k: LocalResponse, v: Value, sums: Value, beta: float) -> Value:
    return elementwise(
        "lrn_scaled", v, sums, *(scalar(n, "float32") for n in (k.bias, k.alpha, beta))
    )


@webgl.register(LRN)
def lrn(k: LRN, x: Value) -> Value:
    return _scaled(k, x, _local_products(k, x, x), k.beta)


@webgl.register(LRNGrad)
def lrn_grad(k: LRNGrad, x: Value, y: Value, dy: Value) -> Value:
    sums = _local_products(k, x, x)
    shared = _local_products(k, x, _scaled(k, dy, sums, k.beta + 1), cheap=False)
    slope = elementwise("op_multiply", x, scalar(-2 * k.alpha * k.beta, "float32"))
    through_norms = elementwise("op_multiply", slope, shared)
    return elementwise("op_add", _scaled(k, dy, sums, k.beta), through_norms)
