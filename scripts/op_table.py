"""The table "Ops by family" in docs/ops.md. Its rows may be renamed, and ops moved between them."""

import inspect
import re

import texelflow as tx
from texelflow._ops import every

OPS = {name for name in vars(every) if not name.startswith("_")}
_ROWS = re.compile(r"(?<=\| Family \| Ops \|\n\| --- \| --- \|\n)(\|.*\n)+")


def _place(op: str) -> tuple[str, int]:
    function = inspect.unwrap(getattr(tx, op))
    return function.__module__, function.__code__.co_firstlineno


def with_every_op(manual: str) -> str:
    """A new op follows its nearest neighbour in its module. A new module gets a row."""
    table = _ROWS.search(manual)
    rows = {
        title: [op for op in re.findall(r"`(\w+)`", ops) if op in OPS or op == "tensor"]
        for title, ops in re.findall(r"\| (.*) \| (.*) \|", table[0])
    }
    for op in sorted(OPS.difference(*rows.values()), key=_place):
        module, line = _place(op)
        kin = [(x, row) for row in rows.values() for x in row if _place(x)[0] == module]
        if kin:
            nearest, row = min(kin, key=lambda pair: abs(_place(pair[0])[1] - line))
            row.insert(row.index(nearest) + 1, op)
        else:
            title = module.rpartition(".")[2].replace("_", " ").capitalize()
            rows.setdefault(title, []).append(op)
    lines = (f"| {title} | `{'` `'.join(ops)}` |\n" for title, ops in rows.items() if ops)
    return manual[: table.start()] + "".join(lines) + manual[table.end() :]
