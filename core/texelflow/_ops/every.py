"""Every public op in one namespace. Importing it also gives tensors their operators.

scripts/update_lists.py writes the starred imports.
"""

from texelflow._ops._complex_functions import complex_function as _complex_function
from texelflow._ops._complex_functions import complex_power as _complex_power
from texelflow._ops._complex_functions import complex_product as _complex_product
from texelflow._ops._devices import device_of as _device_of
from texelflow._ops._devices import to_device as _to_device
from texelflow._ops._indexing import getitem as _getitem
from texelflow._ops._numpy_calls import call_numpy as _call_numpy
from texelflow._ops._numpy_calls import hand_to_numpy as _hand_to_numpy
from texelflow._ops._updates import At as _At
from texelflow._ops.activation import *
from texelflow._ops.arrange import *
from texelflow._ops.attention import *
from texelflow._ops.binary import *
from texelflow._ops.color import *
from texelflow._ops.complex import *
from texelflow._ops.conv import *
from texelflow._ops.conv_backprop import *
from texelflow._ops.create import *
from texelflow._ops.detection import *
from texelflow._ops.distribution import *
from texelflow._ops.factorize import *
from texelflow._ops.floats import *
from texelflow._ops.gather import *
from texelflow._ops.image import *
from texelflow._ops.lapack import *
from texelflow._ops.linalg import *
from texelflow._ops.lrn import *
from texelflow._ops.matmul import *
from texelflow._ops.morphology import *
from texelflow._ops.normalize import *
from texelflow._ops.norms import *
from texelflow._ops.pixels import *
from texelflow._ops.pool import *
from texelflow._ops.pool_backprop import *
from texelflow._ops.ragged import *
from texelflow._ops.random import *
from texelflow._ops.reduce import *
from texelflow._ops.resize import *
from texelflow._ops.resize_backprop import *
from texelflow._ops.scan import *
from texelflow._ops.scatter import *
from texelflow._ops.sequences import *
from texelflow._ops.sets import *
from texelflow._ops.shape import *
from texelflow._ops.slicing import *
from texelflow._ops.sort import *
from texelflow._ops.sparse import *
from texelflow._ops.spectral import *
from texelflow._ops.spectral_nd import *
from texelflow._ops.statistics import *
from texelflow._ops.strings import *
from texelflow._ops.unary import *
from texelflow._runtime.operators import OPS as _OPS

_OPS.update(globals(), getitem=_getitem, call_numpy=_call_numpy, hand_to_numpy=_hand_to_numpy)
_OPS.update(at=_At, device_of=_device_of, to_device=_to_device)  # type: ignore[arg-type]
_OPS.update(
    complex_function=_complex_function,
    complex_power=_complex_power,
    complex_product=_complex_product,
)
