"""Gradient descent on Variables. Each rule is written in ops, so it runs under `jit`."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, fields, is_dataclass
from typing import Any, Self, TypeVar

from texelflow._base.dtypes import working_float
from texelflow._base.fields import number_in
from texelflow._ops import every as ops
from texelflow._runtime.context import run_in_context
from texelflow._runtime.tensor import Tensor, TensorLike, as_tensor, tensor
from texelflow._runtime.variable import Variable, whole_or_undone
from texelflow._training.schedules import SCHEDULES
from texelflow._training.settings import Fixed
from texelflow._transforms.autodiff import value_and_grad
from texelflow._transforms.nests import Nest
from texelflow.layers._parts.configs import Registry

OPTIMIZERS = Registry("optimizer")

Rate = float | Callable[[Tensor], TensorLike]
Slots = dict[str, Tensor]

_Class = TypeVar("_Class", bound=type["Optimizer"])


def register(cls: _Class) -> _Class:
    """Decorate a subclass of Optimizer, so that models that use it resume after loading."""
    OPTIMIZERS.add(cls)
    return cls


class _Rate(Variable):
    """Allows `optimizer.learning_rate *= 0.5`, whose result the optimizer then assigns."""

    __slots__ = ()
    __iadd__, __isub__ = Variable.__add__, Variable.__sub__  # type: ignore[assignment]
    __imul__, __itruediv__ = Variable.__mul__, Variable.__truediv__  # type: ignore[assignment]


class _LearningRate:
    """A dataclass field that keeps a number in a Variable, where a traced step reads it anew."""

    def __init__(self, default: float) -> None:
        self._default = default

    def __get__(self, optimizer: "Optimizer | None", owner: type) -> Any:
        if optimizer is None:
            return self._default
        rate = optimizer._rate
        return tensor(rate(optimizer.iterations.value), "float32") if callable(rate) else rate

    def __set__(self, optimizer: "Optimizer", rate: Rate | Tensor | Variable) -> None:
        earlier = vars(optimizer).get("_rate")
        if callable(earlier) or (earlier is not None and callable(rate)):
            raise TypeError("a schedule cannot be set or replaced later; make a new optimizer")
        if not callable(rate) and not isinstance(rate, Tensor | Variable):
            rate = number_in("[0, inf)", rate, "the learning rate")
        if callable(rate) or (earlier is None and isinstance(rate, Variable)):
            optimizer._rate = rate
        elif earlier is None:
            optimizer._rate = _Rate(rate, "float32", name="learning_rate", trainable=False)
        else:
            earlier.assign(rate)


@dataclass(eq=False, repr=False)
class Optimizer(Fixed):
    """The base of all optimizers. A subclass writes `update`, and `initial_slots` if it has state.

    `learning_rate` is a number, which can be set later, or a schedule. The other settings are
    fixed. Gradients are first clipped: each element to `clipvalue`, each one's norm to `clipnorm`,
    or their joint norm to `global_clipnorm`. `weight_decay` shrinks each variable by that share
    times the learning rate, apart from its gradient.
    """

    learning_rate: _LearningRate = _LearningRate(0.001)
    _: KW_ONLY
    weight_decay: float | None = None
    clipnorm: float | None = None
    clipvalue: float | None = None
    global_clipnorm: float | None = None

    _unguarded = ("_arguments", "_slots")

    def __post_init__(self) -> None:
        self._require("[0, inf)", "weight_decay")
        self._require("(0, inf)", "clipnorm", "clipvalue", "global_clipnorm")
        if [self.clipnorm, self.clipvalue, self.global_clipnorm].count(None) < 2:
            raise ValueError("give only one of clipnorm, clipvalue and global_clipnorm")
        self._rate: Variable | Callable[[Tensor], TensorLike]
        #: The number of updates so far.
        self.iterations = Variable(0, name="iterations", trainable=False)
        self._slots: dict[Variable, dict[str, Variable]] = {}

    def initial_slots(self) -> Mapping[str, float]:
        """The tensors to keep for each variable, by name, and the value that each starts at."""
        return {}

    def update(self, gradient: Tensor, slots: Slots, rate: Tensor, step: Tensor) -> Tensor:
        """Replace the entries of `slots`, and return what to subtract. `step` counts from 1."""
        raise NotImplementedError

    def minimize(self, loss: Callable[[], TensorLike], variables: Any) -> Tensor:
        """Take one step down `loss()` with the trainable variables, and return the loss before."""
        (nest := Nest(shared=False)).add(variables)
        chosen = [variable for variable in _distinct(nest.leaves) if variable.trainable]

        def step() -> Tensor:
            value, gradients = value_and_grad(lambda _: loss())(chosen)
            self.apply_gradients(zip(gradients, chosen, strict=True))
            return as_tensor(value)

        return whole_or_undone(step)

    def apply_gradients(self, grads_and_vars: Iterable[tuple[TensorLike, Variable]]) -> None:
        """Take one step, from pairs of a gradient and its variable."""
        pairs = list(grads_and_vars)
        variables = _distinct([variable for _, variable in pairs])
        if not variables:
            raise ValueError("there are no trainable variables to update")
        if len(variables) < len(pairs):
            raise ValueError("a variable is listed twice; add up its gradients")
        gradients = [tensor(dx, working_float(x.spec.dtype)) for dx, x in pairs]
        for gradient, variable in zip(gradients, variables, strict=True):
            if gradient.shape != variable.shape or variable.spec.kind != "float":
                raise ValueError(
                    f"the {variable.spec} variable {variable.name!r} got a {gradient.spec} gradient"
                )
        whole_or_undone(lambda: self._step(gradients, variables))

    def get_state(self, variables: Any) -> dict[str, Tensor]:
        """What is kept for these variables, which nest as for `minimize`, for `tx.save_tensors`.

        The names are "iterations", "learning_rate", and "<key or position>/<slot>".
        """
        return {name: kept.value for name, kept in self._state(variables).items()}

    def set_state(self, variables: Any, state: Mapping[str, TensorLike]) -> None:
        """Go on from what `get_state` gave for like variables. It is set whole, or not at all."""
        own = self._state(variables)
        optional = {"learning_rate"}  # A schedule has none to set.
        if odd := sorted((own.keys() ^ state.keys()) - optional):
            raise ValueError(f"the state and this {type(self).__name__} disagree on {odd[:4]}")

        def replace() -> None:
            for name in own.keys() & state.keys():
                own[name].assign(tensor(state[name], own[name].dtype))

        whole_or_undone(replace)

    def _state(self, variables: Any) -> dict[str, Variable]:
        state = {"iterations": self.iterations}
        if isinstance(self._rate, Variable):
            state["learning_rate"] = self._rate
        for name, variable in _by_path(variables, ""):
            for kind, slot in self._slots_of(variable).items():
                if state.setdefault(name + kind, slot) is not slot:
                    raise ValueError(f"two variables are named {name[:-1]!r}")
        return state

    def _step(self, gradients: list[Tensor], variables: list[Variable]) -> None:
        rate, step = as_tensor(self.learning_rate), self.iterations + 1
        for gradient, variable in zip(self._clipped(gradients), variables, strict=True):
            kept, dtype = self._slots_of(variable), working_float(variable.spec.dtype)
            slots = {name: slot.value for name, slot in kept.items()}
            change = self.update(
                gradient.astype(dtype), slots, rate.astype(dtype), step.astype(dtype)
            )
            if self.weight_decay:
                change = change + variable * (rate * self.weight_decay)
            variable.assign((variable - change).astype(variable.dtype))
            for name, slot in kept.items():
                slot.assign(slots[name])
        self.iterations.assign(step)

    def _clipped(self, gradients: list[Tensor]) -> list[Tensor]:
        def factor(limit: float, parts: list[Tensor]) -> Tensor:
            norm = ops.sqrt(ops.add_n([ops.square(part).sum() for part in parts]))
            return limit / ops.maximum(norm, limit)

        if self.clipvalue:
            return [ops.clip(g, -self.clipvalue, self.clipvalue) for g in gradients]
        if self.clipnorm:
            return [g * factor(self.clipnorm, [g]) for g in gradients]
        if self.global_clipnorm:
            shared = factor(self.global_clipnorm, gradients)
            return [g * shared for g in gradients]
        return gradients

    def _slots_of(self, variable: Variable) -> dict[str, Variable]:
        def made() -> dict[str, Variable]:
            return {
                name: Variable(
                    ops.full(variable.shape, value, working_float(variable.spec.dtype)),
                    name=f"{variable.name}/{name}",
                    trainable=False,
                )
                for name, value in self.initial_slots().items()
            }

        if variable not in self._slots:
            # Outside any trace, which would serve only once if it made variables.
            self._slots[variable] = run_in_context(made, recorder=None)
        return self._slots[variable]

    def __repr__(self) -> str:
        settings = (f"{k}={v!r}" for k, v in self.get_config().items() if v is not None)
        return f"{type(self).__name__}({', '.join(settings)})"

    def get_config(self) -> dict[str, Any]:
        rate = SCHEDULES.describe(self._rate) if callable(self._rate) else float(self._rate)
        return {**super().get_config(), "learning_rate": rate}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        rate = config.get("learning_rate")
        schedule = {"learning_rate": SCHEDULES.get(rate)} if isinstance(rate, Mapping) else {}
        return super().from_config({**config, **schedule})


def _distinct(variables: list[Any]) -> list[Variable]:
    for variable in variables:
        if not isinstance(variable, Variable):
            raise TypeError(f"an optimizer updates tx.Variable, not {type(variable).__name__}")
    return list(dict.fromkeys(variables))


def _by_path(tree: Any, path: str) -> Iterator[tuple[str, Variable]]:
    if is_dataclass(tree) and not isinstance(tree, type):
        tree = {field.name: getattr(tree, field.name) for field in fields(tree)}
    if isinstance(tree, Mapping | list | tuple):
        for key, branch in tree.items() if isinstance(tree, Mapping) else enumerate(tree):
            yield from _by_path(branch, f"{path}{key}/")
    else:
        yield path, _distinct([tree])[0]


def _averaged(average: Tensor, value: Tensor, decay: float) -> Tensor:
    return average * decay + value * (1 - decay)


def _gathered(decay: float, step: Tensor) -> Tensor:
    """1 - decay**step, the weight that an average has gathered, exact also for a decay near 1."""
    return -ops.expm1(step * math.log(decay)) if decay else as_tensor(1.0)


@register
@dataclass(eq=False, repr=False)
class SGD(Optimizer):
    """Plain gradient descent, or with momentum."""

    learning_rate: _LearningRate = _LearningRate(0.01)
    momentum: float = 0.0
    nesterov: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("[0, 1]", "momentum")

    def initial_slots(self) -> Mapping[str, float]:
        return {"velocity": 0} if self.momentum else {}

    def update(self, gradient: Tensor, slots: Slots, rate: Tensor, step: Tensor) -> Tensor:
        change = gradient * rate
        if not self.momentum:
            return change
        velocity = slots["velocity"] = slots["velocity"] * self.momentum + change
        return velocity * self.momentum + change if self.nesterov else velocity


@dataclass(eq=False, repr=False)
class _TwoMoments(Optimizer):
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-7

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("[0, 1)", "beta_1", "beta_2")
        self._require("(0, inf)", "epsilon")

    def initial_slots(self) -> Mapping[str, float]:
        return {"m": 0, "v": 0}


@register
@dataclass(eq=False, repr=False)
class Adam(_TwoMoments):
    """Kingma and Ba's Algorithm 1: epsilon is added to the root of the corrected second moment."""

    amsgrad: bool = False

    def initial_slots(self) -> Mapping[str, float]:
        return {**super().initial_slots(), **({"largest_v": 0} if self.amsgrad else {})}

    def update(self, gradient: Tensor, slots: Slots, rate: Tensor, step: Tensor) -> Tensor:
        m = slots["m"] = _averaged(slots["m"], gradient, self.beta_1)
        v = slots["v"] = _averaged(slots["v"], ops.square(gradient), self.beta_2)
        if self.amsgrad:
            v = slots["largest_v"] = ops.maximum(slots["largest_v"], v)
        # Both corrections are applied to scalars, which spares two passes over the variable.
        root = ops.sqrt(_gathered(self.beta_2, step))
        size = rate * root / _gathered(self.beta_1, step)
        return m * size / (ops.sqrt(v) + self.epsilon * root)


