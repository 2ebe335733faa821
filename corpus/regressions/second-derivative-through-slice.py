# The gradient of a slice is written through a view, so its history is derived only when it is next
# used. Making it a leaf before then lost the second derivative.
import paddle

x = paddle.to_tensor([0.5, 2.0], stop_gradient=False)
y = x[::2]
(g,) = paddle.grad(y * y, x, create_graph=True)
assert g.tolist() == [1.0, 0.0]
assert paddle.grad(g, x)[0].tolist() == [2.0, 0.0]
