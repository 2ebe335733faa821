"""Indexing, rearranging and sorting agree with NumPy on seeded random shapes and strides."""

import numpy as np
import pytest

import keel
import keel.nn.functional as F

ROUNDS = 400
DTYPES = ["bool", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]


@pytest.fixture
def random():
    return np.random.default_rng(0)


def sample(random, shape, dtype=None):
    """An array and a tensor with equal elements and strides: permuted, and some reversed."""
    order = random.permutation(len(shape))
    stored = random.integers(-9, 99, [shape[axis] for axis in order])
    stored = stored.astype(dtype or random.choice(DTYPES))
    back = np.argsort(order).tolist()
    steps = (*(slice(None, None, int(step)) for step in random.choice([1, 1, -1], len(shape))), ...)
    return stored.transpose(back)[steps], keel.to_tensor(stored).transpose(back)[steps]


def shapes(random, lowest_rank=0):
    for _ in range(ROUNDS):
        yield random.choice([0, 1, 1, 2, 2, 3, 3, 4, 5], random.integers(lowest_rank, 5)).tolist()


def assert_same(tensor, array):
    np.testing.assert_array_equal(tensor.numpy(), array, strict=True)


def random_subscript(random, shape):
    """Integers never stand beside index arrays, where NumPy treats them as arrays too."""
    advanced = random.random() < 0.7
    picks = random.integers(0, 4, random.integers(1, 3))
    items = []
    axis = 0
    while axis < len(shape) and random.random() < 0.9:
        extent, kind, used = shape[axis], random.integers(6), 1
        if kind == 0:
            items.append(None)
            used = 0
        elif kind == 1 and advanced:
            used = int(random.integers(0, len(shape) - axis + 1))
            items.append(np.array(random.random(shape[axis : axis + used]) < 0.6))
        elif kind <= 3 and extent > 0:
            size = np.where(random.random(len(picks)) < 0.3, 1, picks) if advanced else None
            index = random.integers(-extent, extent, size)
            items.append(index if advanced else int(index))
        elif kind == 4 and extent > 0 and not any(item is ... for item in items):
            used = int(random.integers(1, len(shape) - axis + 1))
            items += [..., *[slice(None)] * (len(shape) - axis - used)]
            break
        else:
            bounds = [None, None, *range(-6, 7)]
            step = [None, 1, 2, -1, -3][random.integers(5)]
            items.append(slice(*(bounds[i] for i in random.integers(len(bounds), size=2)), step))
        axis += used
    ours = (keel.to_tensor(item) if isinstance(item, np.ndarray) else item for item in items)
    return tuple(items), tuple(ours)


def test_subscripts_read_and_write(random):
    accepted = 0
    for shape in [*shapes(random), *shapes(random, 3)]:
        array, x = sample(random, shape)
        theirs, ours = random_subscript(random, shape)
        try:
            expected = array[theirs]
        except IndexError:
            with pytest.raises(ValueError, match="broadcast"):
                x[ours]
            continue
        accepted += 1
        assert_same(x[ours], expected)
        values, tensor = sample(random, expected.shape[random.integers(2) :], array.dtype)
        array[theirs] = values
        x[ours] = tensor
        assert_same(x, array)
    assert accepted > ROUNDS


def test_subscripts_send_each_gradient_to_its_source(random):
    for shape in shapes(random):
        theirs, ours = random_subscript(random, shape)
        sources = np.arange(np.prod(shape, dtype=int)).reshape(shape)
        try:
            read = np.array(sources[theirs])
        except IndexError:
            continue
        sources[theirs] = sources.size + np.arange(read.size).reshape(read.shape)
        x = keel.to_tensor(np.zeros(shape), stop_gradient=False)
        values = keel.to_tensor(np.zeros(read.shape), stop_gradient=False)
        written = x.clone()
        written[ours] = values
        weights, tensor = sample(random, [read.size + sources.size], "float64")
        (keel.concat([x[ours].flatten(), written.flatten()]) * tensor).sum().backward()
        expected = np.bincount([*read.flat, *sources.flat], weights, weights.size)
        gradients = [leaf.grad.flatten() for leaf in (x, values) if leaf is x or leaf.size]
        assert_same(keel.concat(gradients), expected.astype(float))


