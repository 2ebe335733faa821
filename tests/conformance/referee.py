"""Third opinions. That Paddle is wrong explains a difference only if Keel is shown to be right."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import keel
from conformance import slopes
from conformance.difference import Difference
from conformance.interpreter import Call
from conformance.model import MODELS, convert
from conformance.table import bind, params_of, plain_name, target_of
from conformance.tolerance import SUMS, TOLERANCE, mismatches, operand_size
from conformance.trace import FLOATS, Tensor, dtype_name, tensors_in
from keel._table import Kind

ARRAYS = (Kind.TENSOR, Kind.OPERAND, Kind.INDEX, Kind.DATA, Kind.ANY)
LISTS = (Kind.INTS, Kind.AXES, Kind.SHAPE)
ELEMENTS_CHECKED = 8
STEP = 1e-7


def model_arguments(call: Call, wide: bool, floats: bool) -> Iterator[Any]:
    """Copies, since a model may write to them."""

    def as_array(x: Any) -> Any:
        x = x.values if isinstance(x, Tensor) else x
        if isinstance(x, np.ndarray):
            return x.astype(np.float64 if wide and x.dtype.kind == "f" else x.dtype)
        return dtype_name(x) if isinstance(x, keel.dtype) else x

    args = bind(call.replacing(as_array))
    bfloat16 = not wide and any(x.dtype == "bfloat16" for x in tensors_in(call))
    for param in params_of(call):
        given = args[param.name]
        if param.kind == Kind.OPERAND and isinstance(given, float) and bfloat16:
            given = convert(given, "bfloat16").item()  # as NumPy does beside its own narrow floats
        if param.kind == Kind.OPERAND and isinstance(given, np.ndarray) and floats:
            yield given.astype(np.float64 if wide or given.dtype == np.float64 else np.float32)
        elif param.kind in ARRAYS or given is None or isinstance(given, str):
            yield given
        elif param.kind in LISTS:
            spread = [x for name, x in args.items() if name.isdigit()]
            yield [int(item) for x in [given, *spread] for item in items_of(x)]
        else:
            yield given.item() if isinstance(given, np.ndarray) else given


def items_of(x: Any) -> list[Any]:
    if isinstance(x, list | tuple):
        return [item for part in x for item in items_of(part)]
    return list(np.ravel(x))


def numpy_answers(call: Call, floats: bool = False) -> list[Any]:
    """Computed in float64 and in the operands' own dtypes, which overflow sooner. There are none
    if the op has no model, or NumPy refuses the arguments. With `floats`, integer operands are
    promoted to floats."""
    answers = []
    for wide in (True, False) if plain_name(call.op) in MODELS else ():
        try:
            answers.append(MODELS[plain_name(call.op)](*model_arguments(call, wide, floats)))
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            continue
    return answers


def confirmed(call: Call, ours: Any, answers: list[Any]) -> NDArray[np.bool_]:
    """The elements of `ours` that one of the answers has too."""
    dtype = ours.dtype if isinstance(ours, Tensor) else str(np.asarray(ours).dtype)
    values = ours.values if isinstance(ours, Tensor) else np.asarray(ours)
    size = operand_size(tensors_in(call)) if call.op in SUMS else 1
    right = np.zeros(values.shape, bool)
    for answer in answers:
        if np.shape(answer) == values.shape:
            right |= ~mismatches(values, convert(answer, dtype), TOLERANCE.get(dtype, 0), size)
    return right


def matches(call: Call, ours: Any, answers: list[Any], where: Any = None) -> bool:
    if isinstance(ours, list) and not items_of(ours):
        return any(np.asarray(answer).tolist() == ours for answer in answers)
    if isinstance(ours, list) and tensors_in(ours):
        parts = zip(ours, *answers, strict=False)
        return bool(answers) and all(matches(call, x, theirs) for x, *theirs in parts)
    right = confirmed(call, ours, answers)
    fits = any(np.shape(answer) == right.shape for answer in answers)
    return fits and bool(right[... if where is None else where].all())


def copy_of(x: keel.Tensor) -> Tensor:
    return Tensor(dtype_name(x.dtype), x.numpy(), None)


def numpy_agrees(d: Difference) -> bool:
    """With the elements of Keel's result that are in dispute, or with all that Keel wrote."""
    answers = numpy_answers(d.call, isinstance(d.keel, Tensor) and d.keel.dtype in FLOATS)
    if d.stage == "variables" or (d.stage == "result" and d.keel is None):
        return isinstance(d.target, keel.Tensor) and matches(d.call, copy_of(d.target), answers)
    for position in d.path:
        answers = [answer[position] for answer in answers]
    return d.stage == "result" and matches(d.call, d.keel, answers, d.where)


