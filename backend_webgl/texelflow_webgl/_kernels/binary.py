from texelflow.kernels.binary import Binary, Bitwise, Select
from texelflow_webgl._ir.values import webgl
from texelflow_webgl._kernels.unary import has_function, lanewise

webgl.register(Binary, Bitwise, Select, when=has_function)(lanewise)
