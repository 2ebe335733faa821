"""Sees each tool fail on a known fault before its silence is believed."""

from .harness import Harness
from .process import GateError, in_parallel
from .tree import Build, scratch_directory

# For each preset, the faults in fuzz/canary/canary.c and the cause that each must be given.
MEMORY = {
    "over-read": "ASan: heap-buffer-overflow",
    "use-after-free": "ASan: heap-use-after-free",
    "leak": "LeakSanitizer",
    "oracle": "oracle",
}
EXPECTED = {
    "fuzz": {
        **MEMORY,
        "signed-overflow": "UBSan: signed integer overflow",
        "float-cast": "UBSan: is outside the range",
    },
    "fuzz-vector": MEMORY,
    "release": {
        "over-read": "Valgrind: Invalid read",
        "use-after-free": "Valgrind: Invalid read",
        "uninitialised": "Valgrind: Conditional jump",
        "leak": "Valgrind: definitely lost",
        "still-reachable": "Valgrind: still reachable",
    },
    "tsan": {"race": "TSan: data race"},
}


def _expect(case: tuple[str, str, str]) -> None:
    preset, fault, expected = case
    with scratch_directory() as directory:
        path = directory / fault
        path.write_text(fault)
        finding = Harness("canary", Build(preset)).replay([path])
    cause = finding.cause if finding else "clean"
    if not cause.startswith(expected):
        raise GateError(f"in the {preset} build, canary {fault!r} gave {cause!r}, not {expected!r}")


def check_canaries() -> str:
    faults = [(preset, *pair) for preset, pairs in EXPECTED.items() for pair in pairs.items()]
    in_parallel(_expect, faults + [(preset, "harmless", "clean") for preset in EXPECTED])
    # Guessing a fault's name takes the engine's feedback.
    with scratch_directory() as directory:
        canary = Harness("canary", Build("fuzz"))
        found = canary.fuzz([directory / "corpus"], 60, seed=1, findings=directory).finding
    if not (found and found.input):
        raise GateError("libFuzzer did not find a canary")
    return f"{len(faults)} faults reported, and libFuzzer found one by itself"
