"""Fuzzes on all cores for a set time, groups the findings and minimises the corpus."""

import itertools
import re
import shutil
import threading
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from .findings import announce, by_cause
from .harness import (
    CORPUS,
    LIMITS,
    ONE_BLAS_THREAD,
    Harness,
    Progress,
    all_targets,
    corpora_of,
    grown_corpus,
    options_of,
    target_named,
)
from .process import CORES, check, in_parallel, interrupted, say
from .tree import Build, scratch_directory, shown

TURN_SECONDS = 120  # how long one process runs before the next target has its turn
STATUS_SECONDS = 10


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("targets", nargs="*", metavar="TARGET", help="default: all")
    parser.add_argument("--seconds", type=int, default=600, help="in all (default: 600)")
    parser.add_argument("--jobs", type=int, default=CORES, help="default: one for each core")
    parser.add_argument(
        "--update-corpus", action="store_true", help="afterwards, minimise all into corpus/"
    )


def minimise(harness: Harness, destination: Path, others: Sequence[Path], *options: str) -> None:
    """Leaves in `destination` a small set of inputs that covers what it and the others cover."""
    destination.mkdir(parents=True, exist_ok=True)
    # libFuzzer names its files by their hash. Any other name was given by a person, and stays.
    generated = {path for path in destination.iterdir() if re.fullmatch("[0-9a-f]{40}", path.stem)}
    with scratch_directory() as scratch:
        kept = scratch / "kept"
        kept.mkdir()
        for path in set(destination.iterdir()) - generated:
            shutil.copy(path, kept)
        merge = ["-set_cover_merge=1", *LIMITS, *options_of(harness.target), *options]
        check(
            [harness.program, *merge, kept, destination, *others], cwd=scratch, env=ONE_BLAS_THREAD
        )
        # Adding before removing means that an interrupt loses nothing.
        shutil.copytree(kept, destination, dirs_exist_ok=True)
        for path in generated:
            if not (kept / path.name).exists():
                path.unlink()
    say(f"{shown(destination)}/ holds {len(list(destination.iterdir()))} inputs")


def status(runs: Sequence[Progress]) -> str:
    parts = []
    for target in sorted({run.target for run in runs}):
        own = [run for run in runs if run.target == target]
        edges = max((run.edges[-1][1] for run in own if run.edges), default=0)
        parts.append(f"{target} {sum(run.executions for run in own):,} runs, {edges:,} edges")
    causes = by_cause(run.finding for run in runs if run.finding)
    return "; ".join([*parts, f"{len(causes)} distinct findings"])


def campaign(harnesses: Sequence[Harness], seconds: int, jobs: int) -> list[Progress]:
    """Gives the harnesses equal turns until the time is up or an interrupt comes."""
    start = time.monotonic()
    rounds = max(1, round(seconds * jobs / len(harnesses) / TURN_SECONDS))
    turn = seconds * jobs / len(harnesses) / rounds
    turns = itertools.cycle(harnesses)
    runs: list[Progress] = []
    finished = threading.Event()

    def work(_: int) -> None:
        while (left := start + seconds - time.monotonic()) >= 1:
            harness = next(turns)
            progress = Progress(harness.target, harness.build.preset)
            runs.append(progress)
            corpora = [grown_corpus(harness.target), *corpora_of(harness.target)]
            if finding := harness.fuzz(corpora, min(turn, left), progress=progress).finding:
                say(f"found in {harness.target}: {finding.cause}")

    def show_status() -> None:
        while not finished.wait(STATUS_SECONDS):
            say(f"{time.monotonic() - start:5.0f} s  {status(runs)}")

    threading.Thread(target=show_status).start()
    try:
        in_parallel(work, range(jobs), jobs)
    except KeyboardInterrupt:
        say("Interrupted. Keeping what was found; interrupt again to skip the minimising.")
        interrupted.clear()
    finally:
        finished.set()
    return runs


def main(arguments: Namespace) -> bool:
    build = Build("fuzz")
    targets = [target_named(name) for name in arguments.targets] or all_targets()
    harnesses = [Harness(target, build) for target in targets]
    say("Building")
    build.make(*(harness.name for harness in harnesses))

    runs = campaign(harnesses, arguments.seconds, arguments.jobs)
    findings = [run.finding for run in runs if run.finding]
    announce(findings)
    say(status(runs))

    def tidy(harness: Harness) -> None:
        grown = grown_corpus(harness.target)
        minimise(harness, grown, [])
        if arguments.update_corpus:
            # Edges without their hit counts keep the corpus small enough for Valgrind.
            minimise(harness, CORPUS / harness.target, [grown], "-use_counters=0")

    in_parallel(tidy, harnesses, arguments.jobs)
    return not findings
