import numpy as np

from texelflow.extend import Spec, splice
from texelflow.kernels.resize_backprop import ResizeGrad
from texelflow_webgl._ir.values import Value, webgl
from texelflow_webgl._kernels.reduce import SUM, looped
from texelflow_webgl._kernels.resize import LONGEST_SIDE

# Runs short enough for the 8 ULP that both axes have between them.
_SHARES = SUM._replace(longest=32)


def _is_short(k: ResizeGrad, dy: Spec, images: Spec) -> bool:
    return max(*dy.shape[1:3], *images.shape[1:3]) <= LONGEST_SIDE


@webgl.register(ResizeGrad, when=_is_short)
def resize_grad(k: ResizeGrad, dy: Value, images: Value) -> Value:
    resize = k.resize(dy.shape)
    blends = int(not resize.nearest)
    for axis in (1, 2):
        old, new = images.shape[axis], dy.shape[axis]
        most_readers = int(np.bincount(resize.sources(old, new)[0]).max())
        dy = looped(
            "resize_backprop",
            splice(dy.shape, axis, old),
            {"dy": dy},
            most_readers * (1 + blends),
            combiner=_SHARES,
            sampling=(*resize.sampling(old, new), old),
            readers=new,
            upright=int(axis == 1),
            blends=blends,
        )
    return dy
