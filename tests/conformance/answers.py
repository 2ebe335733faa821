"""Paddle's recorded answers, which let the tests check every op and every kind without Paddle."""

import re
from collections import Counter
from pathlib import Path

from conformance.compare import compare
from conformance.paddle_process import Paddle
from conformance.trace import Record, decode, encode

HERE = Path(__file__).parent
ANSWERS = HERE / "answers.jsonl"
DIFFERENCES = HERE.parents[1] / "docs" / "differences.md"

CALLS_PER_OP = 2


def examples() -> dict[str, str]:
    """The script in each section of the page that lists the kinds of difference."""
    sections = re.findall(r"(?ms)^### (.*?)\n.*?^```python\n(.*?)^```", DIFFERENCES.read_text())
    return dict(sections)


def written_scripts() -> list[str]:
    return [path.read_text() for path in sorted((HERE / "scripts").glob("*.py"))]


def load() -> dict[str, list[Record]]:
    _, *entries = map(decode, ANSWERS.read_text().splitlines())
    return {script: [Record(*fields) for fields in records] for script, records in entries}


def choose(paddle: Paddle, candidates: list[str]) -> list[str]:
    """Scripts that agree outright and between them reach each op and each gradient a few times.
    Each is the one that adds most for its size."""
    reach = {}
    for script in candidates:
        records = paddle.trace(script)
        outcome = compare(script, records)
        if not outcome.differences:
            reached = {*outcome.accepted, *(f"{op} gradient" for op in outcome.differentiated)}
            reach[script] = reached, len(script) + len(encode(records))
    chosen: list[str] = []
    seen: Counter[str] = Counter()

    def worth(script: str) -> float:
        reached, size = reach[script]
        return sum(seen[name] < CALLS_PER_OP for name in reached) / size

    while reach and worth(best := max(reach, key=worth)) > 0:
        chosen.append(best)
        seen.update(reach.pop(best)[0])
    return chosen


def record(paddle: Paddle, candidates: list[str]) -> None:
    scripts = [*examples().values(), *written_scripts(), *choose(paddle, candidates)]
    entries = [[script, paddle.trace(script, fresh=True)] for script in scripts]
    lines = map(encode, [{"paddlepaddle": paddle.version}, *entries])
    ANSWERS.write_text("".join(line + "\n" for line in lines))
