"""Compares the op calls a CPU second of sanitized fuzz_ops with those of unsanitized Paddle.

Needs Paddle, ci/ on the path, fuzz_ops in the fuzz build and generate_scripts in the release build.
Both sides get the same generated scripts: those that Paddle runs without an error. Paddle is timed
warm and on compiled code, while Keel's time includes starting, parsing and the oracles.
"""

import argparse
import contextlib
import os
import re
import signal
import statistics
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

from gate.harness import environment_of, options_of
from gate.tree import Build


def generated(count):
    command = [Build("release").program("generate_scripts"), f"--count={count}"]
    return subprocess.check_output(command, text=True).split("# ---\n")[:-1]


def paddle_runs(script):
    """In a process of its own, since some scripts crash Paddle."""
    child = os.fork()
    if child == 0:
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        signal.alarm(2)
        with contextlib.suppress(Exception):
            exec(script, {})
            os._exit(0)
        os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def paddle_seconds(compiled):
    start = time.process_time()
    for code in compiled:
        exec(code, {})
    return time.process_time() - start


def keel_calls_and_rate(*arguments):
    command = [Build("fuzz").program("fuzz_ops"), *options_of("ops"), *arguments]
    environment = os.environ | environment_of("ops")
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    found = re.search(r"^(\d+) op calls in \d+ scripts: (\d+) a CPU second", done.stderr, re.M)
    return int(found[1]), int(found[2])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1000, help="of scripts to generate")
    parser.add_argument("--seconds", type=int, default=30, help="of fuzzing")
    options = parser.parse_args()
    os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    os.environ |= {"GLOG_minloglevel": "2"}
    warnings.simplefilter("ignore")
    import paddle

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        scripts = list(filter(paddle_runs, generated(options.count)))
        Path("corpus").mkdir()
        paths = [Path("corpus", str(number)) for number in range(len(scripts))]
        for path, script in zip(paths, scripts, strict=True):
            path.write_text(script)
        compiled = [compile(script, "script", "exec") for script in scripts]
        paddle_seconds(compiled)
        calls, first = keel_calls_and_rate(*paths)
        rounds = [
            (paddle_seconds(compiled), keel_calls_and_rate("-runs=10", *paths)[1]) for _ in range(3)
        ]
        seconds, again = map(statistics.median, zip(*rounds, strict=True))
        _, fuzzing = keel_calls_and_rate(f"-max_total_time={options.seconds}", "corpus")

    print(f"{len(scripts)} scripts with {calls} op calls: calls a CPU second, and against Paddle")
    for name, rate in {
        f"Paddle {paddle.__version__}, replaying them": calls / seconds,
        "fuzz_ops, mutating them": fuzzing,
        "fuzz_ops, replaying each ten times": again,
        "fuzz_ops, replaying each once, so that every call is new": first,
    }.items():
        print(f"  {name:<60} {rate:8.0f} {rate * seconds / calls:6.2f}x")


if __name__ == "__main__":
    main()
