"""Where a model's masks reach other layers here than in TensorFlow.js or Keras.

Here a mask follows the tensors. TensorFlow.js gives each layer the last mask that it saw, even from
another branch, or from before a layer that cannot carry it.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from texelflow import layers
from texelflow._base.tree import flatten
from texelflow.layers._layer import WITHOUT_MASK, Layer
from texelflow.layers._network import Network
from texelflow.layers._recurrent import OverSteps
from texelflow.layers._symbols import Application, Symbol
from texelflow.layers._wiring import uses_in_order

#: The uses of layers, outermost first, that lead to one use within nested models.
Place = tuple[Application, ...]
#: The places whose masks are combined. Empty for no mask.
Mask = frozenset[Place]
_NONE: Mask = frozenset()

_MERGES = (layers.Add, layers.Average, layers.Multiply, layers.Maximum, layers.Minimum)
_UNMASKED_IN_TFJS = (
    layers.LeakyReLU,
    layers.ELU,
    layers.ThresholdedReLU,
    layers.Softmax,
    layers.Rescaling,
)


def _output_masks(place: Place, given: Sequence[Mask], in_tfjs: bool = False) -> list[Mask]:
    layer: Any = place[-1].layer
    if layer._ends_masks and not in_tfjs:
        return []
    if isinstance(layer, layers.Masking) or getattr(layer, "mask_zero", False):
        return [frozenset([place])]
    if isinstance(layer, (*_MERGES, layers.Concatenate)):
        return [_NONE.union(*given)]
    if isinstance(layer, OverSteps):
        return [given[0]] * layer._sequence_outputs
    carries = layer.supports_masking or isinstance(layer, layers.TimeDistributed)
    return [given[0]] if carries else []


def _ours(model: Network, at: Place, fed: Sequence[Mask], seen: dict[Place, Mask]) -> list[Mask]:
    """Note in `seen` the mask that each layer gets, and give those of the outputs."""
    masks = dict(zip(model._starts, fed, strict=False))
    for use in model._steps:
        if given := [masks.get(x, _NONE) for x in flatten(use.inputs)[0]]:
            seen[place := (*at, use)] = _NONE if use.options.get(WITHOUT_MASK) else given[0]
            if isinstance(use.layer, Network):
                made = _ours(use.layer, place, given, seen)
            else:
                made = _output_masks(place, given)
            masks.update(zip(flatten(use.outputs)[0], made, strict=False))
    return [masks.get(y, _NONE) for y in model._ends]


def _theirs(model: Network, at: Place, last: Mask | None, seen: dict[Place, Mask]) -> Mask | None:
    """The same for TensorFlow.js. `last` is None until some layer has had a masked input."""
    masks: dict[Symbol, Mask] = {}
    for use in uses_in_order(model._ends, last_input_first=True):
        if not (given := [masks.get(x, _NONE) for x in flatten(use.inputs)[0]]):
            continue
        last = given[0] if any(given) else last
        seen[place := (*at, use)] = last or _NONE
        if isinstance(use.layer, Network):
            inner = _theirs(use.layer, place, last, seen)
            last = None if last is None else inner
        elif not isinstance(use.layer, _UNMASKED_IN_TFJS):
            made = _output_masks(
                place, given[: 1 if isinstance(use.layer, _MERGES) else None], True
            )
            masks |= dict.fromkeys(flatten(use.outputs)[0], made[0] if made else _NONE)
    return last


def masked_layers(model: Network) -> Iterator[Layer]:
    """The layers that get a mask here."""
    seen: dict[Place, Mask] = {}
    _ours(model, (), (), seen)
    return (place[-1].layer for place, mask in seen.items() if mask)


def mask_gaps(model: Network) -> Iterator[str]:
    """Words for each recurrent layer that skips other steps in TensorFlow.js."""
    ours: dict[Place, Mask] = {}
    theirs: dict[Place, Mask] = {}
    _ours(model, (), (), ours)
    _theirs(model, (), None, theirs)
    for place, mask in theirs.items():
        if isinstance(layer := place[-1].layer, OverSteps) and mask != ours[place]:
            yield f"{layer.name!r} gets {_words(ours[place])} here and {_words(mask)} there"


def _words(mask: Mask) -> str:
    names = sorted(repr(place[-1].layer.name) for place in mask)
    return f"the mask of {' and '.join(names)}" if names else "no mask"
