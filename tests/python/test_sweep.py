"""The benchmark's sweep keeps up with the op table, so its calls also serve as a test."""

import importlib
import pathlib
import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import keel
from keel import _table

# Another name for an op that is timed, or the same kernel.
TWINS = "astype broadcast_to mod set_value"
# These do no work on elements, or no peer has them.
BOOKKEEPING = """append array_length array_read array_write clear_grad clear_gradient create_array
dim get_tensor is_contiguous item lod numel recursive_sequence_lengths retain_grads seed set_lod
set_recursive_sequence_lengths tensor_array_to_tensor"""
# The other benchmarks time these.
ELSEWHERE = "backward grad load save"
EXCHANGE = "from_dlpack numpy to_dlpack tolist"


@pytest.fixture
def sweep(monkeypatch):
    monkeypatch.syspath_prepend(pathlib.Path(__file__).parents[1] / "bench")
    return importlib.import_module("sweep")


def test_every_op_is_timed_or_accounted_for(sweep):
    texts = " ".join(text for group in sweep.GROUPS.values() for text in group)
    timed = set(re.findall(r"(\w+)\(", texts))
    called = _table.Place.TOP | _table.Place.FUNCTIONAL | _table.Place.METHOD
    names = {op.name for op in _table.ops() if op.places & called and "_" not in op.name[-1]}
    excused = set(f"{TWINS} {BOOKKEEPING} {ELSEWHERE} {EXCHANGE}".split())
    assert names - timed - {"_move_to_list"} <= excused


@pytest.mark.parametrize("strides", [(7, 7), (1, 1), (2, 3), (0, 1), (1, 0), (-7, 7)])
def test_every_op_reads_a_layout_that_overlaps_itself(sweep, strides):
    """Only an import can have such strides."""
    shape = (7, 7)
    memory = np.random.default_rng(0).uniform(1, 2, 200)
    x = keel.from_dlpack(as_strided(memory[100:], shape, np.multiply(strides, memory.itemsize)))
    assert not x.is_contiguous()
    names = vars(keel.nn.functional) | vars(keel) | {"contiguous": keel.Tensor.contiguous}
    for text in (*sweep.SHARED_LOOPS, *sweep.VIEWS, *sweep.PRODUCTS, *sweep.PLAIN_ALGORITHMS):
        if re.search(r"\bx\b", text) and not re.search(r"_\(|bitwise", text):
            others = sweep.operands(text, shape, "float64", "contiguous")
            scope = names | {name: keel.to_tensor(array) for name, array in others.items()}
            results = [eval(text, scope | {"x": t, "shape": shape}).numpy() for t in (x, x.clone())]
            np.testing.assert_allclose(*results, rtol=1e-14, err_msg=text)
