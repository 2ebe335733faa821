"""Keel's op table, as far as Paddle has an eager spelling for it."""

from typing import Any

import keel
from conformance.interpreter import Call, Vocabulary
from keel._table import MODULES, Param, Place, ops

OPS = [op for op in ops() if Place.OPS not in op.places]
DTYPES = [name for name, value in vars(keel).items() if isinstance(value, keel.dtype)]

# Paddle's arrays are lists, with no such method. Only Python calls __index__, and only Paddle's
# own get_tensor() gives something that has a LoD.
UNSPOKEN = {"_move_to_list", "get_tensor"}
NAMES = sorted({op.name for op in OPS} - UNSPOKEN)


def names_at(place: Place) -> list[str]:
    return [op.name for op in OPS if place in op.places and op.name not in UNSPOKEN]


VOCABULARY: Vocabulary = {
    **{path.replace("keel", "paddle"): names_at(place) for place, path in MODULES.items()},
    "paddle": names_at(Place.TOP) + DTYPES,
    "paddle.nn": [],
    "paddle.utils": [],
    "numpy": ["array", "inf", "nan", *DTYPES],
    "constants": ["inf", "nan", *DTYPES],
    "properties": names_at(Place.PROPERTY),
    "setters": names_at(Place.SETTER),
    "Tensor": names_at(Place.METHOD),
    "TensorArray": names_at(Place.ARRAY_METHOD),
}

PLACES = {"property": Place.PROPERTY, "setter": Place.SETTER}
CALLED = ~(Place.PROPERTY | Place.SETTER | Place.ARRAY_METHOD)
PARAMS = {
    (op.name, place): op.params
    for op in OPS
    for place in (Place.PROPERTY, Place.SETTER, CALLED)
    if op.places & place
}


def plain_name(op: str) -> str:
    """An in-place form goes by the name of the plain one."""
    return op if op.endswith("__") else op.removesuffix("_")


def params_of(call: Call) -> tuple[Param, ...]:
    return PARAMS.get((call.op, PLACES.get(call.spelling, CALLED)), ())


def bind(call: Call) -> dict[str, Any]:
    """The arguments by name, with the defaults. Those that match no parameter are numbered."""
    params = params_of(call)
    names = [param.name for param in params] + [str(i) for i in range(len(params), len(call.args))]
    defaults = {param.name: param.default for param in params}
    return defaults | dict(zip(names, call.args, strict=False)) | call.keywords


def target_of(call: Call) -> Any:
    """The argument that the call writes to, if it writes."""
    args = bind(call)
    return args.get("output") if call.op == "assign" else next(iter(args.values()), None)
