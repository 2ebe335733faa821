"""Third opinions. That Paddle is wrong explains a difference only if Keel is shown to be right."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

import keel
from conformance.difference import Difference, tensors_in
from conformance.table import bind
from conformance.tolerance import TOLERANCE, mismatches
from conformance.trace import FLOATS, Tensor, dtype_name, weights


def ask_numpy(d: Difference, reference: Callable[..., Any]) -> NDArray[Any] | None:
    """Calls `reference` with arrays for tensors, in the order of the op's parameters."""
    args = bind(d.call.replacing(lambda x: x.values.copy() if isinstance(x, Tensor) else x))
    args.pop("name", None)
    try:
        return np.asarray(reference(*args.values()))
    except (AttributeError, IndexError, OverflowError, TypeError, ValueError):
        return None


def numpy_agrees(d: Difference, reference: Callable[..., Any], ours: Any = None) -> bool:
    """With Keel's value, or with `ours`, wherever that is disputed."""
    expected = ask_numpy(d, reference)
    where = ... if d.where is None or ours is not None else d.where
    ours = d.keel if ours is None else ours
    values = ours.values if isinstance(ours, Tensor) else np.asarray(ours)
    allowed = TOLERANCE.get(ours.dtype, 0) if isinstance(ours, Tensor) else 0
    if expected is None or expected.shape != values.shape:
        return False
    return not mismatches(values[where], expected[where], allowed).any()


def first_argument_is(d: Difference, reference: Callable[..., Any]) -> bool:
    """Whether Keel has left in it what `reference` gives."""
    x = next(iter(bind(d.live).values()))
    return isinstance(x, keel.Tensor) and numpy_agrees(
        d, reference, Tensor(d.tensors[0].dtype, x.numpy(), None)
    )


def narrow(x: NDArray[Any], index: Any) -> tuple[NDArray[Any], tuple[Any, ...]]:
    """As in Paddle and PyTorch, integers and slices apply first. Gives the view that they make,
    and the index that is left."""
    parts = [
        np.array(p) if isinstance(p, list | bool) else p
        for p in (index if isinstance(index, tuple) else [index])
    ]
    parts = [int(p) if np.ndim(p) == 0 and np.asarray(p).dtype.kind == "i" else p for p in parts]
    first: list[Any] = []
    rest: list[Any] = []
    for part in parts:
        if isinstance(part, np.ndarray):
            first += [slice(None)] * (part.ndim if part.dtype == bool else 1)
            rest.append(part)
        else:
            first.append(part)
            rest += [] if isinstance(part, int) else [part if part is ... else slice(None)]
    return x[tuple(first) if ... in first else (*first, ...)], tuple(rest)


def get_items(x: NDArray[Any], index: Any) -> Any:
    view, rest = narrow(x, index)
    return view[rest]


def set_items(x: NDArray[Any], index: Any, value: Any) -> NDArray[Any]:
    view, rest = narrow(x, index)
    view[rest] = np.array(value).astype(x.dtype)
    return x


def weighted_result(d: Difference, changed: Tensor, values: NDArray[np.float64]) -> NDArray[Any]:
    """The terms of the sum that the call's gradients are of, in float64."""

    def make(x: Any) -> Any:
        if not isinstance(x, Tensor):
            return x
        dtype = "float64" if x.dtype in FLOATS else x.dtype
        return keel.to_tensor(values if x is changed else x.values, dtype)

    call = d.call.replacing(make)
    result = call.make()
    outputs = tensors_in(call.args[:1] if result is None else result, keel.Tensor)
    floats = [y.numpy().astype(np.float64) for y in outputs if dtype_name(y.dtype) in FLOATS]
    return np.concatenate([[0], *(np.ravel(y * weights(y.shape)) for y in floats)])


def slopes(d: Difference) -> Iterator[tuple[float, float, float]]:
    """For the first few disputed elements of a gradient: Keel's, and the slopes on either side of
    Keel's result, which Paddle agreed with."""
    inputs = [x for x in tensors_in(d.call) if x.stop_gradient is False and x.dtype in FLOATS]
    x = inputs[d.path[0]]
    gradient = d.keel.values if isinstance(d.keel, Tensor) else np.zeros(x.values.shape)
    where = d.where if d.where is not None else np.ones(x.values.shape, bool)
    for position in np.flatnonzero(where)[:8]:
        middle = float(x.values.flat[position])
        step = 1e-7 * max(1, abs(middle))
        points = []
        for offset in (-step, 0, step):
            values = x.values.astype(np.float64, order="C")
            values.flat[position] = middle + offset
            points.append(weighted_result(d, x, values))
        left, right = (np.where(mismatches(a, b, 0), b - a, 0).sum() for a, b in pairwise(points))
        yield float(gradient.flat[position]), left / step, right / step


def close(a: float, b: float, dtype: str = "float64") -> bool:
    return math.isfinite(a) and not mismatches(a, b, max(1e-3, TOLERANCE[dtype])).any()


def is_the_derivative(d: Difference) -> bool:
    dtype = d.keel.dtype if isinstance(d.keel, Tensor) else "float64"
    return all(close(ours, left, dtype) and close(left, right) for ours, left, right in slopes(d))


def has_no_derivative(d: Difference) -> bool:
    return not any(close(left, right) for _, left, right in slopes(d))
