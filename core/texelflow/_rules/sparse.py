import numpy as np

from texelflow._ops import every as ops
from texelflow._runtime.context import Tensors
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.tape import GRADIENTS, Pullbacks
from texelflow.kernels import sparse as kernels


@GRADIENTS.register(kernels.SparseFillEmptyRows)
def fill_empty_rows(k: kernels.SparseFillEmptyRows, outputs: Tensors, *inputs: Tensor) -> Pullbacks:
    count, went = outputs[1].size, outputs[3]

    def to_default(dys: Tensors) -> Tensor:
        return ops.sum(ops.gather(dys[1], np.delete(np.arange(count), went.numpy())))

    return None, lambda dys: ops.gather(dys[1], went), None, to_default


@GRADIENTS.register(kernels.SparseSegmentReduction)
def segments(
    k: kernels.SparseSegmentReduction, y: Tensor, data: Tensor, indices: Tensor, ids: Tensor
) -> Pullbacks:
    count = data.shape[0]

    def to_data(dy: Tensor) -> Tensor:
        if isinstance(k, kernels.SparseSegmentMean):
            dy = dy / k._divisors(ids.numpy(), dy.ndim)
        return ops.unsorted_segment_sum(ops.gather(dy, ids), indices, count)

    return to_data
