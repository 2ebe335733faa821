"""Keel and its peers behind one interface, in which functions have Paddle's names."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np


class Library:
    """Keel or Paddle."""

    def __init__(self, name: str, threads: int) -> None:
        self.module: Any = importlib.import_module(name)
        self.names: dict[str, Any] = {}
        self.configure(threads)

    def configure(self, threads: int) -> None:
        m = self.module
        (m if m.__name__ == "keel" else m.base.core).set_num_threads(threads)
        self.names = vars(m.nn.functional) | vars(m)
        self.names |= {"contiguous": m.Tensor.contiguous}

    def tensor(self, array: Any, trainable: bool = False) -> Any:
        return self.module.to_tensor(array, stop_gradient=not trainable)

    def compile(self, text: str, operands: dict[str, Any]) -> Callable[[], Any]:
        action: Callable[[], Any] = eval(f"lambda: {text}", self.names | operands)
        return action

    def gradient(self, output: Any, x: Any, seed: Any) -> Any:
        return self.module.grad([output], [x], [seed])[0]

    def descend(self, parameters: list[Any], rate: float) -> None:
        with self.module.no_grad():
            for p in parameters:
                p.subtract_(p.grad * rate)
                p.clear_gradient(False)

    def array(self, result: Any) -> Any:
        return result.detach().numpy()


class Torch(Library):
    def configure(self, threads: int) -> None:
        t = self.module
        t.set_num_threads(threads)
        self.names = vars(t) | vars(t.nn.functional)
        self.names |= {
            "to_tensor": t.tensor,
            "contiguous": t.Tensor.contiguous,
            "cast": lambda x, dtype: x.to(getattr(t, dtype), copy=True),
            "assign": t.clone,
            "equal_all": lambda x, y: t.tensor(t.equal(x, y)),
            "allclose": lambda x, y: t.tensor(t.allclose(x, y)),
            "dot": t.linalg.vecdot,
            "scale": lambda x, scale, bias: t.mul(x, scale).add_(bias),
            "expand": t.Tensor.expand,
            "transpose": t.permute,
            "slice": lambda x, axes, starts, ends: x.narrow(*axes, *starts, ends[0] - starts[0]),
            "linear": t.matmul,
            "gather": lambda x, rows: t.index_select(x, 0, rows),
            "gather_nd": lambda x, pairs: x[pairs.unbind(1)],
            "take_along_axis": t.take_along_dim,
            "scatter": lambda x, rows, y: x.index_copy(0, rows, y),
            "uniform": lambda shape, dtype: t.empty(shape, dtype=dtype).uniform_(),
            "equal": t.eq,
            "less_than": t.lt,
            "greater_than": t.gt,
            "max": lambda x, *axis: t.amax(x, *axis) if axis else t.max(x),
            "min": t.amin,
            "sort": lambda x, axis: t.sort(x, axis).values,
            "index_select": lambda x, rows: t.index_select(x, 0, rows),
        }

    def tensor(self, array: Any, trainable: bool = False) -> Any:
        return self.module.tensor(array, requires_grad=trainable)

    def gradient(self, output: Any, x: Any, seed: Any) -> Any:
        return self.module.autograd.grad([output], [x], [seed])[0]

    def descend(self, parameters: list[Any], rate: float) -> None:
        with self.module.no_grad():
            for p in parameters:
                p.sub_(p.grad * rate)
                p.grad = None


class NumPy(Library):
    def configure(self, threads: int) -> None:
        self.names = vars(np) | {
            "to_tensor": lambda data: np.array(data, getattr(data, "dtype", np.float32)),
            "contiguous": np.ascontiguousarray,
            "cast": np.ndarray.astype,
            "assign": np.copy,
            "equal_all": np.array_equal,
            "dot": np.vecdot,
            "neg": np.negative,
            "flip": lambda x, axes: np.flip(x, axes).copy(),
            "clone": np.copy,
            "less_than": np.less,
            "greater_than": np.greater,
            "var": lambda x, axis: x.var(axis, ddof=1),
            "std": lambda x, axis: x.std(axis, ddof=1),
        }

    def tensor(self, array: Any, trainable: bool = False) -> Any:
        return array

    def array(self, result: Any) -> Any:
        return np.asarray(result)


def load(name: str, threads: int) -> Library:
    return {"torch": Torch, "numpy": NumPy}.get(name, Library)(name, threads)
