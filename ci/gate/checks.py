"""The corpora and the tests, in pieces that can each be built and run alone."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from .harness import ONE_BLAS_THREAD, Harness, all_targets, inputs_of
from .process import Command, check
from .tree import ROOT, WORK, Build, shown


@dataclass(frozen=True)
class Check:
    name: str
    preset: str  # the strictest build that can run it
    goals: tuple[str, ...]  # what must be built first
    command: Callable[[Build], Command]

    def run(self, build: Build, env: Mapping[str, str], timeout: float = 3600) -> None:
        paths = {"KEEL": str(build.program("keel")), "PYTHONPATH": str(build.directory / "python")}
        check(
            self.command(build),
            cwd=build.root,
            env={**ONE_BLAS_THREAD, **paths, **env},
            timeout=timeout,
        )


def corpus_checks() -> list[Check]:
    def replay(target: str) -> Check:
        def command(build: Build) -> Command:
            return Harness(target, build).replay_command(inputs_of(target))

        return Check(f"corpus/{target}", "fuzz", (f"fuzz_{target}",), command)

    return [replay(target) for target in all_targets()]


def test_checks() -> list[Check]:
    def ctest(name: str, pattern: str, goal: str) -> Check:
        command = ["ctest", "--output-on-failure", "--no-tests=error", "-R", pattern, "--test-dir"]
        return Check(name, "fuzz", (goal,), lambda build: [*command, build.directory])

    def pytest(name: str) -> Check:
        command: Command = [WORK / "venv/bin/python", "-m", "pytest", "-qx", name]
        if name.startswith("tests/cli/"):
            return Check(name, "fuzz", ("keel",), lambda _: command)
        # An ordinary interpreter cannot load a sanitized module.
        return Check(name, "release", ("keel", "keel_stubs"), lambda _: command)

    suites = [ROOT.glob(f"tests/{suite}/test_*.py") for suite in ("cli", "python", "conformance")]
    # The README's example links the installable library, which the coverage build lacks.
    files = sorted(shown(path) for suite in suites for path in suite if path.stem != "test_readme")
    units = sorted(ROOT.glob("tests/unit/*_test.c"))
    return [
        *map(pytest, files),
        *(ctest(shown(path), f"^unit/{path.stem}$", path.stem) for path in units),
        ctest("the test scripts", r"\.py$", "keel"),
    ]
