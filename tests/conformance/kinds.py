"""Tells which known kind a difference is of. Each has a section in docs/differences.md."""

import numpy as np

from conformance import graph_kinds, refusals, value_kinds
from conformance.difference import Difference

DEATH = "Paddle dies"

# The first that fits is the kind.
TESTS = {DEATH: lambda d: d.aspect == "death", **value_kinds.TESTS, **graph_kinds.TESTS}
TITLES = [*refusals.BY_PADDLE, *refusals.BY_KEEL, *TESTS]


def explain(d: Difference) -> str | None:
    refusal = refusals.explain(d) if d.aspect.endswith("refuses") else None
    with np.errstate(all="ignore"):
        return refusal or next((title for title, test in TESTS.items() if test(d)), None)
