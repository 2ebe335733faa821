"""An audit's record as one HTML page that needs no other file and runs no script."""

import html
from collections.abc import Iterable, Sequence
from pathlib import Path

from .coverage import METRICS, Coverage, percent, total
from .findings import Finding, by_cause
from .harness import Progress
from .process import printable
from .record import Record, Step
from .tree import shown

POLICY = "default-src 'none'; style-src 'unsafe-inline'"


class Markup(str):
    """Text that is HTML already. Any other string is escaped when it enters a tag."""


def tag(name: str, *children: object, **attributes: object) -> Markup:
    """A trailing underscore in an attribute's name is dropped, as in `class_`."""
    inside = "".join(
        child if isinstance(child, Markup) else html.escape(printable(str(child)))
        for child in children
    )
    pairs = "".join(f' {k.rstrip("_")}="{html.escape(str(v))}"' for k, v in attributes.items())
    return Markup(f"<{name}{pairs}>{inside}</{name}>")


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], kind: str = "") -> Markup:
    head = tag("tr", *(tag("th", heading) for heading in headings))
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("div", tag("table", head, *body, class_=kind), class_="scroll")


def step_row(step: Step) -> list[object]:
    verdict = tag("b", step.result, class_="good" if step.result == "passed" else "bad")
    detail = tag("pre", step.detail) if step.result == "failed" else step.detail
    return [step.name, verdict, f"{step.seconds:.1f}", detail]


def finding_section(group: Sequence[Finding]) -> Markup:
    first = group[0]
    parts = [tag("h3", first.cause), tag("p", f"Seen {len(group)}x, in fuzz_{first.target}.")]
    parts.append(tag("pre", first.command))
    if first.input:
        text = first.input.read_bytes()[:4096].decode(errors="backslashreplace")
        parts.append(tag("details", tag("summary", shown(first.input)), tag("pre", text), open=""))
    parts.append(tag("details", tag("summary", "The tool's report"), tag("pre", first.excerpt)))
    return tag("section", *parts)


def plot(run: Progress) -> Markup:
    """Edges covered against time. The first steps are the corpus being loaded."""
    left, right, top, bottom = 52, 290, 10, 120
    low, high = run.edges[0][1], run.edges[-1][1]
    end = max(run.seconds, 0.01)

    def x(seconds: float) -> str:
        return f"{left + (right - left) * seconds / end:.1f}"

    def y(edges: int) -> str:
        return f"{bottom - (bottom - top) * (edges - low) / max(1, high - low):.1f}"

    steps = "".join(f"H{x(seconds)}V{y(edges)}" for seconds, edges in run.edges)
    title = f"fuzz_{run.target}, {run.preset} preset"
    picture = tag(
        "svg",
        tag("title", f"{title}: from {low} to {high} edges"),
        tag("path", d=f"M{left} {top}V{bottom}H{right}", class_="axis"),
        tag("path", d=f"M{x(run.edges[0][0])} {y(low)}{steps}H{right}", class_="line"),
        *(tag("text", f"{n:,}", x=left - 6, y=y(n), dy=4, class_="end") for n in {low, high}),
        tag("text", "0", x=left, y=bottom + 16),
        tag("text", f"{end:.0f} s", x=right, y=bottom + 16, class_="end"),
        viewBox="0 0 300 142",
        role="img",
    )
    caption = tag("figcaption", tag("b", title), tag("div", f"{run.executions:,} executions"))
    return tag("figure", caption, picture)


def coverage_table(coverage: Coverage) -> Markup:
    def cell(counts: tuple[int, int] | None) -> Markup | str:
        if not counts or not counts[1]:
            return ""
        return tag("span", f"{percent(*counts)}%", title=f"{counts[0]} of {counts[1]}")

    columns = [(part, metric) for part in (coverage.corpus, coverage.tests) for metric in METRICS]
    totals = [tag("b", text) for text in ["All", *(cell(total(*column)) for column in columns)]]
    rows = [
        [file, *(cell(part.get(file, {}).get(metric)) for part, metric in columns)]
        for file in sorted(coverage.tests)
    ]
    headings = [f"{by}: {name}" for by in ("Corpus", "With tests") for name in METRICS.values()]
    return table(["File", *headings], [totals, *rows], "figures")


def render(record: Record) -> str:
    title = f"Keel audit: {'passed' if record.passed else 'failed'}"
    state = "a clean tree" if record.tree_clean else "a tree with uncommitted changes"
    body = [
        tag("h1", title, class_="good" if record.passed else "bad"),
        tag("p", "Commit ", tag("code", record.commit or "unknown"), f", in {state}."),
        tag("p", tag("code", record.command), f" started {record.started} on {record.machine}."),
        table(["Step", "Result", "Seconds", "Detail"], map(step_row, record.steps)),
        tag("h2", "Findings"),
        *([finding_section(group) for group in by_cause(record.findings)] or [tag("p", "None.")]),
    ]
    if plots := [plot(run) for run in record.fuzzing if run.edges]:
        body += [tag("h2", "Edges covered over time"), tag("div", *plots, class_="plots")]
    if record.planted_faults:
        rows = [
            [t.fault, t.seed, f"{t.seconds:.1f}", t.cause or tag("b", "survived", class_="bad")]
            for t in record.planted_faults
        ]
        body += [tag("h2", "Planted faults"), table(["Fault", "Seed", "Seconds", "Found by"], rows)]
    if record.coverage:
        body += [tag("h2", "Coverage by file"), coverage_table(record.coverage)]
    body += [tag("h2", "Tools"), table(["Tool", "Version"], record.tools.items())]

    head = tag(
        "head",
        Markup('<meta charset="utf-8"><meta name="viewport" content="width=device-width">'),
        Markup(f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'),
        tag("title", title),
        tag("style", Markup(Path(__file__).with_suffix(".css").read_text())),
    )
    return f"<!doctype html>\n{tag('html', head, tag('body', *body), lang='en')}\n"
