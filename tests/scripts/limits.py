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

x = paddle.to_tensor([[1, 2], [3, 4]])
index = paddle.to_tensor([[1], [0]])
assert paddle.take_along_axis(x, index, -1).tolist() == [[2], [3]]
paddle.take_along_axis(x, index, 2)  # raises ValueError
paddle.take_along_axis(x, index, -3)  # raises ValueError
