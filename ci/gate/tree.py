"""A copy of the repository, and its builds."""

import re
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .process import CORES, GateError, Item, Result, check, in_parallel, run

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
        _configured.add(self)

    def make(self, *targets: str) -> None:
        """Builds the targets, or everything."""
        if self not in _configured:
            self.configure()
        check(
            ["cmake", "--build", self.directory, f"-j{CORES}", "--target", *(targets or ["all"])],
            env={"CCACHE_BASEDIR": str(self.root)},
        )

    def ctest(self, *options: str) -> str:
        """Runs the C tests and scripts, and returns CTest's summary."""
        command = ["ctest", f"-j{CORES}", "--output-on-failure", "--no-tests=error", *options]
        outcome = run(command, cwd=self.directory)
        if outcome.status != 0:
            raise GateError(
                re.sub(r"(?m)^( +Start +\d+: .*|.* Passed +\S+ sec)\n", "", outcome.output)
            )
        return next(line for line in outcome.output.splitlines() if "tests passed" in line)


_configured: set[Build] = set()


@contextmanager
def scratch_directory() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="keel-") as directory:
        yield Path(directory).resolve()


def in_scratch_trees(
    function: Callable[[Path, Item], Result],
    items: Iterable[Item],
    jobs: int,
    prepare: Callable[[Path], None] = lambda root: None,
) -> list[Result]:
    """Gives each job its own copy of the working tree, in which the source may be damaged."""
    outputs = shutil.ignore_patterns("build", "dist", ".git", ".venv", ".*_cache")
    with scratch_directory() as directory:

        def work(item: Item) -> Result:
            root = directory / str(threading.get_ident())
            if not root.exists():
                prepare(shutil.copytree(ROOT, root, ignore=outputs))
            return function(root, item)

        return in_parallel(work, items, jobs)


def shown(path: Path) -> str:
    """A path as it is typed at the repository's root."""
    return str(path.relative_to(ROOT) if path.is_relative_to(ROOT) else path)
