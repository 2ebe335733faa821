"""Times Keel beside its peers: one process each, taking turns, with results compared."""

import argparse
import atexit
import json
import os
import re
import select
import signal
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from cases import Case, headline
from sweep import GROUPS, sweep

PEERS = ("torch", "paddle", "numpy")
HUGE_PAGES = "torch with huge pages"
PATIENCE_SECONDS = 5


class Worker:
    """Stopped between requests, since the idle threads of OpenMP and OpenBLAS spin for a while."""

    def __init__(self, name: str, threads: int, **variables: str) -> None:
        python = os.environ.get(f"KEEL_{name.upper()}_PYTHON", sys.executable)
        limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
        self.command = [python, str(Path(__file__).with_name("worker.py")), name, str(threads)]
        self.environment = os.environ | limits | variables
        self.start()
        atexit.register(self.end)

    def start(self) -> None:
        self.process = subprocess.Popen(
            self.command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=self.environment,
            text=True,
        )

    def ask(self, request: str, number: int = 0) -> Any:
        """None if the library refuses the case, dies of it, or takes far too long over it."""
        assert self.process.stdin
        assert self.process.stdout
        self.process.send_signal(signal.SIGCONT)
        print(json.dumps([request, number]), file=self.process.stdin, flush=True)
        patience = PATIENCE_SECONDS if request == "prepare" else None
        ready = select.select([self.process.stdout], [], [], patience)[0]
        line = self.process.stdout.readline() if ready else ""
        if line:
            self.process.send_signal(signal.SIGSTOP)
        else:
            self.end()
            self.start()
        return json.loads(line or "null")

    def end(self) -> None:
        self.process.kill()
        self.process.wait()


def agree(ours: list[float], theirs: list[float]) -> bool:
    return len(ours) == len(theirs) and np.allclose(ours, theirs, 1e-3, 1e-4, equal_nan=True)


def measure(
    workers: dict[str, Worker], number: int, case: Case, rounds: int, seconds: float
) -> dict[str, float]:
    """Median seconds per call, for Keel and each peer that gives Keel's result. PyTorch counts
    with the better of its two settings."""
    ours = workers["keel"].ask("prepare", number)
    if ours is None:
        return {}
    results = {name: workers[name].ask("prepare", number) for name in (*case.peers, HUGE_PAGES)}
    answered = {name: theirs for name, theirs in results.items() if theirs is not None}
    names = ["keel"] + [name for name, theirs in answered.items() if agree(ours, theirs)]
    if len(names) == 1:
        if answered:
            print(f"no peer agrees with Keel on {case.name}")
        return {}
    repeats = {name: max(1, int(seconds / workers[name].ask("time", 2))) for name in names}
    times = defaultdict(list)
    for _ in range(rounds):
        for name in names:
            times[name].append(workers[name].ask("time", repeats[name]))
    medians = {name: statistics.median(times[name]) for name in names}
    if HUGE_PAGES in medians:
        medians["torch"] = min(medians.pop(HUGE_PAGES), medians.get("torch", np.inf))
    return medians


def ratio(times: dict[str, float], peers: tuple[str, ...] = PEERS) -> float:
    """How many times faster Keel is than the best of these peers."""
    return min((times[name] for name in peers if name in times), default=np.nan) / times["keel"]


def row(name: str, times: dict[str, float]) -> str:
    ratios = " ".join(f"{ratio(times, (peer,)):7.2f}" for peer in PEERS)
    return f"{name:<62} {times['keel'] * 1e6:11.2f} {ratios}".replace("nan", "  -")


def summarise(results: list[tuple[Case, dict[str, float]]], worst: int) -> None:
    for group in GROUPS:
        rows = [(case.name, times) for case, times in results if case.group == group]
        rows = [(name, times) for name, times in rows if "torch" in times or "paddle" in times]
        if not rows:
            continue
        rows.sort(key=lambda entry: ratio(entry[1], PEERS[:2]))
        level = [ratio(times, PEERS[:2]) for _, times in rows]
        mean = statistics.geometric_mean(ratio(times) for _, times in rows)
        print(f"\n{group}: {len(rows)} cases; geometric mean {mean:.2f}x the best peer")
        for bound in 0.95, 0.4:
            below = sum(r < bound for r in level)
            print(f"  below {bound}x the better of PyTorch and Paddle: {below}")
        print("\n".join(row(name, times) for name, times in rows[:worst]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--sweep", action="store_true", help="time the op sweep, not the headlines")
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    parser.add_argument("--worst", type=int, default=25, help="how many cases of the sweep to list")
    parser.add_argument("--json", type=Path, help="where to write every median")
    options = parser.parse_args()

    workers = {name: Worker(name, options.threads) for name in ("keel", *PEERS)}
    workers[HUGE_PAGES] = Worker("torch", options.threads, THP_MEM_ALLOC_ENABLE="1")
    for name, worker in workers.items():
        if worker.ask("memory") is None:
            sys.exit(f"{name} cannot be imported")
    print(f"{f'threads: {options.threads}':<62} {'Keel, us':>11}   torch  paddle   numpy")
    headlines = len(list(headline()))
    results = []
    for number, case in enumerate([*headline(), *sweep()]):
        if (number >= headlines) == options.sweep and re.search(options.only, case.name):
            rounds, seconds = (3, 0.001) if options.sweep else (11, 0.02)
            if times := measure(workers, number, case, rounds, seconds):
                results.append((case, times))
                if not options.sweep:
                    print(row(case.name, times), flush=True)
    summarise(results, options.worst)
    print("peak MiB:", ", ".join(f"{name} {w.ask('memory')}" for name, w in workers.items()))
    if options.json:
        options.json.write_text(json.dumps({case.name: times for case, times in results}))


if __name__ == "__main__":
    main()
