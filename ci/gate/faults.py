"""Plants each fault in fuzz/faults/ in a scratch copy and times its detection."""

import json
import re
import shutil
import statistics
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from .harness import CORPUS, FINDINGS, Harness, target_named
from .process import CORES, GateError, check, run, say
from .tree import ROOT, WORK, Build, in_scratch_trees, scratch_directory, shown

PATCH = ["patch", "--strip=1", "--fuzz=0", "--force", "--no-backup-if-mismatch"]
SEEDS = 3
LIMIT_SECONDS = 120


@dataclass(frozen=True)
class Trial:
    fault: str
    target: str
    seed: int
    seconds: float
    executions: int
    cause: str | None  # None if the fault survived


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="part of a patch's name")
    parser.add_argument("--founding", action="store_true", help="only the three founding faults")
    parser.add_argument("--check", action="store_true", help="only see that every patch applies")
    parser.add_argument("--seeds", type=int, default=SEEDS, help="default: %(default)s")
    parser.add_argument(
        "--seconds", type=int, default=LIMIT_SECONDS, help="for each trial (default: %(default)s)"
    )
    parser.add_argument("--jobs", type=int, default=CORES, help="default: one for each core")


def all_patches() -> list[Path]:
    """Every planted fault, once it is seen that they all still apply."""
    patches = sorted(ROOT.glob("fuzz/faults/*.patch"))
    stale = [p.name for p in patches if run([*PATCH, "--dry-run", "-i", p], cwd=ROOT).status != 0]
    if stale:
        raise GateError(f"these patches in fuzz/faults/ no longer apply: {', '.join(stale)}")
    return patches


@contextmanager
def applied(patch: Path, root: Path) -> Iterator[None]:
    """Restores from copies: a patch with little context may not reverse in the same place."""
    files = re.findall(r"^\+\+\+ b/(\S+)", patch.read_text(), re.MULTILINE)
    originals = {root / file: (root / file).read_bytes() for file in files}
    check([*PATCH, "-i", patch], cwd=root)
    yield
    for path, text in originals.items():
        path.write_bytes(text)


def target_of(patch: Path) -> str:
    header = re.search(r"^Target: (\w+)$", patch.read_text(), re.MULTILINE)
    if not header:
        raise GateError(f"{patch.name} has no `Target:` line")
    return target_named(header[1])


def trial(fault: str, harness: Harness, seconds: int, seed: int) -> Trial:
    with scratch_directory() as directory:
        corpus = directory / "corpus"
        corpus.mkdir()
        for ordinary in (CORPUS / harness.target).glob("seed-*"):
            shutil.copy(ordinary, corpus)
        progress = harness.fuzz([corpus], seconds, seed=seed, findings=directory)
        found = progress.finding
        if found and not found.input:
            raise GateError(f"with {fault}, no input was saved:\n{found.excerpt}")
        if found and found.input and Harness(harness.target, Build("fuzz")).replay([found.input]):
            FINDINGS.mkdir(exist_ok=True)
            kept = shown(Path(shutil.copy(found.input, FINDINGS)))
            say(f"Not counted, since it fails without the patch too: ci/reproduce {kept}")
            found = None
    cause = found.cause if found else None
    return Trial(fault, harness.target, seed, progress.seconds, progress.executions, cause)


def trials_of(root: Path, patch: Path, seeds: int, seconds: int) -> list[Trial]:
    harness = Harness(target_of(patch), Build("fuzz", root))
    with applied(patch, root):
        harness.build.make(harness.name)
    trials = [trial(patch.stem, harness, seconds, seed) for seed in range(1, seeds + 1)]
    times = " ".join(f"{t.seconds:6.1f} s" if t.cause else "SURVIVED" for t in trials)
    say(f"{patch.stem:40} {times}  {'; '.join(sorted({t.cause for t in trials if t.cause}))}")
    return trials


def measure(patches: Sequence[Path], seeds: int, seconds: int, jobs: int) -> list[Trial]:
    Build("fuzz").make(*{f"fuzz_{target_of(patch)}" for patch in patches})
    results = in_scratch_trees(partial(trials_of, seeds=seeds, seconds=seconds), patches, jobs)
    return [trial for trials in results for trial in trials]


def summary(trials: Sequence[Trial]) -> str:
    times = [t.seconds for t in trials]
    found = sum(t.cause is not None for t in trials)
    return (
        f"{len({t.fault for t in trials})} faults, found in {found} of {len(trials)} trials; "
        f"median {statistics.median(times):.1f} s, worst {max(times):.1f} s"
    )


def main(arguments: Namespace) -> bool:
    patches = all_patches()
    say(f"All {len(patches)} patches apply")
    if arguments.check:
        return True
    names = ["founding-"] if arguments.founding else arguments.names or [""]
    chosen = [patch for patch in patches if any(name in patch.name for name in names)]
    if not chosen:
        raise GateError(f"no patch in fuzz/faults/ is named like {' or '.join(names)}")
    trials = measure(chosen, arguments.seeds, arguments.seconds, arguments.jobs)
    (WORK / "faults.json").write_text(json.dumps([asdict(t) for t in trials], indent=1))
    say(summary(trials))
    return all(t.cause for t in trials)
