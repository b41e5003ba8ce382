from texelflow.kernels.binary import Binary, Select
from texelflow_webgl._kernels.unary import has_function, lanewise
from texelflow_webgl._values import webgl

webgl.register(Binary, Select, when=has_function)(lanewise)
