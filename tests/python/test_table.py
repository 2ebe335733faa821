"""Walks the op table: every op is where it should be, and no call of one upsets a count."""

import ast
import collections
import contextlib
import functools
import gc
import importlib
import inspect
import itertools
import pathlib
import pickle
import random
import sys

import pytest

import keel
from keel import _table
from keel._table import MODULES, Kind, Place

OPS = _table.ops()
ERRORS = (ValueError, TypeError, IndexError, MemoryError, OSError, RuntimeError)
SHAPES = [[2, 2], [2], [1], [1, 2, 2], [2, 2, 2, 2]]


def entry_points(op):
    """Each way that Python reaches the op, as a function of all its arguments."""
    for place, module in MODULES.items():
        if place in op.places:
            yield getattr(importlib.import_module(module), op.name)
    if Place.METHOD in op.places:
        yield getattr(keel.Tensor, op.name)
    if Place.ARRAY_METHOD in op.places:
        yield getattr(keel.TensorArray, op.name)
    if Place.PROPERTY in op.places:
        yield getattr(keel.Tensor, op.name).__get__
    if Place.SETTER in op.places:
        yield getattr(keel.Tensor, op.name).__set__


def tensor(rng, shape, dtypes):
    usual = [d for d in (keel.float32, keel.int64, keel.bool) if not dtypes or d in dtypes]
    x = keel.ones(shape if rng.random() < 0.7 else rng.choice(SHAPES), usual[0])
    x = x.astype(rng.choice(usual)) if rng.random() < 0.3 else x
    if x.dtype == keel.float32 and rng.random() < 0.3:
        x.stop_gradient = False
    if rng.random() < 0.3:
        x.set_lod([[0, x.shape[0]]])
    elif x.shape == [1] and rng.random() < 0.3:
        x = x[0]
    return x


def candidate(rng, op, param, shape):
    def x():
        return tensor(rng, shape, param.dtypes or (op.dtypes if param is op.params[0] else ()))

    def capsule_or_tensor():
        return keel.to_dlpack(x()) if op.name == "from_dlpack" else x()

    if param.kind is Kind.ARRAY and Place.ARRAY_METHOD in op.places:
        return keel.TensorArray([x(), x()])
    if param.kind is Kind.FIXED or (param.optional and rng.random() < 0.7):
        return param.default
    integers = [lambda: 0, lambda: 1, lambda: 2]
    lists = [lambda: [0], lambda: [1], lambda: [1, 0], lambda: list(shape)]
    makers = {
        Kind.TENSOR: [x],
        Kind.OPERAND: [x],
        Kind.TENSORS: [lambda: [x(), x()], lambda: (x(),)],
        Kind.ARRAY: [lambda: [x(), x()], lambda: keel.TensorArray([x(), x()])],
        Kind.DTYPE: [lambda: keel.float32, lambda: "int64"],
        Kind.FLOAT: [rng.random],
        Kind.AXES: lists,
        Kind.INTS: lists,
        Kind.SHAPE: lists,
        Kind.CHOICE: [lambda: rng.choice(param.choices.split("|"))],
        Kind.PATH: [lambda: "".join(["str", "eam"])],
        Kind.INDEX: [*integers, lambda: (slice(None), ...)],
        Kind.DATA: [x, lambda: [1.5, 2.5], lambda: [[0, shape[0]]], lambda: [[shape[0]]]],
        Kind.ANY: [capsule_or_tensor, lambda: [x()], lambda: [[0, shape[0]]], *lists, *integers],
    }
    return rng.choice(makers.get(param.kind, integers))()


def candidates(op):
    """The same endless sequence of argument lists on each use, many of which are refused."""
    for seed in itertools.count():
        yield lambda seed=seed: arguments(op, random.Random(seed))


def arguments(op, rng):
    keel.ops.save(keel.ones([2]), "stream")
    shape = rng.choice(SHAPES)
    return [candidate(rng, op, param, shape) for param in op.params]


