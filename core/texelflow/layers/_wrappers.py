"""Layers that apply another layer in a new way."""

import copy
from collections.abc import Mapping
from dataclasses import KW_ONLY
from typing import Any, Literal

from texelflow._base.tree import flatten, map_leaves
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor
from texelflow.layers._layer import Layer, ranks, with_fields
from texelflow.layers._names import Renames
from texelflow.layers._recurrent import Loop, OverSteps
from texelflow.layers._registry import register
from texelflow.layers._run import logits_of, mask_of, set_logits, set_mask, with_mask
from texelflow.layers._symbols import OpenShape, Symbol


@register
@with_fields
class TimeDistributed(Layer):
    """Applies a layer or a model to every step of (batch, steps, ...) input."""

    layer: Layer

    def __post_init__(self) -> None:
        if not isinstance(self.layer, Layer):
            raise TypeError(f"TimeDistributed takes a layer, got {self.layer!r}")
        super().__post_init__()

    def _parts(self) -> dict[str, Any]:
        return {"": self.layer}

    def _entry(self, renames: Renames) -> dict[str, Any]:
        entry = super()._entry(renames)
        entry["config"]["layer"] = self.layer._entry(renames)
        return entry

    def _check(self, inputs: Any) -> None:
        if any(x.ndim < 3 for x in flatten(inputs)[0]):
            raise ValueError("it takes rank 3 or more: the batch, the steps, and each step's axes")

    def _infer(self, inputs: Any, options: Mapping[str, Any]) -> Any:
        leading = flatten(inputs)[0][0].shape[:2]
        step = map_leaves(lambda x: Symbol((None, *x.shape[2:]), x.dtype), inputs)
        outputs = self.layer._describe(step, {})
        return map_leaves(lambda y: Symbol((*leading, *y.shape[1:]), y.dtype), outputs)

    def call(self, inputs: Any, mask: Any = None) -> Any:
        (batch, steps, *_), outer = flatten(inputs)[0][0].shape, flatten(mask)[0][0]

        def folded(x: Tensor) -> Tensor:
            flat = ops.copy(x.reshape(batch * steps, *x.shape[2:]))
            if (own := mask_of(x)) is not None and own.ndim > 2:
                set_mask(flat, folded(own))
            return flat

        def unfolded(flat: Tensor) -> Tensor:
            y = flat.reshape(batch, steps, *flat.shape[1:])
            if (logits := logits_of(flat)) is not None:
                set_logits(y, (logits[0], logits[1].reshape(y.shape)))
            if (own := mask_of(flat)) is not None:
                set_mask(y, unfolded(own))
            elif outer is not None:
                set_mask(
                    y, ops.any(outer, tuple(range(2, outer.ndim))) if outer.ndim > 2 else outer
                )
            return y

        return map_leaves(unfolded, self.layer(map_leaves(folded, inputs)))


@register
@with_fields
class Bidirectional(OverSteps):
    """Runs a recurrent layer forwards and a copy of it backwards, and merges their outputs.

    With `merge_mode=None` it gives both. States, given or returned, are the forward layer's and
    then the backward layer's.
    """

    layer: Loop
    merge_mode: Literal["concat", "sum", "mul", "ave", None] = "concat"
    _: KW_ONLY
    backward_layer: Any = None

    _ranks = ranks(3)
    _fixed_keys = {"num_constants": 0}

    def __post_init__(self) -> None:
        forward, self._mirrors = self.layer, self.backward_layer is None
        if not isinstance(forward, Loop) or not isinstance(self.backward_layer, Loop | None):
            raise TypeError(f"Bidirectional takes recurrent layers such as LSTM, got {forward!r}")
        if self._mirrors:
            self.backward_layer = copy.deepcopy(forward)
            self.backward_layer.go_backwards = not forward.go_backwards
            self.backward_layer.name = f"backward_{forward.name}"
        backward: Any = self.backward_layer
        shared = ("return_sequences", "return_state", "stateful")
        if forward.go_backwards == backward.go_backwards or any(
            getattr(forward, key) != getattr(backward, key) for key in shared
        ):
            raise ValueError(f"backward_layer must differ in go_backwards, and agree in {shared}")
        super().__post_init__()

    @property
    def forward_layer(self) -> Loop:
        """The layer that was given."""
        return self.layer

    @property
    def _sequence_outputs(self) -> int:
        return self.layer.return_sequences * (1 if self.merge_mode else 2)

    def _parts(self) -> dict[str, Any]:
        name = (
            self.layer.name if self._mirrors else self.backward_layer.name.removeprefix("backward_")
        )
        return {f"forward_{self.layer.name}": self.layer, f"backward_{name}": self.backward_layer}

    def _setting(self, name: str, passed: Any) -> Any:
        return (
            None if name == "backward_layer" and self._mirrors else super()._setting(name, passed)
        )

    def build(self, input_shape: OpenShape) -> None:
        for layer in (self.layer, self.backward_layer):
            layer._ensure_built(Symbol(input_shape))

    def call(self, inputs: Any, mask: Any = None) -> Any:
        (x, *states), mask = flatten(inputs)[0], flatten(mask)[0][0]
        if mask is None and mask_of(x) is not None:  # Withheld, and so also from the layers within.
            x = with_mask(x, None)
        half = len(states) // 2
        a, *a_states = flatten(self.layer([x, *states[:half]], mask=mask))[0]
        b, *b_states = flatten(self.backward_layer([x, *states[half:]], mask=mask))[0]
        b = ops.flip(b, 1) if self.layer.return_sequences else b
        outputs = [*self._merged(a, b), *a_states, *b_states]
        return outputs if len(outputs) > 1 else outputs[0]

    def _merged(self, a: Tensor, b: Tensor) -> list[Tensor]:
        match self.merge_mode:
            case "concat":
                return [ops.concatenate([a, b], -1)]
            case "sum":
                return [a + b]
            case "ave":
                return [(a + b) * 0.5]
            case "mul":
                return [a * b]
        return [a, b]
