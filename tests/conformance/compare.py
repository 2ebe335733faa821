"""Runs a script in Keel beside Paddle's records of it.

Where an element is within tolerance, or random, Keel's is overwritten with Paddle's. So every op is
given the same bits on both sides, and is blamed for no other op's rounding.
"""

import contextlib
import itertools
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import keel
from conformance import tolerance
from conformance.difference import ALIASED_WRITE, OTHER_FORMAT, Difference
from conformance.interpreter import Call, Refused
from conformance.memory import memory, share_storage
from conformance.slopes import Sighting, Step
from conformance.table import VOCABULARY, bind, target_of
from conformance.trace import Record, Tensor, Tracer, mutates, outputs_of, tensors_in, writes

MEMORY_BUDGET = 1 << 28
VIEWS = ("T", "__getitem__", "flatten", "reshape", "slice", "squeeze", "transpose", "unsqueeze")


@dataclass
class Outcome:
    accepted: Counter[str] = field(default_factory=Counter)  # calls that Paddle accepted, by op
    differentiated: Counter[str] = field(default_factory=Counter)  # gradients that agreed
    differences: list[Difference] = field(default_factory=list)


class Diverged(BaseException):
    """The two libraries no longer hold the same values, so the script ends."""


def names_another_format(args: dict[str, Any]) -> bool:
    named = str(args.get("path")).endswith((".npy", ".npz", ".safetensors"))
    return named or any(
        args.get(flag) not in (None, False) for flag in ("safetensors", "use_binary_format")
    )


def is_doubtful_alias(op: str, y: keel.Tensor, x: keel.Tensor) -> bool:
    """Whether Paddle may give `x` itself for `y`, or share or copy where Keel does not."""
    if op in ("broadcast_to", "contiguous", "expand"):
        return True
    if y is x:
        return op in VIEWS
    return (y.shape == x.shape or x.ndim == 0) and share_storage(y, x)


