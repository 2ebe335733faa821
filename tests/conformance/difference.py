"""One disagreement, with what is needed to tell its kind."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

import keel
from conformance.interpreter import Call
from conformance.memory import share_storage
from conformance.slopes import Step
from conformance.table import bind, plain_name, target_of
from conformance.trace import FLOATS, Tensor, tensors_in

# What a history notes beside the names of ops.
ALIASED_WRITE = "a write to a tensor that has an alias"
OTHER_FORMAT = "a file in another format than Paddle's pickle"


@dataclass
class Difference:
    line: int
    call: Call  # with copies of the tensors as they were before it
    live: Call  # with Keel's tensors
    history: frozenset[str]  # the ops that the script has called, and the notes above
    stage: str  # as in a Record
    # "death", "paddle refuses" or "keel refuses", with a message in place of one value; a tensor's
    # "dtype", "shape", "elements" or "stop_gradient"; or another "value" or "structure".
    aspect: str
    paddle: Any
    keel: Any
    where: NDArray[np.bool_] | None = None  # the elements that differ
    # Whether the tensor in question is one whose memory Paddle shares otherwise than Keel does.
    doubtful_alias: bool = False
    path: tuple[Any, ...] = ()  # the keys and positions that lead to the two values
    subject: Any = (
        None  # at the stage of variables, the tensor that is in dispute, or whose grad is
    )
    earlier: Tensor | None = None  # that tensor's grad before a backward pass
    steps: tuple[Step, ...] = ()  # the calls so far that gradients flow through

    @property
    def op(self) -> str:
        return plain_name(self.call.op)

    @property
    def accepted(self) -> bool:
        """Whether Paddle gave a result for the call."""
        return (
            self.stage != "refusal"
            and not self.at("result", "death")
            and not (self.stage == "result" and self.aspect == "paddle refuses")
        )

    @property
    def of_a_grad(self) -> bool:
        """Whether what differs is the `grad` of a variable."""
        return self.stage == "variables" and self.path[1:2] == (1,)

    @property
    def target(self) -> Any:
        """What Keel's call wrote to, if it writes."""
        return target_of(self.live)

    @cached_property
    def args(self) -> dict[str, Any]:
        return bind(self.call)

    @cached_property
    def tensors(self) -> list[Tensor]:
        """In the order of the parameters, NumPy arrays included."""
        found = tensors_in(self.args, Tensor | np.ndarray)
        return [x if isinstance(x, Tensor) else Tensor(str(x.dtype), x, None) for x in found]

    @property
    def numbers(self) -> list[int | float]:
        return tensors_in(self.args, int | float)

    @property
    def floats(self) -> list[NDArray[np.float64]]:
        """The arguments that are floats or tensors of them."""
        numbers = [np.array(x) for x in self.numbers if isinstance(x, float)]
        return [x.values.astype(np.float64) for x in self.tensors if x.dtype in FLOATS] + numbers

    @property
    def disputed(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Paddle's elements and Keel's."""
        return self.paddle.values[self.where], self.keel.values[self.where]

    def at(self, stage: str, aspects: str, ops: str = "") -> bool:
        """Each argument lists alternatives."""
        ours = not ops or self.op in ops.split()
        return ours and self.stage in stage.split() and self.aspect in (aspects, *aspects.split())

    def follows(self, ops: str) -> bool:
        return not self.history.isdisjoint(ops.split())

    def has_nan_or_infinity(self) -> bool:
        return any(not np.isfinite(x).all() for x in self.floats)

    def has_huge(self) -> bool:
        """Finite, but so large that the sum of a few squares overflows float32."""
        return any((np.isfinite(x) & (np.abs(x) >= 9e18)).any() for x in self.floats)

    def has_overlap(self) -> bool:
        """Whether two arguments share memory."""
        pairs = itertools.combinations(tensors_in(self.live, keel.Tensor), 2)
        return any(share_storage(a, b) for a, b in pairs)

    def has_strided(self) -> bool:
        return not all(x.is_contiguous() for x in tensors_in(self.live, keel.Tensor))
