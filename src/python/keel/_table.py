"""The op table as Python objects, for the stubs, the tests and the benchmarks.

The numbers are those of keel/op.h.
"""

import enum
from typing import NamedTuple

from keel import _keel

Place = enum.Flag("Place", "TOP TENSOR FUNCTIONAL OPS DLPACK METHOD PROPERTY SETTER ARRAY_METHOD")
Kind = enum.Enum(
    "Kind",
    "TENSOR OPERAND TENSORS ARRAY BOOL INT FLOAT NUMBER DTYPE AXIS NEW_AXIS AXES INTS SHAPE "
    "CHOICE PATH INDEX DATA ANY FIXED",
)
OR_NUMBER = 1 << 3
OR_NONE = 1 << 4
SPREAD = 1 << 5

MODULES = {
    Place.TOP: "keel",
    Place.TENSOR: "keel.tensor",
    Place.FUNCTIONAL: "keel.nn.functional",
    Place.OPS: "keel.ops",
    Place.DLPACK: "keel.utils.dlpack",
}


class Param(NamedTuple):
    name: str
    kind: Kind
    flags: int
    dtypes: tuple[_keel.dtype, ...]  # empty if any will do
    choices: str | None
    optional: bool
    default: object


class Op(NamedTuple):
    name: str
    doc: str
    places: Place
    dtypes: tuple[_keel.dtype, ...]
    in_place: bool
    params: tuple[Param, ...]


def _dtypes(bits: int) -> tuple[_keel.dtype, ...]:
    every = [value for value in vars(_keel).values() if isinstance(value, _keel.dtype)]
    return tuple(dtype for number, dtype in enumerate(every) if bits >> number & 1)


def ops() -> list[Op]:
    return [
        Op(
            name,
            doc,
            Place(places),
            _dtypes(dtypes),
            in_place,
            tuple(Param(p[0], Kind(p[1] + 1), p[2], _dtypes(p[3]), *p[4:]) for p in params),
        )
        for name, doc, places, dtypes, in_place, params in _keel._describe_ops()
    ]
