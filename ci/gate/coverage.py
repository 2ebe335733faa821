"""Measures how much of src/ the corpus reaches, alone and with the tests."""

import json
import linecache
import math
import re
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .checks import Check, corpus_checks, test_checks
from .harness import Harness, inputs_of
from .process import GateError, check, in_parallel, say
from .tree import ROOT, Build, scratch_directory, shown

BUILD = Build("coverage")
FLOOR = ROOT / "ci/coverage-floor.json"
METRICS = {"lines": "lines", "branches": "branches", "mcdc": "MC/DC"}

# For each file and metric, how many were covered and how many there are.
Table = dict[str, dict[str, tuple[int, int]]]


@dataclass(frozen=True)
class Coverage:
    corpus: Table  # without the command line, which no harness runs
    tests: Table  # the corpus and the tests together

    def percentages(self) -> dict[str, dict[str, float]]:
        return {
            name: {metric: percent(*total(table, metric)) for metric in METRICS}
            for name, table in vars(self).items()
        }


def percent(covered: int, count: int) -> float:
    return math.floor(1000 * covered / count) / 10 if count else 100.0


def total(table: Table, metric: str) -> tuple[int, int]:
    counts = [row[metric] for row in table.values()]
    return sum(covered for covered, _ in counts), sum(count for _, count in counts)


@contextmanager
def profiled(checks: Sequence[Check], *earlier: Path) -> Iterator[Path]:
    """The profile of the checks, added to any earlier ones."""
    with scratch_directory() as directory:
        env = {"LLVM_PROFILE_FILE": str(directory / "%m.profraw")}
        in_parallel(lambda piece: piece.run(BUILD, env), checks)
        (directory / "empty.profraw").touch()  # a file of tests may all be skipped
        merged = directory / "merged.profdata"
        check(["llvm-profdata-19", "merge", "-o", merged, *earlier, *directory.glob("*.profraw")])
        yield merged


def _export(profile: Path, *options: str) -> str:
    programs = [BUILD.program("keel"), *BUILD.directory.glob("python/**/*.so")]
    objects = [f"-object={path}" for path in [*programs, *BUILD.directory.glob("bin/fuzz_*")]]
    return check(["llvm-cov-19", "export", *options, f"-instr-profile={profile}", *objects])


def _source_named(name: str) -> str:
    """The build's paths are relative, so that they stay true in the compiler's cache."""
    return shown((BUILD.directory / name).resolve())


def _table(profile: Path) -> Table:
    output = _export(profile, "-summary-only")
    table = {}
    for file in json.loads(output[output.index("{") :])["data"][0]["files"]:
        if (path := _source_named(file["filename"])).startswith("src/"):
            summary = file["summary"]
            table[path] = {key: (summary[key]["covered"], summary[key]["count"]) for key in METRICS}
    if not table:
        raise GateError("llvm-cov reported on no file in src/")
    return table


def _lcov(profile: Path, pattern: str, *options: str) -> Iterator[tuple[str, re.Match[str]]]:
    for record in _export(profile, "-format=lcov", "-skip-functions", *options).split("SF:")[1:]:
        path = _source_named(record.partition("\n")[0])
        yield from ((path, match) for match in re.finditer(pattern, record))


def line_counts(profile: Path) -> dict[tuple[str, int], int]:
    lines = _lcov(profile, r"\nDA:(\d+),(\d+)", "-skip-branches")
    return {(path, int(match[1])): int(match[2]) for path, match in lines}


def show_missed_branches(profile: Path, prefixes: tuple[str, ...]) -> None:
    branches = _lcov(profile, r"\nBRDA:(\d+),\d+,\d+,[-0](?=\n)")
    missed = Counter((path, int(match[1])) for path, match in branches if path.startswith(prefixes))
    for (path, line), count in sorted(missed.items()):
        say(f"{path}:{line}: {count}: {linecache.getline(str(ROOT / path), line).strip()}")


def _without_cli(table: Table) -> Table:
    return {path: row for path, row in table.items() if not path.startswith("src/cli/")}


def measure() -> Coverage:
    with profiled(corpus_checks()) as corpus, profiled(test_checks(), corpus) as tests:
        return Coverage(_without_cli(_table(corpus)), _table(tests))


def summary(table: Table) -> str:
    return ", ".join(f"{percent(*total(table, key))}% {name}" for key, name in METRICS.items())


def record_floor(coverage: Coverage) -> None:
    """Rounds down, with room for the branches that depend on the processor and the file system."""
    floor = {
        name: {metric: math.floor(value - 0.5) for metric, value in values.items()}
        for name, values in coverage.percentages().items()
    }
    FLOOR.write_text(json.dumps(floor, indent=2) + "\n")


def check_floor(coverage: Coverage) -> str:
    measured = coverage.percentages()
    falls = [
        f"{name}: {METRICS[metric]} {measured[name][metric]}% is below the recorded {least}%"
        for name, floor in json.loads(FLOOR.read_text()).items()
        for metric, least in floor.items()
        if measured[name][metric] < least
    ]
    if falls:
        raise GateError("; ".join(falls))
    return f"corpus: {summary(coverage.corpus)}; with tests: {summary(coverage.tests)}"


def check_every_op_runs() -> str:
    with scratch_directory() as directory:
        tally = directory / "ops"
        program = Harness("ops", BUILD).program
        check([program, *inputs_of("ops")], cwd=directory, env={"KEEL_OP_REPORT": str(tally)})
        accepted = dict(re.findall(r"^(\S+) (\d+) \d+$", tally.read_text(), re.MULTILINE))
    idle = [name for name, count in accepted.items() if count == "0"]
    if idle or not accepted:
        raise GateError(f"the corpus never runs these ops successfully: {', '.join(idle) or 'all'}")
    return f"all {len(accepted)} ops succeed at least once"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help="list the missed branches here, as in src/core"
    )
    parser.add_argument("--corpus", action="store_true", help="leave out the tests")


def main(arguments: Namespace) -> bool:
    BUILD.make()
    with profiled(corpus_checks() + ([] if arguments.corpus else test_checks())) as profile:
        show_missed_branches(profile, tuple(arguments.paths))
        say(summary(_without_cli(_table(profile)) if arguments.corpus else _table(profile)))
    return True
