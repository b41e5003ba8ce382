"""The table that `summary` prints."""

from collections.abc import Sequence

from texelflow._base.text import printable
from texelflow._base.tree import flatten
from texelflow.layers._layer import Layer
from texelflow.layers._symbols import Application, source_of


def summary_lines(model: Layer, uses: Sequence[Application], wiring: bool) -> list[str]:
    rows = [["Layer (type)", "Output shape", "Parameters", "Inputs"]]
    counted = set()
    for use in uses:
        layer = use.layer
        rows.append(
            [
                f"{printable(layer.name)} ({type(layer).__name__})",
                ", ".join(str(y.shape) for y in flatten(use.outputs)[0]),
                "shared" if id(layer) in counted else f"{layer.count_params():,}",
                ", ".join(printable(source_of(x).layer.name) for x in use.reads),
            ]
        )
        counted.add(id(layer))
    widths = [max(len(row[i]) for row in rows) for i in range(3)]
    table = [
        f"{name:{widths[0]}}  {shape:{widths[1]}}  {count:>{widths[2]}}  {inputs * wiring}".rstrip()
        for name, shape, count, inputs in rows
    ]
    rule = "-" * max(map(len, table))
    total, trainable = model.count_params(), sum(w.size for w in model.trainable_weights)
    return [
        f"Model: {printable(model.name)}",
        table[0],
        rule,
        *table[1:],
        rule,
        f"Total parameters: {total:,}",
        f"Trainable parameters: {trainable:,}",
        f"Non-trainable parameters: {total - trainable:,}",
    ]
