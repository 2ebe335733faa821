"""Writes the type stubs of a built package from its op table.

usage: write_stubs.py, with the package on the path
"""

import re
from pathlib import Path

from keel import _keel, _table
from keel._table import MODULES, Kind, Op, Param, Place

ANNOTATIONS = {
    Kind.TENSOR: "_Tensor",
    Kind.OPERAND: "_Tensor",
    Kind.TENSORS: "_Tensors",
    Kind.ARRAY: "_Tensors",
    Kind.BOOL: "_Int",
    Kind.INT: "_Int",
    Kind.FLOAT: "_Number",
    Kind.NUMBER: "_Number",
    Kind.DTYPE: "_Dtype",
    Kind.AXIS: "_Int",
    Kind.NEW_AXIS: "_Int",
    Kind.AXES: "_Ints",
    Kind.INTS: "_Ints",
    Kind.SHAPE: "_Ints",
    Kind.CHOICE: "str",
    Kind.PATH: "_Path",
}

# The table does not say what an op returns. It is a Tensor unless named here, which a test checks.
RESULTS = {
    "None": "__setitem__ append backward clear_grad clear_gradient retain_grads save save_combine "
    "seed set_lod set_recursive_sequence_lengths set_value",
    "Any": "array_write item load load_combine nonzero numpy to_dlpack tolist",
    "Tensor | None": "Tensor.grad",
    "TensorArray": "create_array",
    "list[Tensor]": "_move_to_list chunk grad split unbind",
    "tuple[Tensor, Tensor]": "sequence_pad tensor_array_to_tensor topk",
    "list[list[int]]": "lod recursive_sequence_lengths",
    "list[int]": "shape",
    "_DtypeObject": "dtype",
    "builtins.bool": "__bool__ is_contiguous is_leaf stop_gradient",
    "int": "__index__ __int__ __len__ array_length dim ndim size",
    "float": "__float__",
}

SUBMODULE_HEADER = """import builtins
from typing import Any

from keel._keel import Tensor, TensorArray, _Dtype, _Int, _Ints, _Number, _Path, _Tensor, _Tensors

"""


def annotate(param: Param) -> str:
    annotation = ANNOTATIONS.get(param.kind, "Any")
    if param.flags & _table.OR_NUMBER:
        annotation = "_Number"
    if param.flags & _table.OR_NONE or (param.optional and param.default is None):
        annotation += " | None"
    return f"{param.name}: {annotation}" + (f" = {param.default!r}" if param.optional else "")


def result(op: Op) -> str:
    name = "Tensor.grad" if op.name == "grad" and Place.PROPERTY in op.places else op.name
    named = (annotation for annotation, names in RESULTS.items() if name in names.split())
    return next(named, "Tensor")


def declare(op: Op, indent: str = "") -> str:
    params = [annotate(param) for param in op.params]
    if indent:
        params[0] = "self"
    if not op.name.startswith("__") and op.places & ~(Place.PROPERTY | Place.SETTER):
        spread = op.params and op.params[-1].flags & _table.SPREAD
        params += ["*more: int" if spread else "*", "name: str | None = None"]
    returned = "None" if Place.SETTER in op.places else result(op)
    return f"{indent}def {op.name}({', '.join(params)}) -> {returned}:\n{indent}    {op.doc!r}\n"


def members(ops: list[Op], place: Place) -> str:
    return "".join(declare(op, "    ") for op in ops if place in op.places)


def properties(ops: list[Op]) -> str:
    text = ""
    for op in ops:
        if Place.PROPERTY in op.places:
            text += "    @property\n" + declare(op, "    ")
            if setter := members([other for other in ops if other.name == op.name], Place.SETTER):
                text += f"    @{op.name}.setter\n{setter}"
    return text


def operators(declared: str) -> str:
    """The slots of Tensor that no op names."""
    text = ""
    for name, slot in vars(_keel.Tensor).items():
        signature = getattr(slot, "__text_signature__", None) or ""
        if (
            type(slot) is type(object.__init__)
            and f"def {name}(" not in declared
            and name not in ("__repr__", "__delitem__", "__release_buffer__")
        ):
            other = ", other: _Number, /" if "value" in signature else ""
            override = "  # type: ignore[override]" if name in ("__eq__", "__ne__") else ""
            text += f"    def {name}(self{other}) -> Tensor: ...{override}\n"
    return text


def main() -> None:
    ops = _table.ops()
    package = Path(_table.__file__).parent
    text = (Path(__file__).parent / "keel" / "_keel.pyi").read_text()
    tensor = members(ops, Place.METHOD) + properties(ops)
    text = text.replace("    # members of Tensor\n", tensor + operators(text + tensor))
    text = text.replace("    # members of TensorArray\n", members(ops, Place.ARRAY_METHOD))
    text = re.sub(r"\A#.*\n", "", text)
    for name, value in vars(_keel).items():
        if isinstance(value, _keel.dtype):
            text += f"{name}: dtype\n"
    for place, module in MODULES.items():
        functions = "".join(declare(op) for op in ops if place in op.places)
        if place is Place.TOP:
            (package / "_keel.pyi").write_text(text + functions)
        else:
            path = package.joinpath(*module.split(".")[1:]).with_suffix(".pyi")
            path.write_text(SUBMODULE_HEADER + functions)


if __name__ == "__main__":
    main()
