"""The kinds of call that only one library accepts, each by the ops and the message of the other."""

import re

from conformance.difference import Difference
from conformance.model import MODELS
from conformance.referee import numpy_agrees, numpy_answers
from conformance.table import params_of
from conformance.trace import Tensor, tensors_in
from keel._table import Kind

ANY = ""

# Title: [(ops, a pattern in the message), ...]
BY_PADDLE: dict[str, list[tuple[str, str]]] = {
    "Dtypes without a kernel": [
        (ANY, r"kernel .* is not registered"),
        ("mod remainder", r"Integer division by zero"),
        ("embedding", r"only support int32 and int64"),
        ("__setitem__", r"When assign a numpy.np value"),
        (ANY, r"type of data we are trying"),
        (ANY, r"Type promotion only support"),
        ("copy", r"has different data type"),
    ],
    "Spellings": [
        (ANY, r"(module 'paddle[\w.]*'|'Tensor' object) has no attribute"),
        ("broadcast_to from_dlpack load reshape save", r"takes (from )?\d.* positional argument"),
        ("append item copy", r"keyword argument|Could not parse args and kwargs"),
        (ANY, r"argument 'name'|additional config \(name\)"),
    ],
    "Forms of arguments": [
        (ANY, r"argument .* must be [\w ]+, but got"),
        ("create_array pow split", r"<class '(paddle.Tensor|numpy.ndarray)'>"),
        ("split", r"'tuple' object does not support item assignment"),
        ("save", r"The iterable objects supported are"),
        ("array_read array_write", r"must be Variable|should be \[1\]"),
        ("grad", r"must be (Tensor|None, a Variable)"),
        ("slice reshape", r"<class 'int'>"),
        ("avg_pool2d conv2d max_pool2d", r"length must be 2|valid padding|Paddings size 4"),
        ("allclose isclose", r"Input ?\([AR]tol\) type must be"),
        ("layer_norm", r"dimensions of Input\((Scale|Bias)\) must be 1"),
        ("index_select", r"must be 1-D tensor"),
        ("load save", r"should be bool value|must be bool"),
        ("pad", r"input tensor dimension must be in"),
        ("__setitem__", r"Value type error"),
        ("__float__ __getitem__ __setitem__ __index__ __int__", r"only 0-dimensional arrays"),
    ],
    "Ranks": [
        (ANY, r"supports access to dimension 0 to 9|less than [78]\b|less or equal than 4"),
    ],
    "Broadcasting": [
        ("allclose isclose", r"must have the same dimension size|is not equal to the Input\(Other"),
        ("copy", r"must be equal with out shape"),
        ("masked_fill __setitem__", r"for expand_v2 op"),
    ],
    "Ranges of options": [
        (ANY, r"exceeds int32 range"),
        ("seed", r"incompatible function arguments"),
        ("layer_norm", r"'epsilon' in Op"),
        ("strided_slice", r"axis should be greater than or equal to 0"),
        ("pad", r"'paddings' should >= 0"),
        ("fill full_like", r"filled value is out of range|should not be NaN"),
        ("uniform", r"min must less then max"),
        ("clip", r"max = (-inf|-2147483648|-9223372036854775808)"),
        ("avg_pool2d max_pool2d", r"Attr\(ceil_mode\) must be False"),
        ("cross_entropy", r"value of 'ignore_index'|In operator matmul"),
    ],
    "Empty and 0-d operands": [
        ("flatten", r"start_axis should be"),
        ("layer_norm", r"'begin_norm_axis'"),
        ("slice", r"should not be an empty list"),
        ("split", r"other than unknown section must be less"),
        ("broadcast_to expand", r"for non-existing dimensions must be positive"),
        ("tensor_array_to_tensor", r"list index out of range"),
    ],
    "Other calls that NumPy accepts": [],
    "Gradients that Paddle lacks": [
        (ANY, r"modified by an inplace operation|doesn't have any grad op"),
        ("grad", r"contain duplicate tensor|There is no grad op for inputs|Only leaf Tensor can"),
        ("backward", r"Broadcast dimension mismatch"),
        ("grad", r"does not appear in the backward graph"),
        (
            "__setitem__ linear matmul",
            r"Input dimension size should be|can not be accumulated|dimension is out of bound",
        ),
    ],
}

