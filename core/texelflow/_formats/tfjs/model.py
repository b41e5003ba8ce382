"""A loaded graph model."""

import threading
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from functools import partial
from typing import Any

from texelflow._base.spec import Spec
from texelflow._base.text import printable
from texelflow._base.tree import map_leaves
from texelflow._formats.files import ModelFiles
from texelflow._formats.tfjs.interface import Interface, describe_port
from texelflow._formats.tfjs.interpreter import Interpreter, Values
from texelflow._formats.tfjs.nodes import CONTROL, Port
from texelflow._formats.tfjs.program import Program
from texelflow._formats.tfjs.replay import Replayer
from texelflow._formats.tfjs.schedule import nodes_of
from texelflow._formats.tfjs.table import DEAD
from texelflow._formats.weights import read_weights
from texelflow._graphs.tensor_info import TensorInfo, match_inputs
from texelflow._runtime.context import changed_context
from texelflow._runtime.tensor import Tensor
from texelflow._transforms.jit import MAX_TRACES

MAX_ITERATIONS = 100_000


class GraphModel:
    """A TensorFlow.js graph model. Only `tx.load_model` makes one."""

    def __init__(self, _files: ModelFiles, /) -> None:
        #: How many loop iterations one call may run in all, before it raises RuntimeError.
        self.max_iterations = MAX_ITERATIONS
        self._weights: dict[str, Tensor] = {}
        self._build(_files.document)  # A bad graph is refused before its weights are read.
        arrays = read_weights(_files, _files.document.get("weightsManifest") or ())
        self._weights |= {name: Tensor(Spec.of(array), array) for name, array in arrays.items()}

    def _build(self, document: dict[str, Any]) -> None:
        self._document = document
        self._program = program = Program(document)
        self._interface = interface = Interface(document, program.main, program.initializer)
        self._lock = threading.RLock()
        self._replayers: OrderedDict[Hashable, Replayer] = OrderedDict()
        self._tables: dict[str, Any] = {}
        self._resources: Values | None = None
        effects = [Port(name, CONTROL) for name in program.initializer.sinks()]
        wanted = [*interface.resources.values(), *effects]
        self._initializer = program.prepare(program.initializer, (), wanted)
        self._replayer([*interface.inputs.values()], [*interface.outputs.values()])

    @property
    def inputs(self) -> list[TensorInfo]:
        """The name, shape and dtype of each input, in the order that `predict` takes them."""
        return list(self._interface.inputs)

    @property
    def outputs(self) -> list[TensorInfo]:
        """The name of each output, and its shape and dtype as far as the file states them."""
        return list(self._interface.outputs)

    @property
    def nodes(self) -> dict[str, str]:
        """The op of each node, by the name under which `predict` can return or replace it."""
        return {name: node.op for name, node in self._program.main.nodes.items()}

    def predict(self, inputs: Any = (), outputs: str | Sequence[str] | None = None) -> Any:
        """Run on one input, a list, or a dict by name. Gives an array, or a dict of several.

        `outputs` names outputs or nodes to return instead: one name gives an array, and a list of
        names a dict. A dict of inputs may name nodes too, and then replaces their values.
        """
        return map_leaves(Tensor.numpy, self(inputs, outputs))

    def __call__(self, inputs: Any = (), outputs: str | Sequence[str] | None = None) -> Any:
        """Like `predict`, but gives tensors, and works inside `grad` and `jit`."""
        wanted, feeds = self._wanted(outputs), self._feeds(inputs)
        replayer = self._replayer(list(feeds), list(wanted.values()))
        results = dict(zip(wanted, replayer(feeds | self._initialized()), strict=True))
        for name, value in results.items():
            if not isinstance(value, Tensor):
                reason = "lies on a branch that was not taken" if value is DEAD else "is no tensor"
                raise ValueError(f"the output {name!r} {reason}")
        single = isinstance(outputs, str) or (outputs is None and len(results) == 1)
        return results.popitem()[1] if single else results

    def summary(self) -> None:
        """Print the inputs, outputs, ops and size."""
        lines = []
        for title, infos in (("Inputs", self.inputs), ("Outputs", self.outputs)):
            width = max((len(printable(info.name)) for info in infos), default=0)
            lines += [title, *(f"  {printable(i.name):{width}}  {i}" for i in infos)]
        counts = self._op_counts()
        lines.append(f"Ops: {sum(counts.values()):,} nodes of {len(counts)} kinds")
        lines += [f"  {count:6,}  {printable(op)}" for op, count in counts.items()]
        size = self._weight_bytes() / 2**20
        lines.append(f"Weights: {self.count_params():,} values, {size:,.2f} MiB in memory")
        print("\n".join(lines))

    def count_params(self) -> int:
        """The number of values in all the weights."""
        return sum(weight.size for weight in self._weights.values())

    def _op_counts(self) -> dict[str, int]:
        return dict(Counter(node.op for node in self._program.all_nodes()).most_common())

    def _weight_bytes(self) -> int:
        arrays = [weight._read() for weight in self._weights.values()]
        return sum(sum(map(len, a.flat)) if a.dtype == object else a.nbytes for a in arrays)

    def _find(self, name: str, known: Mapping[TensorInfo, Port], side: str) -> Port:
        """The signature's keys come before the names of nodes."""
        for spelling in (name, f"{name}:0", str(name).removesuffix(":0")):
            for info, port in known.items():
                if info.name == spelling:
                    return port
        if (found := self._program.main.find(str(name))) is None:
            names = [info.name for info in known]
            raise ValueError(f"no {side} or node is named {name!r}; the {side}s are {names}")
        return found

    def _feeds(self, inputs: Any) -> Values:
        declared = self._interface.inputs
        if not isinstance(inputs, Mapping):
            return dict(zip(declared.values(), match_inputs(self.inputs, inputs), strict=True))
        infos, feeds = {port: info for info, port in declared.items()}, {}
        for name, value in inputs.items():
            port = self._find(name, declared, "input")
            if port in feeds:
                raise ValueError(f"the input {name!r} is given twice")
            info = infos.get(port) or describe_port(self._program.main, name, port, {})
            feeds[port] = info._accept(value)
        return feeds

    def _wanted(self, outputs: str | Sequence[str] | None) -> dict[str, Port]:
        declared = self._interface.outputs
        if outputs is None:
            return {info.name: port for info, port in declared.items()}
        names = [outputs] if isinstance(outputs, str) else outputs
        if not isinstance(names, Sequence | Set) or not all(isinstance(n, str) for n in names):
            raise TypeError(
                "the second argument must name outputs; pass several inputs as one list or dict"
            )
        return {name: self._find(name, declared, "output") for name in names}

    def _replayer(self, fed: Sequence[Port], wanted: Sequence[Port]) -> Replayer:
        key = (frozenset(fed), tuple(wanted), self.max_iterations)
        with self._lock:
            replayer = self._replayers.pop(key, None) or self._new_replayer(fed, wanted)
            self._replayers[key] = replayer
            if len(self._replayers) > MAX_TRACES:
                self._replayers.popitem(last=False)
            return replayer

    def _new_replayer(self, fed: Sequence[Port], wanted: Sequence[Port]) -> Replayer:
        program, interface = self._program, self._interface
        block = program.prepare(program.main, [*fed, *interface.resources], wanted)
        names = {port.node: info.name for info, port in interface.inputs.items()}
        unfed = [node.name for node in nodes_of(block.steps) if node.op == "Placeholder"]
        if missing := [names.get(name, name) for name in unfed]:
            raise ValueError(
                f"the model takes the inputs {list(names.values())}, and {missing} are missing"
            )
        return Replayer(block, self._starter())

    def _starter(self) -> Callable[[], Interpreter]:
        return partial(Interpreter, self._program, self._weights, self._tables, self.max_iterations)

    def _initialized(self) -> Values:
        """Run the initializer, once. Gives the inputs that it makes."""
        with self._lock:
            if self._resources is None:
                with changed_context(hooks=(), recorder=None):
                    start = self._starter()
                    made = start().run(self._initializer, {})
                self._resources = dict(zip(self._interface.resources, made, strict=False))
            return self._resources

    def __getstate__(self) -> tuple[Any, ...]:
        return self._document, self._weights, self.max_iterations

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        document, self._weights, self.max_iterations = state
        self._build(document)

    def __repr__(self) -> str:
        inputs = ", ".join(f"{info.name!r}: {info}" for info in self.inputs)
        return f"<GraphModel ({inputs}) -> {[info.name for info in self.outputs]}>"
