"""One disagreement, with what is needed to tell its kind."""

import ctypes
import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

import keel
from conformance.interpreter import Call
from conformance.table import bind
from conformance.trace import FLOATS, Tensor, dtype_name

# What a history notes beside the names of ops.
ALIASED_WRITE = "a write to a tensor that has an alias"
OTHER_FORMAT = "a file in another format than Paddle's pickle"


def tensors_in(value: Any, kind: Any = Tensor) -> list[Any]:
    if isinstance(value, Call):
        value = [value.args, value.keywords]
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [x for item in value for x in tensors_in(item, kind)]
    return [value] if isinstance(value, kind) else []


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_rank_dtype_shape", ctypes.c_uint64 * 3),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("offset", ctypes.c_size_t),
    )


def describe(x: keel.Tensor) -> tuple[int, list[int]]:
    """The address of the first element, and the strides in elements."""
    pointer_in = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)
    capsule = x.detach().__dlpack__(copy=False)
    address = pointer_in(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    exported = DLTensor.from_address(address)
    return exported.data + exported.offset, [exported.strides[axis] for axis in range(x.ndim)]


def memory(x: keel.Tensor) -> NDArray[Any]:
    """The tensor's own elements while it lives, with bfloat16 as uint16, which NumPy's import of
    DLPack would refuse. The gradient engine does not see a write to them."""
    dtype = np.dtype(dtype_name(x.dtype).replace("bfloat16", "uint16"))
    if x.size == 0:
        return np.empty(x.shape, dtype)
    address, strides = describe(x)
    first = np.frombuffer(memoryview((ctypes.c_char * dtype.itemsize).from_address(address)), dtype)
    return as_strided(first, x.shape, [stride * dtype.itemsize for stride in strides])


def share_storage(a: keel.Tensor, b: keel.Tensor) -> bool:
    """An empty tensor has no address, and may be a view of anything."""
    return a.size == 0 or bool(np.may_share_memory(memory(a), memory(b)))


@dataclass
class Difference:
    line: int
    call: Call  # with copies of the tensors as they were before it
    live: Call  # with Keel's tensors
    history: frozenset[str]  # the ops that the script has called, and the notes above
    stage: str  # as in a Record
    # "death", "paddle refuses" or "keel refuses", with a message in place of one value; a tensor's
    # "dtype", "shape", "elements" or "stop_gradient"; or another "value" or "structure".
    aspect: str
    paddle: Any
    keel: Any
    where: NDArray[np.bool_] | None = None  # the elements that differ
    # Whether the tensor in question is one whose memory Paddle shares otherwise than Keel does.
    doubtful_alias: bool = False
    path: tuple[Any, ...] = ()  # the keys and positions that lead to the two values

    @property
    def op(self) -> str:
        """An in-place form goes by the name of the plain one."""
        return self.call.op if self.call.op.endswith("__") else self.call.op.removesuffix("_")

    @property
    def accepted(self) -> bool:
        """Whether Paddle gave a result for the call."""
        return (
            self.stage != "refusal"
            and not self.at("result", "death")
            and not (self.stage == "result" and self.aspect == "paddle refuses")
        )

    @cached_property
    def args(self) -> dict[str, Any]:
        return bind(self.call)

    @cached_property
    def tensors(self) -> list[Tensor]:
        """In the order of the parameters, NumPy arrays included."""
        found = tensors_in(self.args, Tensor | np.ndarray)
        return [x if isinstance(x, Tensor) else Tensor(str(x.dtype), x, None) for x in found]

    @property
    def floats(self) -> list[NDArray[np.float64]]:
        """The arguments that are floats or tensors of them."""
        numbers = [np.array(x) for x in self.args.values() if isinstance(x, float)]
        return [x.values.astype(np.float64) for x in self.tensors if x.dtype in FLOATS] + numbers

    @property
    def disputed(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Paddle's elements and Keel's."""
        return self.paddle.values[self.where], self.keel.values[self.where]

    def at(self, stage: str, aspects: str, ops: str = "") -> bool:
        """Each argument lists alternatives."""
        ours = not ops or self.op in ops.split()
        return ours and self.stage in stage.split() and self.aspect in (aspects, *aspects.split())

    def follows(self, ops: str) -> bool:
        return not self.history.isdisjoint(ops.split())

    def has_nan_or_infinity(self) -> bool:
        return any(not np.isfinite(x).all() for x in self.floats)

    def has_huge(self) -> bool:
        """So large that the sum of a few squares overflows float32."""
        return any((np.abs(x) >= 9e18).any() for x in self.floats)

    def has_overlap(self) -> bool:
        """Whether two arguments share memory."""
        pairs = itertools.combinations(tensors_in(self.live, keel.Tensor), 2)
        return any(share_storage(a, b) for a, b in pairs)

    def has_strided(self) -> bool:
        return not all(x.is_contiguous() for x in tensors_in(self.live, keel.Tensor))
