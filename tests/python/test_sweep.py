"""The benchmark's sweep keeps up with the op table."""

import pathlib
import re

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


def test_every_op_is_timed_or_accounted_for(monkeypatch):
    monkeypatch.syspath_prepend(pathlib.Path(__file__).parents[1] / "bench")
    import sweep

    texts = " ".join(text for group in sweep.GROUPS.values() for text in group)
    timed = set(re.findall(r"(\w+)\(", texts))
    called = _table.Place.TOP | _table.Place.FUNCTIONAL | _table.Place.METHOD
    names = {op.name for op in _table.ops() if op.places & called and "_" not in op.name[-1]}
    excused = set(f"{TWINS} {BOOKKEEPING} {ELSEWHERE} {EXCHANGE}".split())
    assert names - timed - {"_move_to_list"} <= excused
