"""Writes small TensorFlow.js graph models, in the form that the converter gives them.

graph = GraphBuilder()
x = graph.input("x", [None, 3])
y = graph.op("Relu", graph.op("Mul", x, [1.0, 2.0, 3.0]), name="y")
model = graph.load(tmp_path, [y])
"""

import base64
import json

import numpy as np

import texelflow as tx

DTYPES = {
    "float32": "DT_FLOAT",
    "int32": "DT_INT32",
    "bool": "DT_BOOL",
    "complex64": "DT_COMPLEX64",
    "string": "DT_STRING",
}


def type_attr(dtype):
    return {"type": DTYPES.get(dtype, dtype)}


def shape_attr(shape):
    if shape is None:
        return {"shape": {"unknownRank": True}}
    return {"shape": {"dim": [{"size": str(-1 if n is None else n)} for n in shape]}}


def encode_attr(value):
    """A dict is taken as it is."""
    if isinstance(value, dict):
        return value
    if isinstance(value, list | tuple):
        items = [encode_attr(item).popitem() for item in value]
        return {"list": {items[0][0]: [item for _, item in items]} if items else {}}
    if isinstance(value, str):
        return {"s": base64.b64encode(value.encode()).decode()}
    if isinstance(value, bool):
        return {"b": value}
    return {"i": str(value)} if isinstance(value, int) else {"f": value}


def encode_weight(name, value):
    """The manifest's entry and the shard's bytes."""
    x = tx.tensor(value)
    entry = {"name": name, "shape": list(x.shape), "dtype": x.spec.dtype}
    if x.spec.dtype == "string":
        return entry, b"".join(len(s).to_bytes(4, "little") + s for s in x.numpy().flat)
    return entry, x.numpy().tobytes()


class GraphBuilder:
    def __init__(self, prefix="", weights=None):
        self.nodes = []
        self.functions = []
        self.inputs = []
        self.weights = {} if weights is None else weights
        self._prefix = prefix

    def op(self, op, *inputs, name=None, **attrs):
        """Add a node and return its name. Inputs that are not names become constants."""
        names = [x if isinstance(x, str) else self.const(x) for x in inputs]
        name = name or f"{self._prefix}{op}_{len(self.nodes)}"
        attr = {key: encode_attr(value) for key, value in attrs.items()}
        self.nodes.append({"name": name, "op": op, "input": names, "attr": attr})
        return name

    def const(self, value, name=None, after=()):
        name = self.op("Const", *(f"^{node}" for node in after), name=name)
        self.weights[name] = value
        return name

    def input(self, name, shape=None, dtype="float32"):
        self.inputs.append(name)
        return self.op("Placeholder", name=name, dtype=type_attr(dtype), shape=shape_attr(shape))

    def function(self, name, arguments, build):
        """Add `build(builder, *arguments)` to the library; return the attribute for it."""
        body = GraphBuilder(f"{name}/", self.weights)
        results = {f"result_{i}": port for i, port in enumerate(build(body, *arguments))}
        signature = {
            "name": name,
            "inputArg": [{"name": argument} for argument in arguments],
            "outputArg": [{"name": key} for key in results],
        }
        self.functions += [*body.functions]
        self.functions.append({"signature": signature, "nodeDef": body.nodes, "ret": results})
        return {"func": {"name": name}}

    def while_loop(self, frame, state, condition, body, constants=()):
        """Add a loop of Switch and Merge nodes. Both functions get the state, then `constants`."""
        fixed = [self.op("Enter", x, frame_name=frame, is_constant=True) for x in constants]
        entered = [self.op("Enter", x, frame_name=frame, is_constant=False) for x in state]
        merged = [self.op("Merge", x, f"{frame}/next{i}") for i, x in enumerate(entered)]
        going = self.op("LoopCond", condition(*merged, *fixed))
        switches = [self.op("Switch", x, going) for x in merged]
        for i, x in enumerate(body(*(self.op("Identity", f"{x}:1") for x in switches), *fixed)):
            self.op("NextIteration", x, name=f"{frame}/next{i}")
        return [self.op("Exit", x) for x in switches]

    def files(self, outputs=None):
        """The JSON document and its one shard. `outputs` is a list of names, or a dict of them."""
        encoded = [encode_weight(name, value) for name, value in self.weights.items()]
        document = {
            "format": "graph-model",
            "modelTopology": {
                "node": self.nodes,
                "library": {"function": self.functions},
                "versions": {"producer": 1},
            },
            "weightsManifest": [{"paths": ["weights.bin"], "weights": [e for e, _ in encoded]}],
        }
        if outputs is not None:
            keyed = outputs if isinstance(outputs, dict) else {name: name for name in outputs}
            document["signature"] = {
                "inputs": {name: {"name": f"{name}:0"} for name in self.inputs},
                "outputs": {key: {"name": name} for key, name in keyed.items()},
            }
        return document, b"".join(data for _, data in encoded)

    def save(self, folder, outputs=None, **fields):
        """Write model.json and its shard, and return the path of model.json."""
        document, shard = self.files(outputs)
        return write_model(folder, document | fields, {"weights.bin": shard})

    def load(self, folder, outputs=None, **fields):
        return tx.load_model(self.save(folder, outputs, **fields))


def write_model(folder, document, shards):
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in shards.items():
        (folder / name).write_bytes(data)
    (folder / "model.json").write_text(json.dumps(document))
    return folder / "model.json"


def small_convnet(seed=0):
    """A builder, and the name of its output: images of 8 x 8 x 3 to 5 probabilities."""
    random, graph = np.random.default_rng(seed), GraphBuilder()
    x = graph.input("image", [None, 8, 8, 3])
    x = graph.op(
        "_FusedConv2D",
        x,
        random.normal(size=(3, 3, 3, 4)) / 4,
        random.normal(size=4),
        name="conv",
        strides=[1, 2, 2, 1],
        padding="SAME",
        fused_ops=["BiasAdd", "Relu"],
        num_args=1,
    )
    x = graph.op("Mean", x, [1, 2], name="pool")
    x = graph.op("MatMul", x, random.normal(size=(4, 5)), name="logits")
    return graph, graph.op("Softmax", x, name="probabilities")
