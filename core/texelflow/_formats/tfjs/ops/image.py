from texelflow._formats.tfjs.table import graph_op, integers
from texelflow._graphs.nodes import Node
from texelflow._graphs.table import Known
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor


@graph_op("ResizeBilinear", "ResizeNearestNeighbor")
def resize(node: Node, images: Tensor, size: Known) -> Tensor:
    op = ops.resize_bilinear if node.op == "ResizeBilinear" else ops.resize_nearest_neighbor
    flags = {name: node.attrs.get(name, False) for name in ("align_corners", "half_pixel_centers")}
    return op(images, integers(size), **flags)


@graph_op("CropAndResize")
def crop_and_resize(
    node: Node, images: Tensor, boxes: Tensor, box_indices: Tensor, size: Known
) -> Tensor:
    method = node.attrs.get("method", "bilinear").lower()
    outside = node.attrs.get("extrapolation_value", 0.0)
    return ops.crop_and_resize(images, boxes, box_indices, integers(size), method, outside)


@graph_op("ImageProjectiveTransformV3")
def transform(node: Node, images: Tensor, transforms: Tensor, size: Known, fill: Known) -> Tensor:
    method = node.attrs["interpolation"].lower()
    mode = node.attrs.get("fill_mode", "constant").lower()
    return ops.transform_images(images, transforms, method, mode, fill.item(), integers(size))
