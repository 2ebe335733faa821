"""Adds up what scripts showed, and prints it."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from conformance.compare import Outcome
from conformance.difference import Difference
from conformance.kinds import VERDICTS, Verdict
from conformance.table import NAMES
from conformance.trace import Record, Tensor

PHRASES = {
    Verdict.AGREED: "agree outright",
    Verdict.REFEREED: "differ, and NumPy or finite differences give Keel's answer",
    Verdict.OPEN: "differ where there is no one right answer",
    Verdict.CHOSEN: "differ by Keel's choice",
    Verdict.UNEXPLAINED: "differ with no explanation",
}


def percent(part: int, whole: int) -> str:
    return f"{100 * part / whole:.2f}%" if whole else "-"


def show(value: Any, d: Difference) -> str:
    if not isinstance(value, Tensor):
        return ascii([show(item, d) for item in value] if isinstance(value, list) else value)[:300]
    elements = value.values.ravel() if d.where is None else value.values[d.where]
    flag = ", stop_gradient=False" if value.stop_gradient is False else ""
    return f"{value.dtype}{list(value.values.shape)}{flag}: {elements[:6].tolist()}"


def describe(d: Difference) -> str:
    place = "".join(f"[{key}]" for key in d.path)
    if d.where is not None:
        place += f", at {np.flatnonzero(d.where)[:6].tolist()}"
    return (
        f"# line {d.line}, {d.call.op}: {d.aspect} in its {d.stage}{place}\n"
        f"#   Paddle: {show(d.paddle, d)}\n#   Keel:   {show(d.keel, d)}"
    )


class Report:
    def __init__(self) -> None:
        self.scripts = self.short_scripts = 0
        self.verdicts: Counter[Verdict] = Counter()  # on the scripts that Paddle accepted
        self.calls: Counter[str] = Counter()
        self.gradients: Counter[str] = Counter()
        self.disputed: Counter[str] = Counter()
        self.kinds: dict[str | None, Counter[str]] = defaultdict(Counter)

    def add(
        self, records: list[Record], outcome: Outcome, kinds: list[str | None], short: bool
    ) -> None:
        """A short script adds to the figures for ops and kinds, but not to those for scripts."""
        self.scripts += not short
        self.short_scripts += short
        if not short and all(r.error is None for r in records if r.stage in ("result", "death")):
            self.verdicts[max((VERDICTS[kind] for kind in kinds), default=Verdict.AGREED)] += 1
        self.calls += outcome.accepted
        self.gradients += outcome.differentiated
        for d, kind in zip(outcome.differences, kinds, strict=True):
            self.kinds[kind][d.call.op] += 1
            self.disputed[d.call.op] += d.accepted

    @property
    def unexplained(self) -> int:
        return self.kinds[None].total() if None in self.kinds else 0

    def print(self, every_op: bool) -> None:
        print(f"\n{'op':24}{'Paddle accepted':>16}{'agreed':>10}{'gradients':>11}")
        for op in sorted({*self.calls, *(NAMES if every_op else ())}):
            agreed = percent(self.calls[op] - self.disputed[op], self.calls[op])
            print(f"{op:24}{self.calls[op]:16}{agreed:>10}{self.gradients[op]:11}")
        print()
        for kind, ops in sorted(self.kinds.items(), key=lambda item: -item[1].total()):
            commonest = " ".join(op for op, _ in ops.most_common(5))
            print(f"{ops.total():7}  {kind or 'UNEXPLAINED'} ({commonest})")
        calls, accepted = self.calls.total(), self.verdicts.total()
        print(
            f"\nPaddle accepted every line of {accepted} of the {self.scripts} scripts. Of those:"
        )
        for verdict, phrase in PHRASES.items():
            count = self.verdicts[verdict]
            print(f"{count:7}{percent(count, accepted):>9}  {phrase}")
        if every_op:
            fewest = min(self.calls[op] for op in NAMES)
            print(f"With {self.short_scripts} short scripts, it accepted each op {fewest}+ times.")
        print(
            f"It accepted {calls} calls, and {percent(calls - self.disputed.total(), calls)} "
            f"of those agree outright.\n{self.unexplained} differences are unexplained."
        )
