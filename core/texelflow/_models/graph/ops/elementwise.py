from texelflow._models.graph.table import plain_ops
from texelflow._ops import every as ops

plain_ops(Abs=ops.abs, Relu=ops.relu, Relu6=ops.relu6, Rsqrt=ops.rsqrt, Sigmoid=ops.sigmoid)
plain_ops(Square=ops.square, Prelu=ops.prelu, Maximum=ops.maximum, Minimum=ops.minimum)
plain_ops(Add=ops.add, AddV2=ops.add, Sub=ops.subtract, Mul=ops.multiply, Softmax=ops.softmax)
plain_ops(AddN=lambda *terms: ops.add_n(terms), Identity=lambda x: x)