class Follower(Tracer):
    def __init__(self, expected: list[Record]):
        super().__init__(keel, VOCABULARY)
        self.expected = iter(expected)
        self.outcome = Outcome()
        self.history: set[str] = set()
        self.doubtful: list[keel.Tensor] = []
        self.steps: list[Step] = []
        self.earlier: dict[int, Tensor] = {}

    def observe(self, call: Call) -> Any:
        self.live = call
        self.call = call.replacing(lambda x: self.copy(x) if isinstance(x, keel.Tensor) else x)
        if writes(call) and call.op != "detach_" and self.has_alias(call):
            self.history.add(ALIASED_WRITE)
        if call.op in ("load", "save") and names_another_format(bind(call)):
            self.history.add(OTHER_FORMAT)
        if call.op == "backward":
            variables = self.tensors(self.interpreter.variables)
            self.earlier = {id(x): self.copy(x.grad) for x in variables}
        pairs = zip(tensors_in(self.call), self.tensors([call.args, call.keywords]), strict=False)
        self.inputs = {copy: Sighting(x) for copy, x in pairs if self.needs_gradient(x)}
        differentiable = self.is_differentiable(call)
        result = super().observe(call)
        if differentiable:
            outputs = self.tensors(outputs_of(call, result))
            seen = [Sighting(y) if self.needs_gradient(y) else None for y in outputs]
            self.steps.append(Step(self.call, self.inputs, seen))
        self.history.add(call.op)
        for x in self.tensors(list(bind(call).values())[:1]):
            if isinstance(result, keel.Tensor) and is_doubtful_alias(call.op, result, x):
                self.doubtful += [x, result]
        if call.op in ("from_dlpack", "to_dlpack"):
            self.doubtful += self.tensors(list(bind(call).values()))
        if call.op == "grad":
            seeds = list(self.tensors(bind(call).get("grad_outputs")))
            passed_on = (y for y in self.tensors(result) for x in seeds if x.tolist() == y.tolist())
            self.doubtful += [*seeds, *passed_on]
        return result

    def has_alias(self, call: Call) -> bool:
        """Whether another variable shares memory with the tensor that the call writes."""
        target = target_of(call)
        others = (x for x in self.tensors(self.interpreter.variables) if x is not target)
        return isinstance(target, keel.Tensor) and any(share_storage(target, x) for x in others)

    def note(self, aspect: str, paddle: Any, ours: Any, **details: Any) -> None:
        about = (self.interpreter.line, self.call, self.live, frozenset(self.history), self.stage)
        d = Difference(*about, aspect, paddle, ours, **details)
        variables = {repr(name): value for name, value in self.interpreter.variables.items()}
        subject = variables[d.path[0]] if d.stage == "variables" and d.path else bind(self.live)
        pairs = itertools.product(self.tensors(subject), self.doubtful)
        d.doubtful_alias = any(x is y or share_storage(x, y) for x, y in pairs)
        d.steps = (*self.steps, Step(self.call, self.inputs, []))
        if d.stage == "variables" and len(d.path) > 1:
            d.subject = list(self.tensors(subject))[d.path[2] if d.path[2:] and d.of_a_grad else 0]
            d.earlier = self.earlier.get(id(d.subject))
        self.outcome.differences.append(d)

    def report(self, record: Record, live: Any) -> None:
        self.stage = record.stage
        if record.stage == "result":
            self.result_dtypes = [x.dtype for x in tensors_in(record.value)]
        theirs = next(self.expected, Record("end"))
        if theirs.stage == "result" == record.stage and theirs.error is None:
            self.outcome.accepted[self.call.op] += 1
        if theirs.stage == "death":
            self.note("death", theirs.error, record.error)
        elif theirs.stage != record.stage:
            self.note("structure", f"a record of {theirs.stage}", f"a record of {record.stage}")
        elif theirs.error is None and record.error is not None:
            self.note("keel refuses", theirs.value, record.error)
        elif theirs.error is not None and record.error is None:
            self.note("paddle refuses", theirs.error, record.value)
            if record.stage == "result" and not mutates(self.call):
                raise Refused("the rest of the statement did not run in Paddle")
        elif self.call.op == "seed" and self.stage == "result":
            return  # Paddle's gives its generator, which a script can do nothing with
        elif theirs.error is not None or self.agree(theirs.value, record.value, live, ()):
            if record.stage == "gradients" and record.error is None:
                self.outcome.differentiated[self.call.op] += 1
            return
        raise Diverged

    def agree(self, paddle: Any, ours: Any, live: Any, path: tuple[Any, ...]) -> bool:
        if isinstance(paddle, Tensor) and isinstance(ours, Tensor):
            return self.tensors_agree(paddle, ours, live, path)
        if isinstance(paddle, dict) and isinstance(ours, dict) and list(paddle) == list(ours):
            entries = zip(ours, live.values(), strict=True)
            return all(self.agree(paddle[k], ours[k], x, (*path, k)) for k, x in entries)
        if isinstance(paddle, list) and isinstance(ours, list) and len(paddle) == len(ours):
            items = enumerate(zip(paddle, ours, live, strict=True))
            return all(self.agree(*item, (*path, i)) for i, item in items)
        if type(paddle) is type(ours) and not isinstance(ours, list | dict):
            if paddle == ours or (paddle != paddle and ours != ours):
                return True
            self.note("value", paddle, ours, path=path)
        else:
            self.note("structure", paddle, ours, path=path)
        return False

    def tensors_agree(self, paddle: Tensor, ours: Tensor, live: Any, path: tuple[Any, ...]) -> bool:
        op = self.call.op
        gradient = self.stage == "gradients" or op in ("backward", "grad")
        if paddle.dtype != ours.dtype or paddle.values.shape != ours.values.shape:
            self.note("dtype" if paddle.dtype != ours.dtype else "shape", paddle, ours, path=path)
            return False
        if op not in tolerance.RANDOM or gradient:
            exact = op in tolerance.MOVES and not gradient
            # A gradient is no more precise than the result that it comes from.
            dtypes = (
                [ours.dtype, *self.result_dtypes] if self.stage == "gradients" else [ours.dtype]
            )
            allowed = 0 if exact else max(tolerance.TOLERANCE.get(dtype, 0) for dtype in dtypes)
            size = tolerance.operand_size(tensors_in(self.call)) if op in tolerance.SUMS else 1
            where = tolerance.mismatches(ours.values, paddle.values, allowed, size)
            if where.any():
                self.note("elements", paddle, ours, where=where, path=path)
                return False
        if paddle.stop_gradient != ours.stop_gradient and self.stage != "gradients":
            self.note("stop_gradient", paddle, ours, path=path)
            return False
        if paddle.values.tobytes() != ours.values.tobytes() and isinstance(live, keel.Tensor):
            bits = paddle.values
            memory(live)[...] = bits.view(np.uint32) >> 16 if paddle.dtype == "bfloat16" else bits
        return True


def compare(script: str, expected: list[Record]) -> Outcome:
    follower = Follower(expected)
    keel.set_memory_budget(MEMORY_BUDGET)
    with (
        tempfile.TemporaryDirectory() as directory,
        contextlib.chdir(directory),
        contextlib.suppress(Diverged),
    ):
        follower.interpreter.run(script)
    return follower.outcome
