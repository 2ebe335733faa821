"""Tells which known kind a difference is of. Each has a section in docs/differences.md."""

import warnings
from enum import IntEnum

from conformance import graph_kinds, refusals, value_kinds
from conformance.difference import Difference
from conformance.referee import numpy_objects

DEATH = "Paddle dies"


class Verdict(IntEnum):
    """A script has the highest of those of its differences."""

    AGREED = 0
    REFEREED = 1
    OPEN = 2
    CHOSEN = 3
    UNEXPLAINED = 4


TITLES = {
    *refusals.BY_PADDLE,
    *refusals.BY_KEEL,
    DEATH,
    *value_kinds.REFEREED,
    *value_kinds.OTHERS,
    *graph_kinds.TESTS,
}

VERDICTS: dict[str | None, Verdict] = {
    **dict.fromkeys(TITLES, Verdict.CHOSEN),
    **dict.fromkeys(
        [
            "A refused call changes nothing",
            "Gradients that Paddle gets wrong",
            "Indexing",
            "Integers are exact and wrap",
            "NaN and infinity",
            "Numbers keep their precision",
            "Overlapping operands",
            "Strided views",
            "Truth",
            "Very large and very small floats",
            "Writes that miss their target",
        ],
        Verdict.REFEREED,
    ),
    **dict.fromkeys(
        [
            "Casts that do not fit",
            "Gradients where there is no derivative",
            "Sums that overflow",
            "Ties",
        ],
        Verdict.OPEN,
    ),
    None: Verdict.UNEXPLAINED,
}


def explain(d: Difference) -> str | None:
    if d.aspect == "death":
        return DEATH
    with warnings.catch_warnings(action="ignore"):
        only_keel = d.at("result", "paddle refuses")
        if only_keel and not value_kinds.may_overflow(d) and numpy_objects(d):
            return None
        refusal = refusals.explain(d) if d.aspect.endswith("refuses") else None
        return refusal or value_kinds.explain(d) or graph_kinds.explain(d) or refusals.ask_numpy(d)
