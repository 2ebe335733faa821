"""Builds, replays, fuzzes, runs Valgrind and writes a report. Exits 0 only if all was clean."""

import json
import math
import platform
import re
import shlex
import shutil
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path

from . import coverage, faults
from .canaries import check_canaries
from .checks import test_checks
from .findings import Finding, announce
from .harness import (
    ALL_FREED,
    CORPUS,
    ONE_BLAS_THREAD,
    REGRESSIONS,
    VALGRIND,
    Harness,
    Progress,
    all_targets,
    corpora_of,
    grown_corpus,
    inputs_of,
    runs_under_valgrind,
)
from .process import CORES, GateError, check, in_parallel, run, say
from .record import Record, Step
from .report import render
from .tree import ROOT, WORK, Build, scratch_directory, shown

REPORT = WORK / "audit"
SECONDS = 20
RELEASE_MINUTES = 30
TOOLS = ["cc", "clang-19", "llvm-cov-19", "valgrind", "cmake", sys.executable]
LIBRARIES = ["openblas", "libzip", "zlib", "libdeflate", "yajl"]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--seconds",
        type=int,
        help=f"of fuzzing for each target (default: {SECONDS}; "
        f"with --release, its share of {RELEASE_MINUTES} minutes)",
    )
    parser.add_argument(
        "--release",
        action="store_true",
        help="add the planted faults and the full failure sweep, and fuzz each target on all cores",
    )
    parser.add_argument("--fail-fast", action="store_true", help="stop at the first failed step")
    parser.add_argument(
        "--record-coverage", action="store_true", help="make today's coverage the recorded floor"
    )


def sanitized_harnesses() -> list[Harness]:
    everything = [Harness(target, Build("fuzz")) for target in all_targets()]
    return [Harness("ops", Build("fuzz-vector")), *everything]


def fuzz_for(harness: Harness, seconds: int) -> Progress:
    """libFuzzer counts the time spent loading the corpus, which may be all of a short run."""
    corpora = [grown_corpus(harness.target), *corpora_of(harness.target)]
    progress = harness.fuzz(corpora, seconds)
    if not progress.finding and progress.seconds - progress.loading_seconds < seconds / 2:
        progress = harness.fuzz(corpora, seconds + 1.5 * progress.loading_seconds)
    return progress


