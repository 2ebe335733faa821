"""Measures how much of src/ the corpus reaches, alone and with the tests."""

import json
import math
import re
from dataclasses import dataclass
from pathlib import Path

from .harness import Harness, all_targets, inputs_of
from .process import GateError, check, in_parallel
from .tree import ROOT, Build, scratch_directory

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


def _table(build: Build, profiles: Path) -> Table:
    merged = profiles / "merged.profdata"
    check(["llvm-profdata-19", "merge", "-sparse", "-o", merged, *profiles.glob("*.profraw")])
    programs = [build.program("keel"), *build.directory.glob("bin/fuzz_*")]
    objects = [f"-object={path}" for path in [*programs, *build.directory.glob("python/**/*.so")]]
    output = check(["llvm-cov-19", "export", "-summary-only", f"-instr-profile={merged}", *objects])
    table = {}
    for file in json.loads(output[output.index("{") :])["data"][0]["files"]:
        # The build's paths are relative, so that they stay true in the compiler's cache.
        path = (build.directory / file["filename"]).resolve()
        if path.is_relative_to(ROOT / "src"):
            summary = file["summary"]
            row = {name: (summary[name]["covered"], summary[name]["count"]) for name in METRICS}
            table[str(path.relative_to(ROOT))] = row
    if not table:
        raise GateError("llvm-cov reported on no file in src/")
    return table


def measure() -> Coverage:
    build = Build("coverage")
    with scratch_directory() as profiles:
        env = {"LLVM_PROFILE_FILE": str(profiles / "%m.profraw")}
        in_parallel(
            lambda target: check([Harness(target, build).program, *inputs_of(target)], env=env),
            all_targets(),
        )
        corpus = _table(build, profiles)
        build.ctest(env=env)
        build.pytest("tests/cli", "tests/python", "tests/conformance", env=env)
        tests = _table(build, profiles)
    return Coverage({k: row for k, row in corpus.items() if not k.startswith("src/cli/")}, tests)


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
    return "; ".join(
        f"{name}: " + ", ".join(f"{value}% {METRICS[metric]}" for metric, value in values.items())
        for name, values in measured.items()
    )


def check_every_op_runs() -> str:
    with scratch_directory() as directory:
        tally = directory / "ops"
        program = Harness("ops", Build("coverage")).program
        check([program, *inputs_of("ops")], cwd=directory, env={"KEEL_OP_REPORT": str(tally)})
        accepted = dict(re.findall(r"^(\S+) (\d+) \d+$", tally.read_text(), re.MULTILINE))
    idle = [name for name, count in accepted.items() if count == "0"]
    if idle or not accepted:
        raise GateError(f"the corpus never runs these ops successfully: {', '.join(idle) or 'all'}")
    return f"all {len(accepted)} ops succeed at least once"
