from texelflow._formats.tfjs.ops.elementwise import along_channels
from texelflow._formats.tfjs.table import graph_op, plain_ops
from texelflow._graphs.nodes import Node
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor

plain_ops(Softmax=lambda x: ops.softmax(x), LogSoftmax=lambda x: ops.log_softmax(x))


@graph_op("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def batch_norm(
    node: Node, x: Tensor, scale: Tensor, offset: Tensor, mean: Tensor, variance: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    if not mean.size:  # Instance normalization is exported so: it uses the input's own statistics.
        first = node.attrs.get("data_format", "").upper().startswith("NC")
        channels = 1 if first else x.ndim - 1
        mean, variance = ops.moments(x, [axis for axis in range(x.ndim) if axis != channels])
    m, v, o, s = (along_channels(node, vector, x) for vector in (mean, variance, offset, scale))
    return ops.batch_norm(x, m, v, o, s, node.attrs.get("epsilon", 0.001)), mean, variance


@graph_op("LRN")
def local_response_normalization(node: Node, x: Tensor) -> Tensor:
    given = node.attrs.keys() & {"depth_radius", "bias", "alpha", "beta"}
    return ops.local_response_normalization(x, **{name: node.attrs[name] for name in given})
