"""Asks a Paddle in another process what a script does."""

import os
import subprocess
from pathlib import Path

from conformance.interpreter import Vocabulary
from conformance.trace import Record, decode, encode


class Paddle:
    def __init__(self, python: str, vocabulary: Vocabulary):
        self.process = subprocess.Popen(
            [
                os.path.abspath(python) if os.sep in python else python,
                "-W",
                "ignore",
                "-m",
                "conformance.paddle_worker",
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=Path(__file__).parents[1],
            env=os.environ | {"OMP_NUM_THREADS": "1"},
        )
        self.version = self.read()
        self.ask(vocabulary)

    def read(self) -> str:
        assert self.process.stdout is not None
        line: str = self.process.stdout.readline()
        if not line:
            raise SystemExit(f"Paddle's process ended with status {self.process.wait()}")
        return line.strip()

    def ask(self, request: object) -> list[Record]:
        print(encode(request), file=self.process.stdin, flush=True)
        return [Record(*decode(line)) for line in iter(self.read, "")]

    def trace(self, script: str, *, fresh: bool = False) -> list[Record]:
        """With `fresh`, in a process whose memory no earlier script can have damaged."""
        if fresh:
            self.ask("")
        return self.ask(script + "\n")

    def close(self) -> None:
        self.process.communicate()
