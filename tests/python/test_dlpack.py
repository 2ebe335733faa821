"""Sharing memory, and who keeps it alive."""

import threading
import weakref

import numpy as np
import pytest

import keel
from keel.utils.dlpack import from_dlpack, to_dlpack


class Legacy:
    """A producer from before DLPack 1.0."""

    def __init__(self, source):
        self.source = source

    def __dlpack__(self, stream=None):
        return self.source.__dlpack__()

    def __dlpack_device__(self):
        return self.source.__dlpack_device__()


@pytest.mark.parametrize("offer", [lambda a: a, Legacy, lambda a: a.__dlpack__()])
def test_import_shares_until_the_last_view_goes(offer):
    a = np.arange(4.0)
    alive = weakref.ref(a)
    x = from_dlpack(offer(a))[1:]
    x.scale_(2.0)
    assert a.tolist() == [0, 2, 4, 6]
    del a
    assert alive() is not None
    del x
    assert alive() is None


@pytest.mark.parametrize("offer", [lambda x: x, Legacy])
def test_export_shares_and_outlives_its_tensor(offer):
    x = keel.arange(6).reshape([2, 3])
    a = np.from_dlpack(offer(x.T))
    x[0, 1] = 9
    del x
    assert a.tolist() == [[0, 3], [9, 4], [2, 5]]


@pytest.mark.parametrize("peer", ["torch", "paddle"])
def test_other_frameworks(peer):
    library = pytest.importorskip(peer)
    for dtype in ("float32", "int64", "bfloat16", "bool"):
        for offer in (lambda x: x, to_dlpack):
            x = keel.zeros([2, 3], dtype)
            theirs = library.from_dlpack(offer(x.T))
            x[0, 1] = 1
            assert theirs[1, 0].item() == 1
            for back in (theirs, library.utils.dlpack.to_dlpack(theirs)):
                x.zero_()
                from_dlpack(back)[2, 1] = 1
                assert x.tolist() == [[0, 0, 0], [0, 0, 1]]
    assert library.from_dlpack(keel.arange(3)[::-1]).tolist() == [2, 1, 0]


def test_a_negative_stride_is_exported_only_on_request():
    x = keel.arange(3)[::-1]
    copied, shared = np.from_dlpack(x), np.from_dlpack(x, copy=False)
    assert (copied.tolist(), copied.strides, copied.flags.writeable) == ([2, 1, 0], (8,), False)
    shared[0] = 7
    assert x.tolist() == [7, 1, 0]


def test_a_capsule_is_consumed_once_or_not_at_all():
    x = keel.to_tensor([7.0, 8.0])
    unused, capsule = to_dlpack(x), to_dlpack(x)
    del x, unused
    assert from_dlpack(capsule).tolist() == [7, 8]
    with pytest.raises(ValueError, match="consumed"):
        from_dlpack(capsule)


def test_a_refused_capsule_can_still_be_used():
    capsule = np.frombuffer(bytearray(9), "float32", offset=1).__dlpack__()
    with pytest.raises(ValueError, match="misaligned"):
        from_dlpack(capsule, copy=False)
    with pytest.raises(ValueError, match="cpu"):
        from_dlpack(capsule, device="gpu")
    assert from_dlpack(capsule).tolist() == [0, 0]


def test_copies_on_request():
    a, x = np.ones(2), keel.ones([2])
    from_dlpack(a, copy=True).zero_()
    np.from_dlpack(x, copy=True)[:] = 0
    assert a.tolist() == x.tolist() == [1, 1]


def test_read_only_memory_stays_so():
    x = from_dlpack(np.frombuffer(bytes(8), "float32"))
    with pytest.raises((RuntimeError, ValueError), match="read-only"):
        x.fill_(1)
    with pytest.raises(ValueError, match="read-only"):
        to_dlpack(x)


def test_a_write_through_keels_own_export_is_seen_by_backward():
    x = keel.to_tensor([2.0], stop_gradient=False)
    y = x * x
    from_dlpack(to_dlpack(x)).zero_()
    with pytest.raises(RuntimeError):
        y.backward()


def test_refusals():
    x = keel.ones([1])
    for options in ({"stream": 1}, {"dl_device": (2, 0)}):
        with pytest.raises(BufferError):
            x.__dlpack__(**options)
    x.stop_gradient = False
    with pytest.raises(BufferError, match="gradient"):
        x.__dlpack__()
    with pytest.raises(TypeError, match="capsule"):
        from_dlpack([1.0])


def lent(on_release):
    """A tensor whose memory runs Python code when it is given back."""
    a = np.ones(2, "float32")
    weakref.finalize(a, on_release)
    return from_dlpack(a)


def test_a_deleter_waits_for_the_op_that_dropped_it():
    seen = []
    w = keel.to_tensor([1.0, 2.0], stop_gradient=False)
    loss = (lent(lambda: seen.append((w.grad * 2).tolist())) * w).sum()
    assert not seen
    loss.backward()
    assert seen == [[2, 2]]


def test_a_deleter_leaves_an_exception_alone():
    def fail_quietly():
        with pytest.raises(IndexError):
            keel.ones([1])[4]

    with pytest.raises(ValueError, match="add"):
        keel.add(lent(fail_quietly), keel.ones([3]))


def test_a_loan_ends_when_another_thread_drops_its_export():
    seen = []
    exports = [np.from_dlpack(lent(lambda: seen.append(keel.ones([]).item())))]
    thread = threading.Thread(target=exports.clear)
    thread.start()
    thread.join()
    assert seen == [1]


def test_a_long_chain_of_loans_is_freed_without_recursion():
    first = np.ones(1)
    alive = weakref.ref(first)
    for _ in range(100_000):
        first = np.from_dlpack(from_dlpack(first))
    del first
    assert alive() is None
