"""How close two results must be. Integers and booleans are always compared exactly."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from conformance.trace import Tensor

# Both relative and absolute.
TOLERANCE = {"float16": 1e-2, "bfloat16": 1e-2, "float32": 1e-5, "float64": 1e-10}


def family(names: str) -> frozenset[str]:
    """With the in-place forms."""
    return frozenset(name + suffix for name in names.split() for suffix in ("", "_"))


# Their results are exact.
MOVES = family(
    "T __getitem__ __setitem__ append array_read array_write assign broadcast_to chunk clone "
    "concat contiguous copy create_array detach expand flatten flip from_dlpack gather gather_nd "
    "index_select item load masked_fill masked_select max max_pool2d maximum min minimum numpy pad "
    "reshape roll set_value slice sort split squeeze stack strided_slice take_along_axis "
    "tensor_array_to_tensor tile tolist topk transpose tril triu unbind unsqueeze where"
)

# Their gradients do not depend on the elements.
LINEAR = (MOVES | family("avg_pool2d scatter")) - family(
    "max max_pool2d maximum min minimum sort topk"
)

# Their absolute tolerance grows with their operands, whose terms may cancel.
SUMS = family("avg_pool2d bmm conv2d cumsum dot linear matmul mean scatter sum")

# Compared by shape and dtype.
RANDOM = family("empty empty_like rand randint randn uniform")


def operand_size(operands: list[Tensor]) -> float:
    """The largest term that a sum of products can have, or 1."""
    size = 1.0
    for x in operands:
        if x.dtype in TOLERANCE:
            size *= float(np.abs(x.values[np.isfinite(x.values)]).max(initial=1))
    return size


def mismatches(got: Any, expected: Any, tolerance: float, size: float = 1) -> NDArray[np.bool_]:
    if tolerance == 0:
        return np.array((got != expected) & ((got == got) | (expected == expected)))
    with np.errstate(all="ignore"):
        got, expected = np.asarray(got, np.float64), np.asarray(expected, np.float64)
        absolute = min(tolerance * size, np.finfo(np.float64).max)
        return np.array(~np.isclose(got, expected, tolerance, absolute, equal_nan=True))
