from texelflow._ops import every as ops
from texelflow._runtime.context import Tensors
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.tape import GRADIENTS, Pullbacks
from texelflow.kernels.detection import NonMaxSuppressionV5


# Soft suppression makes the scores depend on the boxes, and has no gradient.
@GRADIENTS.register(NonMaxSuppressionV5, when=lambda k, *specs: not k.soft_nms_sigma)
def picked_scores(
    k: NonMaxSuppressionV5, outputs: Tensors, boxes: Tensor, scores: Tensor
) -> Pullbacks:
    picked, count = outputs[0], scores.size
    return None, lambda dys: ops.unsorted_segment_sum(dys[1], picked, count)
