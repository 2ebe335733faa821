"""The Python side of fuzz_binding: what a script's names mean, and the oracles on objects."""

import gc
import math
import random
import sys
import types

import protocols

import keel


class Incomparable(Exception):
    """The script wants more of NumPy than the harness has."""


def incomparable(*_):
    raise Incomparable


class ndarray(keel.Tensor):
    """As in the C runner, a tensor stands for an array. Here it can only be given to an op."""

    shape = dtype = astype = all = any = property(incomparable)
    __getitem__ = __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = incomparable


def holds_tensor(data):
    if isinstance(data, list | tuple):
        return any(map(holds_tensor, data))
    return isinstance(data, keel.Tensor)


def array(object, dtype=None):
    if holds_tensor(object) or not (dtype is None or dtype in vars(keel)):
        raise Incomparable
    if dtype is None and keel.to_tensor(object).dtype is keel.float32:
        dtype = keel.float64
    return ndarray(keel.to_tensor(object, dtype))


def empty(shape, dtype):
    """Enough of numpy.empty for Tensor.numpy to fill."""
    bits = 8 if dtype == "bool" else int(dtype.lstrip("abcdefghijklmnopqrstuvwxyz"))
    return bytearray(math.prod(shape) * bits // 8)


def show(*values, **_):
    repr(values)


numpy = types.ModuleType("numpy")
vars(numpy).update(array=array, inf=math.inf, nan=math.nan, empty=empty, __getattr__=incomparable)
numpy.__spec__ = None
sys.modules["numpy"] = numpy
for name in [name for name in sys.modules if name.split(".")[0] == "keel"]:
    sys.modules["paddle" + name.removeprefix("keel")] = sys.modules[name]

keel.Tensor.numpy = lambda x, *args, **options: ndarray(x.detach(*args, **options))

BUILTINS = {
    "paddle": keel,
    "np": numpy,
    "F": keel.nn.functional,
    "print": show,
    **{f.__name__: f for f in (abs, bool, float, int, len, list, tuple, __import__)},
}
COUNTED = (keel.Tensor, keel.TensorArray, list, dict)


def check_references(variables):
    """An object that a script made has exactly the references that its variables lead to."""
    found, objects, stack = {}, [], [variables]
    while stack:
        for child in gc.get_referents(stack.pop()):
            if isinstance(child, (*COUNTED, tuple)):
                found[id(child)] = found.get(id(child), 0) + 1
                if found[id(child)] == 1:
                    objects.append(child)
                    stack.append(child)
    child = None
    for item in objects:
        # The other three are those of `objects`, of `item` and of getrefcount's argument.
        if isinstance(item, COUNTED) and sys.getrefcount(item) - found[id(item)] != 3:
            return f"{type(item).__name__} {sys.getrefcount(item) - found[id(item)] - 3:+}"
    return None


def check_protocols(variables, seed, failing):
    """Each tensor that is left comes back the same from the ways out of the module."""
    choose = random.Random(seed).choice
    tensors = [x for x in variables.values() if type(x) is keel.Tensor]
    small = [x for x in tensors if math.prod(max(side, 1) for side in x.shape) < 500]
    return next(filter(None, (protocols.check(x, choose, failing) for x in small[-4:])), None)


def census():
    """What every input must leave as it found it."""
    shared = [sys.modules["_keel"], keel.Tensor, keel.TensorArray]
    shared += [value for value in vars(keel).values() if isinstance(value, keel.dtype)]
    counts = [keel.live_objects(), keel.memory_stats()["handles"], keel.memory_stats()["others"]]
    lists = sum(type(item) is list for item in gc.get_objects())
    return (*counts, lists, *map(sys.getrefcount, shared))


def check_census():
    now = census()
    return None if now == AT_START else f"{AT_START} became {now}"


repr([0])  # The first repr of a list makes one that CPython keeps.
gc.set_threshold(0)
gc.freeze()
AT_START = census()
