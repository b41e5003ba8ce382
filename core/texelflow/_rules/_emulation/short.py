"""Dtypes of up to 32 bits: the kernel runs on int32 or float32, and its result is brought back."""

from typing import Any

from texelflow._base.dtypes import DTYPES, KEPT_DTYPES, NUMPY_DTYPES, DType
from texelflow._base.kernel import Kernel, Trait
from texelflow._base.spec import Spec
from texelflow._ops import every as ops
from texelflow._rules._emulation.carrying import packed, signed_bits, unpacked
from texelflow._runtime.dispatch import EMULATIONS, apply_many, infer
from texelflow._runtime.tensor import Tensor
from texelflow.kernels import binary, reduce, unary
from texelflow.kernels.create import Fill
from texelflow.kernels.matmul import BatchMatMul
from texelflow.kernels.pool import MaxPooling, Pool
from texelflow.kernels.pool_backprop import MaxPoolWithArgmax
from texelflow.kernels.scan import Scan
from texelflow.kernels.scatter import ScatterNd, UnsortedSegmentSum
from texelflow.kernels.shape import PadV2

#: Their results' low bits follow from their inputs' low bits, with or without a sign.
_BLIND_TO_SIGNS = (
    *(binary.Add, binary.Sub, binary.Multiply, binary.AddN, binary.SquaredDifference, Fill),
    *(binary.BitwiseAnd, binary.BitwiseOr, binary.BitwiseXor, binary.LeftShift, binary.Equality),
    *(unary.Neg, unary.Square, reduce.Sum, reduce.Prod, Scan, BatchMatMul),
    *(UnsortedSegmentSum, ScatterNd),
)
#: For a window that holds only padding.
_GIVE_THE_LOWEST = (MaxPooling, MaxPoolWithArgmax, Pool)
#: The attribute that holds an element of the result.
ELEMENT_ATTRIBUTES: dict[type[Kernel], str] = {Fill: "value", PadV2: "constant_value"}


def _on_carriers(k: Kernel, dtype: DType) -> Kernel:
    changes: dict[str, Any] = {}
    if "dtype" in k.attributes:
        changes["dtype"] = DTYPES[dtype].narrowed
    if name := ELEMENT_ATTRIBUTES.get(type(k)):
        value = getattr(k, name)
        rounded = DTYPES[dtype].kind == "float"
        changes[name] = _rounded(value, dtype) if rounded else signed_bits(value)
    return k.replace(**changes) if changes else k


def _rounded(value: float, dtype: DType) -> float:
    # Halfway to the next power of two, past which numpy would warn.
    return value * float("inf") if abs(value) >= 65520 else float(NUMPY_DTYPES[dtype].type(value))


@EMULATIONS.register(Kernel)
def on_carriers(k: Kernel, *inputs: Tensor) -> list[Tensor]:
    specs = infer(k, [x.spec for x in inputs])
    fits = Trait.MOVES in k.traits or isinstance(k, Fill)
    results = apply_many(_on_carriers(k, specs[0].dtype), *map(unpacked, inputs))
    if isinstance(k, _GIVE_THE_LOWEST) and specs[0].kind == "integer":
        results = (ops.maximum(results[0], DTYPES[specs[0].dtype].min), *results[1:])
    return [packed(y, spec.dtype, fits) for y, spec in zip(results, specs, strict=True)]


def _needs_a_sign_bit(k: Kernel, *specs: Spec) -> bool:
    blind = Trait.MOVES in k.traits or isinstance(k, _BLIND_TO_SIGNS)
    return not blind and any(x.dtype == "uint32" for x in specs)


@EMULATIONS.register(Kernel, when=_needs_a_sign_bit)
def through_64_bits(k: Kernel, *inputs: Tensor) -> list[Tensor]:
    longer = (x.astype(KEPT_DTYPES["uint64"]) if x.spec.dtype == "uint32" else x for x in inputs)
    pairs = zip(apply_many(k, *longer), infer(k, [x.spec for x in inputs]), strict=True)
    return [y.astype(KEPT_DTYPES[spec.dtype]) for y, spec in pairs]
