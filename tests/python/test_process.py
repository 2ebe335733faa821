"""Whole interpreters: starting, threads, fork, shutting down, and memory over time."""

import threading

import pytest

import keel

DETACH = """\
import keel as paddle
x = paddle.to_tensor([[1.0, 1.0, 1.0]], stop_gradient=False)
x.detach_()
x = paddle.to_tensor([[1.0, 1.0, 1.0]], stop_gradient=False)
x.detach_()
print(x)
"""
PRINTED = """\
Tensor(shape=[1, 3], dtype=float32, place=Place(cpu), stop_gradient=True,
       [[1., 1., 1.]])
"""


def test_repeated_detach_in_a_file(python, tmp_path):
    (tmp_path / "report.py").write_text(DETACH)
    assert python("report.py") == PRINTED


def test_repeated_detach_at_the_prompt(python):
    assert python("-q", "-i", stdin=DETACH) == PRINTED * 3


def test_importing_holds_no_handle(python):
    assert python("-c", "import keel; print(keel.memory_stats()['handles'])") == "0\n"


def test_no_more_threads_start_than_were_allowed(python):
    program = """
import os, keel
before = len(os.listdir("/proc/self/task"))
keel.set_num_threads(3)
keel.ones([1 << 22]).exp()
print(len(os.listdir("/proc/self/task")) - before)
"""
    assert python("-c", program) == "2\n"


def test_numpy_is_optional(python):
    program = """
import sys
sys.modules["numpy"] = None
import keel
x = keel.to_tensor([[1, 2]]) * 2
try:
    x.numpy()
except ImportError:
    print(x.tolist(), memoryview(x).tolist())
"""
    assert python("-c", program) == "[[2, 4]] [[2, 4]]\n"


def test_a_million_rounds_leave_memory_flat(python):
    program = """
import keel

def resident_pages(rounds):
    for _ in range(rounds):
        x = keel.to_tensor([[1.0, 1.0, 1.0]], stop_gradient=False)
        x.detach_()
        y = keel.from_dlpack(keel.to_dlpack(x))
        keel.TensorArray([x, y])._move_to_list()
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]), keel.memory_stats()["bytes"]

(pages, used), (later_pages, later_used) = resident_pages(10_000), resident_pages(1_000_000)
print(later_pages - pages, later_used - used, keel.live_objects())
"""
    pages, used, live = map(int, python("-c", program).split())
    assert live == 0
    assert used < 4096  # the handle table retires one slot after a million uses
    assert pages < 100  # a byte a round would be 244


def test_exports_outlive_the_module(python):
    program = """
import gc, sys, weakref
import numpy as np
import keel

lent = np.arange(2.0)
lent_alive, module_alive = weakref.ref(lent), weakref.ref(keel._keel)
exports = [np.from_dlpack(keel.arange(3)), np.from_dlpack(keel.from_dlpack(lent))]
x = keel.ones([1])
del keel, lent
for name in [name for name in sys.modules if name.startswith("keel")]:
    del sys.modules[name]
gc.collect()
print((x + x).tolist())
del x
gc.collect()
print(module_alive() is None, [a.tolist() for a in exports])
del exports
print(lent_alive() is None)
"""
    assert python("-c", program) == "[2.0]\nTrue [[0, 1, 2], [0.0, 1.0]]\nTrue\n"


def test_objects_left_at_exit(python):
    program = """
import builtins, os, sys
import numpy as np
import keel

class Last:
    def __del__(self, write=os.write):
        write(1, b"%r" % (self.x + 1).tolist())

last = Last()
last.x, last.cycle = keel.from_dlpack(np.ones(1)), last
sys.export = np.from_dlpack(last.x)
builtins.capsule = keel.to_dlpack(last.x)
np.tensor = keel.kept = keel.Tensor.kept = keel.TensorArray([last.x])
"""
    assert python("-c", program) == "[2.0]"


def test_a_tensor_of_another_import_is_refused(python):
    program = """
import sys
import keel as old
for name in [name for name in sys.modules if name.startswith("keel")]:
    del sys.modules[name]
import keel
try:
    keel.ones([1]) + old.ones([1])
except RuntimeError as error:
    print("another context" in str(error), keel.from_dlpack(old.ones([1])).tolist())
"""
    assert python("-c", program) == "True [1.0]\n"


def test_large_ops_work_after_fork(python):
    program = """
import os, warnings
import keel
warnings.simplefilter("ignore", DeprecationWarning)
keel.set_num_threads(2)
x = keel.ones([1024, 1024])
work = lambda: (x.exp().log().sum() + (x[:200] @ x).mean()).item()
expected = work()
child = os.fork()
if child == 0:
    raise SystemExit(work() != expected)
print(os.waitpid(child, 0)[1], work() == expected)
"""
    assert python("-c", program) == "0 True\n"


def test_threads_share_tensors_but_not_grad_mode():
    w = keel.to_tensor([1.0], stop_gradient=False)
    wrong = []
    barrier = threading.Barrier(4)

    def work(recording):
        with keel.set_grad_enabled(recording):
            for step in range(2000):
                if step % 50 == 0:
                    barrier.wait()
                y = w * 1.0
                y.backward()
                wrong.extend([step] if y.stop_gradient == recording else [])

    threads = [threading.Thread(target=work, args=[i % 2 == 0]) for i in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (wrong, w.grad.item()) == ([], 4000)


def test_settings():
    default = keel.get_num_threads()
    keel.set_num_threads(default + 1)
    assert keel.get_num_threads() == default + 1
    keel.set_num_threads(None)
    assert keel.get_num_threads() == default
    keel.set_memory_budget(1 << 20)
    assert keel.get_memory_budget() == 1 << 20
    with pytest.raises(MemoryError, match="budget"):
        keel.ones([1 << 20])
    for setter in (keel.set_num_threads, keel.set_memory_budget):
        for wrong in (-1, 1 << 70):
            with pytest.raises(ValueError, match=r"between|fit"):
                setter(wrong)


def test_memory_may_run_out_while_the_module_starts(python):
    pytest.importorskip("_testcapi")
    program = """
import _imp, _testcapi, gc, types
import keel._keel

def start(nth):
    module = _imp.create_dynamic(keel._keel.__spec__)
    _testcapi.set_nomemory(nth, nth + 1)
    try:
        _imp.exec_dynamic(module)
    except MemoryError:
        return None
    except SystemError:
        unexplained.add(len(vars(module)))
        return None
    finally:
        _testcapi.remove_mem_hooks()
    return module.ones([2]).tolist()

def modules():
    gc.collect()
    return sum(isinstance(item, types.ModuleType) for item in gc.get_objects())

before, results, unexplained = modules(), [], set()
while results[-20:] != [[1, 1]] * 20:
    results.append(start(len(results)))
assert all(result in (None, [1, 1]) for result in results)
print(results.count(None), len(unexplained), modules() - before)
"""
    refused, unexplained, leaked = map(int, python("-c", program).split())
    assert refused > 1000
    assert unexplained <= 3  # once for each class: CPython sets no error if it cannot copy the name
    assert leaked == 0
