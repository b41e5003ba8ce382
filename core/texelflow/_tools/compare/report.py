"""The result of a comparison, as an object, a table, JSON and a page."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from texelflow._base.spec import Spec
from texelflow._base.text import json_number, printable, table
from texelflow._tools.compare.findings import BackendReport, Fault, Step
from texelflow._tools.compare.page import page


@dataclass(frozen=True)
class Comparison:
    """What `tx.compare` found; only that function makes one. Printing it gives a table."""

    reference: str
    backends: Mapping[str, BackendReport]
    outputs: Mapping[str, Spec]
    steps: Sequence[Step] = field(repr=False)

    @property
    def ok(self) -> bool:
        """Whether every backend agrees."""
        return all(report.verdict == "agrees" for report in self.backends.values())

    def assert_ok(self) -> None:
        """Raise AssertionError, with the whole report, unless every backend agrees."""
        if not self.ok:
            raise AssertionError(f"backends differ from {self.reference}\n{self}")

    def to_json(self) -> str:
        """Everything but the pictures. Numbers that JSON lacks are "inf", "-inf" and "nan"."""
        backends = {
            name: {
                "verdict": report.verdict,
                "outputs": {key: asdict(worst) for key, worst in report.outputs.items()},
                "exception": report.exception,
                "faulty_kernels": report.faulty_kernels,
                "fault": report.fault,
            }
            for name, report in self.backends.items()
        }
        whole = {"ok": self.ok, "reference": self.reference, "outputs": self.outputs}
        return json.dumps(_plain({**whole, "backends": backends, "steps": self.steps}), indent=1)

    def to_html(self) -> str:
        """One self-contained page, with a plot of the error along the network."""
        return page(self.reference, self.backends, self.steps, *self._summary())

    def _summary(self) -> tuple[list[str], list[list[str]]]:
        """The header and rows of the table of errors."""
        reports = self.backends.values()
        rows = [
            [
                name,
                str(spec),
                *(_error(r.outputs[name].error) if r.outputs else "-" for r in reports),
            ]
            for name, spec in self.outputs.items()
        ]
        for way in ("isolated", "accumulated"):
            worst = (
                max((getattr(s, way)[name] for s in self.steps), default=0)
                for name in self.backends
            )
            rows.append([f"worst of {len(self.steps)} kernels", way, *map(_error, worst)])
        return [f"error against {self.reference}", "", *self.backends], rows

    def __str__(self) -> str:
        findings = ("\n  ".join(map(printable, r._findings())) for r in self.backends.values())
        return table(*self._summary()) + "\n\n" + "\n".join(findings)


def _error(error: float) -> str:
    return f"{error:.1e}" if error else "0"


def _plain(value: Any) -> Any:
    if isinstance(value, Step):
        call = {"kernel": value.kernel.name, "attributes": value.kernel.attributes}
        return _plain({**vars(value), **call})
    if isinstance(value, Fault):
        return _plain({**vars(value), "difference": asdict(value.difference)})
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple) and not isinstance(value, Spec):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return json_number(value)
    return value if value is None or isinstance(value, int | str) else str(value)
