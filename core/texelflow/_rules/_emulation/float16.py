"""float16 is computed in float32 on every backend, so that a sum or a softmax is rounded once.

As a simplification, this also holds for a kernel's gradient.
"""

from texelflow._base.carriers import Relabel
from texelflow._base.dtypes import KEPT_DTYPES
from texelflow._base.kernel import HostKernel, Kernel, Trait
from texelflow._base.spec import Spec
from texelflow._runtime.dispatch import SIMPLIFICATIONS, apply_many, infer
from texelflow._runtime.tensor import Tensor
from texelflow.kernels.create import Fill
from texelflow.kernels.unary import Cast


def _gives_half(k: Kernel) -> bool:
    return getattr(k, "dtype", None) == "float16"


def _computes_in_half(k: Kernel, *specs: Spec) -> bool:
    if not _gives_half(k) and all(x.dtype != "float16" for x in specs):
        return False
    copies = k.traits & (Trait.MOVES | Trait.IGNORES_VALUES)
    return not copies and not isinstance(k, Cast | Fill | Relabel | HostKernel)


@SIMPLIFICATIONS.register(Kernel, when=_computes_in_half)
def in_float32(k: Kernel, *inputs: Tensor) -> list[Tensor]:
    wider = (x.astype("float32") if x.spec.dtype == "float16" else x for x in inputs)
    results = apply_many(k.replace(dtype="float32") if _gives_half(k) else k, *wider)
    pairs = zip(results, infer(k, [x.spec for x in inputs]), strict=True)
    return [y.astype(KEPT_DTYPES[spec.dtype]) for y, spec in pairs]
