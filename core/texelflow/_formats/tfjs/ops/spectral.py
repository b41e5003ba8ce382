from texelflow._formats.tfjs.table import graph_op, integer, plain_ops
from texelflow._graphs.nodes import Node
from texelflow._graphs.table import Known
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor

plain_ops(FFT=lambda x: ops.fft(x), IFFT=lambda x: ops.ifft(x))


@graph_op("RFFT", "IRFFT")
def real_fft(node: Node, x: Tensor, length: Known | None = None) -> Tensor:
    op = ops.rfft if node.op == "RFFT" else ops.irfft
    return op(x, None if length is None else integer(length))
