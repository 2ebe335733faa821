"""What one library was seen to do: a record of each call's result, gradients and side effects."""

import base64
import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from conformance.interpreter import Call, Interpreter, Refused, Vocabulary

FLOATS = ("float16", "bfloat16", "float32", "float64")
MOST_ELEMENTS = 1 << 20

# Ops that write an argument, beside those whose name ends with one underscore.
WRITERS = ("__setitem__", "assign", "set_value")
OTHER_MUTATORS = (
    "append",
    "array_write",
    "backward",
    "clear_grad",
    "clear_gradient",
    "grad",
    "save",
)
NOT_DIFFERENTIATED = (*OTHER_MUTATORS, "array_read", "create_array", "detach_", "list", "tuple")


@dataclass(eq=False)
class Tensor:
    """A copy of a tensor, with bfloat16 held as float32. A NumPy array has no `stop_gradient`."""

    dtype: str
    values: NDArray[Any]
    stop_gradient: bool | None


class Record(NamedTuple):
    # "result" or "gradients" of a call; "variables" after one that changes something, or after its
    # "refusal"; or "death", where Paddle's process ended.
    stage: str
    value: Any = None
    error: str | None = None


def encode(value: Any) -> str:
    def as_json(x: Tensor) -> dict[str, Any]:
        data = base64.b64encode(x.values.tobytes()).decode()
        return {"=": [x.dtype, x.values.shape, data, x.stop_gradient]}

    return json.dumps(value, default=as_json, separators=(",", ":"))


def decode(text: str | bytes) -> Any:
    def from_json(fields: dict[str, Any]) -> Any:
        if "=" not in fields:
            return fields
        dtype, shape, data, stop_gradient = fields["="]
        values = np.frombuffer(base64.b64decode(data), dtype.replace("bfloat16", "float32"))
        return Tensor(dtype, values.reshape(shape), stop_gradient)

    return json.loads(text, object_hook=from_json)


def tensors_in(value: Any, kind: Any = Tensor) -> list[Any]:
    if isinstance(value, Call):
        value = [value.args, value.keywords]
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [x for item in value for x in tensors_in(item, kind)]
    return [value] if isinstance(value, kind) else []


def outputs_of(call: Call, result: Any) -> Any:
    """A call that returns nothing has written to its first argument."""
    return call.args[:1] if result is None else result


def writes(call: Call) -> bool:
    return call.op in WRITERS or (call.op.endswith("_") and not call.op.endswith("__"))


def mutates(call: Call) -> bool:
    if call.spelling in ("property", "setter"):
        return call.spelling == "setter"
    return (
        writes(call)
        or call.op in OTHER_MUTATORS
        or call.keywords.get("inplace", False) is not False
    )


def dtype_name(dtype: Any) -> str:
    return str(dtype).rpartition(".")[2].lower()


def weights(shape: Sequence[int]) -> NDArray[np.float32]:
    """A result's gradient. It differs from element to element, and is exact in every dtype."""
    steps = np.arange(math.prod(shape), dtype=np.float32).reshape(shape)
    return np.array((steps * 5 % 13 - 4.5) / 4, np.float32)


