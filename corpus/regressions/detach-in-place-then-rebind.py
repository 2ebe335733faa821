# https://github.com/PaddlePaddle/Paddle/issues/57303
# detach_() returned its receiver without a new reference, so dropping the result freed a tensor
# that a variable still named.
import paddle

x = paddle.to_tensor([[1.0, 1.0, 1.0]], stop_gradient=False)
x.detach_()
assert x.stop_gradient
assert x.tolist() == [[1.0, 1.0, 1.0]]
x = paddle.to_tensor([[2.0, 2.0, 2.0]], stop_gradient=False)
x.detach_()
assert x.stop_gradient
assert (x + 1).tolist() == [[3.0, 3.0, 3.0]]

t = paddle.to_tensor([4.0, 5.0], stop_gradient=False)
t.detach_()
u = t.detach_()
del t
assert (u + 1).tolist() == [5.0, 6.0]
assert u.stop_gradient
