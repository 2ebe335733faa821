"""Breaks the library at random sites and counts how many breaks the corpus and tests catch."""

import json
import random
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .harness import Harness, all_targets, inputs_of
from .process import GateError, in_parallel, say
from .tree import ROOT, WORK, Build, scratch_build

TARGET_PERCENT = 95

# Each kind of mutant: what it looks for, and what it puts there.
SHIFTED = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}
RULES = [
    (
        "check",
        r"if \(([^;{}]*)\) \{(?=\s*(?:return|\w+ =) \w*(?:fail|refuse))",
        r"if (0 && (\1)) {",
    ),
    ("check", r"\bTRY\((?=\w*(?:check|require|valid))", r"(void)!("),
    ("release", r"(?<=    )(?=\w*(?:release|destroy|close)\w*\([^;{}]*\);)", r"if (0) "),
    ("retain", r"(?<=[ (])(?<!status )(?<!void )\w+_retain(?=\([^,()]*\)[;,)])", r""),
    *(("bound", f" {old} ", f" {new} ") for old, new in SHIFTED.items()),
]
NOT_CODE = re.compile(r'/\*.*?\*/|"(?:\\.|[^"\\\n])*"|\bassert\([^;]*;', re.DOTALL)


@dataclass(frozen=True)
class Mutant:
    kind: str
    path: Path  # relative to the root
    start: int
    end: int
    replacement: str

    def apply(self, source: str) -> str:
        return source[: self.start] + self.replacement + source[self.end :]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--count", type=int, default=100, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=1, help="default: %(default)s")


def mutants_in(path: Path, source: str) -> Iterator[Mutant]:
    skipped = [range(*match.span()) for match in NOT_CODE.finditer(source)]
    for kind, pattern, template in RULES:
        for match in re.finditer(pattern, source):
            if not any(match.start() in span for span in skipped):
                yield Mutant(kind, path, *match.span(), match.expand(template))


def caught_by(build: Build) -> str | None:
    """What fails first, the cheapest check first."""
    harnesses = [Harness(target, build) for target in all_targets()]
    if any(in_parallel(lambda harness: harness.report_on(inputs_of(harness.target)), harnesses)):
        return "corpus"
    try:
        build.make()
        build.ctest("--stop-on-failure")
        build.pytest("-x", "tests/cli")
    except GateError:
        return "tests"
    return None


def main(arguments: Namespace) -> bool:
    sources = sorted(ROOT.glob("src/*/*.c"))
    mutants = [m for path in sources for m in mutants_in(path.relative_to(ROOT), path.read_text())]
    random.Random(arguments.seed).shuffle(mutants)
    say(f"{len(mutants)} sites. Checking the unchanged source first.")
    results: list[dict[str, str | None]] = []
    with scratch_build("fuzz") as build:
        build.make()
        if failure := caught_by(build):
            raise GateError(f"the {failure} must pass before anything is mutated")
        for mutant in mutants:
            if len(results) == arguments.count:
                break
            file = build.root / mutant.path
            source = file.read_text()
            file.write_text(mutant.apply(source))
            try:
                build.make("keel", *(f"fuzz_{target}" for target in all_targets()))
            except GateError:
                continue  # a mutant that does not compile counts for nothing
            else:
                catcher = caught_by(build)
            finally:
                file.write_text(source)
            line = source.count("\n", 0, mutant.start)
            site, text = f"{mutant.path}:{line + 1}", mutant.apply(source).split("\n")[line].strip()
            say(f"{catcher or 'SURVIVED':8} {mutant.kind:7} {site}: {text}")
            results.append({"site": site, "kind": mutant.kind, "line": text, "caught_by": catcher})
            (WORK / "mutants.json").write_text(json.dumps(results, indent=1))
    caught = sum(result["caught_by"] is not None for result in results)
    say(f"Caught {caught} of {len(results)}. Judge each survivor: some change no behaviour.")
    return caught * 100 >= TARGET_PERCENT * len(results)
