"""Lists, buffers and NumPy, compared with NumPy."""

import array
import collections
import ctypes
import decimal
import gc
import io
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import keel

COMPUTABLE = ["bool", "int8", "uint8", "int16", "int32", "int64", "float16", "float32", "float64"]
DTYPES = [*COMPUTABLE, "uint16", "uint32", "uint64", "complex64", "complex128"]
SHAPES = arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5)


def same_bits(got, expected):
    native = np.asarray(expected, expected.dtype.newbyteorder("="))
    assert (got.dtype, got.shape) == (native.dtype, native.shape)
    assert got.tobytes() == native.tobytes()


@st.composite
def layouts(draw, dtypes=DTYPES, native=False):
    a = draw(arrays.arrays(draw(st.sampled_from(dtypes)), SHAPES))
    if not native and draw(st.booleans()):
        a = a.astype(a.dtype.newbyteorder())
    if draw(st.booleans()):
        raw = bytearray(b"\0" + a.tobytes())
        a = np.frombuffer(raw, a.dtype, offset=1).reshape(a.shape)
    if a.ndim and draw(st.booleans()):
        a = np.asfortranarray(a)
    a = a[(*(draw(st.slices(side)) for side in a.shape), ...)]
    a = a.transpose(draw(st.permutations(range(a.ndim))))
    if draw(st.booleans()):
        a = np.broadcast_to(a, (draw(st.integers(0, 3)), *a.shape))
    return a


@given(layouts())
def test_any_layout_is_copied_exactly(a):
    references, live = sys.getrefcount(a), keel.live_objects()
    x = keel.to_tensor(a)
    assert sys.getrefcount(a) == references
    same_bits(x.numpy(), a)
    same_bits(np.asarray(x), a)
    same_bits(keel.to_tensor(data=a, stop_gradient=True).numpy(), a)
    same_bits(keel.to_tensor(memoryview(x)).numpy(), a)
    del x
    assert (sys.getrefcount(a), keel.live_objects()) == (references, live)


@given(layouts(native=True))
def test_any_layout_passes_through_dlpack(a):
    references, live = sys.getrefcount(a), keel.live_objects()
    back = np.from_dlpack(keel.from_dlpack(a), copy=False)
    same_bits(back, a)
    if a.size and a.ctypes.data % a.itemsize == 0:
        assert back.ctypes.data == a.ctypes.data
        assert back.flags.writeable == a.flags.writeable
    del back
    assert (sys.getrefcount(a), keel.live_objects()) == (references, live)


@given(layouts(COMPUTABLE), st.sampled_from(["float32", "float64", "bool"]))
def test_casts_agree(a, dtype):
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(
            keel.to_tensor(a, dtype).numpy(), a.astype(dtype), strict=True
        )


@given(layouts(COMPUTABLE), st.booleans())
def test_lists_agree(a, as_tuple):
    listed = keel.to_tensor(a).tolist()
    assert repr(listed) == repr(a.tolist())
    data = tuple(listed) if as_tuple and a.ndim else listed
    references = sys.getrefcount(data)
    with np.errstate(all="ignore"):
        expected = np.array(data)
        expected = expected.astype("float32") if expected.dtype == "float64" else expected
        np.testing.assert_array_equal(keel.to_tensor(data).numpy(), expected, strict=True)
    named = keel.to_tensor(data, a.dtype.name).numpy()
    np.testing.assert_array_equal(named, np.array(data, a.dtype.name), strict=True)
    # The whole interpreter shares small numbers and the empty tuple.
    assert a.ndim == 0 or data == () or sys.getrefcount(data) == references


NUMBERS = st.booleans() | st.integers(-(2**53), 2**53) | st.floats(width=32)


@given(st.recursive(NUMBERS, lambda items: st.lists(items, max_size=3), max_leaves=8))
def test_mixed_and_ragged_lists_agree(data):
    try:
        expected = np.array(data)
    except ValueError:
        with pytest.raises(ValueError, match="ragged"):
            keel.to_tensor(data)
        return
    expected = expected.astype("float32") if expected.dtype == "float64" else expected
    np.testing.assert_array_equal(keel.to_tensor(data).numpy(), expected, strict=True)


