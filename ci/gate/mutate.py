"""Breaks the library at random sites, and lists the breaks that the corpora and tests miss."""

import json
import random
import re
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .checks import Check, corpus_checks, test_checks
from .coverage import line_counts, profiled
from .process import CORES, KILLED, GateError, in_parallel, say
from .tree import ROOT, WORK, Build, in_scratch_trees

# Each kind of mutant: what it looks for, and what it puts there.
SHIFTED = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}
RULES = [
    (
        "check",
        r"if \(([^;{}]*)\) \{(\s*)(?=(?:return|\w+ =) \w*(?:fail|refuse))",
        r"if (0 && (\1)) {\2",
    ),
    ("check", r"\bTRY\((?=\w*(?:check|require|valid))", r"(void)!("),
    ("release", r"(?<=    )(?=\w*(?:release|destroy|close)\w*\([^;{}]*\);)", r"if (0) "),
    ("retain", r"(?<=[ (])(?<!status )(?<!void )\w+_retain(?=\([^,()]*\)[;,)])", r""),
    *(("bound", f" {old} ", f" {new} ") for old, new in SHIFTED.items()),
]
NOT_CODE = re.compile(r'/\*.*?\*/|"(?:\\.|[^"\\\n])*"|\b(?:static_)?assert\([^;]*;', re.DOTALL)


@dataclass(frozen=True)
class Mutant:
    kind: str
    path: str  # relative to the root
    original: str
    start: int
    end: int
    replacement: str

    @property
    def source(self) -> str:
        return self.original[: self.start] + self.replacement + self.original[self.end :]

    def line_of(self, offset: int) -> int:
        return self.original.count("\n", 0, offset) + 1

    @property
    def site(self) -> str:
        return f"{self.path}:{self.line_of(self.start)}"


@dataclass(frozen=True)
class Survey:
    """What a check does with the source unchanged."""

    check: Check
    seconds: float
    counts: dict[tuple[str, int], int]

    def reaches(self, mutant: Mutant) -> bool:
        """A dropped refusal ends at the line that refuses. A line that has no count may be run."""
        return self.counts.get((mutant.path, mutant.line_of(mutant.end)), 1) > 0


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "sites", nargs="*", metavar="SITE", help="src/DIRECTORY/FILE.c[:LINE] (default: all)"
    )
    parser.add_argument("--count", type=int, default=100, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=1, help="default: %(default)s")
    parser.add_argument("--jobs", type=int, default=CORES, help="default: one for each core")


def mutants_in(path: str, source: str) -> Iterator[Mutant]:
    skipped = [range(*match.span()) for match in NOT_CODE.finditer(source)]
    for kind, pattern, template in RULES:
        for match in re.finditer(pattern, source):
            if not any(match.start() in span for span in skipped):
                yield Mutant(kind, path, source, *match.span(), match.expand(template))


def survey(check: Check) -> Survey:
    start = time.monotonic()
    with profiled([check]) as profiles:
        return Survey(check, time.monotonic() - start, line_counts(profiles))


def first_to_fail(root: Path, surveys: Sequence[Survey]) -> str | None:
    """Builds no more than each check needs. Raises GateError if that cannot be built."""
    for surveyed in surveys:
        build = Build(surveyed.check.preset, root)
        build.make(*surveyed.check.goals)
        try:
            surveyed.check.run(build, {}, timeout=60 + 20 * surveyed.seconds)
        except GateError as error:
            return surveyed.check.name + (", which hung" if KILLED in str(error) else "")
    return None


def try_mutant(root: Path, mutant: Mutant, surveys: Sequence[Survey]) -> dict[str, object] | None:
    reaching = [surveyed for surveyed in surveys if surveyed.reaches(mutant)]
    (root / mutant.path).write_text(mutant.source)
    try:
        catcher = first_to_fail(root, reaching)
    except GateError:
        say(f"{mutant.site}: not counted, since it does not compile")
        return None
    finally:
        (root / mutant.path).write_text(mutant.original)
    line = mutant.source.split("\n")[mutant.line_of(mutant.start) - 1].strip()
    verdict = f"caught by {catcher}" if catcher else f"SURVIVED {len(reaching)} checks"
    say(f"{mutant.site}: {mutant.kind} {verdict}\n    {line}")
    return {"site": mutant.site, "kind": mutant.kind, "line": line, "caught_by": catcher}


def main(arguments: Namespace) -> bool:
    mutants = [
        mutant
        for path in sorted(ROOT.glob("src/*/*.c"))
        for mutant in mutants_in(str(path.relative_to(ROOT)), path.read_text())
        if not arguments.sites or {mutant.path, mutant.site} & set(arguments.sites)
    ]
    if not mutants:
        raise GateError(f"there is nothing to mutate at {' or '.join(arguments.sites)}")
    random.Random(arguments.seed).shuffle(mutants)
    say(f"{len(mutants)} sites. Finding which lines each check runs.")
    Build("coverage").make()
    # The corpora have the oracles, and so catch the most for their time.
    surveys = [
        surveyed
        for checks in (corpus_checks(), test_checks())
        for surveyed in sorted(in_parallel(survey, checks, arguments.jobs), key=lambda s: s.seconds)
    ]

    def check_unchanged(root: Path) -> None:
        if failure := first_to_fail(root, surveys):
            raise GateError(f"{failure} must pass before anything is mutated")

    tried = in_scratch_trees(
        lambda root, mutant: try_mutant(root, mutant, surveys),
        mutants[: arguments.count],
        arguments.jobs,
        prepare=check_unchanged,
    )
    results = [result for result in tried if result]
    (WORK / "mutants.json").write_text(json.dumps(results, indent=1))
    caught = sum(result["caught_by"] is not None for result in results)
    say(f"Caught {caught} of {len(results)}. Judge each survivor: some change no behaviour.")
    return caught == len(results)
