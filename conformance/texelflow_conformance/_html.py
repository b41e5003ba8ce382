"""A report as one page that loads nothing and runs no script."""

from html import escape
from itertools import groupby

import texelflow as tx
from texelflow.extend import printable
from texelflow_conformance._entry import family_of
from texelflow_conformance._report import LEGEND, Cell, Report, details, headline
from texelflow_conformance._session import Outcome

_OPEN_FAILURES, _MAX_FAILURES = 5, 500
_STYLE = """
:root { color-scheme: light dark; --bad: #d1242f; --good: #1a7f37; --line: #8884 }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h1 { margin-bottom: 0 } h1 + p { font-size: 1.4rem; font-weight: 600; margin: .2rem 0 }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; padding: .2rem .6rem; border-bottom: 1px solid var(--line) }
thead th { position: sticky; top: 0; background: Canvas }
tbody th { font-weight: 400 } tbody th[colspan] { font-weight: 600; background: #8882 }
#kernels td { font: 13px ui-monospace, monospace; white-space: pre }
.share { background: linear-gradient(90deg, #2da44e40 var(--share), #0000 0) }
.bad, .bad a { color: var(--bad); font-weight: 600 } .good { color: var(--good) }
pre { white-space: pre-wrap; overflow-wrap: anywhere; background: #8881; padding: .6rem }
summary { cursor: pointer }
"""


def _text(value: object) -> str:
    return escape(printable(value))


def _cell(cell: Cell, link: int | None) -> str:
    counts = ", ".join(f"{count} {status}" for status, count in cell.counts.items())
    title = f'title="{counts}; {" and ".join(cell.routes)}"'
    if cell.failed:
        text = cell if link is None else f'<a href="#failure{link}">{cell}</a>'
        return f'<td class="bad" {title}>{text}</td>'
    return f'<td class="share" style="--share: {cell.error:.0%}" {title}>{cell}</td>'


def _failure(outcome: Outcome, attributes: str = "") -> str:
    body = escape("\n".join(details(outcome)))
    return (
        f'<details{attributes}><summary class="bad">{escape(headline(outcome.result))}</summary>'
        f"<pre>{body}</pre></details>\n"
    )


def as_html(report: Report) -> str:
    leading = report.leading_failures
    links = {(o.result.kernel, o.result.backend): number for number, o in enumerate(leading)}
    failures = "<h2>Failures</h2>" * bool(leading) + "".join(
        _failure(outcome, f' id="failure{number}"{" open" * (number < _OPEN_FAILURES)}')
        for number, outcome in enumerate(leading)
    )
    shown = set(map(id, leading))
    if others := [outcome for outcome in report.failures if id(outcome) not in shown]:
        listed = "".join(map(_failure, others[:_MAX_FAILURES]))
        summary = f"{min(len(others), _MAX_FAILURES)} of {len(others)} more in the same kernels"
        failures += f"<details><summary>{summary}</summary>{listed}</details>"
    backends = "".join(
        f"<tr><th>{_text(name)}</th><td>"
        f"{_text(', '.join(f'{key}: {value}' for key, value in described.items()))}</td></tr>\n"
        for name, described in report.backends.items()
    )
    rows = ""
    for family, kernels in groupby(report.cells, family_of):
        rows += f'<tr><th colspan="{len(report.backends) + 1}">{_text(family)}</th></tr>\n'
        for kernel in kernels:
            cells = (_cell(c, links.get((kernel, b))) for b, c in report.cells[kernel].items())
            rows += f"<tr><th>{_text(kernel)}</th>{''.join(cells)}</tr>\n"
    heads = "".join(f"<th>{_text(name)}</th>" for name in ("kernel", *report.backends))
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Conformance: {report.verdict}</title><style>{_STYLE}</style>
<h1>texelflow conformance</h1>
<p class="{"bad" if shown else "good"}">{report.verdict}</p>
<p>texelflow {tx.__version__}; {_text(report.scope)}</p>
<table>{backends}</table>
{failures}
<h2>Kernels</h2><p>{LEGEND}</p>
<table id="kernels"><thead><tr>{heads}</tr></thead><tbody>{rows}</tbody></table></html>
"""