@pytest.mark.parametrize(
    ("make", "dtype", "values"),
    [
        (lambda: np.float64(1.5), "float64", 1.5),
        (lambda: np.int32(3), "int32", 3),
        (lambda: np.True_, "bool", True),
        (lambda: [np.True_, np.False_], "bool", [True, False]),
        (lambda: [np.float16(1.5), np.uint64(2)], "float32", [1.5, 2.0]),
        (lambda: [np.ones(1), np.zeros(1)], "float32", [[1.0], [0.0]]),
        (lambda: [np.ones(1, "int32")], "int64", [[1]]),
        (lambda: [np.ones(1, "uint8")], "uint8", [[1]]),
        (lambda: [keel.ones([], "float64"), 2], "float64", [1.0, 2.0]),
        (lambda: np.array([0, 2, 255], "uint8").view(bool), "bool", [False, True, True]),
        (lambda: np.array([(1, 2.5)], "i1,f8")["f1"], "float64", [2.5]),
        (lambda: array.array("q", [1, -2]), "int64", [1, -2]),
        (lambda: bytearray(b"ab"), "uint8", [97, 98]),
        (lambda: (ctypes.c_int16.__ctype_be__ * 2)(1, -2), "int16", [1, -2]),
        (lambda: [decimal.Decimal("0.5")], "float32", [0.5]),
        (lambda: collections.namedtuple("Pair", "a b")(1, 2), "int64", [1, 2]),
        (lambda: type("A", (), {"__array__": lambda _: np.arange(2)})(), "int64", [0, 1]),
    ],
)
def test_other_sources(make, dtype, values):
    x = keel.to_tensor(make())
    assert (x.dtype, x.tolist()) == (getattr(keel, dtype), values)


@pytest.mark.parametrize(
    "data",
    [
        "12",
        b"12",
        None,
        {1: 2},
        [1j],
        np.array(["a"]),
        np.array([None]),
        np.ones(2, np.longdouble),
        np.zeros(2, "i4,i4"),
        np.datetime64("2020"),
        [np.timedelta64(1, "s")],
        np.ones([1] * 17),
        type("A", (), {"__array__": lambda _: 3})(),
    ],
    ids=lambda data: type(data).__name__,
)
def test_what_is_not_numbers_is_refused(data):
    with pytest.raises((TypeError, ValueError)):
        keel.to_tensor(data)


@pytest.mark.parametrize(
    ("data", "dtype"),
    [([2**63], None), ([1, -(2**63) - 1], "int64"), ([1.0, 10**400], None), ([256], "uint8")],
)
def test_integers_that_do_not_fit(data, dtype):
    with pytest.raises(ValueError, match="not fit"):
        keel.to_tensor(data, dtype)


def test_endless_lists_are_refused():
    itself, wide, deep, doubled = [], [0.0] * 1000, [1.0], [0.0]
    itself.append(itself)
    wide.append(wide)
    for _ in range(100_000):
        deep = [deep]
    for _ in range(60):
        doubled = [doubled, doubled]
    for data in (itself, wide, deep, doubled):
        with pytest.raises(ValueError, match=r"deep|entries"):
            keel.to_tensor(data)


@pytest.mark.parametrize("method", ["__index__", "__float__"])
@pytest.mark.parametrize("change", [list.clear, list.reverse, lambda items: items.extend([9] * 99)])
def test_a_list_is_read_as_it_was_when_the_call_began(method, change):
    def meddle(_):
        change(data)
        gc.collect()
        return keel.to_tensor([1, 1]).sum().item() * (1.0 if method == "__float__" else 1)

    data = [keel.to_tensor(1), type("Meddler", (), {method: meddle})(), keel.to_tensor(3)]
    assert keel.to_tensor(data).tolist() == [1, 2, 3]


