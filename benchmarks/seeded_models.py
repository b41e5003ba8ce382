"""Models with seeded random weights, written into a given folder."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

import texelflow as tx


def digits(folder: Path) -> Path:
    """A small convolutional classifier, as a TensorFlow.js layers model."""
    layers = tx.layers
    with tx.backend("cpu"):
        tx.set_seed(0)
        features = [layers.Conv2D(16, 3, activation="relu"), layers.MaxPooling2D(2)]
        features += [layers.Conv2D(32, 3, activation="relu"), layers.MaxPooling2D(2)]
        head = [layers.Flatten(), layers.Dense(64, "relu"), layers.Dense(10, "softmax")]
        tx.Sequential([tx.Input((28, 28, 1)), *features, *head]).save(folder / "digits")
    return folder / "digits" / "model.json"


def resnet50(folder: Path) -> Path:
    """ResNet-50 v1.5 in ONNX, with its batch norms folded as exporters fold them."""
    rng = np.random.default_rng(0)
    nodes: list[onnx.NodeProto] = []
    weights: list[onnx.TensorProto] = []

    def node(op: str, *inputs: str, **attributes: object) -> str:
        name = f"{op}{len(nodes)}"
        nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def parameters(*shape: int) -> list[str]:
        kernel = rng.standard_normal(shape, np.float32) / np.prod(shape[1:]) ** 0.5
        for values in kernel, rng.normal(0, 0.05, shape[0]):
            weights.append(numpy_helper.from_array(values.astype(np.float32), f"w{len(weights)}"))
        return [tensor.name for tensor in weights[-2:]]

    def window(size: int, stride: int) -> dict[str, list[int]]:
        return {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}

    def conv(x: str, depth: int, filters: int, size: int, stride: int = 1) -> str:
        return node("Conv", x, *parameters(filters, depth, size, size), **window(size, stride))

    x, depth = node("MaxPool", node("Relu", conv("pixels", 3, 64, 7, 2)), **window(3, 2)), 64
    for width, blocks, first_stride in (64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2):
        for block in range(blocks):
            stride = 1 if block else first_stride
            y = node("Relu", conv(x, depth, width, 1))
            y = conv(node("Relu", conv(y, width, width, 3, stride)), width, 4 * width, 1)
            shortcut = x if block else conv(x, depth, 4 * width, 1, stride)
            x, depth = node("Relu", node("Add", y, shortcut)), 4 * width
    pooled = node("Flatten", node("GlobalAveragePool", x))
    logits = node("Gemm", pooled, *parameters(1000, depth), transB=1)

    takes = helper.make_tensor_value_info("pixels", onnx.TensorProto.FLOAT, [1, 3, 224, 224])
    gives = helper.make_tensor_value_info(logits, onnx.TensorProto.FLOAT, [1, 1000])
    graph = helper.make_graph(nodes, "resnet50", [takes], [gives], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 12)], ir_version=7)
    onnx.save(model, folder / "resnet50.onnx")
    return folder / "resnet50.onnx"