@register
@dataclass(eq=False, repr=False)
class AdamW(Adam):
    """Adam with weight decay."""

    weight_decay: float | None = 0.004  # The second argument, as in Keras.


@register
class Adamax(_TwoMoments):
    """Adam with a decaying maximum of the gradient's size in place of its second moment."""

    def update(self, gradient: Tensor, slots: Slots, rate: Tensor, step: Tensor) -> Tensor:
        m = slots["m"] = _averaged(slots["m"], gradient, self.beta_1)
        v = slots["v"] = ops.maximum(slots["v"] * self.beta_2, abs(gradient))
        return m * (rate / _gathered(self.beta_1, step)) / (v + self.epsilon)


@register
@dataclass(eq=False, repr=False)
class RMSprop(Optimizer):
    """Divides by the root of the gradient's mean square, or variance if `centered`, + epsilon."""

    rho: float = 0.9
    momentum: float = 0.0
    epsilon: float = 1e-7
    centered: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("[0, 1]", "rho", "momentum")
        self._require("(0, inf)", "epsilon")

    def initial_slots(self) -> Mapping[str, float]:
        needed = {"square": True, "velocity": self.momentum, "mean": self.centered}
        return {name: 0 for name, used in needed.items() if used}

    def update(self, gradient: Tensor, slots: Slots, rate: Tensor, step: Tensor) -> Tensor:
        spread = slots["square"] = _averaged(slots["square"], ops.square(gradient), self.rho)
        if self.centered:
            mean = slots["mean"] = _averaged(slots["mean"], gradient, self.rho)
            spread = ops.relu(spread - ops.square(mean))  # Rounding can take it below zero.
        change = gradient * rate * ops.rsqrt(spread + self.epsilon)
        if self.momentum:
            change = slots["velocity"] = slots["velocity"] * self.momentum + change
        return change


