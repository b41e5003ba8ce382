from texelflow.kernels.resize import Resize, ResizeBilinear, ResizeNearestNeighbor
from texelflow_webgl._ir.values import Value, shader, webgl


@webgl.register(ResizeBilinear, ResizeNearestNeighbor)
def resize(k: Resize, images: Value) -> Value:
    _, height, width, _ = images.shape
    return shader(
        "resize",
        *k.infer(images.spec),
        {"x": images},
        height=k.size[0],
        vertical=(*k.sampling(height, k.size[0]), height),
        horizontal=(*k.sampling(width, k.size[1]), width),
        NEAREST=k.nearest,
    )
