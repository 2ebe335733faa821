"""The known kinds of difference in a result."""

import numpy as np

from conformance.difference import OTHER_FORMAT, Difference
from conformance.referee import numpy_agrees, target_is_unchanged
from conformance.trace import FLOATS, Tensor, dtype_name, tensors_in, writes

# Ops whose terms can overflow or meet as inf - inf or 0 * inf, in one order and not in another.
ORDER_MATTERS = (
    "avg_pool2d bmm conv2d cross_entropy cumsum dot layer_norm linear linspace log_softmax "
    "logsumexp matmul mean mse_loss prod scatter softmax std sum var"
)
CASTING = (
    "__setitem__ astype cast copy cumsum fill full full_like linspace masked_fill prod sum "
    "to_tensor"
)


def in_elements(d: Difference, ops: str = "") -> bool:
    """Whether the elements of the result, or of what was written, are in dispute."""
    stages = "result variables" if writes(d.call) and not d.of_a_grad else "result"
    return d.at(stages, "elements", ops)


def indexing(d: Difference) -> bool:
    ops = "__getitem__ __setitem__"
    return in_elements(d, ops) or d.at("result", "dtype shape", ops)


def overlap(d: Difference) -> bool:
    return writes(d.call) and in_elements(d) and d.has_overlap()


def strided(d: Difference) -> bool:
    ops = "flatten from_dlpack item reshape squeeze unsqueeze"
    return d.at("result", "elements value", ops) and (d.has_strided() or writes(d.call))


def missed_writes(d: Difference) -> bool:
    if not writes(d.call) or not d.at("variables", "elements") or d.of_a_grad:
        return False
    retyped = dtype_name(d.target.dtype) != d.tensors[0].dtype
    return retyped or (d.op == "softmax" and d.args["dtype"] is not None)


def casts(d: Difference) -> bool:
    if not in_elements(d) or "int" not in d.keel.dtype:
        return False
    limits = np.iinfo(d.keel.dtype)
    outside = any(not ((x > limits.min - 1) & (x < float(limits.max + 1))).all() for x in d.floats)
    return d.op in CASTING.split() and outside


def ties(d: Difference) -> bool:
    if not d.at("result", "elements", "argsort topk"):
        return False
    axis = -1 if d.args["axis"] is None else int(getattr(d.args["axis"], "values", d.args["axis"]))
    picked = [d.paddle.values, d.keel.values]
    if d.path != (0,):
        picked = [np.take_along_axis(d.tensors[0].values, places, axis) for places in picked]
    if d.op == "topk" and not d.args["sorted"]:
        picked = [np.sort(values, axis) for values in picked]
    return np.array_equal(picked[0], picked[1], equal_nan=True)


def pooling(d: Difference) -> bool:
    same = str(d.args.get("padding")).upper() == "SAME"
    if d.at("result", "elements", "conv2d"):
        return same
    if d.at("result", "elements shape", "max_pool2d"):
        return d.args["ceil_mode"] or (same and d.args["return_mask"])
    if d.at("result", "elements shape", "avg_pool2d"):
        return d.args["ceil_mode"] or d.args["divisor_override"] or not d.args["exclusive"]
    return False


def soft_labels(d: Difference) -> bool:
    if not d.at("result", "elements", "cross_entropy") or not d.args["soft_label"]:
        return False
    return d.args["weight"] is not None or d.args["ignore_index"] != -100


def nan_and_infinity(d: Difference) -> bool:
    return in_elements(d) and (d.has_nan_or_infinity() or not np.isfinite(d.disputed[1]).any())


def range_of_floats(d: Difference) -> bool:
    if not in_elements(d) or d.keel.dtype not in FLOATS:
        return False
    clamped = d.op in ("cross_entropy", "log_softmax") and np.ptp(d.tensors[0].values * 1.0) > 64
    tiny = any(((x != 0) & (np.abs(x) < 1.2e-38)).any() for x in d.floats)
    return clamped or tiny or d.has_huge() or not np.isfinite(d.disputed[0]).any()


def precision(d: Difference) -> bool:
    if in_elements(d, "equal floor_divide mod not_equal remainder"):
        return bool(d.floats or d.numbers)
    if in_elements(d, ORDER_MATTERS) and d.keel.dtype != "float64":
        return bool(d.floats)
    return in_elements(d) and d.keel.dtype == "float64" and np.allclose(*d.disputed, 1e-4, 1e-6)


