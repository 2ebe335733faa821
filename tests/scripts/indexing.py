# Subscripts, and the named ops that follow indices.
import paddle
import paddle.nn.functional as F
from paddle import to_tensor

x = paddle.arange(6).reshape([2, 3])
cube = paddle.arange(24).reshape([2, 3, 4])

assert x[-1, ::-2].tolist() == [5, 3]
assert x[None, ..., None].shape == [1, 2, 3, 1]
assert x[to_tensor(1), to_tensor(1) :].tolist() == [4, 5]
assert x[[1, 0], [2, -3]].tolist() == [5, 0]
assert x[[[0], [1]], [2, 0]].tolist() == [[2, 0], [5, 3]]
assert x[x > 3].tolist() == [4, 5]
assert x[:, [True, False, True]].tolist() == [[0, 2], [3, 5]]
assert [x[True].shape, x[False].shape, x[[]].shape] == [[1, 2, 3], [0, 2, 3], [0, 3]]
assert cube[[1, 0], :, [3, 0]].tolist() == [[15, 19, 23], [0, 4, 8]]
assert cube[0, :, [1, 2]].shape == [3, 2]
x[2]  # raises IndexError
x[[2]]  # raises IndexError
x[[-3]]  # raises IndexError
x[[0], [3]]  # raises IndexError
x[0, 0, 0]  # raises IndexError
x[..., ...]  # raises IndexError
x[[True]]  # raises IndexError
x[[0, 1], [0, 1, 2]]  # raises ValueError
x[::0]  # raises ValueError
x[0.5]  # raises TypeError
x[[0.5]]  # raises TypeError

y = x.clone()
y[0] = 7
y[:, 1] = to_tensor([[8.5, 9.5]])
y[y == 7] = -1
y[[1, 1], [2, 2]] = to_tensor([20, 21])
assert y.tolist() == [[-1, 8, -1], [3, 9, 21]]
y[:, 1:] = y[:, :2]
y[[1, 0]] = y
assert y.tolist() == [[3, 3, 9], [-1, -1, 8]]
y[[0, 2]] = 0  # raises IndexError
y[0] = to_tensor([1, 2])  # raises ValueError
y[[0]] = x  # raises ValueError
assert y.tolist() == [[3, 3, 9], [-1, -1, 8]]
y.T[[2, 0], [0, 1]] = 50
assert y.tolist() == [[3, 3, 50], [50, -1, 8]]

assert paddle.gather(x, to_tensor([2, 0]), axis=-1).tolist() == [[2, 0], [5, 3]]
assert x.gather(to_tensor(1)).tolist() == [3, 4, 5]
assert x.index_select(to_tensor([[1], [-2]], "int32")).tolist() == [[3, 4, 5], [0, 1, 2]]
assert x.gather_nd(to_tensor([[1, -1], [0, 1]])).tolist() == [5, 1]
assert x.gather_nd(to_tensor([1])).tolist() == [3, 4, 5]
assert x.gather_nd(paddle.zeros([4, 0], "int64")).shape == [4, 2, 3]
assert x.take_along_axis(to_tensor([[2], [0]]), 1).tolist() == [[2], [3]]
assert x.take_along_axis(to_tensor([[1]]), 0).tolist() == [[3, 4, 5]]
assert x.take_along_axis(to_tensor([[1, 0]]), 0, False).tolist() == [[3, 1]]
paddle.gather(x, to_tensor([0]), axis=-3)  # raises ValueError
paddle.gather(paddle.ones([3, 4]), to_tensor([7]), axis=0)  # raises IndexError
paddle.gather(paddle.ones([0, 4]), to_tensor([0]))  # raises IndexError
paddle.gather(paddle.ones([3, 0]), to_tensor([3]))  # raises IndexError
x.gather_nd(to_tensor([[0, 3]]))  # raises IndexError
x.gather_nd(to_tensor([0, 0, 0]))  # raises ValueError
x.take_along_axis(to_tensor([[1, 0]]), 0)  # raises ValueError

assert x.scatter(to_tensor([1, 1]), x + 10).tolist() == [[0, 1, 2], [13, 14, 15]]
assert x.scatter(to_tensor([1, -1]), x + 10, False).tolist() == [[0, 1, 2], [23, 25, 27]]
y.scatter_(to_tensor(0), x[1])
assert y.tolist() == [[3, 4, 5], [50, -1, 8]]
x.scatter(to_tensor([0, 1, 0]), x)  # raises ValueError
x.scatter(to_tensor([2]), x)  # raises IndexError

assert x[0].masked_select(x > 1).tolist() == [2, 0, 1, 2]
assert (x % 2).nonzero().tolist() == [[0, 1], [1, 0], [1, 2]]
rows, columns = paddle.nonzero(x > 3, as_tuple=True)
assert [rows.tolist(), columns.tolist()] == [[1, 1], [1, 2]]
assert F.one_hot(to_tensor([2, 0])).tolist() == [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]
F.one_hot(to_tensor([3]), 3)  # raises ValueError
F.one_hot(to_tensor([-1]), 3)  # raises ValueError

# An element that is read twice gets both gradients. A value that is overwritten gets none.
w = to_tensor([1.0, 2.0, 3.0], stop_gradient=False)
v = to_tensor([4.0, 5.0], stop_gradient=False)
z = w[[0, 0, 2]] + w[[1, 1, 1]]
z[[2, 2]] = v
(z * to_tensor([1.0, 10.0, 100.0])).sum().backward()
assert w.grad.tolist() == [11.0, 11.0, 0.0]
assert v.grad.tolist() == [0.0, 100.0]

# The gradient is not spread over the broadcast shape, here a million by a million.
x = paddle.zeros([1, 1000000])
x.stop_gradient = False
x.take_along_axis(paddle.arange(1000000).reshape([-1, 1]) // 2, 1).backward()
assert x.grad[0, 499999:500001].tolist() == [2.0, 0.0]
