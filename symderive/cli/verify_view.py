"""Showing a gradient check's report."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from rich import box
from rich.table import Table
from rich.text import Text

from symderive.checking.findings import ModelReport
from symderive.checking.report import ParamReport, Report, Verdict, overall, subscript
from symderive.cli.options import console, note
from symderive.cli.verify_claims import VERDICT_STYLES, show_claim


def show_report(report: Report) -> None:
    """Print the tables or the claims, each diagnosis and the verdict. Notes go to standard error."""
    out = console()
    if isinstance(report, ModelReport) and report.claims:
        for claim in report.claims:
            show_claim(out, claim)
    else:
        if isinstance(report, ModelReport):
            out.print(report.title, style="bold", end="\n\n")
        for table in _tables(report):
            out.print(table)
            out.print()
        for name, param in report.params.items():
            if param.diagnosis:
                out.print(f"{name}: {param.diagnosis}", soft_wrap=not out.is_terminal)
    out.print(report.summary, style=VERDICT_STYLES[report.verdict], soft_wrap=not out.is_terminal)
    for message in report.notes:
        note(message)


def show_builtins(reports: Mapping[str, ModelReport]) -> None:
    """Print a row for each parameter of each model, and then the whole report of any model that is not right."""
    out = console()
    table = _table("model", "parameter", ">analytic", ">numeric", ">relative\nerror", "verdict")
    for model, report in reports.items():
        for place, (name, param) in enumerate(report.params.items()):
            table.add_row("" if place else model, *_cells(name, param), _verdict(param.verdict))
    out.print(table)
    out.print()
    failing = {name: report for name, report in reports.items() if report.verdict != "right"}
    for report in failing.values():
        show_report(report)
    checks = ", ".join(dict.fromkeys(check.name for report in reports.values() for check in report.checks))
    out.print(f"Also checked: {checks}.")
    summary = f"Not right: {', '.join(failing)}." if failing else f"All {len(reports)} built-in models are right."
    out.print(summary, style=VERDICT_STYLES[overall(report.verdict for report in reports.values())])


def _tables(report: Report) -> Iterator[Table]:
    """First a row for each parameter, at the entry where the given and the measured gradient differ most."""
    exact = report.high_precision if isinstance(report, ModelReport) else {}
    headings = (">analytic", ">numeric", ">relative\nerror", ">precision", *[">along a\ndirection"] * bool(exact))
    table = _table("parameter", *headings, "verdict")
    for name, param in report.params.items():
        errors = [_number(param.precision, ".0e"), *[_number(exact.get(name), ".1e")] * bool(exact)]
        table.add_row(*_cells(name, param), *errors, _verdict(param.verdict))
    yield table
    if isinstance(report, ModelReport) and report.identities:
        table = _table("identities in the derivation", ">proved", ">numeric")
        for part in report.identities:
            table.add_row(part.section, str(part.proved), str(part.numeric))
        yield table
    if isinstance(report, ModelReport) and report.checks:
        table = _table("check", "", ">error", "verdict")
        for check in report.checks:
            table.add_row(check.name, check.detail, _number(check.error, ".1e"), _verdict(check.verdict))
        yield table


def _table(*headings: str) -> Table:
    """A heading that starts with > is that of a column of numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in headings:
        if heading.startswith(">"):
            table.add_column(heading[1:], justify="right", no_wrap=True)
        else:
            table.add_column(heading, overflow="fold", no_wrap=heading in ("verdict", "check"))
    return table


def _cells(name: str, param: ParamReport) -> list[str]:
    gradients = (_number(value, "#.7g") for value in (param.analytic, param.numeric))
    return [f"{name}{subscript(param.worst_index)}", *gradients, _number(param.error, ".1e")]


def _verdict(verdict: Verdict) -> Text:
    return Text(verdict, style=VERDICT_STYLES[verdict])


def _number(value: float | None, spec: str) -> str:
    return "-" if value is None else format(value, spec) if value else "0"
