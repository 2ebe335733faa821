"""Runs cases in one library, on request. Requests and answers are lines of JSON."""

import json
import os
import resource
import sys
import time
from typing import Any

import libraries
import numpy as np
from cases import Action, headline
from sweep import sweep


def summary(array: Any, arbitrary: bool) -> list[float]:
    """The shape, and a few elements spread over the array."""
    picks = np.linspace(0, array.size - 1, 0 if arbitrary else min(array.size, 16)).astype(int)
    return [*map(float, array.shape), *map(float, array.flat[picks])]


def seconds_each(action: Action, repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        action()
    return (time.perf_counter() - start) / repeats


def main() -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # what a library prints must not be taken for an answer
    np.seterr(all="ignore")
    library = libraries.load(sys.argv[1], int(sys.argv[2]))
    cases = [*headline(), *sweep()]
    action: Action = list
    for line in sys.stdin:
        request, number = json.loads(line)
        answer: Any = None
        if request == "prepare":
            try:
                action = cases[number].prepare(library)
                answer = summary(library.array(action()), cases[number].arbitrary)
            except Exception as refusal:
                print(f"{cases[number].name}: {refusal}", file=sys.stderr)
        elif request == "time":
            answer = seconds_each(action, number)
        else:
            answer = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
        print(json.dumps(answer), file=answers)


if __name__ == "__main__":
    main()
