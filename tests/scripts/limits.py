# The last value inside each limit is taken, and the first outside is refused.
import paddle
import paddle.nn.functional as F

# An index may take every axis away, put as many back, and have an ellipsis.
x = paddle.ones([1] * 16)
assert x[(0, None) * 16 + (...,)].ndim == 16
x[(0, None) * 16 + (..., None)]  # raises IndexError

# BLAS counts in 32 bits.
assert paddle.matmul(paddle.ones([2147483647, 0]), paddle.ones([0, 0])).shape == [2147483647, 0]
assert paddle.matmul(paddle.ones([0, 2147483647]), paddle.ones([2147483647, 0])).shape == [0, 0]
assert paddle.matmul(paddle.ones([0, 0]), paddle.ones([0, 2147483647])).shape == [0, 2147483647]
paddle.matmul(paddle.ones([2147483648, 0]), paddle.ones([0, 0]))  # raises ValueError
assert F.max_pool2d(paddle.ones([0, 1, 2147483647, 1]), 1).shape == [0, 1, 2147483647, 1]
F.max_pool2d(paddle.ones([0, 1, 2147483648, 1]), 1)  # raises ValueError

# Axis 0 is allowed on a 0-d tensor, but not where an op needs a real one.
scalar = paddle.to_tensor(0)
paddle.take_along_axis(scalar, scalar, 0)  # raises ValueError
paddle.unbind(scalar)  # raises ValueError
paddle.chunk(scalar, 1)  # raises ValueError

# 0 is the least ignore_index that takes its samples out of a mean.
scores = paddle.zeros([2, 2])
loss = F.cross_entropy(scores, paddle.to_tensor([0, 1]), ignore_index=0)
assert abs(loss.item() - 0.693147) < 1e-6

# Hard labels lack the class axis, wherever that is.
loss = F.cross_entropy(paddle.zeros([1, 2, 3]), paddle.zeros([1, 3], "int64"), axis=1)
assert abs(loss.item() - 0.693147) < 1e-6

# The least int64 is also a float, and the same key.
assert {-9223372036854775808: 1}[-9223372036854775808.0] == 1

# The gradient of an empty tensor takes no memory, however long its other axes are.
x = paddle.zeros([2**50, 0])
x.stop_gradient = False
paddle.index_select(x, paddle.zeros([17], "int64")).sum().backward()
assert x.grad.shape == [2**50, 0]
