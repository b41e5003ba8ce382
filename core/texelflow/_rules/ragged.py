import numpy as np

from texelflow._base.spec import Array
from texelflow._ops import every as ops
from texelflow._rules._broadcast import sum_to
from texelflow._runtime.context import Tensors
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.tape import GRADIENTS, Pullbacks
from texelflow.kernels import ragged as kernels
from texelflow.kernels._values import rows_and_columns


@GRADIENTS.register(kernels.RaggedGather)
def gather(k: kernels.RaggedGather, outputs: Tensors, *inputs: Tensor) -> Pullbacks:
    *nested, values, indices = inputs
    count = values.shape[0]

    def to_values(dys: Tensors) -> Tensor:
        _, sources = ops.ragged_gather(nested, np.arange(count), indices)
        return ops.unsorted_segment_sum(dys[-1], sources, count)

    return [*(None for _ in nested), to_values]


@GRADIENTS.register(kernels.RaggedRange)
def ranges(k: kernels.RaggedRange, outputs: Tensors, *bounds: Tensor) -> Pullbacks:
    splits, (starts, _, deltas) = outputs[0], (x.shape for x in bounds)

    def by_row(dy: Tensor, times_column: bool) -> Tensor:
        rows, columns = rows_and_columns(splits.numpy())
        return ops.unsorted_segment_sum(dy * columns if times_column else dy, rows, splits.size - 1)

    return (
        lambda dys: sum_to(by_row(dys[1], False), starts),
        None,
        lambda dys: sum_to(by_row(dys[1], True), deltas),
    )


@GRADIENTS.register(kernels.RaggedTensorToTensor)
def to_tensor(k: kernels.RaggedTensorToTensor, y: Tensor, *inputs: Tensor) -> Pullbacks:
    shape, values, default, *partitions = inputs
    spec, default_shape = values.spec, default.shape

    def sources() -> Array:
        return k._sources(shape.numpy(), spec, tuple(x.numpy() for x in partitions))

    return (
        None,
        lambda dy: ops.unsorted_segment_sum(dy, sources(), spec.shape[0]),
        lambda dy: sum_to(ops.boolean_mask(dy, sources() < 0), default_shape),
    )
