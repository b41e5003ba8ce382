from texelflow.extend import Spec
from texelflow.kernels.resize import Resize, ResizeBilinear, ResizeNearestNeighbor
from texelflow_webgl._ir.target import TARGET
from texelflow_webgl._ir.values import Value, shader, webgl

#: Of an image, up to which the arithmetic in resize.glsl is exact. Longer ones are decomposed.
LONGEST_SIDE = 2**24


def _is_short(k: Resize, images: Spec) -> bool:
    return max(*k.size, *images.shape[1:3]) <= LONGEST_SIDE


@webgl.register(ResizeBilinear, ResizeNearestNeighbor, when=_is_short)
def resize(k: Resize, images: Value) -> Value:
    _, height, width, _ = images.shape
    return shader(
        "resize",
        *k.infer(images.spec),
        {"x": images},
        tile=min(2, TARGET.get().largest_tile),  # Its rows share most of their arithmetic.
        height=k.size[0],
        vertical=(*k.sampling(height, k.size[0]), height),
        horizontal=(*k.sampling(width, k.size[1]), width),
        NEAREST=k.nearest,
    )
