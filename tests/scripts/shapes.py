# Views, copies that move elements, and which of the two each op makes.
import paddle
import paddle.nn.functional as F

x = paddle.arange(6).reshape([2, 3])
cube = paddle.arange(24).reshape([2, 3, 4])
empty = paddle.zeros([0, 3])
scalar = paddle.to_tensor(5)

assert [x.ndim, x.dim(), x.size, len(x), x.numel().tolist()] == [2, 2, 6, 2, 6]
assert [x.is_contiguous(), x.T.is_contiguous()] == [True, False]
len(scalar)  # raises TypeError

assert cube.reshape([0, -1]).shape == [2, 12]
assert x.reshape(3, 2).tolist() == [[0, 1], [2, 3], [4, 5]]
assert x.T.reshape([6]).tolist() == [0, 3, 1, 4, 2, 5]
assert scalar.reshape([1, 1]).tolist() == [[5]]
assert empty.reshape([5, 0]).shape == [5, 0]
assert empty.reshape([-1, 0]).shape == [3, 0]
assert cube.flatten(1).shape == [2, 12]
assert scalar.flatten().tolist() == [5]
x.reshape([4, -1])  # raises ValueError
x.reshape([-1, -1])  # raises ValueError
x.reshape([6, 1, 0])  # raises ValueError
scalar.reshape([0])  # raises ValueError
empty.reshape([0, -1, 0])  # raises ValueError
cube.flatten(2, 1)  # raises ValueError

assert x.unsqueeze([2, 0]).shape == [1, 2, 3, 1]
assert x.unsqueeze([-1, 1]).shape == [2, 1, 3, 1]
assert paddle.ones([1, 2, 1]).squeeze().shape == [2]
assert paddle.ones([1, 2, 1]).squeeze([1, -1, -1]).shape == [1, 2]
assert cube.transpose([2, 0, 1])[1].tolist() == [[1, 5, 9], [13, 17, 21]]
x.unsqueeze([3, 0])  # raises ValueError
x.squeeze(2)  # raises ValueError
x.transpose([0])  # raises ValueError
x.transpose([1, 1])  # raises ValueError
paddle.ones([1] * 16).unsqueeze(0)  # raises ValueError

assert x[:1].expand([2, -1]).tolist() == [[0, 1, 2], [0, 1, 2]]
assert paddle.broadcast_to(x, [0, 2, 3]).shape == [0, 2, 3]
x.expand([2, 1])  # raises ValueError
x.expand([-1, 2, 3])  # raises ValueError
empty.expand([2, 3])  # raises ValueError

assert paddle.slice(x, [1], [-10], [-1]).tolist() == [[0, 1], [3, 4]]
assert paddle.slice(x, [1, 0], [2, 1], [1, 9]).shape == [1, 0]
assert paddle.strided_slice(x, [1], [2], [-4], [-2]).tolist() == [[2, 0], [5, 3]]
paddle.slice(x, [2], [0], [1])  # raises ValueError
paddle.slice(x, [0, 1], [0], [1])  # raises ValueError
paddle.strided_slice(x, [1], [0], [3], [0])  # raises ValueError

assert paddle.concat([x, x[:, :0], x[:, ::-2]], 1).tolist() == [[0, 1, 2, 2, 0], [3, 4, 5, 5, 3]]
assert paddle.concat([paddle.zeros([0, 2]), paddle.zeros([0, 5])], axis=-1).shape == [0, 7]
assert paddle.stack([x[0], x[1]], -1).tolist() == [[0, 3], [1, 4], [2, 5]]
assert paddle.stack([scalar, scalar]).tolist() == [5, 5]
paddle.concat([x, x.T])  # raises ValueError
paddle.concat([scalar, scalar])  # raises ValueError
paddle.concat([x, empty])  # raises TypeError
paddle.stack([x, x[:1]])  # raises ValueError