def integers(d: Difference) -> bool:
    if not in_elements(d) or "int" not in d.keel.dtype:
        return False
    limits = np.iinfo(d.keel.dtype)
    numbers = [*(x.values for x in d.tensors), *d.numbers, *d.disputed]
    large = any((np.abs(np.array(x, float)) > min(2**24, limits.max)).any() for x in numbers)
    return large or d.op == "pow"


def special_cases(d: Difference) -> bool:
    empty = any(x.values.size == 0 for x in tensors_in([d.tensors, d.keel]))
    scalar = any(x.values.ndim == 0 for x in d.tensors)
    if d.at("result", "elements", "cumsum prod sum"):
        return bool(d.tensors[0].dtype != d.keel.dtype)
    return (
        (empty and d.at("result", "dtype shape elements"))
        or (scalar and d.at("result", "dtype shape"))
        or (bool(d.numbers) and d.at("result", "dtype"))
        or d.at("result", "shape", "masked_fill")
    )


def in_place_results(d: Difference) -> bool:
    if not writes(d.call) or not d.at("result", "dtype shape") or not d.tensors:
        return False
    return (d.keel.dtype, d.keel.values.shape) == (d.tensors[0].dtype, d.tensors[0].values.shape)


def bfloat16(d: Difference) -> bool:
    leaves = d.at("result", "dtype structure", "numpy tolist")
    in_a_list = d.at("result", "dtype elements", "assign to_tensor")
    return (leaves or in_a_list) and any(x.dtype == "bfloat16" for x in d.tensors)


# These kinds apply only if NumPy gives Keel's answer. The first that fits counts.
REFEREED = {
    "Indexing": indexing,
    "Overlapping operands": overlap,
    "Strided views": strided,
    "Writes that miss their target": missed_writes,
    "Truth": lambda d: d.at("result", "value", "__bool__"),
    "Casts that do not fit": casts,
    "Ties": ties,
    "Soft labels": soft_labels,
    "In-place results": in_place_results,
    "bfloat16 outside a tensor": bfloat16,
    "Special cases in Paddle": special_cases,
    "NaN and infinity": nan_and_infinity,
    "Windows": pooling,
    "Very large and very small floats": range_of_floats,
    "Numbers keep their precision": precision,
    "Integers are exact and wrap": integers,
}


def refused_call(d: Difference) -> bool:
    if d.stage == "refusal" and d.op == "backward":
        return d.keel is None
    return d.stage == "refusal" and target_is_unchanged(d)


def may_overflow(d: Difference) -> bool:
    narrowed = isinstance(d.keel, Tensor) and d.keel.dtype == "float16"
    too_wide = narrowed and any(
        (np.abs(x.values * 1.0) > 65504).any() for x in d.tensors if "int" in x.dtype
    )
    return d.op in ORDER_MATTERS.split() and (d.has_huge() or too_wide)


def overflow(d: Difference) -> bool:
    if not d.at("result", "elements") or not may_overflow(d):
        return False
    finite = np.isfinite(d.disputed)
    return not finite.all(0).any() and not finite[1].all()


def wide_options(d: Difference) -> bool:
    moved = d.at("result", "shape structure") or d.aspect.endswith("refuses")
    return moved and any(isinstance(x, int) and not -(2**31) <= x < 2**31 for x in d.numbers)


def negative_flag(d: Difference) -> bool:
    flag = d.args.get("as_tuple")
    return d.at("result", "structure") and isinstance(flag, Tensor) and bool(flag.values < 0)


OTHERS = {
    "Truth": negative_flag,
    "A refused call changes nothing": refused_call,
    "File formats": lambda d: d.op in ("load", "save") and OTHER_FORMAT in d.history,
    "Sums that overflow": overflow,
    "Integers beyond 32 bits": wide_options,
}


def explain(d: Difference) -> str | None:
    title = next((title for title, test in REFEREED.items() if test(d)), None)
    if title is not None and not overflow(d) and numpy_agrees(d):
        return title
    return next((title for title, test in OTHERS.items() if test(d)), None)