class Tracer:
    """Runs a script, and passes each record to `report` with the live value that it shows."""

    def __init__(self, library: Any, vocabulary: Vocabulary):
        self.library = library
        self.interpreter = Interpreter(library, vocabulary, self.observe)

    def report(self, record: Record, live: Any) -> None:
        raise NotImplementedError

    def copy_tensor(self, x: Any) -> Tensor | str:
        dtype = dtype_name(x.dtype)
        if math.prod(max(extent, 1) for extent in x.shape) > MOST_ELEMENTS:
            return f"a large {dtype} tensor of shape {list(x.shape)}"
        values = np.array(x.numpy())
        if dtype == "bfloat16" and values.dtype == np.uint16:
            values = np.array((values.astype(np.uint32) << 16).view(np.float32))
        return Tensor(dtype, values, x.stop_gradient)

    def copy(self, value: Any) -> Any:
        if self.interpreter.is_tensor(value):
            return self.copy_tensor(value)
        if isinstance(value, np.ndarray | np.generic):
            return Tensor(str(value.dtype), np.array(value), None)
        if self.interpreter.is_array(value) or isinstance(value, tuple):
            return [self.copy(item) for item in value]
        if isinstance(value, dict):
            return {repr(key): self.copy(item) for key, item in value.items()}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, self.library.dtype | np.dtype):
            return dtype_name(value)
        return repr(value) if isinstance(value, slice) or value is ... else "an object"

    def tensors(self, value: Any) -> Iterator[Any]:
        if self.interpreter.is_tensor(value):
            yield value
        elif self.interpreter.is_array(value) or isinstance(value, tuple | dict):
            for item in value.values() if isinstance(value, dict) else value:
                yield from self.tensors(item)

    @staticmethod
    def needs_gradient(x: Any) -> bool:
        return not x.stop_gradient and dtype_name(x.dtype) in FLOATS

    def record(self, stage: str, compute: Callable[[], Any]) -> Any:
        try:
            live = compute()
            record = Record(stage, self.copy(live))
        except Exception as error:
            message = " ".join(str(error).split("Error Message Summary")[-1].split())
            self.report(Record(stage, error=f"{type(error).__name__}: {message[:400]}"), None)
            if stage == "result":
                raise Refused from error
            return None
        self.report(record, live)
        return live

    def is_differentiable(self, call: Call) -> bool:
        if call.op in NOT_DIFFERENTIATED or call.spelling == "setter":
            return False
        if not any(map(self.needs_gradient, self.tensors([call.args, call.keywords]))):
            return False
        if call.op in ("__getitem__", "__setitem__"):
            return not self.interpreter.is_array(call.args[0])
        # A leaf stays one, so nothing flows through the write.
        return not (call.op == "set_value" and call.args[0].is_leaf)

    def prepare_gradients(self, call: Call) -> Callable[[], Any]:
        """Gives a function that repeats the call on new leaves and differentiates it. So the
        script's own graph is not disturbed, and has no say in the answer."""
        leaves = []

        def renew(x: Any) -> Any:
            if not self.interpreter.is_tensor(x):
                return x
            leaf = x.detach().clone() if writes(call) else x.detach()
            if self.needs_gradient(x):
                leaf.stop_gradient = False
                leaves.append(leaf)
            return leaf.clone() if writes(call) else leaf

        def gradients() -> Any:
            written = outputs_of(again, again.make())
            if outputs := list(filter(self.needs_gradient, self.tensors(written))):
                seeds = [self.library.to_tensor(weights(y.shape)).astype(y.dtype) for y in outputs]
                terms = [(y * seed).sum() for y, seed in zip(outputs, seeds, strict=True)]
                sum(terms[1:], terms[0]).backward()
            return [x.grad for x in leaves]

        again = call.replacing(renew)
        return gradients

    def variables(self) -> dict[str, Any]:
        """Each variable, with the gradients of the tensors in it."""
        return {
            name: [value, [x.grad for x in self.tensors(value)]]
            for name, value in self.interpreter.variables.items()
            if any(True for _ in self.tensors(value))
        }

    def observe(self, call: Call) -> Any:
        gradients = self.prepare_gradients(call) if self.is_differentiable(call) else None
        try:
            result = self.record("result", call.make)
        except Refused:
            if mutates(call):
                self.record("refusal", self.variables)
            raise
        if gradients is not None and (writes(call) or any(True for _ in self.tensors(result))):
            self.record("gradients", gradients)
        if mutates(call):
            self.record("variables", self.variables)
        if call.op in ("empty", "empty_like"):
            return self.library.zeros(result.shape, result.dtype)  # nothing is to read stray bytes
        return result
