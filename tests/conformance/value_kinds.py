"""The known kinds of difference in a result."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conformance.difference import ALIASED_WRITE, OTHER_FORMAT, Difference, tensors_in
from conformance.referee import first_argument_is, get_items, numpy_agrees, set_items
from conformance.table import bind
from conformance.trace import FLOATS, dtype_name, writes

# Ops whose terms can overflow or meet as inf - inf or 0 * inf, in one order and not in another.
ORDER_MATTERS = (
    "avg_pool2d bmm conv2d cross_entropy cumsum dot layer_norm linear linspace log_softmax "
    "logsumexp matmul mean mse_loss prod softmax std sum var"
)


def refused_call(d: Difference) -> bool:
    if d.stage == "refusal" and d.op == "backward":
        return d.keel is None
    return d.stage == "refusal" and first_argument_is(d, lambda x, *_: x)


def indexing(d: Difference) -> bool:
    refused = d.stage == "result" and d.aspect == "paddle refuses"
    if d.op == "__getitem__" and (refused or d.at("result", "dtype shape elements")):
        return numpy_agrees(d, get_items)
    written = refused or d.at("variables", "elements")
    return d.op == "__setitem__" and written and first_argument_is(d, set_items)


def file_formats(d: Difference) -> bool:
    return d.op in ("load", "save") and OTHER_FORMAT in d.history


def overlap(d: Difference) -> bool:
    changed = d.at("result variables", "elements") or d.at("result", "paddle refuses", "scatter")
    return writes(d.call) and changed and d.has_overlap()


def strided(d: Difference) -> bool:
    if d.op == "from_dlpack" and d.stage == "result" and d.aspect in ("elements", "paddle refuses"):
        return not d.tensors or (d.has_strided() and numpy_agrees(d, lambda x, *_: x))
    if d.at("result", "elements", "flatten reshape squeeze unsqueeze") and writes(d.call):
        return numpy_agrees(d, lambda x, *_: x.reshape(d.keel.values.shape))
    return d.at("result", "value", "item") and d.has_strided()


def truth(d: Difference) -> bool:
    return d.at("result", "value", "__bool__") and numpy_agrees(d, bool)


def is_close(x: Any, y: Any, rtol: Any, atol: Any, equal_nan: Any) -> Any:
    return np.isclose(np.float64(x), np.float64(y), rtol, atol, bool(equal_nan))


def position_of(find: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, axis, keepdim, _: find(x, axis, keepdims=bool(keepdim))


def log_softmax(x: NDArray[Any], axis: int, _: Any) -> Any:
    shifted = x.astype(np.float64) - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def scale(x: NDArray[Any], factor: Any, bias: Any, after: Any, _: Any) -> Any:
    wide = x.astype(np.float64)
    return (wide * factor + bias if after else (wide + bias) * factor).astype(x.dtype)


# What decides at the edges of the floats.
AT_THE_EDGES: dict[str, Callable[..., Any]] = {
    "allclose": lambda *args: is_close(*args).all(),
    "argmax": position_of(np.argmax),
    "argmin": position_of(np.argmin),
    "clip": np.clip,
    "gelu": lambda x, _: np.maximum(x, 0),
    "isclose": is_close,
    "leaky_relu": lambda x, slope: np.where(x > 0, x, x * slope),
    "log_softmax": log_softmax,
    "pow": np.power,
    "relu": lambda x: np.maximum(x, 0),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sqrt": np.sqrt,
}


def finite_in_both(d: Difference) -> bool:
    return bool(np.isfinite(d.disputed).all(0).any())


def nan_and_infinity(d: Difference) -> bool:
    if d.at("result", "elements", "cross_entropy") and not d.args["use_softmax"]:
        no_logarithm = (d.tensors[0].values <= 0).any()
        if no_logarithm and not np.isfinite(d.disputed[1]).any():
            return True
    if d.at("result", "elements", "pow") and np.isinf(d.disputed).all():
        return numpy_agrees(d, np.power)
    if not d.at("result", "elements") or not d.has_nan_or_infinity():
        return False
    if d.op in AT_THE_EDGES and numpy_agrees(d, AT_THE_EDGES[d.op]):
        return True
    if d.op in ("max_pool2d", "topk"):
        return d.path == (1,) or not np.isfinite(d.keel.values).all()
    return d.op in ORDER_MATTERS.split() and not finite_in_both(d)


def range_of_floats(d: Difference) -> bool:
    if d.at("result", "elements", "scale") and d.keel.dtype == "float16":
        return not np.isfinite(d.disputed[0]).any() and numpy_agrees(d, scale)
    if d.at("result", "elements", "gelu log_softmax pow rsqrt") and d.keel.dtype in FLOATS:
        extreme = d.op != "pow" or d.has_huge()
        return extreme and numpy_agrees(d, AT_THE_EDGES[d.op])
    if d.at("result", "elements", "cross_entropy") and d.tensors[0].values.size > 0:
        return d.has_huge() or not np.ptp(d.tensors[0].values) <= 64
    return d.at("result", "elements", ORDER_MATTERS) and d.has_huge() and not finite_in_both(d)


def casts(d: Difference) -> bool:
    if d.at("variables", "elements", "__setitem__ set_value") and "int" in d.keel.dtype:
        saturated = np.isin(
            d.disputed[1], [0, np.iinfo(d.keel.dtype).min, np.iinfo(d.keel.dtype).max]
        )
        return bool(d.floats) and bool(saturated.all())
    casting = "astype cast copy cumsum full full_like prod sum to_tensor"
    if not d.at("result", "elements", casting) or "int" not in d.keel.dtype:
        return False
    limits = np.iinfo(d.keel.dtype)
    return any(not ((x > limits.min - 1) & (x < float(limits.max + 1))).all() for x in d.floats)


def precision(d: Difference) -> bool:
    def add_up(x: Any, axis: Any, *_: Any) -> Any:
        axes = (tuple(map(int, axis)) or None) if np.ndim(axis) > 0 else axis
        return getattr(np, d.op)(x, axes, np.float64).reshape(d.keel.values.shape)

    if d.at("result", "elements", "cumsum mean sum") and d.keel.dtype in FLOATS:
        return numpy_agrees(d, add_up)
    if d.at("result", "elements", "equal floor_divide not_equal"):
        return numpy_agrees(d, getattr(np, d.op))
    if (
        d.at("result gradients", "elements", "avg_pool2d layer_norm pow where")
        and d.keel.dtype == "float64"
    ):
        rounded = any(isinstance(x, float) and float(np.float32(x)) != x for x in d.args.values())
        return (rounded or d.op == "avg_pool2d") and np.allclose(*d.disputed, 1e-4, 1e-6)
    return False


def integers(d: Difference) -> bool:
    if d.at("result", "elements", "add multiply subtract") and "int" in d.keel.dtype:
        return numpy_agrees(d, getattr(np, d.op))
    through_floats = (
        "assign bmm clip dot fill full full_like linear linspace matmul mean pow scale trunc"
    )
    if not d.at("result", "elements", through_floats) or "int" not in d.keel.dtype:
        return False
    numbers = [x.values for x in d.tensors] + [x for x in d.args.values() if isinstance(x, int)]
    large = any((np.abs(np.array(x, float)) > 2**24).any() for x in [*numbers, d.keel.values])
    return large or bool((d.disputed[0] == np.iinfo(d.keel.dtype).min).all())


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
        return same and bool(
            np.any(np.array(getattr(d.args["dilation"], "values", d.args["dilation"])) != 1)
        )
    if d.at("result", "elements shape", "max_pool2d") and same and d.args["return_mask"]:
        return True
    if d.at("result", "shape", "avg_pool2d max_pool2d"):
        return bool(d.args["ceil_mode"])
    if not d.at("result", "elements", "avg_pool2d"):
        return False
    return d.args["divisor_override"] is not None or not d.args["exclusive"]


def soft_labels(d: Difference) -> bool:
    if not d.at("result gradients", "elements", "cross_entropy") or not d.args["soft_label"]:
        return False
    axis = int(getattr(d.args["axis"], "values", d.args["axis"]))
    if d.args["weight"] is not None and axis not in (-1, d.tensors[0].values.ndim - 1):
        return True
    return bool(d.args["ignore_index"] >= 0 and d.args["reduction"] == "mean")


def special_cases(d: Difference) -> bool:
    empty = any(x.values.size == 0 for x in tensors_in([d.tensors, d.keel]))
    scalar = any(x.values.ndim == 0 for x in d.tensors)
    number = any(isinstance(x, int | float) for x in d.args.values())
    promoting = (
        "arange bitwise_and bitwise_or bitwise_xor floor_divide full maximum minimum mod pow "
    )
    promoting += "remainder where"
    if d.at("result", "elements", "cumsum sum"):
        dtypes = {d.tensors[0].dtype, d.keel.dtype}
        return len(dtypes & set(FLOATS)) == 1 and (
            dtypes.isdisjoint(FLOATS[2:]) or d.tensors[0].values.max() > 2**24
        )
    return (
        (scalar and d.at("result", "shape", "argmax argmin floor_divide pow"))
        or (empty and d.at("result", "dtype shape", "assign conv2d sum"))
        or (empty and d.at("result", "elements", "bmm cross_entropy"))
        or ((number or scalar) and d.at("result", "dtype", promoting))
        or d.at("result", "shape", "masked_fill")
    )


def wide_options(d: Difference) -> bool:
    def is_wide(x: Any) -> bool:
        items = x if isinstance(x, list | tuple) else [x]
        return any(isinstance(item, int) and not -(2**31) <= item < 2**31 for item in items)

    moved = d.at("result", "shape structure") or d.aspect.endswith("refuses")
    return moved and any(map(is_wide, d.args.values()))


def in_place_results(d: Difference) -> bool:
    if writes(d.call) and d.at("variables", "elements"):
        recast = d.op == "softmax" and d.args["dtype"] is not None
        target = next(iter(bind(d.live).values()))
        retyped = hasattr(target, "dtype") and dtype_name(target.dtype) != d.tensors[0].dtype
        return recast or (retyped and ALIASED_WRITE in d.history)
    if not writes(d.call) or not d.at("result", "dtype shape") or not d.tensors:
        return False
    return (d.keel.dtype, d.keel.values.shape) == (d.tensors[0].dtype, d.tensors[0].values.shape)


def bfloat16(d: Difference) -> bool:
    return d.at("result", "dtype structure", "numpy tolist") and d.tensors[0].dtype == "bfloat16"


TESTS = {
    "A refused call changes nothing": refused_call,
    "Indexing": indexing,
    "File formats": file_formats,
    "Overlapping operands": overlap,
    "Strided views": strided,
    "Truth": truth,
    "NaN and infinity": nan_and_infinity,
    "Very large and very small floats": range_of_floats,
    "Casts that do not fit": casts,
    "Numbers keep their precision": precision,
    "Integers are exact and wrap": integers,
    "Ties": ties,
    "Windows": pooling,
    "Soft labels": soft_labels,
    "Special cases in Paddle": special_cases,
    "Integers beyond 32 bits": wide_options,
    "In-place results": in_place_results,
    "bfloat16 outside a tensor": bfloat16,
}
