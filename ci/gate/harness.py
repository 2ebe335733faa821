"""Fuzz targets, and the three ways to run one: replay, replay under Valgrind, and fuzz."""

import configparser
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .findings import Finding
from .process import STRICT, Command, GateError, run
from .tree import ROOT, WORK, Build

CORPUS = ROOT / "corpus"
REGRESSIONS = CORPUS / "regressions"
FINDINGS = WORK / "findings"

SCRIPT_TARGETS = ("ops", "script", "binding")  # those whose inputs are scripts
LIMITS = ["-timeout=25", "-rss_limit_mb=2560"]
VALGRIND = [
    "valgrind",
    "--command-line-only=yes",
    "--default-suppressions=no",
    "--error-exitcode=97",
    "--exit-on-first-error=yes",
    "--leak-check=full",
    "--show-leak-kinds=all",
    "--errors-for-leak-kinds=all",
    "--fullpath-after=",
    "--fair-sched=yes",
]
ALL_FREED = "All heap blocks were freed"

# Otherwise each harness keeps a second core busy with an idle OpenBLAS thread.
ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1"}


def all_targets() -> list[str]:
    return sorted(source.stem.removeprefix("fuzz_") for source in ROOT.glob("fuzz/**/fuzz_*.c"))


def target_named(name: str) -> str:
    target = name.removeprefix("fuzz_")
    if target not in all_targets():
        raise GateError(f"there is no target {name!r}; there are {', '.join(all_targets())}")
    return target


def runs_under_valgrind(target: str) -> bool:
    """CPython does not free all that it allocates, so Valgrind cannot pass the binding."""
    return target != "binding"


def corpora_of(target: str) -> list[Path]:
    """Every script that the core has met is a test of the binding too."""
    return [CORPUS / target, *([CORPUS / "ops"] if target == "binding" else [])]


def grown_corpus(target: str) -> Path:
    """What earlier runs in this tree have found. Later runs carry on from it."""
    return WORK / "corpus" / target


def inputs_of(target: str) -> list[Path]:
    """The committed corpus and the regressions."""
    corpus = sorted(path for directory in corpora_of(target) for path in directory.iterdir())
    if not corpus:
        raise GateError(f"corpus/{target}/ is empty")
    suffixes = (f".{target}", ".py") if target in SCRIPT_TARGETS else (f".{target}",)
    return corpus + sorted(path for path in REGRESSIONS.iterdir() if path.suffix in suffixes)


def settings_of(target: str) -> configparser.ConfigParser:
    """How to fuzz a target, from the files that ClusterFuzzLite reads too."""
    parser = configparser.ConfigParser()
    parser.read_dict({"libfuzzer": {"max_len": "4096"}, "asan": {}})
    parser.read(ROOT / f"fuzz/{target}.options")
    dictionary = ROOT / f"fuzz/{target}.dict"
    if dictionary.exists():
        parser["libfuzzer"]["dict"] = str(dictionary)
    return parser


def options_of(target: str) -> list[str]:
    return [f"-{key}={value}" for key, value in settings_of(target)["libfuzzer"].items()]


def environment_of(target: str) -> dict[str, str]:
    """For fuzzing, not for a replay. The strict options come last, so they win."""
    tuning = [f"{key}={value}" for key, value in settings_of(target)["asan"].items()]
    return ONE_BLAS_THREAD | {"ASAN_OPTIONS": ":".join([*tuning, STRICT["ASAN_OPTIONS"]])}


@dataclass
class Progress:
    """One fuzzer process, as far as it has come."""

    target: str
    preset: str
    started: float = field(default_factory=time.monotonic)
    seconds: float = 0
    loading_seconds: float = 0  # spent on the corpus, before the first mutation
    executions: int = 0
    edges: list[tuple[float, int]] = field(default_factory=list)  # (seconds, edges covered)
    finding: Finding | None = None

    def read(self, line: str) -> None:
        now = round(time.monotonic() - self.started, 2)
        if status := re.match(r"#(\d+)\s+(\w+) +cov: (\d+)", line):
            self.seconds, self.executions = now, int(status[1])
            if status[2] == "INITED":
                self.loading_seconds = now
            if status[2] == "DONE" or not self.edges or self.edges[-1][1] != int(status[3]):
                self.edges.append((now, int(status[3])))
        elif total := re.match(r"stat::number_of_executed_units: (\d+)", line):
            self.seconds, self.executions = now, int(total[1])


@dataclass(frozen=True)
class Harness:
    target: str
    build: Build
    program_name: str | None = None  # for a harness that an embedder has linked

    @property
    def name(self) -> str:
        return self.program_name or f"fuzz_{self.target}"

    @property
    def program(self) -> Path:
        return self.build.program(self.name)

    def replay_command(self, inputs: Sequence[Path]) -> Command:
        """The release build has no sanitizer, so it runs under Valgrind."""
        valgrind = VALGRIND if self.build.preset == "release" else []
        limits = LIMITS if self.build.preset.startswith("fuzz") else []
        return [*valgrind, self.program, *limits, *inputs]

    def report_on(self, inputs: Sequence[Path]) -> str | None:
        """Runs the inputs in one process, and returns its output unless all was clean."""
        outcome = run(self.replay_command(inputs), env=ONE_BLAS_THREAD)
        ran_all = outcome.output.count("Running: ") >= len(inputs)
        freed = self.build.preset != "release" or ALL_FREED in outcome.output
        return None if outcome.status == 0 and ran_all and freed else outcome.output

    def replay(self, inputs: Sequence[Path]) -> Finding | None:
        """The first finding among the inputs, traced to the one that causes it."""
        report = self.report_on(inputs)
        if report is None:
            return None
        if len(inputs) == 1:
            return Finding(self.target, inputs[0], report)
        # A crash follows its input's name. A leak may be reported only at exit: then bisect.
        last = [Path(name) for name in re.findall(r"^Running: (.*)", report, re.MULTILINE)[-1:]]
        half = len(inputs) // 2
        for suspects in (last, inputs[:half], inputs[half:]):
            if suspects and (finding := self.replay(suspects)):
                return finding
        return Finding(self.target, None, report)

    def fuzz(
        self,
        corpora: Sequence[Path],
        seconds: float,
        *,
        seed: int = 0,
        progress: Progress | None = None,
        findings: Path = FINDINGS,
    ) -> Progress:
        """Fuzzes until the time is up or something is found. New inputs go to the first corpus."""
        progress = progress or Progress(self.target, self.build.preset)
        for directory in (corpora[0], findings):
            directory.mkdir(parents=True, exist_ok=True)
        options = [
            f"-max_total_time={max(1, round(seconds))}",
            f"-seed={seed}",
            f"-artifact_prefix={findings / self.name}-",
            "-print_final_stats=1",
            "-print_funcs=0",
        ]
        outcome = run(
            [self.program, *LIMITS, *options_of(self.target), *options, *corpora],
            env=environment_of(self.target),
            timeout=seconds + 600,
            on_line=progress.read,
        )
        if outcome.status != 0 or "DONE" not in outcome.output:
            saved = re.search(r"Test unit written to (.*)", outcome.output)
            progress.finding = Finding(self.target, saved and Path(saved[1]), outcome.output)
        return progress