def accepted(op, function):
    for make in itertools.islice(candidates(op), 2000):
        with contextlib.suppress(*ERRORS):
            function(*make())
            return make
    raise AssertionError(f"no arguments suit {op.name}")


def owned_parts(args):
    """What only this test refers to, so that every change in its count is the call's doing."""
    for arg in args:
        if isinstance(arg, keel.Tensor | keel.TensorArray | keel.dtype | list | float):
            yield arg
        if isinstance(arg, tuple | list):
            yield from owned_parts(arg)


def counts(watched, args):
    """Reference counts, less those from the argument lists, which an op may change."""
    held = collections.Counter(id(item) for arg in args if type(arg) is list for item in arg)
    return [sys.getrefcount(item) - held[id(item)] for item in watched]


def call_balanced(function, args):
    """Calls, drops the result, and returns the class of the exception if there was one."""
    watched = [*owned_parts(args), keel.Tensor, keel.TensorArray, keel._keel]
    before = counts(watched, args)
    raised = None
    try:
        result = function(*args)
        if isinstance(result, keel.Tensor | list) and not any(result is w for w in watched):
            assert sys.getrefcount(result) == 2
        del result
    except ERRORS as error:
        raised = type(error)
    assert counts(watched, args) == before
    return raised


class Hostile:
    def __index__(self):
        raise OSError("from __index__")


@pytest.fixture(autouse=True)
def in_scratch_without_collector(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)
def test_counts_balance_on_success_and_on_each_failure(op):
    functions = list(entry_points(op))
    make = accepted(op, functions[0])
    for function in functions:
        assert call_balanced(function, make()) is None
        assert call_balanced(function, [*make(), *[object()] * 2]) is TypeError
        assert call_balanced(function, [*make(), *[0] * 40]) is TypeError

    function = functions[0]
    for position, wrong in itertools.product(range(len(op.params)), wrong_arguments()):
        args = make()
        args[position] = wrong()
        call_balanced(function, args)

    # Each step of the budget lets one or two more allocations through.
    for spare in itertools.count(1, 150):
        args = make()
        keel.set_memory_budget(keel.memory_stats()["bytes"] + spare)
        raised = call_balanced(function, args)
        keel.set_memory_budget(None)
        if raised is None or spare > 20000:
            break
        assert raised is MemoryError


def wrong_arguments():
    return [
        lambda: None,
        lambda: object(),
        lambda: Hostile(),
        lambda: 1 << 70,
        lambda: -99,
        lambda: "missing/\0",
        lambda: "stream/below",
        lambda: [[keel.ones([1]), 1.5], Hostile()],
        lambda: [keel.ones([3, 5]), keel.ones([7])],
        lambda: keel.ones([3, 5]),
        lambda: keel.full([2, 2], 99, "int64"),
        lambda: keel.to_tensor([[1.0, 2.0], [3.0, 4.0]], stop_gradient=False),
    ]


@pytest.mark.parametrize(
    ("exception", "message", "function", "make"),
    [
        (ValueError, "add: .*3.*2", keel.add, lambda: [keel.ones([3]), keel.ones([2])]),
        (TypeError, "add: ", keel.add, lambda: [keel.ones([3]), "text"]),
        (IndexError, "5", keel.Tensor.__getitem__, lambda: [keel.ones([3]), 5]),
        (MemoryError, "budget", keel.ones, lambda: [[1 << 30, 1 << 20]]),
        (OSError, "missing", keel.ops.load, lambda: ["missing"]),
        (
            RuntimeError,
            "gradient",
            keel.from_dlpack,
            lambda: [keel.to_tensor(1.0, None, None, False)],
        ),
    ],
)
def test_each_status_is_its_exception(exception, message, function, make):
    assert call_balanced(function, make()) is exception
    with pytest.raises(exception, match=message):
        function(*make())


@pytest.mark.parametrize("op", [op for op in OPS if op.in_place], ids=lambda op: op.name)
def test_in_place_ops_return_their_receiver(op):
    for function in entry_points(op):
        args = accepted(op, function)()
        result = function(*args)
        assert result is args[0] or op.name == "__setitem__"


