"""The outcome of a run, summed up by kernel and backend, and as JSON and JUnit XML."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple
from xml.etree import ElementTree

import texelflow as tx
from texelflow.extend import printable
from texelflow_conformance._entry import family_of
from texelflow_conformance._retyping import dtype_in
from texelflow_conformance._runner import Result
from texelflow_conformance._session import Outcome, is_direct
from texelflow_conformance._source import Source

_ROUTES = ("native", "decomposed", "host")


class Cell(NamedTuple):
    """One kernel on one backend."""

    #: How many cases have each status.
    counts: Counter[str]
    failed: int
    #: The worst error among the cases that passed, as a share of what is allowed.
    error: float
    #: How its calls ran, the most common way first.
    routes: list[str]
    #: Whether a usual call gave the right result. A program has no route to show for it.
    vouched: bool

    @staticmethod
    def of(results: Sequence[Result]) -> "Cell":
        passed = [result for result in results if result.status == "passed"]
        # The decomposition check takes a way that the backend would not, as further dtypes may.
        usual = [r for r in results if r.check != "decomposition" and not dtype_in(r.case_id)]
        right = [r for r in usual or results if r.status == "passed" and r.check != "error"]
        routes = Counter(r.route for r in right if r.route and r.route in _ROUTES)
        return Cell(
            Counter(result.status for result in results),
            sum(not result.ok for result in results),
            max((result.error for result in passed), default=0.0),
            [route for route, _ in routes.most_common()],
            any(r.route != "empty" for r in right),
        )

    def __str__(self) -> str:
        if not self.counts:  # A model or a search may give each backend other kernels.
            return "not run"
        if self.failed:
            word = "unsupported" if self.counts["unsupported"] == self.failed else "failed"
            return f"{self.failed} of {self.counts.total()} {word}"
        known = f", {n} xfail" if (n := self.counts["expected failure"]) else ""
        if not self.vouched and self.counts["passed"] < self.counts.total():
            return known[2:] or "skipped"
        error = "exact" if not self.error else f"{math.ceil(self.error * 100)}%"
        route = self.routes[0] + "*" * (len(self.routes) > 1) if self.routes else "-"
        return f"{error:>5} {route}{known}"


LEGEND = "Worst error as a share of what is allowed, and how most calls ran (* not all)."


class Report:
    def __init__(
        self,
        source: Source,
        backends: Mapping[str, Mapping[str, str | int]],
        outcomes: Iterable[Outcome],
    ) -> None:
        self.source, self.backends = source, backends
        order = list(backends)
        if source.is_whole_suite:  # Several processes may have shared it.
            outcomes = sorted(outcomes, key=lambda o: o.result.kernel)
        self.outcomes = sorted(outcomes, key=lambda o: order.index(o.result.backend))
        self.failures = [outcome for outcome in self.outcomes if not outcome.result.ok]
        self.counts = Counter[str](outcome.result.status for outcome in self.outcomes)
        grouped: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
        for result, *_ in self.outcomes:
            grouped[result.kernel][result.backend].append(result)
        self.cells = {
            kernel: {backend: Cell.of(grouped[kernel][backend]) for backend in backends}
            for kernel in sorted(grouped, key=lambda kernel: (family_of(kernel), kernel))
        }

    @property
    def leading_failures(self) -> list[Outcome]:
        """The first of each kernel and backend. Likely causes come before what they broke."""
        firsts: dict[tuple[str, str], Outcome] = {}
        for outcome in self.failures:
            result, shrunk = outcome.result, outcome.shrunk
            # Programs are alike if they shrink to the same kernels.
            subject = shrunk.call if shrunk and not shrunk.file else result.kernel
            firsts.setdefault((subject, result.backend), outcome)
        return sorted(firsts.values(), key=lambda o: (not is_direct(o.result), not o.shrunk))

    @property
    def verdict(self) -> str:
        return f"{self.counts['passed']} passed, {len(self.failures)} failed"

    @property
    def scope(self) -> str:
        others = [
            f"{n} {status}"
            for status, n in self.counts.items()
            if status not in ("passed", "failed")
        ]
        return "; ".join([f"kernels: {len(self.cells)}", self.source.scope, *others])

    def as_json(self) -> str:
        def described(outcome: Outcome) -> dict[str, Any]:
            result, call, replay, shrunk, origin = outcome
            record = asdict(result) | {
                "error": result.error if math.isfinite(result.error) else None
            }
            record |= {"origin": origin} if origin else {}
            more = {"call": call, "replay": replay, "shrunk": shrunk and shrunk._asdict()}
            return record if result.ok else record | more

        kernels = {
            kernel: {
                backend: {"counts": cell.counts, "error": cell.error, "routes": cell.routes}
                for backend, cell in cells.items()
            }
            for kernel, cells in self.cells.items()
        }
        document = {
            "texelflow": tx.__version__,
            "ok": not self.failures,
            "passed": self.counts["passed"],
            "failed": len(self.failures),
            "seed": self.source.selection.seed,
            "full": self.source.selection.full,
            "scope": self.source.scope,
            "backends": {name: dict(details) for name, details in self.backends.items()},
            "kernels": kernels,
            "results": list(map(described, self.outcomes)),
        }
        return json.dumps(document, indent=1, allow_nan=False, default=str) + "\n"

    def as_junit(self) -> str:
        root = ElementTree.Element("testsuites", name="texelflow conformance")
        for backend in self.backends:
            suite = ElementTree.SubElement(root, "testsuite", name=backend)
            for outcome in self.outcomes:
                result = outcome.result
                if result.backend != backend:
                    continue
                names = {"classname": f"{backend}.{result.kernel}", "name": result.case_id}
                case = ElementTree.SubElement(
                    suite, "testcase", {k: printable(v) for k, v in names.items()}
                )
                if result.status != "passed":
                    message = printable(f"{result.status}: {result.message}")
                    note = ElementTree.SubElement(
                        case, "skipped" if result.ok else "failure", message=message
                    )
                    note.text = "\n".join(details(outcome))
        for element in (root, *root):
            for name, tag in (
                ("tests", "testcase"),
                ("failures", "failure"),
                ("skipped", "skipped"),
            ):
                element.set(name, str(sum(1 for _ in element.iter(tag))))
        ElementTree.indent(root)
        return ElementTree.tostring(root, "unicode") + "\n"


def headline(result: Result) -> str:
    return printable(f"{result.status.upper()} {result.backend} {result.case_id}")


def details(outcome: Outcome) -> list[str]:
    result, call, replay, shrunk, origin = outcome
    lines = [origin and f"node or layer: {origin}", call, *result.message.splitlines()]
    if shrunk and (shrunk.call, shrunk.message) != (call, result.message):
        lines += [f"shrunk to {shrunk.call}", *shrunk.message.splitlines()]
    lines += [f"  {line}" for line in shrunk.listing] if shrunk else []
    return [printable(line) for line in [*lines, replay and f"replay: {replay}"] if line]
