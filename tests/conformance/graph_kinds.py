"""The known kinds of difference in gradients, and in what tensors have to do with each other."""

import numpy as np

from conformance.difference import ALIASED_WRITE, Difference
from conformance.referee import has_no_derivative, is_the_derivative
from conformance.trace import FLOATS, Tensor


def is_about_the_graph(d: Difference) -> bool:
    of_a_gradient = d.stage == "variables" and d.path[1:2] == (1,)
    return of_a_gradient or d.at("variables", "stop_gradient") or d.op in ("grad", "is_leaf")


def is_of_a_pass(d: Difference) -> bool:
    """Whether the elements of a gradient that the script itself asked for are in dispute."""
    return d.at("result variables", "elements", "backward grad") and is_about_the_graph(d)


def is_refused_as_a_leaf(d: Difference) -> bool:
    return d.aspect == "paddle refuses" and "Leaf Var" in d.paddle


def flags(d: Difference) -> bool:
    return (
        d.at("result", "stop_gradient", "copy cross_entropy")
        or (d.at("result gradients", "stop_gradient structure") and d.call.op == "floor_divide_")
        or d.at("variables", "stop_gradient", "grad")
        or (d.at("result", "stop_gradient", "load") and d.keel.stop_gradient)
    )


def zero_or_none(d: Difference) -> bool:
    given = [x for x in (d.paddle, d.keel) if x is not None]
    if d.aspect != "structure" or len(given) != 1 or not isinstance(given[0], Tensor):
        return False
    nothing = not given[0].values.any() or given[0].dtype not in FLOATS
    return nothing and (d.stage == "gradients" or is_about_the_graph(d))


def wrong_gradients(d: Difference) -> bool:
    if is_of_a_pass(d):
        # The call's own check can miss what shows under other weights.
        return d.follows("__setitem__ copy_ masked_fill masked_fill_ scatter scatter_ set_value")
    return d.at("gradients", "elements structure") and bool(d.path) and is_the_derivative(d)


def no_derivative(d: Difference) -> bool:
    if is_of_a_pass(d):
        return not np.isfinite(d.disputed[0]).any()
    if not d.at("gradients", "elements structure") or not d.path:
        return False
    if d.op == "cross_entropy" and d.keel is not None and np.isnan(d.keel.values).any():
        return not d.args["use_softmax"]  # of the logarithm of a negative number
    if d.at("gradients", "elements", "pow rsqrt sqrt") and np.isinf(d.disputed).all():
        return True  # at a zero, whose sign decides
    kinked = d.op in ("mod", "remainder", "sort", "std", "topk")
    return d.has_nan_or_infinity() or d.has_huge() or (kinked and has_no_derivative(d))


def writes_through_views(d: Difference) -> bool:
    empty_view = d.at("variables", "stop_gradient") and d.keel.values.size == 0
    return (ALIASED_WRITE in d.history or empty_view) and is_about_the_graph(d)


def keeping(d: Difference) -> bool:
    if d.follows("retain_grads") and d.stage == "variables" and d.path[1:2] == (1,):
        return True
    if not d.at("variables", "structure", "backward") or d.keel is not None:
        return False
    return any(op.endswith("_") and op != "__getitem__" for op in d.history)


def sharing(d: Difference) -> bool:
    if d.at("result", "value", "is_contiguous"):
        return d.keel or d.doubtful_alias
    of_another = d.stage == "variables" or is_about_the_graph(d) or is_refused_as_a_leaf(d)
    reshaped = (
        is_about_the_graph(d)
        and d.aspect == "shape"
        and d.follows("reshape_ squeeze_ unsqueeze_ flatten_")
    )
    return reshaped or (d.doubtful_alias and of_another)


TESTS = {
    "Other values of stop_gradient": flags,
    "Zero gradients and no gradient": zero_or_none,
    "Gradients that Paddle gets wrong": wrong_gradients,
    "Gradients where there is no derivative": no_derivative,
    "Writes through views": writes_through_views,
    "Which tensors keep a gradient": keeping,
    "What shares memory": sharing,
}
