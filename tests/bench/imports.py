"""Times `import keel` beside `import numpy`, each in a new process."""

import statistics
import subprocess
import sys

TIMER = "import time; start = time.perf_counter(); import {}; print(time.perf_counter() - start)"


def seconds(module: str) -> float:
    return float(subprocess.check_output([sys.executable, "-c", TIMER.format(module)]))


def main() -> None:
    rounds = [(seconds("keel"), seconds("numpy")) for _ in range(11)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    print(f"keel {ours * 1e3:.1f} ms, numpy {theirs * 1e3:.1f} ms: {theirs / ours:.1f}x")


if __name__ == "__main__":
    main()
