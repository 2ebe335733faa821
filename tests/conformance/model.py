"""What ops give according to NumPy, with Paddle's documented meaning of their arguments.

Each function takes an op's parameters in order: arrays for tensors, and plain values for the rest.
None of them calls Keel. The tests check them against Paddle's recorded answers.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Array = NDArray[Any]


def convert(x: Any, dtype: Any) -> Array:
    """A cast in which floats saturate as integers, and NaN becomes 0."""
    x, name = np.asarray(x), str(dtype or np.asarray(x).dtype).rpartition(".")[2]
    if name == "bfloat16":
        bits = x.astype(np.float32).view(np.uint32)
        rounded = np.array((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000, np.uint32)
        return np.where(np.isnan(x), np.float32("nan"), rounded.view(np.float32))
    if x.dtype.kind == "f" and "int" in name:
        low, high = np.iinfo(name).min, np.iinfo(name).max
        whole = [0 if v != v else int(min(max(v, low), high)) for v in x.ravel().tolist()]
        return np.array(whole, name).reshape(x.shape)
    return np.array(x, name)


def narrow(x: Array, index: Any) -> tuple[Array, tuple[Any, ...]]:
    """As in Paddle and PyTorch, integers and slices apply first. Gives the view that they make,
    and the index that is left."""
    first: list[Any] = []
    rest: list[Any] = []
    for part in index if isinstance(index, tuple) else [index]:
        if isinstance(part, list | tuple | bool):
            part = np.array(part) if np.size(part) else np.array(part, int)
        if np.ndim(part) == 0 and np.asarray(part).dtype.kind == "i":
            first.append(int(part))
        elif isinstance(part, np.ndarray):
            first += [slice(None)] * (part.ndim if part.dtype == bool else 1)
            rest.append(part)
        else:
            first.append(part)
            rest.append(part if part is ... else slice(None))
    return x[tuple(first) if ... in first else (*first, ...)], tuple(rest)


def get_items(x: Array, index: Any) -> Any:
    view, rest = narrow(x, index)
    return view[rest]


def set_items(x: Array, index: Any, value: Any) -> Array:
    view, rest = narrow(x, index)
    target = view[rest]
    view[rest] = convert(value, x.dtype).reshape(np.shape(value)[-target.ndim :][: target.ndim])
    return x


def scatter(x: Array, index: Array, updates: Array, overwrite: bool) -> Array:
    rows = index.ravel()
    x[rows] = 0
    for row, update in zip(rows, updates if index.ndim else [updates], strict=False):
        x[row] = update if overwrite else x[row] + update
    return x


def reshape(x: Array, shape: list[int]) -> Array:
    return x.reshape([x.shape[i] if n == 0 and x.size else n for i, n in enumerate(shape)])


def flatten(x: Array, first: int, last: int) -> Array:
    x = np.atleast_1d(x)
    return x.reshape(*x.shape[: first % x.ndim], -1, *x.shape[last % x.ndim + 1 :])


def squeeze(x: Array, axes: list[int] | None) -> Array:
    named = [axis % max(x.ndim, 1) for axis in axes or range(x.ndim)]
    return x.reshape([n for axis, n in enumerate(x.shape) if n != 1 or axis not in named])


def unsqueeze(x: Array, axes: list[int]) -> Array:
    return unsqueeze(np.expand_dims(x, axes[0]), axes[1:]) if axes else x


def over(reduce: Callable[..., Any], x: Array, axes: Any, keepdim: Any, **options: Any) -> Any:
    """No axes means all of them, and a 0-d array takes any."""
    whole = x.ndim == 0 or axes is None or axes == []
    axis = None if whole else tuple(axes) if isinstance(axes, list) else axes
    return reduce(x, axis=axis, keepdims=bool(keepdim), **options)


def reduction(reduce: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, axes, keepdim, *_: over(reduce, x, axes, keepdim)


def cast_first(x: Array, dtype: Any) -> Array:
    """The terms of a sum in `dtype`, held as widely as they came."""
    terms = convert(x, dtype)
    return terms.astype(np.float64) if terms.dtype.kind == "f" and x.dtype != np.float32 else terms


def terms_of(x: Array, dtype: Any) -> Array:
    """A sum or a product in a small integer type goes through int32, and wraps."""
    return cast_first(x, "int32" if dtype in ("int8", "uint8", "int16") else dtype)


def mean(x: Array, axis: Any, keepdims: bool) -> Any:
    total = x.sum(axis, keepdims=keepdims)
    count = x.size // max(total.size, 1)
    return total / count if x.dtype.kind == "f" else np.sign(total) * (abs(total) // count)


def variance(x: Array, axes: Any, unbiased: Any, keepdim: Any) -> Any:
    return over(np.var, x, axes, keepdim, ddof=int(unbiased is None or bool(unbiased)))


def log_softmax(x: Array, axis: int, dtype: Any = None) -> Any:
    x = cast_first(x, dtype)
    shifted = x - over(np.max, x, axis, True, initial=-np.inf)
    return shifted - np.log(over(np.sum, np.exp(shifted), axis, True))


def logsumexp(x: Array, axis: Any, keepdims: Any) -> Any:
    return np.logaddexp.reduce(x * 1.0, axis, keepdims=keepdims, initial=-np.inf)


def argsort(x: Array, axis: int | None, descending: Any, _: Any = None) -> Array:
    """Stable in both directions, with NaN as the largest."""
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape or 1)
    order = np.argsort(-ranks if descending else ranks, -1 if axis is None else axis, stable=True)
    return order.reshape(x.shape)


def topk(x: Array, k: int, axis: int | None, largest: Any, _: Any) -> tuple[Array, Array]:
    axis = -1 if axis is None else axis
    places = np.take(argsort(x, axis, largest), range(k), axis)
    return np.take_along_axis(x, places, axis), places


def power(x: Any, y: Any) -> Any:
    if np.result_type(x, y).kind == "f":
        # Given one exponent of 0.5, NumPy would take a root, which differs at -inf.
        return np.power(x, y + np.zeros_like(x))
    # A negative exponent leaves only the whole part.
    negative = np.asarray(y) < 0
    return np.where(negative & (np.abs(x) != 1), 0, np.power(x, np.where(negative, y % 2, y)))


def scale(x: Array, factor: Any, bias: Any, bias_after: Any, _: Any) -> Any:
    if x.dtype.kind != "f":
        x, factor, bias = x.astype(np.int64), int(factor), int(bias)
    return x * factor + bias if bias_after else (x + bias) * factor


def gelu(x: Array, approximate: Any) -> Any:
    if approximate and approximate != "none":
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * (1 + np.vectorize(math.erf, "d")(x / math.sqrt(2)))


def is_close(x: Any, y: Any, rtol: float, atol: float, equal_nan: Any) -> Any:
    """As in PyTorch, not even an infinite tolerance spans an infinite gap."""
    x, y = np.float64(x), np.float64(y)
    return np.isclose(x, y, rtol, atol, bool(equal_nan)) & ~np.isinf(x - y)


def linspace(start: Any, stop: Any, count: int, dtype: Any) -> Any:
    first, last = convert([start, stop], dtype or "float32").astype(np.float64)
    return np.linspace(first / 2, last / 2, count) * 2  # the span may overflow


def matmul(x: Array, y: Array, transpose_x: Any = False, transpose_y: Any = False) -> Any:
    return (x.mT if transpose_x and x.ndim > 1 else x) @ (y.mT if transpose_y and y.ndim > 1 else y)


def layer_norm(x: Array, shape: list[int], weight: Any, bias: Any, epsilon: float) -> Any:
    axes = tuple(range(-len(shape), 0))
    y = (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)
    y = y if weight is None else y * weight.reshape(shape)
    return y if bias is None else y + bias.reshape(shape)


def reduce_losses(losses: Array, how: str) -> Any:
    return losses if how == "none" else getattr(np, how)(losses)


def cross_entropy(x: Array, label: Array, weight: Any, *options: Any) -> Any:
    ignored, how, soft, axis, use_softmax, _ = options
    logs = np.moveaxis(log_softmax(x, axis) if use_softmax else np.log(x), axis, -1)
    keeps_axis = label.ndim == x.ndim
    label = np.moveaxis(label, axis, -1) if keeps_axis else label[..., None]
    if soft:
        losses = -(label * logs).sum(-1, keepdims=True)
        weights = None if weight is None else (label * weight).sum(-1, keepdims=True)
    else:
        counted = label != ignored
        label = np.where(counted, label, 0)
        losses = np.where(counted, -np.take_along_axis(logs, label, -1), 0)
        weights = counted if ignored >= 0 else None
        weights = weights if weight is None else np.where(counted, weight[label], 0)
    losses = losses if weights is None else losses * weights
    if how == "mean" and weights is not None and losses.size:
        return losses.sum() / (weights.sum() or 1)
    return reduce_losses(np.moveaxis(losses, -1, axis) if keeps_axis else losses[..., 0], how)


def windows(x: Array, size: Any, stride: Any, padding: Any, ceil: Any, *fills: Any) -> Array:
    """Gives [N, C, rows, columns, height, width]. The fills are for the padding, and for what a
    last, partial window has beyond it."""
    size, stride = np.resize(size, 2), np.resize(size if stride is None else stride, 2)
    extent = np.array(x.shape[2:])
    if str(padding).upper() == "SAME":
        total = np.maximum((extent - 1) // stride * stride + size - extent, 0)
        margins = np.stack([total // 2, total - total // 2], 1)
    else:
        given = [0] if isinstance(padding, str) else padding
        margins = np.repeat(given, 4 // len(given)).reshape(2, 2)
    room = extent + margins.sum(1) - size
    overhang = -room % stride * bool(ceil)
    overhang *= room + overhang < margins[:, 0] + extent
    for pairs, fill in zip((margins, np.outer(overhang, [0, 1])), fills, strict=True):
        x = np.pad(x, [(0, 0), (0, 0), *pairs], constant_values=fill)
    every = sliding_window_view(x, tuple(size), (2, 3))
    return every[:, :, :: stride[0], :: stride[1]]


def conv2d(x: Array, weight: Array, bias: Any, *options: Any) -> Any:
    stride, padding, dilation, groups, _ = options
    down, across = np.resize(dilation, 2)
    reach = (np.array(weight.shape[2:]) - 1) * (down, across) + 1
    seen = windows(x, reach, stride, padding, False, 0, 0)[..., ::down, ::across]
    parts = zip(np.split(seen, groups, 1), np.split(weight, groups), strict=True)
    y = np.concatenate([np.einsum("ncrshw,mchw->nmrs", *part) for part in parts], 1)
    return y if bias is None else y + bias[:, None, None]


def avg_pool2d(x: Array, *options: Any) -> Any:
    *geometry, exclusive, divisor, _ = options
    counts = windows(np.ones_like(x), *geometry, int(not exclusive), 0).sum((4, 5))
    return windows(x, *geometry, 0, 0).sum((4, 5)) / (divisor or counts)


def max_pool2d(x: Array, *options: Any) -> Any:
    *geometry, return_mask, ceil, _ = options
    values = windows(x, *geometry, ceil, -np.inf, -np.inf)
    largest = values.max((4, 5), keepdims=True)
    numbers = np.arange(x.shape[2] * x.shape[3]).reshape(1, 1, *x.shape[2:])
    places = windows(numbers, *geometry, ceil, numbers.size, numbers.size)
    mask = np.where((values == largest) | np.isnan(values), places, numbers.size).min((4, 5))
    return (largest[..., 0, 0], mask) if return_mask else largest[..., 0, 0]


UFUNCS = (
    "abs add bitwise_and bitwise_not bitwise_or bitwise_xor ceil cos divide equal exp expm1 floor "
    "floor_divide greater_equal less_equal log log1p log2 logical_and logical_not logical_or "
    "logical_xor maximum minimum mod multiply not_equal remainder sign sin sqrt square "
    "subtract tanh tril triu trunc where"
)

MODELS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in UFUNCS.split()},
    **{name: reduction(getattr(np, name)) for name in ("argmax", "argmin", "max", "min")},
    "__bool__": bool,
    "__getitem__": get_items,
    "__setitem__": set_items,
    "allclose": lambda *args: is_close(*args).all(),
    "argsort": argsort,
    "assign": lambda x, _: np.asarray(x) if isinstance(x, np.ndarray) else np.atleast_1d(x),
    "astype": convert,
    "avg_pool2d": avg_pool2d,
    "bmm": matmul,
    "cast": convert,
    "clip": np.clip,
    "conv2d": conv2d,
    "copy": lambda x, source: np.broadcast_to(convert(source, x.dtype), x.shape),
    "cross_entropy": cross_entropy,
    "cumsum": lambda x, axis, dtype: np.cumsum(cast_first(x, dtype), axis).reshape(
        -1 if axis is None else x.shape
    ),
    "dot": lambda x, y: (x * y).sum(-1),
    "fill": lambda x, value: np.full(x.shape, value),
    "flatten": flatten,
    "from_dlpack": lambda x, *_: x.copy(),  # no opinion on a capsule
    "full": lambda shape, value, _: np.full(shape, value),
    "full_like": lambda x, value, _: np.full(x.shape, value),
    "gelu": gelu,
    "greater_than": np.greater,
    "isclose": is_close,
    "item": lambda x, index: x.item(*index or ()),
    "layer_norm": layer_norm,
    "leaky_relu": lambda x, slope: np.where(x > 0, x, x * slope),
    "less_than": np.less,
    "linear": lambda x, weight, bias: x @ weight + (0 if bias is None else bias),
    "linspace": linspace,
    "log_softmax": log_softmax,
    "logsumexp": reduction(logsumexp),
    "masked_fill": lambda x, mask, value: np.where(mask, convert(value, x.dtype), x),
    "matmul": matmul,
    "max_pool2d": max_pool2d,
    "mean": reduction(mean),
    "mse_loss": lambda x, y, how: reduce_losses((x - y) ** 2, how),
    "neg": np.negative,
    "numpy": lambda x: x,
    "pow": power,
    "prod": lambda x, axes, keepdim, dtype: over(np.prod, terms_of(x, dtype), axes, keepdim),
    "reciprocal": lambda x: 1 / x,
    "relu": lambda x: np.maximum(x, 0),
    "reshape": reshape,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "scale": scale,
    "scatter": scatter,
    "set_value": lambda _, value: value,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "silu": lambda x, _: x / (1 + np.exp(-x)),
    "softmax": lambda *args: np.exp(log_softmax(*args)),
    "sort": lambda x, axis, *order: np.take_along_axis(x, argsort(x, axis, *order), axis),
    "squeeze": squeeze,
    "std": lambda *args: np.sqrt(variance(*args)),
    "sum": lambda x, axes, dtype, keepdim: over(np.sum, terms_of(x, dtype), axes, keepdim),
    "to_tensor": lambda data, *_: np.asarray(data),
    "tolist": lambda x: x,
    "topk": topk,
    "unsqueeze": unsqueeze,
    "var": variance,
}
