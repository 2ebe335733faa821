"""What is timed. Each case is written once, against the small interface in libraries.py."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from libraries import Library

Action = Callable[[], Any]
FRAMEWORKS = ("torch", "paddle")


@dataclass(frozen=True)
class Case:
    group: str
    name: str
    prepare: Callable[[Library], Action]
    peers: tuple[str, ...] = ("torch", "paddle", "numpy")
    arbitrary: bool = False  # so only the result's shape is compared


def elements(shape: tuple[int, ...], dtype: str = "float32", seed: int = 0) -> Any:
    """Positive, so that every function is defined on them."""
    uniform = np.random.default_rng(seed).uniform(0.25, 2.0, shape)
    return (uniform * 50 if dtype == "int64" else uniform).astype(dtype)


def expression(text: str, *shapes: tuple[int, ...]) -> Callable[[Library], Action]:
    """`text` may use the tensors x and y, and the library's functions by their Paddle names."""

    def prepare(library: Library) -> Action:
        tensors = (library.tensor(elements(shape, seed=i)) for i, shape in enumerate(shapes))
        return library.compile(text, dict(zip("xy", tensors, strict=False)))

    return prepare


def chain(library: Library) -> Action:
    x = library.tensor(elements((1, 3)), trainable=True)
    y = library.tensor(elements((1, 3), seed=1) / 2)

    def run() -> Any:
        h = x
        for _ in range(50):
            h = h * y + y
        h.sum().backward()
        return h

    return run


def mlp(batch: int, *widths: int) -> Callable[[Library], Action]:
    def prepare(library: Library) -> Action:
        x = library.tensor(elements((batch, widths[0])))
        target = library.tensor(elements((batch, widths[-1]), seed=1))
        layers = [
            [library.tensor((elements(shape) - 1) / 16, True) for shape in ((wide, tall), (tall,))]
            for wide, tall in pairwise(widths)
        ]
        relu = library.names["relu"]

        def step() -> Any:
            h = x
            for weight, bias in layers[:-1]:
                h = relu(h @ weight + bias)
            error = h @ layers[-1][0] + layers[-1][1] - target
            loss = (error * error).mean()
            loss.backward()
            library.descend([p for layer in layers for p in layer], 1e-4)
            return loss

        return step

    return prepare


def from_list(library: Library) -> Action:
    return library.compile("to_tensor(numbers)", {"numbers": elements((1000003,)).tolist()})


def headline() -> Iterator[Case]:
    tiny = (1, 3)
    for text in ("x + y", "x * 2.0", "exp(x)", "x.sum()", "x @ y.T", "to_tensor([1.0, 2.0, 3.0])"):
        yield Case("tiny", text, expression(text, tiny, tiny))
    for text in ("x[0]", "x.reshape([3])"):
        yield Case("tiny views", text, expression(text, tiny))
    yield Case("training", "100 tiny ops, forward and backward", chain, FRAMEWORKS)
    yield Case("training", "2-16-16-1 MLP step", mlp(16, 2, 16, 16, 1), FRAMEWORKS)
    yield Case("training", "784-128-10 MLP step", mlp(32, 784, 128, 10), FRAMEWORKS)
    for shape in (251, 263), (2003, 1999):
        for text in ("exp(x)", "tanh(x)", "erf(x)", "contiguous(x.T)"):
            yield Case("functions", f"{text} {shape}", expression(text, shape))
        for text in ("softmax(x, -1)", "gelu(x)", f"layer_norm(x, [{shape[1]}])"):
            yield Case("rows", f"{text} {shape}", expression(text, shape))
    for side in 67, 251, 1024:
        yield Case("matmul", f"x @ y {side}", expression("x @ y", (side, side), (side, side)))
    for text in ("x + y", "x.sum()", "x.max()", "cast(x, 'float64')"):
        yield Case("memory", f"{text} 16M", expression(text, (4001, 4003), (4001, 4003)))
    images = (16, 16, 29, 31)
    for text in ("conv2d(x, y, padding=1)", "max_pool2d(x, 2)", "avg_pool2d(x, 2)"):
        yield Case("windows", text, expression(text, images, (32, 16, 3, 3)), FRAMEWORKS)
    yield Case("conversion", "list of 1M floats", from_list)
