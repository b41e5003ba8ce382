from texelflow.extend import Spec
from texelflow.kernels.normalize import Softmax
from texelflow_webgl._ir.target import texel_count
from texelflow_webgl._ir.values import Value, shader, webgl
from texelflow_webgl._kernels.reduce import LONGEST_RUN


def _along_short_rows(k: Softmax, logits: Spec) -> bool:
    """Others are decomposed, so that their sums are taken in parts."""
    return k.dim % logits.ndim == logits.ndim - 1 and logits.shape[-1] <= 4 * LONGEST_RUN


@webgl.register(Softmax, when=_along_short_rows)
def softmax(k: Softmax, logits: Value) -> Value:
    *outer, columns = logits.shape
    steps = 16 * texel_count(columns)
    scales = shader("softmax_scales", (*outer, 2), "float32", {"x": logits}, steps=steps)
    return shader("softmax", logits.shape, "float32", {"x": logits, "scales": scales})
