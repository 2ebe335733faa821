"""What no script can spell: Python's protocols, and arguments that run code when they are read."""

import contextlib
import copy
import ctypes
import itertools
import operator
import weakref
from functools import partial
from types import SimpleNamespace

import keel
from keel.tensor import array_length, array_read, array_write

real_numpy = keel.Tensor.numpy


class Subclass(keel.Tensor):
    pass


class Real(float):
    pass


def offering(method):
    """A class whose objects answer one special method with their value. KeyError is raised.

    Callbacks are all built-in: CPython loses errors if memory runs out in a Python function."""

    def start(self, value):
        self.answer = {}.popitem if value is KeyError else itertools.repeat(value).__next__

    return type("Offer", (), {"__init__": start, method: property(operator.attrgetter("answer"))})


Array, Float, Index, Truth, OldProducer = map(
    offering, ["__array__", "__float__", "__index__", "__bool__", "__dlpack__"]
)


def producer(x, **options):
    return SimpleNamespace(__dlpack__=partial(keel.Tensor.__dlpack__, x, **options))


def numpy_dtype(name):
    return SimpleNamespace(name=name, byteorder="=")


def unpickled(call, x):
    maker, arguments, _ = call(x.__reduce__)
    return call(maker, *arguments)


# Each gives back the elements of x, and makes Keel's part of the work through `call`.
ROUND_TRIPS = {
    "buffer": lambda call, x: call(keel.to_tensor, call(memoryview, x)),
    "buffer and dtype": lambda call, x: call(keel.to_tensor, memoryview(x), stop_gradient=True),
    "buffer as an operand": lambda call, x: call(keel.clone, memoryview(x)),
    "__array__": lambda call, x: call(Subclass, Array(memoryview(x))),
    "copy": lambda call, x: copy.copy(x),
    "pickle": unpickled,
    "pickled array": lambda call, x: unpickled(call, keel.TensorArray([x]))[0],
    "own DLPack": lambda call, x: call(keel.from_dlpack, x.detach()),
    "capsule": lambda call, x: keel.from_dlpack(call(keel.to_dlpack, x), copy=True),
    "producer": lambda call, x: call(keel.from_dlpack, producer(x.detach()), copy=None),
    "copying producer": lambda call, x: call(keel.from_dlpack, producer(x.detach(), copy=True)),
    "old producer": lambda call, x: keel.from_dlpack(OldProducer(keel.to_dlpack(x)), copy=False),
    "__index__": lambda call, x: call(keel.reshape, x, [Index(side) for side in x.shape]),
    "plain list": lambda call, x: call(array_read, call(array_write, x, 1, [x]), -1),
    "range": lambda call, x: call(keel.transpose, x, range(x.ndim)),
    "NumPy's dtype": lambda call, x: call(x.astype, numpy_dtype(x.dtype.name.lower())),
}
READINGS = {
    "numpy": lambda call, x: call(real_numpy, x),
    "tolist": lambda call, x: repr(call(x.tolist)),
    "format": lambda call, x: call(format, x),
    "items": lambda call, x: repr(call(list, x)) if x.ndim else None,
}

CYCLE = []
CYCLE += [CYCLE, CYCLE]
RELEASED = memoryview(b"")
RELEASED.release()
PLAIN = [None, True, False, 0, -1, 1, 2**63, 0.5, "", "3f", "\ud800", b"x", ..., (1, 0), (2, 0), ()]
STRANGERS = [
    *(range(3), range(2**40), range(2**70), CYCLE, RELEASED, Real(-1), 1j, object(), bytearray(2)),
    *(
        int,
        float,
        bool,
        Subclass,
        keel.Tensor,
        numpy_dtype("int8"),
        numpy_dtype(None),
        keel.float16,
    ),
    *(ctypes.c_bool(True), ctypes.c_int(1), ctypes.c_double(1), ctypes.c_char(b"x")),
    *((ctypes.c_int32.__ctype_be__ * 2)(1, 2), (ctypes.c_double * 2)(1, 2)),
]
WRAPPERS = [Array, Float, Index, Truth, OldProducer, producer, slice]
WRAPPERS += [lambda a: [a], lambda a: (a, a), lambda a: {"key": a}, lambda a: [[a]] * 2]


# What has code of its own in the module: its function, the number of arguments, and keywords.
T = keel.Tensor
ENTRANCES = [
    *((f, 1) for f in (T, Subclass, keel.TensorArray, keel.tolist, keel.load, weakref.ref)),
    *((f, 1) for f in (T.__dlpack_device__, b"".__add__, T.stop_gradient.__delete__)),
    *((f, 2) for f in (T.__add__, T.__rmul__, T.__eq__, T.__getitem__, T.__delitem__)),
    *((f, 2) for f in (T.__format__, keel.reshape, keel.cast, keel.save, array_read)),
    *((f, 3) for f in (T.__pow__, T.__setitem__)),
    (array_length, 1),
    (real_numpy, 40),
    (keel.to_tensor, 1, "dtype", "stop_gradient", "a\0b", "\ud800"),
    (keel.from_dlpack, 1, "copy", "device"),
    (T.__dlpack__, 1, "stream", "max_version", "dl_device", "copy"),
    (T.__array__, 1, "dtype", "copy"),
]
ERRORS = (ValueError, TypeError, LookupError, MemoryError, OSError, RuntimeError, BufferError)
ERRORS += (AttributeError, OverflowError)


def draw(choose, x):
    kind = choose(range(8))
    if kind < 3:
        return choose(PLAIN)
    if kind < 5:
        return choose(STRANGERS)
    if kind == 5:
        return choose([x, memoryview(x), keel.to_dlpack(x)])
    return choose(WRAPPERS)(choose([KeyError, x, draw(choose, x)]))


def call_strangely(call, choose, x):
    """Any ordinary error will do. The sanitizers and the census are the oracles."""
    function, count, *keywords = choose(ENTRANCES)
    first = x if choose(range(3)) else draw(choose, x)
    rest = [draw(choose, x) if choose(range(3)) else 0 for _ in range(count - 1)]
    options = {choose(keywords): draw(choose, x) for _ in range(choose(range(3))) if keywords}
    with contextlib.suppress(*ERRORS):
        call(function, first, *rest, **options)


def unpickle_damaged(call, choose, x):
    maker, (kind, [*parts]), _ = x.__reduce__()
    damage = draw(choose, x)
    parts[choose(range(len(parts)))] = choose([damage, [damage], [1] * 17])
    with contextlib.suppress(*ERRORS):
        call(maker, choose([kind, Subclass, int]), tuple(parts))


def elements(x):
    return x.shape, memoryview(x).tobytes()


def check(x, choose, failing):
    """Returns the name of a way out of the module that changes x's elements, or None."""

    def sweeping(function, *arguments, **options):
        nth = choose([1, 1, 2, 4, 8])
        while (result := failing(nth, function, arguments, options)) is MemoryError:
            nth += 1
        return result

    call = choose([sweeping, operator.call, operator.call])
    if real_numpy(x) != elements(x)[1]:
        return "numpy"
    name, trip = choose(list(ROUND_TRIPS.items()))
    if elements(trip(call, x)) != elements(x):
        return name
    name, read = choose(list(READINGS.items()))
    if read(call, x) != read(operator.call, x):
        return name
    unpickle_damaged(call, choose, x)
    for _ in range(3):
        call_strangely(call, choose, x)
    return None
