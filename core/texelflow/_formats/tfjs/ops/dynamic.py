"""Ops whose values decide the size of their outputs."""

import math
from typing import Any

import numpy as np

from texelflow._formats.tfjs.table import graph_op, integer, plain_ops
from texelflow._graphs.nodes import Node
from texelflow._ops import every as ops
from texelflow._runtime.dispatch import run_kernel
from texelflow._runtime.tensor import Tensor, from_host

plain_ops("host", Where=ops.argwhere, RaggedRange=ops.ragged_range)
plain_ops("host", SparseFillEmptyRows=ops.sparse_fill_empty_rows, SparseReshape=ops.sparse_reshape)
plain_ops(
    "host", SparseSegmentSum=ops.sparse_segment_sum, SparseSegmentMean=ops.sparse_segment_mean
)


@graph_op(*(f"NonMaxSuppressionV{version}" for version in (2, 3, 4, 5)), kind="host")
def non_max_suppression(
    node: Node,
    boxes: Tensor,
    scores: Tensor,
    limit: Tensor,
    overlap: Tensor,
    floor: Tensor | None = None,
    sigma: Tensor | None = None,
) -> list[Tensor]:
    most = integer(limit)
    arguments = (boxes, scores, most, overlap.item(), -math.inf if floor is None else floor.item())
    if sigma is None:
        chosen = [ops.non_max_suppression(*arguments)]
    else:
        chosen = list(ops.non_max_suppression_with_scores(*arguments, sigma.item()))
    count = chosen[0].size
    if node.attrs.get("pad_to_max_output_size", False):
        chosen = [from_host(np.pad(x.numpy(), (0, most - count)), x.spec.dtype) for x in chosen]
    return [*chosen, from_host(count)]


@graph_op("Unique", "UniqueV2", kind="host")
def unique(node: Node, x: Tensor, axis: Tensor | None = None) -> Any:
    along = integer(axis) if axis is not None and axis.size else 0
    return run_kernel("Unique", {"x": x}, {"axis": along})


@graph_op("ListDiff", kind="host")
def list_difference(node: Node, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    x.spec.require(ndim=1)
    values = x.numpy()
    [kept] = np.nonzero(np.isin(values, y.numpy(), invert=True))
    return from_host(values[kept], x.spec.dtype), from_host(kept)


@graph_op("RaggedGather", kind="host")
def ragged_gather(node: Node, first: Tensor, second: Tensor, third: Tensor, *more: Tensor) -> Any:
    *splits, values, indices = first, second, third, *more
    return run_kernel(
        node.op, {"params_nested_splits": splits, "params_dense_values": values, "indices": indices}
    )


@graph_op("RaggedTensorToTensor", kind="host")
def ragged_to_dense(
    node: Node, shape: Tensor, values: Tensor, default: Tensor, *partitions: Tensor
) -> Tensor:
    kinds = [kind.upper() for kind in node.attrs["row_partition_types"]]
    return ops.ragged_tensor_to_tensor(shape, values, default, partitions, kinds)