@register
@dataclass(eq=False, repr=False)
class Adagrad(Optimizer):
    """Divides by the root of the sum of all squared gradients so far, + epsilon."""

    initial_accumulator_value: float = 0.1
    epsilon: float = 1e-7

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("[0, inf)", "initial_accumulator_value")
        self._require("(0, inf)", "epsilon")

    def initial_slots(self) -> Mapping[str, float]:
        return {"square": self.initial_accumulator_value}

    def update(self, gradient: Tensor, slots: Slots, rate: Tensor, step: Tensor) -> Tensor:
        total = slots["square"] = slots["square"] + ops.square(gradient)
        return gradient * rate * ops.rsqrt(total + self.epsilon)


@register
@dataclass(eq=False, repr=False)
class Adadelta(Optimizer):
    """Zeiler's rule, times the learning rate. His paper has a rate of 1."""

    rho: float = 0.95
    epsilon: float = 1e-7

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("[0, 1]", "rho")
        self._require("(0, inf)", "epsilon")

    def initial_slots(self) -> Mapping[str, float]:
        return {"square": 0, "change_square": 0}

    def update(self, gradient: Tensor, slots: Slots, rate: Tensor, step: Tensor) -> Tensor:
        square = slots["square"] = _averaged(slots["square"], ops.square(gradient), self.rho)
        earlier = slots["change_square"]
        change = gradient * ops.sqrt((earlier + self.epsilon) / (square + self.epsilon))
        slots["change_square"] = _averaged(earlier, ops.square(change), self.rho)
        return change * rate
