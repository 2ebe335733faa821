# https://github.com/PaddlePaddle/Paddle/issues/49442
import paddle

x = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
h = x * x
(h * 3).sum().backward()
assert x.grad.tolist() == [6.0, 12.0]
(h * 5).sum().backward()  # raises RuntimeError
assert x.grad.tolist() == [6.0, 12.0]

x = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
h = x * x
(h * 3).sum().backward(retain_graph=True)
(h * 5).sum().backward()
assert x.grad.tolist() == [16.0, 32.0]
