"""The paths that only large inputs take, against NumPy."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import keel
import keel.nn.functional as F


def integers(shape, dtype):
    """Few values, so that there are ties and every sum is exact."""
    return np.random.default_rng(0).integers(-3, 4, shape).astype(dtype)


@pytest.mark.parametrize("shape", [(3, 17, 300), (4100, 2, 3), (2, 263, 35), (1, 70001, 2)])
def test_a_permuted_tensor_reduces_to_the_bits_of_its_copy(shape):
    array = np.random.default_rng(0).normal(size=shape).astype("float32")
    subsets = [[0], [1], [2], [0, 1], [0, 2], [1, 2], [0, 1, 2]]
    for order, axes in itertools.product(itertools.permutations(range(3)), subsets):
        x, same = keel.to_tensor(array).transpose(order), array.transpose(order)
        sums = x.sum(axes).numpy()
        assert np.array_equal(sums, x.contiguous().sum(axes).numpy())
        assert np.allclose(sums, same.sum(tuple(axes), "float64"), rtol=1e-5, atol=1e-4)
        assert np.array_equal(x.max(axes).numpy(), same.max(tuple(axes)))
        assert np.array_equal((x > -3).all(axes).numpy(), (same > -3).all(tuple(axes)))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "int64", "complex128"])
@pytest.mark.parametrize("shape", [(15, 16), (16, 17), (67, 259), (300, 3)])
def test_transposed_copies(dtype, shape):
    array = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
    assert np.array_equal(keel.to_tensor(array).T.contiguous().numpy(), array.T)


@pytest.mark.parametrize("dtype", ["int32", "int64", "float32", "float64"])
@pytest.mark.parametrize("shape", [(2, 5, 7), (3, 4, 8), (2, 600, 3), (1, 3, 1100)])
def test_the_first_extreme_wins(dtype, shape):
    array = integers(shape, dtype)
    if "float" in dtype:
        array.flat[::37] = np.nan
    for name, axis in itertools.product(["argmax", "argmin"], range(3)):
        found = getattr(keel, name)(keel.to_tensor(array), axis, dtype="int32")
        assert np.array_equal(found.numpy(), getattr(np, name)(array, axis))


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("columns", [1, 37])
def test_integer_products_wrap(dtype, columns):
    a = integers((5, 41), dtype) * (np.iinfo(dtype).max // 3)
    b = integers((41, columns), dtype)
    for turn_a, turn_b in itertools.product([False, True], repeat=2):
        x, y = keel.to_tensor(a.T if turn_a else a), keel.to_tensor(b.T if turn_b else b)
        assert np.array_equal(keel.matmul(x, y, turn_a, turn_b).numpy(), a @ b)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("orders", [1, 17, 30])
def test_floor_division_of_floats(dtype, orders):
    random = np.random.default_rng(0)
    a, b = (random.normal(size=(2, 9000)) * 10.0 ** random.uniform(0, orders, (2, 9000))).astype(
        dtype
    )
    a[1000:2000] = b[1000:2000] * integers(1000, dtype)
    a[:49], b[:49] = np.reshape(
        np.meshgrid(*[[0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan]] * 2), (2, -1)
    )
    x, y = keel.to_tensor(a), keel.to_tensor(b)
    with np.errstate(all="ignore"):
        wide = a.astype("float64"), b.astype("float64")
        np.testing.assert_array_equal((x % y).numpy(), np.remainder(*wide).astype(dtype))
        quotients = np.floor_divide(*wide)
    # NumPy's own are sometimes one out near 2^52. From 2^54 on, the rounded quotient is the answer.
    for i in range(49, len(a)):
        exact = Fraction(wide[0][i]) / Fraction(wide[1][i])
        quotients[i] = exact // 1 if abs(exact) < 2**54 else exact
    np.testing.assert_array_equal((x // y).numpy(), quotients.astype(dtype))


def peak_bytes_of(python, statement):
    setup = "import keel, keel.nn.functional as F; x = keel.ones([16, 8, 64, 64])"
    return int(python("-c", f"{setup}; {statement}; print(keel.memory_stats()['peak_bytes'])"))


def test_convolving_a_batch_in_parts(python):
    images, filters = integers((7, 4, 50, 50), "float32"), integers((3, 4, 3, 3), "float32")
    windows = sliding_window_view(images, (3, 3), (2, 3))
    y = F.conv2d(keel.to_tensor(images), keel.to_tensor(filters), keel.ones([3]))
    assert np.array_equal(y.numpy(), np.einsum("ncyxij,mcij->nmyx", windows, filters) + 1)
    patches = peak_bytes_of(python, "F.conv2d(x, keel.ones([1, 8, 3, 3]))")
    assert patches < 2 * peak_bytes_of(python, "pass")


def test_a_gradient_rule_reuses_its_temporaries(python):
    rule = peak_bytes_of(python, "x.stop_gradient = False; F.gelu(x).sum().backward()")
    assert rule < 4.1 * peak_bytes_of(python, "pass")


def test_a_loop_of_large_results_reuses_their_memory(python):
    script = """
import keel, resource
x = keel.ones([300_000])
def page_faults(calls):
    for _ in range(calls):
        x + x
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt
print(-page_faults(3) + page_faults(20))
"""
    assert int(python("-c", script)) < 300_000 * 4 // 4096