def test_a_finalizer_may_call_keel_in_mid_conversion():
    seen = []

    class Dying:
        def __index__(self):
            data.clear()
            return 1

        def __del__(self):
            seen.append(keel.to_tensor([4, 5]).sum().item())

    data = [Dying(), Dying(), 7]
    assert (keel.to_tensor(data).tolist(), seen) == ([1, 1, 7], [9, 9])


def test_a_collection_may_change_a_tensor_while_it_is_listed():
    x = keel.arange(600).reshape([300, 2])
    expected = x.tolist()

    def meddle(*_):
        x.reshape_([600]).zero_()

    gc.collect()
    thresholds = gc.get_threshold()
    gc.callbacks.append(meddle)
    gc.set_threshold(50)
    try:
        listed = x.tolist()
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.remove(meddle)
    assert listed == expected


def test_numpy_and_buffers_are_copies():
    a = np.ones(2, "float32")
    x = keel.to_tensor(a, stop_gradient=False)
    a[0] = x.numpy()[0] = np.asarray(x)[0] = 5
    assert x.tolist() == [1, 1]
    with pytest.raises(TypeError):
        io.BytesIO(bytes(8)).readinto(x)
    with pytest.raises(ValueError, match="copies"):
        x.__array__(copy=False)
    assert x.__array__(np.int8).dtype == np.int8


def test_bfloat16_reaches_numpy_as_its_values():
    x = keel.to_tensor([1.5, -2.0], "bfloat16")
    same_bits(x.numpy(), np.array([1.5, -2.0], "float32"))
    assert np.asarray(x).tolist() == x.tolist() == [1.5, -2.0]


def test_numpy_values_as_arguments():
    x = keel.ones([2, 3])
    assert (np.float64(2) * x * np.int64(3)).tolist() == [[6.0] * 3] * 2
    assert (np.full(3, 2, "float32") - x).tolist() == [[1.0] * 3] * 2
    assert x.sum(np.int8(1)).reshape(np.array([2, 1])).tolist() == [[3.0], [3.0]]
    assert keel.tolist(x=np.arange(2), name="unused") == [0, 1]
    assert x.astype(np.int16).dtype == x.astype(np.dtype("int16")).dtype == keel.int16


def test_no_reader_of_raw_bytes_outlives_the_copy():
    x = keel.to_tensor([1.0, 2.0])
    for read in (lambda b: np.frombuffer(b, "float32"), lambda b: np.ndarray(2, "float32", b)):
        with pytest.raises((BufferError, TypeError)):
            read(x)
        view = memoryview(x)
        assert read(view).tolist() == [1, 2]


def test_a_range_is_a_list():
    x = keel.to_tensor([range(3), range(5, 2, -1)])
    assert x.transpose(range(1, -1, -1))[range(2)].tolist() == [[0, 5], [1, 4]]
    for refused in (range(1 << 40), range(1 << 70), range(1 << 70, (1 << 70) + 1)):
        with pytest.raises(ValueError, match=r"entries|int64"):
            keel.to_tensor(refused)


def test_python_number_types_as_dtypes():
    x = keel.ones([1])
    assert [x.astype(t).dtype for t in (bool, int, float)] == [keel.bool, keel.int64, keel.float64]


def test_item_takes_an_index_for_each_axis():
    x = keel.to_tensor([[1, 2], [3, 4]])
    assert x.item(1, 0) == x.item([1, 0]) == x.item(2) == 3


def test_a_vast_broadcast_is_refused_quickly():
    vast = np.broadcast_to(np.True_, (1 << 30, 1 << 30))
    shared = keel.from_dlpack(vast)
    for convert in (lambda: keel.to_tensor(vast), shared.tolist, lambda: memoryview(shared)):
        with pytest.raises(MemoryError):
            convert()
    with pytest.raises(ValueError, match="limit"):
        keel.zeros([1 << 40, 0]).tolist()
