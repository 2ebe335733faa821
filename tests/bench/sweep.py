"""A call of each op, at each size, layout and dtype. A test checks that no op is forgotten."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import cases
import numpy as np
from cases import FRAMEWORKS, Action, Case
from libraries import Library

UNARY = """abs neg sign sqrt rsqrt square reciprocal exp expm1 log log2 log1p sin cos tanh erf floor
ceil round trunc isnan isinf isfinite logical_not bitwise_not relu leaky_relu gelu silu sigmoid
clone assign tril triu zeros_like ones_like sum max flatten"""
BINARY = """add subtract multiply divide floor_divide remainder pow maximum minimum equal not_equal
less_than less_equal greater_than greater_equal logical_and logical_or logical_xor bitwise_and
bitwise_or bitwise_xor isclose allclose equal_all mse_loss dot"""
ALONG_AXIS = """sum mean prod max min all any argmax argmin logsumexp var std cumsum softmax
log_softmax"""
SHARED_LOOPS = (
    *(f"{name}(x)" for name in UNARY.split()),
    *(f"{name}(x, y)" for name in BINARY.split()),
    *(f"{name}(x, {axis})" for name in ALONG_AXIS.split() for axis in (0, 1)),
    "x.add_(y)", "x.copy_(y)", "scale(x, 2, 1)", "clip(x, 1, 2)", "where(mask, x, y)",
    "masked_fill(x, mask, 2)", "cast(x, 'float64')", "concat([x, x], 1)", "stack([x, x], 0)",
    "flip(x, [1])", "roll(x, 1, 1)", "tile(x, [2, 1])", "contiguous(x[::2])",
    "contiguous(expand(x, [2, *shape]))", "pad(x, [1, 1, 1, 1])", "layer_norm(x, [shape[1]])",
    "cross_entropy(x, labels)", "full_like(x, 2)", "to_tensor(array)", "zeros(shape, dtype=dtype)",
    "ones(shape, dtype=dtype)", "full(shape, 2, dtype=dtype)", "eye(*shape, dtype=dtype)",
    "arange(array.size, dtype=dtype)", "linspace(0, 1, array.size, dtype=dtype)",
)  # fmt: skip
VIEWS = (
    "reshape(x, [-1])", "squeeze(x)", "unsqueeze(x, 0)", "transpose(x, [1, 0])", "x.detach()",
    "x[1:, ::2]", "slice(x, [1], [1], [4])", "strided_slice(x, [1], [1], [6], [2])",
    "split(x, [2, shape[0] - 2])[0]", "chunk(x[:4], 2)[0]", "unbind(x[:4])[0]",
)  # fmt: skip
PRODUCTS = ("matmul(x, weight)", "linear(x, weight)", "bmm(x[None], weight[None])")
PLAIN_ALGORITHMS = (
    "sort(x, 1)", "argsort(x, 1, stable=True)", "topk(x, 2)[0]", "index_select(x, rows)", "x[rows]",
    "gather(x, rows)", "gather_nd(x, pairs)", "take_along_axis(x, order, 1)", "scatter(x, rows, y)",
    "embedding(rows, x)", "one_hot(labels, shape[1])", "masked_select(x, mask)", "nonzero(mask)",
    "conv2d(x[None, None], y[None, None, :3, :3])", "max_pool2d(x[None, None], 2)",
    "avg_pool2d(x[None, None], 2)",
)  # fmt: skip
ARBITRARY = (
    "empty(shape, dtype=dtype)", "empty_like(x)", "rand(shape, dtype=dtype)",
    "randint(0, 9, shape)", "randn(shape, dtype=dtype)", "uniform(shape, dtype=dtype)",
)  # fmt: skip
GROUPS = {
    "shared loops": SHARED_LOOPS,
    "views": VIEWS,
    "products": PRODUCTS,
    "plain algorithms": PLAIN_ALGORITHMS,
    "random and empty": ARBITRARY,
}
SIZES = ((5, 7), (127, 257), (1021, 2053))

elements = lru_cache(64)(cases.elements)  # making them takes longer than most ops


def operands(text: str, shape: tuple[int, int], dtype: str, layout: str) -> dict[str, Any]:
    """The arrays that `text` names, beside x."""
    random = np.random.default_rng(2)
    makers = {
        "y": lambda: elements(shape[1:] if layout == "broadcast" else shape, dtype, 1),
        "weight": lambda: elements((shape[1], 67), dtype, 1),
        "mask": lambda: random.random(shape) < 0.5,
        "rows": lambda: random.permutation(shape[0]),
        "labels": lambda: random.integers(0, shape[1], shape[0]),
        "order": lambda: random.integers(0, shape[1], shape),
        "pairs": lambda: random.integers(0, shape, (shape[0] * shape[1] // 4, 2)),
    }
    return {name: make() for name, make in makers.items() if re.search(rf"\b{name}\b", text)}


def swept(
    group: str, text: str, shape: tuple[int, int], dtype: str, layout: str, backward: bool
) -> Case:
    def prepare(library: Library) -> Action:
        array = elements(shape[::-1] if layout == "transposed" else shape, dtype)
        x = library.tensor(array, backward)
        x = x.T if layout == "transposed" else x
        names = {
            name: library.tensor(a) for name, a in operands(text, shape, dtype, layout).items()
        }
        names |= {"x": x, "array": array, "shape": list(shape), "dtype": x.dtype}
        forward = library.compile(text, names)
        if not backward:
            return forward
        seed = library.tensor(elements(tuple(forward().shape), dtype, 3))
        return lambda: library.gradient(forward(), x, seed)

    name = f"{text} {shape} {dtype} {layout}{' backward' * backward}"
    return Case(group, name, prepare, FRAMEWORKS if backward else Case.peers, text in ARBITRARY)


def sweep() -> Iterator[Case]:
    """Cases that Keel or every peer refuses, such as the gradient of isnan, drop out when run."""
    for group, texts in GROUPS.items():
        for text in texts:
            reads_x = bool(re.search(r"\bx\b", text))
            layouts = (
                ["contiguous"] + ["transposed"] * reads_x + ["broadcast"] * text.endswith("y)")
            )
            for shape in SIZES:
                for layout in layouts:
                    for dtype in "float32", "float64", "int64":
                        yield swept(group, text, shape, dtype, layout, backward=False)
                    if reads_x:
                        yield swept(group, text, shape, "float32", layout, backward=True)
