"""`texelflow inspect`."""

import argparse
import json
from collections import Counter
from typing import Any

from texelflow._graphs.model import BaseGraphModel
from texelflow._options.inputs import MODEL_HELP
from texelflow._training.load import load_model


def configure(parser: argparse.ArgumentParser) -> None:
    """Show a model's inputs, outputs, ops and size.

    example:
      texelflow inspect model.onnx --json
    """
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")
    parser.set_defaults(run=_run)


def _facts(model: Any) -> dict[str, Any]:
    if is_graph := isinstance(model, BaseGraphModel):
        ops = model._op_counts()
    else:
        ops = dict(Counter(type(layer).__name__ for layer in model.layers).most_common())
    return {
        "format": model._format if is_graph else "layers-model",
        "inputs": [info._asdict() for info in model.inputs],
        "outputs": [info._asdict() for info in model.outputs],
        "ops": ops,
        "parameters": model.count_params(),
    }


def _run(options: argparse.Namespace) -> int:
    model = load_model(options.model)
    if options.json:
        print(json.dumps(_facts(model), indent=2))
        return 0
    model.summary()
    return 0
