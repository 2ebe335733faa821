"""What an audit did and saw."""

from dataclasses import asdict, dataclass, field
from typing import Any

from .coverage import Coverage
from .faults import Trial
from .findings import Finding, by_cause
from .harness import Progress
from .tree import shown


@dataclass
class Step:
    name: str
    result: str = "not run"  # or "passed" or "failed"
    seconds: float = 0
    detail: str = ""


@dataclass
class Record:
    command: str
    started: str
    commit: str | None
    tree_clean: bool
    machine: str
    tools: dict[str, str] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    fuzzing: list[Progress] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    coverage: Coverage | None = None
    planted_faults: list[Trial] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return all(step.result == "passed" for step in self.steps)

    def as_json(self) -> dict[str, Any]:
        runs = ("target", "preset", "seconds", "loading_seconds", "executions", "edges")
        return {
            "passed": self.passed,
            **asdict(self),
            "fuzzing": [{key: getattr(run, key) for key in runs} for run in self.fuzzing],
            "findings": [
                {
                    "target": first.target,
                    "cause": first.cause,
                    "times_seen": 1 + len(others),
                    "input": first.input and shown(first.input),
                    "input_hex": first.input and first.input.read_bytes().hex(),
                    "reproduce": first.command,
                    "report": first.excerpt,
                }
                for first, *others in by_cause(self.findings)
            ],
        }
