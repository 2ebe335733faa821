"""Gradients of gradients, and gradients that add up."""

import paddle

x = paddle.to_tensor([[0.5, -1.25], [2.0, 0.75]], "float64", stop_gradient=False)
y = (paddle.tanh(x @ x) * paddle.exp(x) / (x * x + 1)).sum()
(first,) = paddle.grad(y, x, create_graph=True)
(second,) = paddle.grad((first * first).sum(), x, retain_graph=True)
y.backward(retain_graph=True)
y.backward()
x.clear_grad()
