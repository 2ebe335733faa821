"""Where the elements of Keel's tensors lie."""

import ctypes
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

import keel
from conformance.trace import dtype_name

pointer_in = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_rank_dtype_shape", ctypes.c_uint64 * 3),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("offset", ctypes.c_size_t),
    )


def memory(x: keel.Tensor) -> NDArray[Any]:
    """The tensor's own elements while it lives, with bfloat16 as uint16, which NumPy's import of
    DLPack would refuse. The gradient engine does not see a write to them."""
    dtype = np.dtype(dtype_name(x.dtype).replace("bfloat16", "uint16"))
    if x.size == 0:
        return np.empty(x.shape, dtype)
    capsule = x.detach().__dlpack__(copy=False)
    exported = DLTensor.from_address(pointer_in(capsule, b"dltensor"))
    first = (ctypes.c_char * dtype.itemsize).from_address(exported.data + exported.offset)
    strides = [exported.strides[axis] * dtype.itemsize for axis in range(x.ndim)]
    return as_strided(np.frombuffer(memoryview(first), dtype), x.shape, strides)


def addresses(x: keel.Tensor) -> list[int]:
    """Of each element, in row-major order."""
    elements = memory(x)
    offsets = np.tensordot(np.array(elements.strides, int), np.indices(elements.shape), 1)
    return list(np.ravel(offsets + elements.ctypes.data).tolist())


def share_storage(a: keel.Tensor, b: keel.Tensor) -> bool:
    """An empty tensor has no address, and may be a view of anything."""
    return 0 in (a.size, b.size) or bool(np.may_share_memory(memory(a), memory(b)))
