"""What every model that is a graph of ops offers its callers."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence, Set
from typing import Any

from texelflow._base.dtypes import narrowing
from texelflow._base.text import printable
from texelflow._base.tree import flatten, unflatten
from texelflow._graphs.nodes import DEAD, Port, Values
from texelflow._graphs.program import Program
from texelflow._graphs.runner import Runner
from texelflow._graphs.table import Store
from texelflow._graphs.tensor_info import TensorInfo, paired_inputs
from texelflow._graphs.topology import Topology
from texelflow._runtime.tensor import Tensor, read_together

MAX_ITERATIONS = 100_000


class Interface:
    """A graph's inputs and outputs, and the names by which callers know its values."""

    def __init__(self, graph: Topology) -> None:
        self.graph = graph
        self.inputs: dict[TensorInfo, Port] = {}
        self.outputs: dict[TensorInfo, Port] = {}
        #: The height and width that the file suggests for an image, which need not bind the graph.
        self.image_size: tuple[int | None, ...] | None = None
        #: For an input's name, what the file calls each axis whose length it leaves open.
        self.axis_names: dict[str, dict[int, str]] = {}

    def find(self, name: str, declared: Mapping[TensorInfo, Port]) -> Port | None:
        """The declared inputs or outputs come before the names of nodes."""
        for info, port in declared.items():
            if info.name == name:
                return port
        return Port(name) if name in self.graph.nodes else None

    def describe(self, name: str, port: Port) -> TensorInfo:
        """What a value must be like to replace this one, which is not among the inputs."""
        return TensorInfo(name, None, None)

    def accept(self, info: TensorInfo, value: Any) -> Any:
        """What the graph gets for a caller's value."""
        return info._accept(value)


class BaseGraphModel:
    """A format's subclass reads the files, and says how the model is pickled."""

    #: As `texelflow inspect` names it.
    _format: str

    def __init__(
        self, program: Program, interface: Interface, store: Store, own: Collection[Port] = ()
    ) -> None:
        """Refuses a graph that could not run. `own` are the ports of `_own_feeds`."""
        #: How many loop iterations one call may run in all, before it raises RuntimeError.
        self.max_iterations = MAX_ITERATIONS
        self._program, self._interface, self._store = program, interface, store
        names = {port.node: info.name for info, port in interface.inputs.items()}
        self._runner = Runner(program, store, names)
        self._runner.block([*interface.inputs.values(), *own], [*interface.outputs.values()])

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
        tensors, structure = flatten(self(inputs, outputs))
        return unflatten(structure, read_together(tensors))

    def __call__(self, inputs: Any = (), outputs: str | Sequence[str] | None = None) -> Any:
        """Like `predict`, but gives tensors, and works inside `grad` and `jit`."""
        if (symbols := self._on_symbols(inputs, outputs)) is not None:
            return symbols
        wanted, feeds = self._wanted(outputs), self._feeds(inputs)
        feeds |= self._own_feeds()
        with narrowing():
            values = self._runner.run(feeds, list(wanted.values()), self.max_iterations)
        results = {name: self._output(name, y) for name, y in zip(wanted, values, strict=True)}
        single = isinstance(outputs, str) or (outputs is None and len(results) == 1)
        return results.popitem()[1] if single else results

    def _on_symbols(self, inputs: Any, outputs: str | Sequence[str] | None) -> Any:
        """On the symbols of a layers model, the graph becomes one of its layers. Else None."""
        items = list(inputs.values()) if isinstance(inputs, Mapping) else inputs
        first = items[0] if isinstance(items, list | tuple) and items else items
        through = getattr(first, "_through_graph", None)
        return None if through is None else through(self, inputs, outputs)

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
        return sum(weight.size for weight in self._store.weights.values())

    def _op_counts(self) -> dict[str, int]:
        return dict(Counter(node.op for node in self._program.all_nodes()).most_common())

    def _weight_bytes(self) -> int:
        return sum(
            sum(map(len, x._read().flat)) if x.spec.kind == "string" else x.size * x.dtype.itemsize
            for x in self._store.weights.values()
        )

    def _output(self, name: str, value: Any) -> Any:
        if not isinstance(value, Tensor):
            reason = "lies on a branch that was not taken" if value is DEAD else "is no tensor"
            raise ValueError(f"the output {name!r} {reason}")
        return value

    def _without_float64(self) -> "BaseGraphModel":
        """The model as a GPU runs it."""
        return self

    def _own_feeds(self) -> Values:
        """The values of the inputs that the model gives itself."""
        return {}

    def _find(self, name: str, known: Mapping[TensorInfo, Port], side: str) -> Port:
        if (found := self._interface.find(name, known)) is None:
            names = [info.name for info in known]
            raise ValueError(f"no {side} or node is named {name!r}; the {side}s are {names}")
        return found

    def _feeds(self, inputs: Any) -> Values:
        declared = self._interface.inputs
        if not isinstance(inputs, Mapping):
            inputs = {info.name: x for info, x in paired_inputs(self.inputs, inputs)}
        infos, feeds = {port: info for info, port in declared.items()}, {}
        for name, value in inputs.items():
            port = self._find(name, declared, "input")
            if port in feeds:
                raise ValueError(f"the input {name!r} is given twice")
            info = infos.get(port) or self._interface.describe(name, port)
            feeds[port] = self._interface.accept(info, value)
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

    def __repr__(self) -> str:
        inputs = ", ".join(f"{info.name!r}: {info}" for info in self.inputs)
        return f"<{type(self).__name__} ({inputs}) -> {[info.name for info in self.outputs]}>"
