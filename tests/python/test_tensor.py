"""Tensor, TensorArray and the grad modes, as a user of Paddle expects them."""

import collections
import copy
import operator
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import keel
from keel.tensor import array_length, array_read, array_write, create_array

ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]
BITWISE = ["and_", "or_", "xor"]
COMPARISONS = ["lt", "le", "eq", "ne", "gt", "ge"]


@pytest.mark.parametrize("name", ARITHMETIC + BITWISE + COMPARISONS)
def test_binary_operators(name):
    function = getattr(operator, name)
    a, b = np.array([1, 2, 8]), np.array([4, 2, 1])
    x, y = keel.to_tensor(a), keel.to_tensor(b)
    assert function(x, y).tolist() == function(a, b).tolist()
    assert function(x, 2).tolist() == function(a, 2).tolist()
    assert function(2, x).tolist() == function(2, a).tolist()


def test_other_operators():
    x = keel.to_tensor([[1, -2], [0, 3]])
    for function in (operator.neg, operator.pos, abs, operator.invert, lambda m: m @ m):
        assert function(x).tolist() == function(x.numpy()).tolist()


def test_augmented_assignment_rebinds():
    x = leaf = keel.to_tensor([1.0], stop_gradient=False)
    x += 1
    x *= 3
    x.backward()
    assert (x.item(), leaf.item(), leaf.grad.item()) == (6, 1, 3)


def test_strangers_get_their_turn():
    class Other:
        def __radd__(self, _):
            return "theirs"

    x = keel.ones([2])
    assert x + Other() == "theirs"
    assert x not in [None, "text", Other()]
    assert {x: 1}[x] == 1
    for wrong in (None, "text", [1, 2], object()):
        with pytest.raises(TypeError):
            x * wrong


def test_indexing_length_and_iteration():
    x = keel.arange(6).reshape([2, 3])
    x[1, ::2] = keel.to_tensor([7, 8])
    assert (len(x), [row.tolist() for row in x]) == (2, [[0, 1, 2], [7, 4, 8]])
    assert [int(n) for n in reversed(x[0])] == [2, 1, 0]
    assert x[..., None, -1].tolist() == [[2], [8]]
    assert 4 in x[1]
    for function in (len, list, lambda t: operator.delitem(t, 0)):
        with pytest.raises(TypeError):
            function(x[0, 0])


def test_one_element_as_a_number():
    x = keel.to_tensor(-2.75)
    assert (bool(x), int(x), float(x), f"{x:.1f}", f"{x}") == (True, -2, -2.75, "-2.8", "-2.75")
    assert "abc"[keel.to_tensor(1)] == "b"
    assert np.arange(3)[keel.to_tensor([1])].tolist() == [1]
    assert f"{x.reshape([1])}" == repr(x.reshape([1]))
    with pytest.raises(TypeError):
        operator.index(x)
    with pytest.raises(ValueError, match="one element"):
        bool(keel.ones([2]))


def test_properties():
    x = keel.to_tensor([[1.0, 2.0]], dtype=keel.float64)
    assert (x.shape, x.dtype, x.stop_gradient, x.grad) == ([1, 2], keel.float64, True, None)
    assert (str(x.dtype), x.dtype.name) == ("paddle.float64", "FLOAT64")
    x.stop_gradient = False
    (x * x).sum().backward()
    assert x.grad.tolist() == [[2, 4]]
    for name in ("shape", "stop_gradeint"):
        with pytest.raises(AttributeError):
            setattr(x, name, 1)
    with pytest.raises(AttributeError):
        del x.stop_gradient


class Parameter(keel.Tensor):
    pass


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_copies_are_independent_leaves(clone):
    x = keel.to_tensor([[1.5, 2], [3, 4]], "bfloat16", stop_gradient=False).T
    x.set_lod([[0, 1, 2]])
    y = clone(x)
    assert (repr(y), y.lod(), y.is_leaf) == (repr(x), [[0, 1, 2]], True)
    y.detach().zero_()
    assert x.tolist() == [[1.5, 3], [2, 4]]
    assert clone(keel.int8) is keel.int8
    assert clone(keel.zeros([0, 2])).shape == [0, 2]
    assert [t.tolist() for t in clone(keel.TensorArray([x]))] == [x.tolist()]

    p = Parameter([1, 2])
    p.label = "bias"
    q = clone(p)
    assert (type(q), q.label, q.dtype, q.tolist()) == (Parameter, "bias", keel.float32, [1, 2])


