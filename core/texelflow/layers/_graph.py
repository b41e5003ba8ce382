"""A loaded graph or ONNX model as a layer."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from texelflow._base.dtypes import DTYPES, KEPT_DTYPES
from texelflow._base.tree import flatten, map_leaves
from texelflow._formats.packing import packed, unpacked
from texelflow._graphs.model import BaseGraphModel
from texelflow._graphs.tensor_info import TensorInfo, paired_inputs
from texelflow._mapping.vmap import vmap
from texelflow._ops import every as ops
from texelflow._runtime.tensor import Tensor
from texelflow.layers._layer import Layer, with_fields
from texelflow.layers._literals import from_json, to_json
from texelflow.layers._registry import register
from texelflow.layers._symbols import HOOKS, Symbol


def _cast(x: Tensor, info: TensorInfo) -> Tensor:
    """Layers work in the basic dtypes, whereas a graph may take uint8 or float16."""
    is_alike = info.dtype is not None and DTYPES[info.dtype].kind == x.spec.kind
    return x.astype(KEPT_DTYPES[info.dtype]) if info.dtype and is_alike else x


@register
@with_fields
class GraphLayer(Layer):
    """Runs a model from `load_model` that is a graph. Its weights are frozen, but gradients pass.

    It takes what the model does. `outputs` names an output or a node, or lists several for a dict.
    A model that takes one sample at a time is applied to each.
    """

    model: Any
    outputs: str | Sequence[str] | None = None

    _probe = 224  # Image models halve their input many times.

    def __post_init__(self) -> None:
        if not isinstance(self.model, BaseGraphModel):
            raise TypeError(f"GraphLayer takes a graph or ONNX model, got {self.model!r:.80}")
        self.model._wanted(self.outputs)  # Refuses unknown names.
        if len(infos := self.model.inputs) == 1:
            [(_, shape, dtype)] = infos
            self._input_dtype = DTYPES[dtype or "float32"].narrowed
            is_declared = self.input_shape is not None or self.batch_input_shape is not None
            if shape and None not in shape[1:] and not is_declared:
                self.batch_input_shape = (self._batch() if shape[0] != 1 else None, *shape[1:])
            self.dtype = self.dtype or self._input_dtype
        super().__post_init__()

    def _batch(self) -> int | None:
        """The number of samples, if the graph fixes one for all its inputs."""
        sizes = {info.shape[0] if info.shape else None for info in self.model.inputs}
        return sizes.pop() if len(sizes) == 1 else None

    def _infer(self, inputs: Any, options: Mapping[str, Any]) -> Any:
        if (batch := self._batch()) not in (None, 1):
            inputs = map_leaves(lambda x: replace(x, shape=(batch, *x.shape[1:])), inputs)
        return self._traced_or_tried(inputs, options)

    def _run(self, feeds: Mapping[str, Tensor]) -> Any:
        results = self.model(feeds, self.outputs)
        return dict(results) if isinstance(results, dict) else results

    def _run_sample(self, feeds: Mapping[str, Tensor]) -> Any:
        results = self._run({name: x[None] for name, x in feeds.items()})
        return map_leaves(lambda y: y[0] if y.shape[:1] == (1,) else y, results)

    def call(self, inputs: Any) -> Any:
        if isinstance(inputs, Mapping):
            infos = {info.name: info for info in self.model.inputs}
            pairs = [
                (infos.get(name) or TensorInfo(name, None, None), x) for name, x in inputs.items()
            ]
        else:
            pairs = paired_inputs(self.model.inputs, inputs)
        feeds = {info.name: _cast(x, info) for info, x in pairs}
        if self._batch() != 1:
            return self._run(feeds)
        if not self._reads_values:
            return vmap(self._run_sample)(feeds)
        samples = zip(*feeds.values(), strict=True)
        results = [self._run_sample(dict(zip(feeds, sample, strict=True))) for sample in samples]
        columns = zip(*(flatten(result)[0] for result in results), strict=True)
        return map_leaves(lambda _: ops.stack(next(columns)), results[0])

    def _ensure_built(self, inputs: Any, options: Mapping[str, Any] = {}) -> None:
        is_new = not self.built
        super()._ensure_built(inputs, options)
        if is_new and all(isinstance(x, Tensor) for x in flatten(inputs)[0]):
            # Finds out whether the graph can be traced.
            self._describe(map_leaves(lambda x: Symbol(x.shape, x.spec.dtype), inputs), {})

    def _setting(self, name: str, passed: Any) -> Any:
        value = super()._setting(name, passed)
        # As one string, so that nothing takes the graph's own keys for a layer's.
        return json.dumps(to_json(packed(value))) if name == "model" else value

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        model = unpacked(from_json(json.loads(config["model"])))
        return super().from_config({**config, "model": model})


HOOKS["graph"] = lambda model, inputs, outputs: GraphLayer(model, outputs)(inputs)