class Audit:
    """Each step returns a line for the report, or raises GateError."""

    def __init__(self, arguments: Namespace, record: Record) -> None:
        self.release: bool = arguments.release
        self.record_coverage: bool = arguments.record_coverage
        self.seconds: int | None = arguments.seconds
        self.record = record

    def steps(self) -> dict[str, Callable[[], str]]:
        """The quick ones come first."""
        return {
            "Build": self.build,
            "Planted faults apply": lambda: f"{len(faults.all_patches())} patches",
            "Canaries": check_canaries,
            "Every op in the corpus": coverage.check_every_op_runs,
            "Thread pool under TSan": lambda: Build("tsan").ctest("-R", "parallel_test"),
            "Corpora under ASan and UBSan": lambda: self.replay(sanitized_harnesses()),
            "Tests under ASan and UBSan": self.tests,
            "An embedder's faulty op": self.embedder,
            "Coverage": self.measure_coverage,
            "Regression scripts under Valgrind": self.regressions,
            "Corpora under Valgrind": self.valgrind,
            "Injected failures": self.inject,
            **({"Planted faults are found": self.planted_faults} if self.release else {}),
            "Fuzzing": self.fuzz,
        }

    def expect_none(self, results: Iterable[Finding | None]) -> None:
        findings = [finding for finding in results if finding]
        self.record.findings += findings
        if findings:
            raise GateError("\n".join(sorted({f"{f.target}: {f.cause}" for f in findings})))

    def build(self) -> str:
        for tool in TOOLS:
            self.record.tools[Path(tool).name] = check([tool, "--version"]).splitlines()[0].strip()
        for library in LIBRARIES:
            self.record.tools[library] = check(["pkg-config", "--modversion", library]).strip()
        goals = {
            "fuzz": [],
            "release": [],
            "fuzz-vector": ["fuzz_ops", "fuzz_canary"],
            "tsan": ["parallel_test", "fuzz_canary"],
            "coverage": [],
        }
        for preset, targets in goals.items():
            say(f"  {preset}")
            Build(preset).make(*targets)
        return ", ".join(goals)

    def replay(self, harnesses: Sequence[Harness]) -> str:
        shares = [(h, inputs_of(h.target)[i::CORES]) for h in harnesses for i in range(CORES)]
        shares = [(harness, inputs) for harness, inputs in shares if inputs]
        self.expect_none(in_parallel(lambda share: share[0].replay(share[1]), shares))
        return f"{sum(len(inputs) for _, inputs in shares):,} inputs"

    def tests(self) -> str:
        build = Build("fuzz")
        summary = build.ctest()
        files = [piece for piece in test_checks() if piece.name.startswith("tests/cli/")]
        in_parallel(lambda piece: piece.run(build, {}), files)
        return f"{summary}, and {len(files)} files of tests of the command line"

    def valgrind(self) -> str:
        targets = filter(runs_under_valgrind, all_targets())
        return f"{self.replay([Harness(t, Build('release')) for t in targets])}: {ALL_FREED}"

    def regressions(self) -> str:
        """A harness carries on after a failed `assert`. `keel run` does not."""

        def run_script(script: Path) -> None:
            with scratch_directory() as directory:
                keel = Build("release").program("keel")
                if ALL_FREED not in check([*VALGRIND, keel, "run", script], cwd=directory):
                    raise GateError(f"Valgrind did not find all blocks freed after {shown(script)}")

        scripts = in_parallel(run_script, REGRESSIONS.glob("*.py"))
        if not scripts:
            raise GateError("corpus/regressions/ has no scripts")
        return f"{len(scripts)} scripts: {ALL_FREED}"

    def fuzz(self) -> str:
        harnesses = sanitized_harnesses()
        share = math.ceil(RELEASE_MINUTES * 60 / len(harnesses))
        seconds = self.seconds or (share if self.release else SECONDS)
        turns = [harness for harness in harnesses for _ in range(CORES if self.release else 1)]
        runs = in_parallel(lambda harness: fuzz_for(harness, seconds), turns)
        self.record.fuzzing = runs
        self.expect_none(progress.finding for progress in runs)
        return f"{sum(progress.executions for progress in runs):,} executions in {len(runs)} runs"

    def inject(self) -> str:
        scripts = [*REGRESSIONS.glob("*.py"), *ROOT.glob("tests/scripts/*.py")]
        if self.release:
            scripts += (CORPUS / "ops").iterdir()
        program = Build("fuzz").program("sweep_failures")
        in_parallel(lambda script: check([program, script], env=ONE_BLAS_THREAD), sorted(scripts))
        return f"every allocation and I/O call of {len(scripts)} scripts, once and persistently"

    def embedder(self) -> str:
        """Does what docs/fuzzing.md tells an embedder to do, with a source outside the tree."""
        harness = Harness("ops", Build("fuzz"), program_name="fuzz_own_ops")
        with scratch_directory() as directory:
            source = shutil.copy(ROOT / "tests/embedder/faulty_op.c", directory)
            try:
                harness.build.configure(f"-DKEEL_OWN_OPS={source}")
                harness.build.make(harness.name)
            finally:
                harness.build.configure("-DKEEL_OWN_OPS=")
            progress = harness.fuzz([directory / "corpus"], 120, seed=1, findings=directory)
        if not progress.finding or not re.search("ORACLE: .*cube", progress.finding.report):
            raise GateError("the wrong gradient in tests/embedder/faulty_op.c was not found")
        return f"found after {progress.executions:,} executions"

    def measure_coverage(self) -> str:
        self.record.coverage = coverage.measure()
        if self.record_coverage:
            coverage.record_floor(self.record.coverage)
        return coverage.check_floor(self.record.coverage)

    def planted_faults(self) -> str:
        trials = faults.measure(faults.all_patches(), faults.SEEDS, faults.LIMIT_SECONDS, CORES)
        self.record.planted_faults = trials
        if not all(trial.cause for trial in trials):
            raise GateError(faults.summary(trials))
        return faults.summary(trials)


def new_record() -> Record:
    commit = run(["git", "rev-parse", "HEAD"], cwd=ROOT)
    changes = run(["git", "status", "--porcelain"], cwd=ROOT)
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return Record(
        command=shlex.join(["ci/audit", *sys.argv[2:]]),
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        commit=commit.output.strip() if commit.status == 0 else None,
        tree_clean=changes.status == 0 and not changes.output,
        machine=f"{models[0] if models else platform.machine()}, {CORES} cores",
    )


def perform(step: Step, action: Callable[[], str]) -> None:
    say(f"== {step.name}")
    start = time.monotonic()
    try:
        step.detail, step.result = action(), "passed"
    except (GateError, OSError) as error:
        step.detail, step.result = str(error), "failed"
    step.seconds = round(time.monotonic() - start, 1)
    say(f"  {step.result} in {step.seconds} s: {step.detail}")


def main(arguments: Namespace) -> bool:
    record = new_record()
    actions = Audit(arguments, record).steps()
    record.steps = [Step(name) for name in actions]
    try:
        for step in record.steps:
            perform(step, actions[step.name])
            # Without a build, later steps would judge stale programs.
            if step.result == "failed" and (arguments.fail_fast or step is record.steps[0]):
                break
    finally:
        REPORT.mkdir(parents=True, exist_ok=True)
        (REPORT / "report.json").write_text(json.dumps(record.as_json(), indent=1) + "\n")
        (REPORT / "report.html").write_text(render(record), encoding="utf-8")
    announce(record.findings)
    say(f"\nReport: {shown(REPORT / 'report.html')} and report.json")
    unclean = [f"{step.name} ({step.result})" for step in record.steps if step.result != "passed"]
    say(f"Audit FAILED: {', '.join(unclean)}" if unclean else "Audit passed: all steps were clean")
    return record.passed
