"""A copy of the repository, and its builds."""

import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .process import CORES, GateError, check, run

ROOT = Path(__file__).resolve().parents[2]
WORK = ROOT / "build"

# The presets whose builds include the Python module and its harness.
WITH_PYTHON = ("release", "fuzz", "coverage")


@dataclass(frozen=True)
class Build:
    preset: str
    root: Path = ROOT

    @property
    def directory(self) -> Path:
        return self.root / "build" / self.preset

    def program(self, name: str) -> Path:
        return self.directory / "bin" / name

    def configure(self, *options: str) -> None:
        if self.preset in WITH_PYTHON:
            options += ("-DKEEL_PYTHON=ON", f"-DPython_EXECUTABLE={sys.executable}")
        check(["cmake", "--preset", self.preset, *options], cwd=self.root)

    def make(self, *targets: str) -> None:
        """Builds the targets, or everything."""
        self.configure()
        check(
            ["cmake", "--build", self.directory, f"-j{CORES}", "--target", *(targets or ["all"])],
            env={"CCACHE_BASEDIR": str(self.root)},
        )

    def ctest(self, *options: str, env: Mapping[str, str] | None = None) -> str:
        """Runs the C tests and scripts, and returns CTest's summary."""
        command = ["ctest", f"-j{CORES}", "--output-on-failure", "--no-tests=error", *options]
        outcome = run(command, cwd=self.directory, env=env)
        if outcome.status != 0:
            raise GateError(
                re.sub(r"(?m)^( +Start +\d+: .*|.* Passed +\S+ sec)\n", "", outcome.output)
            )
        return next(line for line in outcome.output.splitlines() if "tests passed" in line)

    def pytest(self, *directories: str, env: Mapping[str, str] | None = None) -> str:
        paths = {"KEEL": str(self.program("keel")), "PYTHONPATH": str(self.directory / "python")}
        # The README's example links the installable library, which only the release build has.
        options = ["-q", "--ignore=tests/cli/test_readme.py"]
        output = check(
            [WORK / "venv/bin/python", "-m", "pytest", *options, *directories],
            cwd=self.root,
            env={**paths, **(env or {})},
        )
        return output.splitlines()[-1]


@contextmanager
def scratch_directory() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="keel-") as directory:
        yield Path(directory).resolve()


@contextmanager
def scratch_build(preset: str) -> Iterator[Build]:
    """An unbuilt copy of the working tree, in which the source may be damaged."""
    with scratch_directory() as directory:
        outputs = shutil.ignore_patterns("build", "dist", ".git", ".venv", ".*_cache")
        yield Build(preset, shutil.copytree(ROOT, directory / "keel", ignore=outputs))


def shown(path: Path) -> str:
    """A path as it is typed at the repository's root."""
    return str(path.relative_to(ROOT) if path.is_relative_to(ROOT) else path)
