"""Runs tools: with fixed sanitizer settings, a time limit, and a clean stop on an interrupt."""

import contextlib
import os
import shlex
import signal
import subprocess
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

CORES = len(os.sched_getaffinity(0))

# These replace the caller's settings, so that nothing left in a shell can silence a report.
STRICT = {
    "ASAN_OPTIONS": "detect_leaks=1:handle_abort=1:handle_sigill=1",
    "LSAN_OPTIONS": "",
    "UBSAN_OPTIONS": "print_stacktrace=1",
    "TSAN_OPTIONS": "halt_on_error=1",
}

KILLED = "Killed: out of memory, or still running"

Command = Sequence[str | Path]
Item = TypeVar("Item")
Result = TypeVar("Result")

interrupted = threading.Event()
_running: set[int] = set()


class GateError(Exception):
    """Something that had to succeed did not. The message is meant for the user."""


@dataclass(frozen=True)
class Outcome:
    status: int
    output: str


def _stop(group: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)


def interrupt(*_: object) -> None:
    """Ends every running tool. `run` then raises KeyboardInterrupt, on whichever thread."""
    interrupted.set()
    for group in list(_running):
        _stop(group)


def run(
    command: Command,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float = 3600,
    on_line: Callable[[str], None] = lambda line: None,
) -> Outcome:
    lines = []
    with subprocess.Popen(
        command,
        cwd=cwd,
        env={**os.environ, **STRICT, **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="backslashreplace",
        process_group=0,
    ) as child:
        assert child.stdout
        _running.add(child.pid)
        timer = threading.Timer(0 if interrupted.is_set() else timeout, _stop, [child.pid])
        timer.start()
        try:
            for line in child.stdout:
                lines.append(line)
                on_line(line)
            child.wait()
        finally:
            timer.cancel()
            _running.discard(child.pid)
    if interrupted.is_set():
        raise KeyboardInterrupt
    if child.returncode == -signal.SIGKILL:
        lines.append(f"\n{KILLED} after {timeout:.0f} s\n")
    return Outcome(child.returncode, "".join(lines))


def check(
    command: Command,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float = 3600,
) -> str:
    """The output of a command that must succeed."""
    outcome = run(command, cwd=cwd, env=env, timeout=timeout)
    if outcome.status != 0:
        shown = shlex.join(map(str, command))[:300]
        raise GateError(f"{shown} ended with status {outcome.status}\n{outcome.output[-6000:]}")
    return outcome.output


def in_parallel(
    function: Callable[[Item], Result], items: Iterable[Item], jobs: int = CORES
) -> list[Result]:
    with ThreadPoolExecutor(jobs) as pool:
        return list(pool.map(function, items))


def printable(text: str) -> str:
    """Spells out control characters, so that text from an input cannot drive a terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def say(text: str) -> None:
    print(printable(text) + "\n", end="", flush=True)