def numpy_objects(d: Difference) -> bool:
    """Unlike `not numpy_agrees`, false for an op that has no model."""
    return bool(numpy_answers(d.call)) and not numpy_agrees(d)


def target_is_unchanged(d: Difference) -> bool:
    before = target_of(d.call)
    return isinstance(before, Tensor) and matches(d.call, copy_of(d.target), [before.values])


def listed(x: Any) -> list[Any]:
    return list(x) if isinstance(x, list | tuple) else [x]


def slope(d: Difference, direction: slopes.Reals, step: float) -> float:
    """Of the function whose gradient is in dispute."""
    if d.stage == "gradients":
        return slopes.slope_of_call(d.call, leaves_of(d)[d.path[0]], direction, step)
    if d.op == "backward":
        x, roots, given = d.subject, [d.args["x"]], [d.args["grad_tensor"]]
    else:
        x = listed(bind(d.live)["inputs"])[d.path[0]]
        roots, given = listed(d.args["outputs"]), listed(d.args["grad_outputs"])
    seeds = {y: getattr(seed, "values", 1) for y, seed in itertools.zip_longest(roots, given)}
    return slopes.slope_of_pass(d.steps, seeds, x, direction, step)


def leaves_of(d: Difference) -> list[Tensor]:
    return [x for x in tensors_in(d.call) if x.stop_gradient is False and x.dtype in FLOATS]


def is_of_a_gradient(d: Difference) -> bool:
    """Whether the values of a gradient that was just computed are in dispute."""
    of_grad = d.op == "grad" and d.stage == "result" and d.call.spelling == "function"
    computed = d.stage == "gradients" or of_grad or (d.op == "backward" and d.of_a_grad)
    return computed and bool(d.path) and d.aspect in ("elements", "structure")


class Sample(NamedTuple):
    """One element of a gradient, and the slopes on either side of where it was taken."""

    paddle: float
    keel: float
    left: float
    right: float
    tolerance: float

    @property
    def is_smooth(self) -> bool:
        return math.isfinite(self.left) and not mismatches(self.left, self.right, 1e-3)

    @property
    def is_blind(self) -> bool:
        """Whether it may have met a value so large that the step was lost, or Keel overflowed."""
        return self.left == 0 or not math.isfinite(self.keel)

    @property
    def is_right(self) -> bool:
        """Whether Keel's is the slope, and no further from it than Paddle's."""
        slope = (self.left + self.right) / 2
        worse = abs(self.keel - slope) > abs(self.paddle - slope)
        return self.is_smooth and not worse and not mismatches(self.keel, slope, self.tolerance)


def samples(d: Difference) -> list[Sample]:
    """Of a few of the disputed elements, spread over them all. No gradient counts as zeros."""
    shown = d.keel or d.paddle
    zeros = np.zeros(shown.values.shape)
    earlier = d.earlier.values if d.op == "backward" and d.earlier and d.subject.is_leaf else 0
    theirs, ours = (zeros + (x.values if x else 0) - earlier for x in (d.paddle, d.keel))
    disputed = np.flatnonzero(np.ones(ours.shape) if d.where is None else d.where)
    dtypes = [shown.dtype, *(x.dtype for step in d.steps[-1:] for x in step.inputs)]
    tolerance = max(1e-3, *(TOLERANCE.get(dtype, 0) for dtype in dtypes))
    found = []
    for position in disputed[:: len(disputed) // ELEMENTS_CHECKED + 1]:
        direction = zeros.copy()
        direction.flat[position] = 1
        left, right = (slope(d, direction, step) for step in (-STEP, STEP))
        found.append(Sample(theirs.flat[position], ours.flat[position], left, right, tolerance))
    return found
