"""The process that holds Paddle. It needs NumPy and Paddle, but not Keel.

It writes Paddle's version and reads a vocabulary. Then for each script that it reads it writes
records, one a line, and an empty line. Scripts run in a fork, so one that kills Paddle costs no
second import; a line with no script asks for a new fork.
"""

import importlib
import os
import resource
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any, TextIO

from conformance.interpreter import Vocabulary
from conformance.trace import Record, Tracer, decode, encode

CPU_SECONDS_PER_SCRIPT = 2
MEMORY_LIMIT = 4 << 30


class Reporter(Tracer):
    def __init__(self, library: Any, vocabulary: Vocabulary, out: TextIO):
        super().__init__(library, vocabulary)
        self.out = out

    def report(self, record: Record, live: Any) -> None:
        print(encode(record), file=self.out, flush=True)


def serve(paddle: Any, vocabulary: Vocabulary, out: TextIO) -> int:
    """Returns 0 to be replaced, and 1 at the end of the input."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT, MEMORY_LIMIT))
    for line in sys.stdin:
        if script := decode(line):
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS_PER_SCRIPT)
            Reporter(paddle, vocabulary, out).interpreter.run(script)
            signal.setitimer(signal.ITIMER_PROF, 0)
            for file in Path().iterdir():
                file.unlink()
        print(file=out, flush=True)
        if not script:
            return 0
    return 1


def main() -> None:
    out = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    paddle: Any = importlib.import_module("paddle")
    paddle.disable_signal_handler()
    paddle.set_device("cpu")
    # Keel has this one a level higher.
    paddle.tensor.tensor_array_to_tensor = paddle.tensor.manipulation.tensor_array_to_tensor
    print(paddle.__version__, file=out, flush=True)
    vocabulary = decode(sys.stdin.readline())
    print(file=out, flush=True)
    # From here on, Paddle's warnings and last words would only bury the report.
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    while True:
        with tempfile.TemporaryDirectory() as directory:
            os.chdir(directory)
            if os.fork() == 0:
                os._exit(100 + serve(paddle, vocabulary, out))
            status = os.waitstatus_to_exitcode(os.wait()[1])
        if status == 101:
            return
        if status != 100:
            cause = signal.Signals(-status).name if status < 0 else f"exit status {status}"
            print(encode(Record("death", error=cause)), end="\n\n", file=out, flush=True)


if __name__ == "__main__":
    main()