a, b, c = x.split([1, -1, 0], 1)
assert [a.tolist(), b.tolist(), c.shape] == [[[0], [3]], [[1, 2], [4, 5]], [2, 0]]
a, b = x.split(2)
assert b.tolist() == [[3, 4, 5]]
assert x.chunk(3, -1)[2].tolist() == [[2], [5]]
assert x.unbind(1)[1].tolist() == [1, 4]
assert len(empty.unbind()) == 0
x.split(2, 1)  # raises ValueError
x.split([1, 1], 1)  # raises ValueError
x.split([-1, -1], 1)  # raises ValueError
x.chunk(0)  # raises ValueError
empty.chunk(1000000000000)  # raises ValueError

assert x.flip([0, -1]).tolist() == [[5, 4, 3], [2, 1, 0]]
assert x.roll(1).tolist() == [[5, 0, 1], [2, 3, 4]]
assert x.roll([-7, 1], [1, 0]).tolist() == [[4, 5, 3], [1, 2, 0]]
assert empty.roll(1, 0).shape == [0, 3]
assert x[:, :2].tile([2, 1, 2])[1].tolist() == [[0, 1, 0, 1], [3, 4, 3, 4]]
assert x.tile([0, 2]).shape == [0, 6]
x.roll(1, [0, 1])  # raises ValueError
x.tile([-1, 1])  # raises ValueError

row = paddle.to_tensor([[[1.0, 2.0, 3.0]]])
assert F.pad(x, [1, 0, 0, 1], value=9).tolist() == [[9, 9, 9, 9], [0, 1, 2, 9], [3, 4, 5, 9]]
assert F.pad(x, [1, 0, 0, 2], pad_from_left_axis=False).shape == [4, 4]
assert F.pad(cube, [1, 0], data_format="NLC").shape == [2, 4, 4]
assert F.pad(empty, [1, 0, 0, 0], value=2).tolist() == [[2.0, 2.0, 2.0]]
assert F.pad(row, [-1, 1]).tolist() == [[[2.0, 3.0, 0.0]]]
assert F.pad(row, [2, 1], "reflect").tolist() == [[[3.0, 2.0, 1.0, 2.0, 3.0, 2.0]]]
assert F.pad(row, [1, 2], "replicate").tolist() == [[[1.0, 1.0, 2.0, 3.0, 3.0, 3.0]]]
assert F.pad(row, [4, 1], "circular").tolist() == [[[3.0, 1.0, 2.0, 3.0, 1.0, 2.0, 3.0, 1.0]]]
F.pad(row, [3, 0], "reflect")  # raises ValueError
F.pad(row, [-2, -2])  # raises ValueError
F.pad(row, [1, 0], data_format="NCHW")  # raises ValueError
F.pad(x, [1])  # raises ValueError

# A write through a view reaches its base, and one through a copy does not.
base = paddle.zeros([2, 4], "int64")
base[:, ::2].reshape([4])[1] = 1
base.unbind()[1][0] = 2
base.T.flatten()[0] = 9
base.split(2)[0][0] = 9
base.expand([2, 4])[0] = 9
assert base.tolist() == [[0, 0, 1, 0], [2, 0, 0, 0]]

base.transpose_([1, 0])
base.flatten_()
base.unsqueeze_(0)
assert base.tolist() == [[0, 2, 0, 0, 1, 0, 0, 0]]

# Gradients go back to where each element came from.
w = paddle.to_tensor([1.0, 2.0, 3.0], stop_gradient=False)
moved = paddle.concat([w.roll(1), paddle.ones([2]), w.flip(0)[:2], w.tile([2])])
(moved * paddle.arange(13.0)).sum().backward()
assert w.grad.tolist() == [18.0, 27.0, 26.0]

# A shape that merely comes out the same gives a view, not the tensor itself.
row = paddle.ones([1, 2])
row.reshape([1, -1]).squeeze_()
assert row.shape == [1, 2]