@pytest.mark.parametrize(
    "use",
    [
        lambda x, a: keel.concat([x, x, a])[1:, ::-1].split(2, axis=1),
        lambda x, a: keel.to_tensor([a, a], stop_gradient=False).tolist(),
        lambda x, a: keel.to_tensor([[1.5, 2.5]] * 20 + [(1, x[0, 0])], "float16"),
        lambda x, a: keel.from_dlpack(x.__dlpack__(max_version=(1, 0)), copy=False),
        lambda x, a: keel.from_dlpack(keel.to_dlpack(x)),
        lambda x, a: memoryview(x),
        lambda x, a: (recipe := x.__reduce__())[0](recipe[1][0], recipe[1][1]),
        lambda x, a: keel.tensor.array_write(x, 1, [x]),
        lambda x, a: (repr(x), format(x[0, 0], ".1f"), x.shape, x.lod(), list(x)),
        lambda x, a: keel.ops.save(x, "stream") or keel.load("stream"),
        lambda x, a: keel.save({"key": [x], 1000: 0.5}, "nest") or keel.load("nest"),
        lambda x, a: (
            x.dtype.name,
            x.__dlpack__(),
            x.sum(range(2)),
            keel.to_tensor([[1]] * 2, "int8"),
        ),
    ],
)
def test_each_of_pythons_allocations_may_fail(use):
    hooks = pytest.importorskip("_testcapi")
    x = keel.ones([2, 2])
    args = [x, memoryview(x)]
    use(*args)
    before = counts(args, []), keel.live_objects()
    failures = 0
    for nth in range(150):
        hooks.set_nomemory(nth, nth + 1)
        try:
            use(*args)
        except MemoryError:
            failures += 1
        finally:
            hooks.remove_mem_hooks()
        assert (counts(args, []), keel.live_objects()) == before
    assert 0 < failures < 150


def stub_result(op):
    """The return annotation of the op's first entry point."""
    module = next((name for place, name in MODULES.items() if place in op.places), None)
    path = "_keel" if module in (None, "keel") else module.removeprefix("keel.").replace(".", "/")
    body = parse_stub(path)
    if module is None:
        owner = "TensorArray" if Place.ARRAY_METHOD in op.places else "Tensor"
        body = next(node.body for node in body if getattr(node, "name", None) == owner)
    found = [ast.unparse(node.returns) for node in body if getattr(node, "name", None) == op.name]
    return found[-1 if Place.SETTER in op.places else 0]


@functools.cache
def parse_stub(path):
    return ast.parse((pathlib.Path(keel.__file__).parent / f"{path}.pyi").read_text()).body


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)
def test_the_stub_names_what_the_op_returns(op):
    """If this fails for a new op, add it to RESULTS in write_stubs.py."""
    function = next(entry_points(op))
    result = function(*accepted(op, function)())
    name = {"NoneType": "None", "dtype": "_DtypeObject"}.get(type(result).__name__)
    declared = stub_result(op).removeprefix("builtins.").split("[")[0].split(" | ")
    assert declared == ["Any"] or (name or type(result).__name__) in declared


def test_singletons_keep_their_counts():
    x = keel.ones([2])

    def use():
        for _ in range(1000):
            x.clear_grad(), x.stop_gradient, x.is_leaf, x.grad, x[..., None], bool(x[0] < 0)
            x.__add__(object()), x.__eq__(None), keel.to_tensor([True, False]).tolist()
        return [sys.getrefcount(item) for item in (None, True, False, ..., NotImplemented)]

    first = use()
    assert all(abs(a - b) < 100 for a, b in zip(first, use(), strict=True))


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)
def test_signature_and_documentation(op):
    for function in entry_points(op):
        if function.__name__.startswith("__"):
            continue
        params = list(inspect.signature(function).parameters.values())
        assert [p.name for p in params[1:]] == [p.name for p in op.params[1:]]
        assert [p.default for p in params if p.default is not p.empty] == [
            p.default for p in op.params if p.optional
        ]
        assert function.__doc__ == op.doc
        assert pickle.loads(pickle.dumps(function)) is function
