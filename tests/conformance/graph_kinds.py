"""The known kinds of difference in gradients, and in what tensors have to do with each other."""

import numpy as np

from conformance.difference import ALIASED_WRITE, Difference
from conformance.memory import share_storage
from conformance.referee import is_of_a_gradient, listed, numpy_objects, samples
from conformance.slopes import evaluate
from conformance.table import bind
from conformance.tolerance import LINEAR
from conformance.trace import FLOATS, Tensor, tensors_in, writes


def is_about_the_graph(d: Difference) -> bool:
    return d.of_a_grad or d.at("variables", "stop_gradient") or d.op in ("grad", "is_leaf")


def flags(d: Difference) -> bool:
    flagged = {x.dtype for x in d.tensors if x.stop_gradient is False}
    return (
        d.at("result", "stop_gradient", "copy cross_entropy")
        or (
            d.at("result variables", "stop_gradient")
            and bool(flagged)
            and flagged.isdisjoint(FLOATS)
        )
        or d.at("variables", "stop_gradient", "grad")
        or (d.at("result", "stop_gradient", "load") and d.keel.stop_gradient)
    )


def zero_or_none(d: Difference) -> bool:
    given = [x for x in (d.paddle, d.keel) if x is not None]
    if d.aspect != "structure" or len(given) != 1 or not isinstance(given[0], Tensor):
        return False
    nothing = not given[0].values.any() or given[0].dtype not in FLOATS
    return nothing and (d.stage == "gradients" or is_about_the_graph(d))


def keeping(d: Difference) -> bool:
    """Paddle has given a grad to a tensor that is no leaf, or changed one outside `backward`."""
    if not d.of_a_grad or (d.subject.is_leaf and not d.subject.stop_gradient):
        return False
    return d.keel is None or d.op != "backward"


def wrong_gradients(d: Difference) -> bool:
    return is_of_a_gradient(d) and all(sample.is_right for sample in samples(d))


def rounded_epsilon(d: Difference) -> bool:
    """Too small a difference for finite differences to settle."""
    in_float64 = d.at("gradients", "elements", "layer_norm") and d.keel.dtype == "float64"
    return in_float64 and np.allclose(*d.disputed, 1e-7, 0)


def no_derivative(d: Difference) -> bool:
    if not is_of_a_gradient(d) or d.call.op in LINEAR:
        return False
    steps = d.steps[-1:] if d.stage == "gradients" else d.steps
    values = [x.values for step in steps for x in tensors_in(step.call) if x.dtype in FLOATS]
    results = evaluate(d.call, {}) if d.stage == "gradients" else d.floats
    if not all(np.isfinite(y).all() for y in results):
        return True
    # Beside a huge value, a step is lost in rounding.
    extreme = any(not (np.abs(x) < 1e7).all() for x in [*values, *results, *d.floats])
    return all(s.is_right or not s.is_smooth or (extreme and s.is_blind) for s in samples(d))


def writes_through_views(d: Difference) -> bool:
    if d.at("variables", "stop_gradient") and writes(d.call):
        return d.paddle.stop_gradient and share_storage(d.subject, d.target)
    return ALIASED_WRITE in d.history and d.at("result", "value", "is_leaf")


def sharing(d: Difference) -> bool:
    if d.at("result", "value", "is_contiguous"):
        return bool(d.keel or d.doubtful_alias)
    as_a_leaf = d.aspect == "paddle refuses" and "Leaf " in d.paddle
    of_another = d.stage == "variables" or is_about_the_graph(d) or as_a_leaf
    reshaped = (
        is_about_the_graph(d)
        and d.aspect == "shape"
        and d.follows("flatten_ reshape_ squeeze_ transpose_ unsqueeze_")
    )
    # What Keel wrote must be right, and a gradient's elements are for the referee alone. But that
    # goes by addresses, and cannot tell a view given to `grad` from the tensor that it views.
    of_a_view = d.at("result", "elements", "grad") and not all(
        x.is_leaf for x in listed(bind(d.live).get("inputs", []))
    )
    refereed = is_of_a_gradient(d) and not of_a_view
    unchecked = d.aspect == "elements" and (refereed or numpy_objects(d))
    return reshaped or (d.doubtful_alias and of_another and not unchecked)


# The first that fits counts.
TESTS = {
    "Other values of stop_gradient": flags,
    "Zero gradients and no gradient": zero_or_none,
    "Which tensors keep a gradient": keeping,
    "Gradients that Paddle gets wrong": wrong_gradients,
    "Numbers keep their precision": rounded_epsilon,
    "Gradients where there is no derivative": no_derivative,
    "Writes through views": writes_through_views,
    "What shares memory": sharing,
}


def explain(d: Difference) -> str | None:
    return next((title for title, test in TESTS.items() if test(d)), None)
