"""Reads a tool's report and names its cause, so that reports of one fault can be grouped."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .process import say
from .tree import shown

# The first that matches names the kind. An oracle or an assertion aborts, which ASan then reports
# too, so they come first. Each group ends before the values that vary between inputs.
KINDS = [
    ("oracle", r"^ORACLE: ([^:(\n]*)"),
    ("assertion", r"Assertion `(.*)' failed"),
    ("UBSan", r"runtime error: (?:\S+ (?=is outside))?([^:\n]*)"),
    ("LeakSanitizer", r"ERROR: LeakSanitizer: (.*)"),
    ("ASan", r"ERROR: AddressSanitizer: (?:attempting )?([\w-]+)"),
    ("TSan", r"WARNING: ThreadSanitizer: ([^(\n]*)"),
    ("libFuzzer", r"ERROR: libFuzzer: (timeout|[^(\n]*)"),
    (
        "Valgrind",
        r"^==\d+== (?:.* blocks are )?(Invalid \w+|Conditional jump|Use of uninitialised value"
        r"|Syscall param|Source and destination overlap|Argument .* fishy|Process terminating"
        r"|\w+ lost|still reachable)",
    ),
]

# A stack frame in src/, from a sanitizer. Valgrind is asked for full paths to match.
FRAME = re.compile(r"(?:#\d+ 0x\w+ in|(?:at|by) 0x\w+:) (\w+) \S*src/\w+/\w+\.[ch]:")
NUMBER = re.compile(r"-?\b(?:0x[0-9a-f]+|\d[\d.e+]*)")


def cause_of(report: str) -> str:
    for tool, pattern in KINDS:
        if match := re.search(pattern, report, re.MULTILINE):
            kind = NUMBER.sub("N", match[1]).strip()
            # These two are reported far from the fault.
            placed = tool != "oracle" and kind != "timeout"
            frames = FRAME.findall(report, match.end())[:2] if placed else []
            return f"{tool}: {kind}" + (" in " + " < ".join(frames) if frames else "")
    return "ended without a report"


@dataclass(frozen=True)
class Finding:
    target: str
    input: Path | None  # None if no single input causes it
    report: str

    @property
    def cause(self) -> str:
        return cause_of(self.report)

    @property
    def command(self) -> str:
        if self.input is None:
            return f"ci/fuzz {self.target}"
        return shlex.join(["ci/reproduce", "--target", self.target, shown(self.input)])

    @property
    def excerpt(self) -> str:
        """The report without the progress lines before it."""
        lines = self.report.splitlines()
        noise = ("#", "INFO:", "Running:", "Executed ", "\tNEW_FUNC")
        return "\n".join([line for line in lines if not line.startswith(noise)][:60])


def by_cause(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Groups findings, with the smallest input of each group first."""

    def size(finding: Finding) -> float:
        return finding.input.stat().st_size if finding.input else float("inf")

    groups: dict[str, list[Finding]] = {}
    for finding in sorted(findings, key=size):
        groups.setdefault(finding.cause, []).append(finding)
    return list(groups.values())


def announce(findings: Iterable[Finding]) -> None:
    for group in by_cause(findings):
        first = group[0]
        say(f"\n{first.excerpt}\n\nFINDING in {first.target}, seen {len(group)}x: {first.cause}")
        say(f"  input:     {shown(first.input) if first.input else 'no single input'}")
        say(f"  reproduce: {first.command}")
