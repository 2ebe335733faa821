"""Where the script language meets the op table. It all holds under Paddle too."""
import numpy as np
import paddle
import paddle.nn.functional as functional
from paddle.tensor import array_read
from paddle.tensor import array_write as write

# An operator takes a number on either side, and an augmented one rebinds its name.
x = alias = paddle.to_tensor([1.0, 2.0])
x += 1
assert x is not alias and (x.tolist(), alias.tolist()) == ([2.0, 3.0], [1.0, 2.0])
assert (6 / x).tolist() == [3.0, 2.0] and (-x).tolist() == abs(x * -1).neg().tolist()
two, nothing = 2, None
assert (two < x).tolist() == [False, True] and x != nothing
x[0] += 5
assert x.tolist() == [7.0, 3.0] and functional.relu(-x).tolist() == [0.0, 0.0]

# A tensor has a length, a truth value and items.
first, second = x
assert len(x) == 2 and 2 < second < first and not second - 3
assert (float(first), int(second), [4, 5][paddle.to_tensor(1)]) == (7.0, 3, 5)
assert x in [x] and [first] == [first + 0] and [second] < [first]
assert x  # raises Exception
len(first)  # raises Exception

# Properties can be read and set.
x.stop_gradient = False
(x * x).sum().backward()
assert x.grad.tolist() == [14.0, 6.0] and x.dtype == paddle.float32 != paddle.int32
x.shape = [1]  # raises AttributeError
x.no_such_method()  # raises AttributeError

# The array ops take a plain list, and array_write changes it.
items = same = [alias]
assert write(x, paddle.to_tensor([1]), items) is same
write(array=items, i=paddle.to_tensor([0]), x=first)
assert len(same) == 2 and same[0] is first and array_read(same, paddle.to_tensor([1])) is x
write(x, paddle.to_tensor([5]), items)  # raises Exception
assert len(same) == 2 and len(write(x, paddle.to_tensor([0]), [])) == 1

items += x  # raises Exception
assert len(items) == 2

# NumPy's dtypes are not Paddle's.
assert paddle.to_tensor(np.array([1, 0.5])).dtype == paddle.float64
assert paddle.to_tensor(np.array([[1], [True]])).dtype == paddle.int64
assert paddle.to_tensor(np.array([True])).dtype == paddle.bool
assert paddle.to_tensor(np.array([])).dtype == paddle.float64
assert np.array([1], dtype=np.int8).dtype == np.int8 and np.array([1], float).tolist() == [1.0]
assert np.array([[1, 2]], "<i4").shape == (1, 2) and np.array([0.1])[0].item() == 0.1
assert (alias.numpy() == np.array([1, 2], "float32")).all()
np.array([1], dtype="no such dtype")  # raises TypeError
