"""The gradients of resizing. Only the shape of `images` matters."""

from typing import ClassVar

from texelflow._base.kernel import Kernel
from texelflow._base.spec import Shape, Spec, require_cotangent
from texelflow.kernels.resize import Resize, ResizeBilinear, ResizeNearestNeighbor


class ResizeGrad(Kernel, abstract=True):
    inputs = ("dy", "images")
    widen = {"dy": "float32"}
    forward: ClassVar[type[Resize]]

    #: None stands for the height and width of dy.
    size: tuple[int, int] | None = None
    align_corners: bool = False
    half_pixel_centers: bool = False

    def resize(self, dy: Shape) -> Resize:
        return self.forward(
            self.size or (dy[1], dy[2]), self.align_corners, self.half_pixel_centers
        )

    def infer(self, dy: Spec, images: Spec) -> Spec:
        require_cotangent(dy, self.resize(dy.require(ndim=4).shape).infer(images))
        return images.with_dtype(dy.dtype)


class ResizeBilinearGrad(ResizeGrad):
    """Shares each pixel of dy among the four that it was blended from."""

    forward = ResizeBilinear


class ResizeNearestNeighborGrad(ResizeGrad):
    """Sends each pixel of dy to the one that it was taken from."""

    forward = ResizeNearestNeighbor
