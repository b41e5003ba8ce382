"""Runs the conformance cases as pytest items. It is loaded only on request:

pytest -p texelflow_conformance.pytest_plugin --conformance-backend NAME
"""

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from texelflow.extend import BackendError, SavedCase, load_backend, printable
from texelflow_conformance._cases import Case
from texelflow_conformance._report import details
from texelflow_conformance._runner import run_case
from texelflow_conformance._selection import Selection
from texelflow_conformance._session import Job
from texelflow_conformance._source import Source

__all__: list[str] = []


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("texelflow conformance").addoption
    for name, metavar, help in (
        ("backend", "NAME", "add the conformance cases of this backend; may be repeated"),
        ("kernel", "GLOB", "only these kernels; may be repeated"),
        ("cases", "FILE", "replay this case file instead; may be repeated"),
    ):
        add(f"--conformance-{name}", action="append", default=[], metavar=metavar, help=help)
    add("--conformance-full", action="store_true", help="the full level, not the default")
    add("--conformance-seed", type=int, default=0, metavar="N", help="of the inputs")


class _CaseItem(pytest.Item):
    def __init__(self, *, job: Job, case: Case | SavedCase, **node: Any) -> None:
        super().__init__(**node)
        self._job, self._case = job, case

    def runtest(self) -> None:
        result = run_case(self._case, self._job.backend)
        if not result.ok:
            pytest.fail("\n".join(details(self._job.outcome(self._case, result))), pytrace=False)
        if result.status != "passed":
            (pytest.skip if result.status == "skipped" else pytest.xfail)(printable(result.message))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self._job.backend} {self.name}"


class _BackendCases(pytest.Collector):
    def collect(self) -> Iterator[pytest.Item]:
        options = self.config.option
        selection = Selection(
            kernels=options.conformance_kernel,
            files=options.conformance_cases,
            seed=options.conformance_seed,
            full=options.conformance_full,
        )
        try:
            job = Job(load_backend(self.name).name, Source(selection), Path())
            for case in selection:
                yield _CaseItem.from_parent(self, name=printable(case.id), job=job, case=case)
        except (ValueError, OSError, BackendError) as error:
            raise self.CollectError(printable(error)) from None


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    report = yield
    if isinstance(collector, pytest.Session):
        for name in dict.fromkeys(collector.config.option.conformance_backend):
            node = _BackendCases.from_parent(collector, name=name, nodeid=f"conformance[{name}]")
            report.result.append(node)
    return report