@pytest.mark.parametrize(
    "packed",
    [
        (keel.float32, [3], bytes(8), [], True),
        (keel.float32, [1] * 17, bytes(4), [], True),
        (keel.float32, ["1"], bytes(4), [], True),
        (keel.float32, [1], bytes(4), [[0, 5]], True),
        (None, [1], bytes(4), [], True),
    ],
)
def test_a_damaged_pickle_is_refused(packed):
    restore, _, _ = keel.ones([1]).__reduce__()
    with pytest.raises((TypeError, ValueError)):
        restore(keel.Tensor, packed)


def test_subclasses_and_weak_references():
    p = Parameter([1.0])
    p.cycle = p
    assert p.scale_(2.0) is p
    assert (1 + p).tolist() == [3]
    dead = weakref.ref(keel.ones([1]))
    assert dead() is None


def test_tensor_arrays():
    x, y, zero = keel.ones([1]), keel.zeros([1]), keel.to_tensor([0])
    array = create_array("float32")
    assert type(array) is type(array_write(x, zero)) is keel.TensorArray
    assert array_write(x, zero, array) is array
    array.append(x)
    array[-1] = y
    assert (len(array), array_length(array), array_read(array, zero).item()) == (2, 2, 1)
    assert [t.item() for t in array] == [t.item() for t in array._move_to_list()] == [1, 0]
    assert not array


def test_a_plain_list_as_an_array():
    x, y = keel.ones([1]), keel.zeros([1])
    array = [x]
    assert array_write(y, keel.to_tensor([1]), array=array) is array
    assert array[0] is x
    assert array[1] is y
    assert (array_length(array), array_read(array, keel.to_tensor([1])).item()) == (2, 0)
    with pytest.raises(IndexError):
        array_write(x, keel.to_tensor([5]), array)
    assert len(array) == 2
    assert array_read(array, -2) is x
    assert array_write(x, -1, array)[1] is x
    with pytest.raises(IndexError, match="index 2 is outside an array of 2"):
        array_read(array, 2)
    with pytest.raises(TypeError, match="item 1 is a string"):
        array_write(x, 0, [x, "text"])


def test_a_plain_list_is_not_converted_at_each_call():
    x = keel.ones([1])
    array = [x] * 100_000
    keel.set_memory_budget(keel.memory_stats()["bytes"] + 100_000)
    assert array_read(array_write(x, array_length(array), array), 100_000) is x


def test_a_plain_list_emptied_by_its_index():
    class Index:
        def __index__(self):
            array.clear()
            return 0

    array = [keel.ones([1])]
    with pytest.raises(IndexError):
        array_read(array, Index())


def test_threads_may_share_a_grad_mode():
    mode = keel.no_grad()
    with ThreadPoolExecutor(1) as other:
        other.submit(keel.set_grad_enabled, False).result()
        with mode:
            other.submit(mode.__enter__).result()
        assert keel.is_grad_enabled()
        other.submit(mode.__exit__).result()
        assert not other.submit(keel.is_grad_enabled).result()


def test_grad_modes():
    @keel.no_grad()
    def modes():
        try:
            yield (yield keel.is_grad_enabled())
        finally:
            closed.append(keel.is_grad_enabled())

    w, closed = keel.to_tensor(1.0, stop_gradient=False), []
    with pytest.raises(KeyError), keel.no_grad():
        assert (w * 2).stop_gradient
        with keel.enable_grad():
            assert not (w * 2).stop_gradient
        w.add_(keel.ones([]))
        raise KeyError
    for decorator in (keel.no_grad, keel.no_grad(), keel.set_grad_enabled(False)):
        assert decorator(keel.is_grad_enabled)() is False
    generator = modes()
    assert (next(generator), keel.is_grad_enabled(), generator.send(7)) == (False, True, 7)
    generator.close()
    assert (closed, keel.is_grad_enabled()) == ([False], True)


@pytest.mark.parametrize("name", ["état.pdparams", "latin-\udce9.pdparams"])
def test_save_and_load(tmp_path, name):
    state = collections.OrderedDict(a=keel.ones([2]), b=[np.arange(2), ("text", 1.5, None)])
    state.move_to_end("a")
    keel.save(state, tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    loaded = keel.load(path=str(tmp_path / name))
    assert list(loaded) == ["b", "a"]
    assert (loaded["a"].tolist(), loaded["b"][0].tolist()) == ([1, 1], [0, 1])
    assert loaded["b"][1] == ("text", 1.5, None)


def test_a_vector_is_its_own_transpose():
    x = keel.ones([2])
    assert x.T is x
