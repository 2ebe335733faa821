"""Finite differences of one call, or of a whole script.

They use only Keel's results, which Paddle has agreed with, in float64. The gradient engine has no
part in them: a change is carried from call to call by the address of each element.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import keel
from conformance.interpreter import Call
from conformance.memory import addresses, share_storage
from conformance.tolerance import LINEAR, RANDOM, mismatches
from conformance.trace import FLOATS, Tensor, dtype_name, outputs_of, tensors_in, weights, writes

Reals = NDArray[np.float64]


class Sighting:
    """A tensor that needed a gradient, as a call found it or left it."""

    def __init__(self, x: keel.Tensor):
        self.live = x
        self.leaf = x.is_leaf
        self.place = x.detach()  # keeps the layout, and the addresses from being used again


@dataclass
class Step:
    call: Call  # with copies of the tensors
    inputs: dict[Tensor, Sighting]
    outputs: list[Sighting | None]


def evaluate(call: Call, changes: dict[Tensor, Reals]) -> list[Reals]:
    def widen(x: Any) -> Any:
        if isinstance(x, Tensor) and x.dtype in FLOATS:
            # A linear op has the same slopes everywhere, and at zero none is lost in rounding.
            values = np.zeros(x.values.shape) if call.op in LINEAR else x.values.astype(np.float64)
            return keel.to_tensor(np.array(values + changes.get(x, 0)))
        if isinstance(x, Tensor):
            return keel.to_tensor(x.values)
        return "float64" if isinstance(x, str | keel.dtype) and dtype_name(x) in FLOATS else x

    wide = call.replacing(widen)
    outputs = tensors_in(outputs_of(wide, wide.make()), keel.Tensor)
    return [y.numpy().astype(np.float64) for y in outputs]


def derivatives(call: Call, direction: dict[Tensor, Reals], step: float) -> list[Reals]:
    """Of each output, on one side. What stays NaN or infinite does not move."""
    before = evaluate(call, {})
    length = max((np.abs(change).max(initial=0) for change in direction.values()), default=0)
    if length == 0 or call.op in RANDOM:
        return [np.zeros(y.shape) for y in before]
    if call.op not in LINEAR:
        moved = (np.abs(x.values[change != 0]) for x, change in direction.items())
        step *= max(float(sizes[np.isfinite(sizes)].max(initial=1)) for sizes in moved)
    after = evaluate(call, {x: change * (step / length) for x, change in direction.items()})
    pairs = zip(before, after, strict=True)
    return [np.where(mismatches(a, b, 0), (b - a) * (length / step), 0) for a, b in pairs]


def slope_of_call(call: Call, x: Tensor, direction: Reals, step: float) -> float:
    """Of the weighted sum that a call's own gradients are of."""
    moved = derivatives(call, {x: direction}, step)
    return float(sum((change * weights(change.shape)).sum() for change in moved))


def slope_of_pass(
    steps: tuple[Step, ...], seeds: dict[Tensor, Any], x: keel.Tensor, direction: Reals, step: float
) -> float:
    """Of the seeded sum of some inputs of the last step, when `x` moves."""
    moving: dict[int, float] = {}

    def change_of(copy: Tensor, seen: Sighting) -> Reals:
        if seen.leaf:
            return direction if seen.live is x else np.zeros(copy.values.shape)
        return np.reshape([moving.get(at, 0.0) for at in addresses(seen.place)], copy.values.shape)

    for call, inputs, outputs in ((s.call, s.inputs, s.outputs) for s in steps[:-1]):
        changes = {copy: change_of(copy, seen) for copy, seen in inputs.items()}
        if not any(outputs):
            continue
        for seen, change in zip(outputs, derivatives(call, changes, step), strict=True):
            if seen is not None and not seen.leaf:
                moving.update(zip(addresses(seen.place), change.flat, strict=True))
                # If x is no leaf, it moves from where it was last made or written.
                written = writes(call) and share_storage(seen.place, x)
                if not x.is_leaf and (seen.live is x or written):
                    moving.clear()
                    moving.update(zip(addresses(x), direction.flat, strict=True))
    roots = steps[-1].inputs
    return float(sum((change_of(y, roots[y]) * seeds[y]).sum() for y in seeds if y in roots))
