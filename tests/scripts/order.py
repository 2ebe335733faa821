# Sorting, extremes and running sums.
import numpy as np
import paddle

x = paddle.to_tensor([[3, 1, 3], [0, 5, -2]])
special = paddle.to_tensor([1.0, np.nan, 3.0, 1.0, -np.nan, 0.0, -0.0, -np.inf])
scalar = paddle.to_tensor(5.0)

assert x.sort().tolist() == [[1, 3, 3], [-2, 0, 5]]
assert x.sort(0, descending=True).tolist() == [[3, 5, 3], [0, 1, -2]]
assert special.argsort(stable=True).tolist() == [7, 5, 6, 0, 3, 2, 1, 4]
assert special.argsort(descending=True, stable=True).tolist() == [1, 4, 2, 0, 3, 5, 6, 7]
assert [scalar.sort().tolist(), scalar.argsort().tolist()] == [5.0, 0]
assert paddle.zeros([2, 0]).sort().shape == [2, 0]

values, positions = x.topk(2)
assert [values.tolist(), positions.tolist()] == [[[3, 3], [5, 0]], [[0, 2], [1, 0]]]
assert special.topk(3)[1].tolist() == [1, 4, 2]
assert special.topk(1, largest=False)[1].tolist() == [7]
values, positions = paddle.topk(paddle.to_tensor([-np.inf, -np.inf, 2.0, -np.inf]), 3)
assert [values.tolist(), positions.tolist()] == [[2.0, -np.inf, -np.inf], [2, 0, 1]]
x.topk(0)  # raises ValueError
x.topk(3, 0)  # raises ValueError

assert [x.argmax().tolist(), x.argmin().tolist()] == [4, 5]
assert x.argmax(1).tolist() == [0, 1]
assert x.argmin(0, keepdim=True).tolist() == [[1, 0, 1]]
assert x.argmax(dtype="int32").dtype == paddle.int32
assert x.argmax(0, dtype="int32").tolist() == [0, 1, 0]
assert [special.argmax().tolist(), special.argmin().tolist()] == [1, 1]
assert paddle.full([3], 9223372036854775807, "int64").argmin().tolist() == 0
assert paddle.zeros([0, 3]).argmax(1).shape == [0]
paddle.zeros([0, 3]).argmax(0)  # raises ValueError

assert x.cumsum().tolist() == [3, 4, 7, 7, 12, 10]
assert x.cumsum(0).tolist() == [[3, 1, 3], [3, 6, 1]]
assert paddle.full([2], 100, "int8").cumsum().tolist() == [100, 200]
assert paddle.to_tensor([16777216.0, 1.0, 1.0]).cumsum()[2].tolist() == 16777218.0

w = paddle.to_tensor([2.0, 3.0, 1.0], stop_gradient=False)
w.sort().cumsum().sum().backward()
assert w.grad.tolist() == [2.0, 1.0, 3.0]
