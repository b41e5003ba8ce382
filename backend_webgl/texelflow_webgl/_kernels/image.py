from texelflow.kernels.image import SamplePixels
from texelflow_webgl._ir.values import Value, shader, webgl


@webgl.register(SamplePixels)
def sample_pixels(
    k: SamplePixels, image: Value, index: Value, y: Value, x: Value, fill: Value
) -> Value:
    shape, dtype = k.infer(image.spec, index.spec, y.spec, x.spec, fill.spec)
    return shader(
        "sample_pixels",
        shape,
        dtype,
        {"image": image, "index": index, "ys": y, "xs": x, "filler": fill},
        extent=image.shape[:3],
        out_height=shape[1],
        NEAREST=k.interpolation == "nearest",
    )
