# The deviation of one element is always 0, but its gradient came out as 0 / 0.
import paddle

x = paddle.to_tensor([2.5], stop_gradient=False)
x.std(unbiased=False).backward()
assert x.grad.tolist() == [0.0]