BY_KEEL: dict[str, list[tuple[str, str]]] = {
    "Writes to a leaf": [(ANY, r"a leaf that needs a gradient cannot be changed in place")],
    "Gradients that would be lost": [
        (ANY, r"would lose its gradient|was already released|contiguous\(\) on it first")
    ],
    "Gradients of overwritten values": [
        ("backward grad", r"an in-place op has since changed|overwritten through an alias"),
        ("backward grad", r"a leaf was reshaped in place"),
    ],
    "Options that Keel lacks": [
        (ANY, r"not implemented|takes at most \d+ arguments|cannot be.* complex")
    ],
    "In-place ops keep their shape and dtype": [(ANY, r"cannot be written into")],
    "Arguments that mean nothing": [
        ("broadcast_to copy expand __setitem__", r"cannot be broadcast to|do not broadcast"),
        ("backward grad", r"the gradient given is"),
        (ANY, r"does not fit|cannot hold|not a string|there is no dtype ''"),
        ("pad", r"must be a pair for some axes|cannot have constant margins of .*-"),
        ("avg_pool2d max_pool2d", r"leaves a window of"),
        ("assign unsqueeze", r"not None"),
        ("topk", r"outside 1 to the extent"),
        ("transpose", r"must name each of the"),
        ("uniform", r"is not a range of"),
        ("__getitem__ __setitem__ gather slice unsqueeze", r"is outside"),
        ("equal_all matmul", r"cannot mix"),
        ("neg scale std var", r"(bool|int\d+) is not supported"),
        ("append array_write __setitem__", r"x must be a tensor"),
        ("flip slice strided_slice", r"names axis \d+ twice"),
        (ANY, r"(hard labels|mask|index|indices) cannot be (bool|b?float|u?int)"),
        ("__index__", r"x cannot be"),
        ("cross_entropy", r"label .* does not match input"),
        ("equal multiply not_equal", r"a tensor or a number, not"),
        ("save", r"protocol must be"),
        ("empty full ones rand randn uniform zeros", r"is too large"),
        (ANY, r"must be (a bool|one number|integers in a row, not bool)"),
    ],
}


def has_loose_form(d: Difference) -> bool:
    """A tensor where a plain value is declared, or something else where a tensor is."""
    for param in params_of(d.call):
        given = d.args[param.name]
        if param.kind in (Kind.TENSOR, Kind.OPERAND, Kind.TENSORS):
            items = given if isinstance(given, list | tuple) else [given]
            if d.call.spelling != "operator" and not all(
                isinstance(x, Tensor | None) for x in items
            ):
                return True
        elif param.kind not in (Kind.ARRAY, Kind.INDEX, Kind.DATA, Kind.ANY) and tensors_in(given):
            return True
    return False


def explain(d: Difference) -> str | None:
    by_paddle = d.aspect == "paddle refuses"
    kinds, message = (BY_PADDLE, d.paddle) if by_paddle else (BY_KEEL, d.keel)
    for title, cases in kinds.items():
        for ops, pattern in cases:
            if (ops == ANY or d.op in ops.split()) and re.search(pattern, message):
                return title
    if by_paddle and d.stage == "result" and has_loose_form(d):
        return "Forms of arguments"
    if by_paddle and any(x.values.ndim > 6 for x in tensors_in([d.call, d.keel])):
        return "Ranks"
    if any(x.values.size == 0 for x in d.tensors):
        return "Empty and 0-d operands" if by_paddle else "Arguments that mean nothing"
    return None


def ask_numpy(d: Difference) -> str | None:
    """For a refusal of no other kind."""
    if d.at("result", "paddle refuses") and numpy_agrees(d):
        return "Other calls that NumPy accepts"
    if d.at("result", "keel refuses") and d.op in MODELS and not numpy_answers(d.call):
        return "Arguments that mean nothing"
    return None
