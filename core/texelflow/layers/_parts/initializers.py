"""What `texelflow.initializers` offers."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from texelflow._base.spec import Array, Shape
from texelflow._ops._seeds import GLOBAL_SEEDS, seed_tensor
from texelflow._runtime.tensor import Tensor, from_host
from texelflow.layers._parts.configs import Configurable, Registry

__all__ = [
    "Constant",
    "GlorotNormal",
    "GlorotUniform",
    "HeNormal",
    "HeUniform",
    "Identity",
    "Initializer",
    "LecunNormal",
    "LecunUniform",
    "Ones",
    "Orthogonal",
    "RandomNormal",
    "RandomUniform",
    "TruncatedNormal",
    "VarianceScaling",
    "Zeros",
    "get",
    "register",
]

_INITIALIZERS = Registry("initializer")
_Item = TypeVar("_Item", bound=Callable[..., Any])

# The standard deviation of a unit normal distribution that is cut off at -2 and 2.
_TRUNCATED_STDDEV = math.sqrt(1 - 4 * math.exp(-2) / math.sqrt(2 * math.pi) / math.erf(2**0.5))


def register(item: _Item) -> _Item:
    """Decorate an Initializer subclass or a function of a shape, for saving and loading."""
    _INITIALIZERS.add(item)
    return item


def get(initializer: Any) -> Any:
    """The initializer that a name or a config describes. A callable stands for itself."""
    return _INITIALIZERS.get(initializer)


class Initializer(Configurable):
    """Called with a shape, gives float32 values of that shape. A subclass writes `__call__`."""

    _registry = _INITIALIZERS

    def __call__(self, shape: Sequence[int]) -> Tensor:
        return from_host(self._values(tuple(shape)), "float32")

    def _values(self, shape: Shape) -> Array:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(shape)")

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        # Older Keras wrote the dtype of the weights here.
        return cls(**{key: value for key, value in config.items() if key != "dtype"})


def _generator(seed: int | None) -> np.random.Generator:
    words = GLOBAL_SEEDS.draw() if seed is None else seed_tensor(seed)
    return np.random.default_rng(words.numpy().view(np.uint32))


def _truncated_normal(shape: Shape, seed: int | None) -> Array:
    generator = _generator(seed)
    values = generator.standard_normal(shape)
    while (outside := np.abs(values) > 2).any():
        values[outside] = generator.standard_normal(np.count_nonzero(outside))
    return values


@register
@dataclass
class Zeros(Initializer):
    """All zeros."""

    def _values(self, shape: Shape) -> Array:
        return np.zeros(shape, np.float32)


@register
@dataclass
class Ones(Initializer):
    """All ones."""

    def _values(self, shape: Shape) -> Array:
        return np.ones(shape, np.float32)


@register
@dataclass
class Constant(Initializer):
    """A number, or an array that broadcasts to the shape."""

    value: Any = 0.0

    def _values(self, shape: Shape) -> Array:
        return np.broadcast_to(self.value, shape)


@register
@dataclass
class Identity(Initializer):
    """`gain` times the identity matrix."""

    gain: float = 1.0

    def _values(self, shape: Shape) -> Array:
        if len(shape) != 2:
            raise ValueError(f"Identity fills matrices, not the shape {list(shape)}")
        return self.gain * np.eye(shape[0], shape[1])


@register
@dataclass
class RandomUniform(Initializer):
    """Values spread evenly from `minval` to `maxval`."""

    minval: float = -0.05
    maxval: float = 0.05
    seed: int | None = None

    def _values(self, shape: Shape) -> Array:
        return _generator(self.seed).uniform(self.minval, self.maxval, shape)


@register
@dataclass
class RandomNormal(Initializer):
    """Values from a normal distribution."""

    mean: float = 0.0
    stddev: float = 0.05
    seed: int | None = None

    def _values(self, shape: Shape) -> Array:
        return _generator(self.seed).normal(self.mean, self.stddev, shape)


@register
class TruncatedNormal(RandomNormal):
    """Values from a normal distribution, within two `stddev` of its mean."""

    def _values(self, shape: Shape) -> Array:
        return self.mean + self.stddev * _truncated_normal(shape, self.seed)


@register
@dataclass
class Orthogonal(Initializer):
    """`gain` times a random orthogonal matrix, whose columns run along the last axis."""

    gain: float = 1.0
    seed: int | None = None

    def _values(self, shape: Shape) -> Array:
        if len(shape) < 2:
            raise ValueError(f"Orthogonal needs two axes or more, got the shape {list(shape)}")
        rows, columns = math.prod(shape[:-1]), shape[-1]
        tall = _generator(self.seed).standard_normal((max(rows, columns), min(rows, columns)))
        q, r = np.linalg.qr(tall)
        q = q * np.sign(np.diag(r))  # Else the factorization's own choice of signs would show.
        return np.reshape(self.gain * (q.T if rows < columns else q), shape)


@register
@dataclass
class VarianceScaling(Initializer):
    """Values of variance scale / n, where n counts a unit's inputs, its outputs, or their mean.

    `mode` is "fan_in", "fan_out" or "fan_avg". `distribution` is "truncated_normal" (also called
    "normal"), "untruncated_normal" or "uniform".
    """

    scale: float = 1.0
    mode: str = "fan_in"
    distribution: str = "truncated_normal"
    seed: int | None = None

    def __post_init__(self) -> None:
        if not self.scale >= 0:
            raise ValueError(f"VarianceScaling: scale cannot be negative, got {self.scale}")
        if self.mode not in ("fan_in", "fan_out", "fan_avg"):
            raise ValueError(f"VarianceScaling: unknown mode {self.mode!r}")
        if self.distribution not in ("normal", "truncated_normal", "untruncated_normal", "uniform"):
            raise ValueError(f"VarianceScaling: unknown distribution {self.distribution!r}")

    def _values(self, shape: Shape) -> Array:
        *window, inputs, outputs = shape if len(shape) > 1 else (math.prod(shape),) * 2
        fans = {"fan_in": inputs, "fan_out": outputs, "fan_avg": (inputs + outputs) / 2}
        stddev = math.sqrt(self.scale / max(1, fans[self.mode] * math.prod(window)))
        if self.distribution == "uniform":
            return _generator(self.seed).uniform(-1, 1, shape) * (stddev * math.sqrt(3))
        if self.distribution == "untruncated_normal":
            return _generator(self.seed).normal(0, stddev, shape)
        return _truncated_normal(shape, self.seed) * (stddev / _TRUNCATED_STDDEV)


class _Preset(VarianceScaling):
    _preset: ClassVar[tuple[float, str, str]]

    def __init__(self, seed: int | None = None) -> None:
        super().__init__(*self._preset, seed)

    def _serialized(self) -> dict[str, Any]:
        """In the general form, since Keras and TensorFlow.js spell the presets differently."""
        return VarianceScaling(*self._preset, self.seed)._serialized()


@register
class GlorotUniform(_Preset):
    """Uniform, with variance 2 / (inputs + outputs)."""

    _preset = 1.0, "fan_avg", "uniform"


@register
class GlorotNormal(_Preset):
    """Truncated normal, with variance 2 / (inputs + outputs)."""

    _preset = 1.0, "fan_avg", "normal"


@register
class HeUniform(_Preset):
    """Uniform, with variance 2 / inputs."""

    _preset = 2.0, "fan_in", "uniform"


@register
class HeNormal(_Preset):
    """Truncated normal, with variance 2 / inputs."""

    _preset = 2.0, "fan_in", "normal"


@register
class LecunUniform(_Preset):
    """Uniform, with variance 1 / inputs."""

    _preset = 1.0, "fan_in", "uniform"


@register
class LecunNormal(_Preset):
    """Truncated normal, with variance 1 / inputs."""

    _preset = 1.0, "fan_in", "normal"


_INITIALIZERS.add(RandomUniform, "uniform")
_INITIALIZERS.add(RandomNormal, "normal")