def test_reshape_is_a_view_whenever_numpys_is(random):
    for shape in shapes(random):
        array, x = sample(random, [extent + 1 for extent in shape], "int32")
        target = [-1, *random.permutation(x.shape)[: random.integers(4)].tolist()]
        assert_same(x.reshape(target), array.reshape(target))
        x.reshape(target).fill_(100)
        array.reshape(target).fill(100)
        assert_same(x, array)


def test_rearranging(random):
    for shape in shapes(random, 1):
        array, x = sample(random, shape)
        axis = int(random.integers(len(shape)))
        axes = random.permutation(len(shape))[: random.integers(1, 4)].tolist()
        shifts = random.integers(-7, 8, len(axes)).tolist()
        repeats = random.integers(0, 4, random.integers(6)).tolist()
        margins = random.integers(0, 3, (len(shape), 2))
        assert_same(x.flip(axes), np.flip(array, axes))
        assert_same(x.roll(shifts, axes), np.roll(array, shifts, axes))
        assert_same(x.tile(repeats), np.tile(array, repeats))
        assert_same(keel.concat([x, x.flip(0)], axis), np.concatenate([array, array[::-1]], axis))
        assert_same(keel.stack([x, x.flip(0)], axis), np.stack([array, array[::-1]], axis))
        assert_same(F.pad(x, margins.ravel().tolist()), np.pad(array, margins))
        assert_same(x.nonzero(), np.argwhere(array))


def test_tile_repeats_more_axes_than_one_view_can_hold(random):
    array, x = sample(random, [2] * 9, "int8")
    assert_same(x.tile([2] * 9), np.tile(array, [2] * 9))


@pytest.mark.parametrize(
    ("ours", "theirs"), [("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")]
)
def test_padding_with_copies(random, ours, theirs):
    array, x = sample(random, [2, 4, 5, 3])
    expected = np.pad(array, [(0, 0), (3, 0), (1, 4), (0, 0)], theirs)
    assert_same(F.pad(x, [1, 4, 3, 0], ours, data_format="NHWC"), expected)


@pytest.mark.parametrize("dtype", DTYPES[1:])
@pytest.mark.parametrize("extent", [1, 7, 49, 513, 20000])
def test_order(random, dtype, extent):
    # Random bits give floats of every magnitude, NaNs among them. The last rows hold ties.
    array = np.frombuffer(random.bytes(4 * extent * np.dtype(dtype).itemsize), dtype)
    array = array.reshape(4, extent).copy()
    array[2:] = random.choice(array[0, :20], (2, extent))
    array[3].sort()
    for values, axis in [(array, 1), (array.T, 0)]:
        x = keel.to_tensor(values)
        rising = values.argsort(axis, stable=True)
        falling = np.flip(extent - 1 - np.flip(values, axis).argsort(axis, stable=True), axis)
        assert_same(x.argsort(axis), rising)
        assert_same(x.argsort(axis, descending=True), falling)
        assert_same(x.sort(axis), np.take_along_axis(values, rising, axis))
        assert_same(x.argmax(axis), values.argmax(axis))
        assert_same(x.argmin(axis), values.argmin(axis))
        for k in {1, min(3, extent), extent // 3 + 1}:
            assert_same(x.topk(k, axis)[1], falling.take(range(k), axis))
            assert_same(x.topk(k, axis, largest=False)[1], rising.take(range(k), axis))


@pytest.mark.parametrize("shape", [[3, 1025], [1500, 2], [2, 3, 4]])
def test_cumsum(random, shape):
    for dtype in ["int64", "float32"]:
        array, x = sample(random, shape, dtype)
        for axis in [None, *range(len(shape))]:
            assert_same(x.cumsum(axis), array.cumsum(axis))
