"""Replays one input under the sanitizers and Valgrind, and shrinks it."""

import re
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

from .findings import Finding
from .harness import (
    FINDINGS,
    REGRESSIONS,
    SCRIPT_TARGETS,
    Harness,
    all_targets,
    runs_under_valgrind,
    target_named,
)
from .process import GateError, say
from .tree import Build, scratch_directory, shown

TOOLS = {"fuzz": "ASan and UBSan", "fuzz-vector": "ASan with vector loops", "release": "Valgrind"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", type=Path)
    parser.add_argument("--target", help="default: told from the path, or else every target")
    parser.add_argument("--seconds", type=int, default=60, help="for shrinking (default: 60)")
    parser.add_argument("--save", metavar="NAME", help="file the result in corpus/regressions/")


def targets_for(path: Path) -> list[str]:
    """The harnesses that a file's place or name points to."""
    hints = (path.name.split("-")[0].removeprefix("fuzz_"), path.suffix[1:], path.parent.name)
    for hint in hints:
        if hint in all_targets():
            return [hint]
    return list(SCRIPT_TARGETS) if path.suffix.lower() == ".py" else all_targets()


def harnesses_for(target: str) -> list[Harness]:
    presets = list(TOOLS) if runs_under_valgrind(target) else ["fuzz"]
    return [Harness(target, Build(preset)) for preset in presets]


def shrink(pieces: list[bytes], fails: Callable[[bytes], bool], seconds: float) -> bytes:
    """Drops runs of pieces, long ones first, for as long as what remains still fails."""
    deadline = time.monotonic() + seconds
    length = max(1, len(pieces) // 2)
    while True:
        before = len(pieces)
        # From the end, since a later line may need an earlier one, but never the reverse.
        for start in reversed(range(0, len(pieces), length)):
            if time.monotonic() > deadline:
                return b"".join(pieces)
            rest = pieces[:start] + pieces[start + length :]
            if fails(b"".join(rest)):
                pieces = rest
        if length == 1 and len(pieces) == before:
            return b"".join(pieces)
        length = max(1, length // 2)


def is_script(target: str, data: bytes) -> bool:
    return target in SCRIPT_TARGETS and b"\0" not in data


def shrink_finding(harness: Harness, finding: Finding, data: bytes, seconds: float) -> bytes:
    lines = is_script(harness.target, data)
    pieces = data.splitlines(keepends=True) if lines else [bytes([byte]) for byte in data]
    with scratch_directory() as directory:

        def fails(candidate: bytes) -> bool:
            (directory / "input").write_bytes(candidate)
            again = harness.replay([directory / "input"])
            return again is not None and again.cause == finding.cause

        return shrink(pieces, fails, seconds)


def regression_path(name: str, target: str) -> Path:
    if not re.fullmatch(r"\w[\w-]*", name):
        raise GateError(f"a regression's name has letters, digits, _ and - only, unlike {name!r}")
    path = REGRESSIONS / f"{name}.{'py' if target == 'ops' else target}"
    if path.exists():
        raise GateError(f"{shown(path)} exists already")
    return path


def main(arguments: Namespace) -> bool:
    path = arguments.file.resolve()
    data = path.read_bytes()
    targets = [target_named(arguments.target)] if arguments.target else targets_for(path)
    saved = {name: regression_path(arguments.save, name) for name in targets if arguments.save}

    failures = []
    for harness in (harness for target in targets for harness in harnesses_for(target)):
        harness.build.make(harness.name)
        finding = harness.replay([path])
        result = finding.cause if finding else "clean"
        say(f"{harness.name} under {TOOLS[harness.build.preset]}: {result}")
        if finding:
            failures.append((harness, finding))

    target = targets[0]
    if failures:
        harness, finding = failures[0]
        target = harness.target
        say(f"\n{finding.excerpt}\n\nShrinking {len(data)} bytes")
        data = shrink_finding(harness, finding, data, arguments.seconds)
        small = FINDINGS / f"{harness.name}-shrunk-{path.name[-40:]}"
        small.parent.mkdir(parents=True, exist_ok=True)
        small.write_bytes(data)
        say(f"{len(data)} bytes give the same report: {shown(small)}\n")
        say(data.decode(errors="backslashreplace") if is_script(target, data) else data.hex(" "))
    if saved:
        saved[target].write_bytes(data)
        say(f"Filed as {shown(saved[target])}")
        if target == "ops":
            say(
                "It is a test now: assert the right values, and mark refused lines with `# raises`."
            )
    return not failures
