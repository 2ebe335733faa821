# stop_gradient is passed on as in Paddle, but only floats carry a gradient.
import paddle
import paddle.nn.functional as F

x = paddle.to_tensor([2.5, 1.5], stop_gradient=False)
whole = x.astype("int32")
order = x.argsort()
assert [whole.stop_gradient, whole.is_leaf, (whole + 1).stop_gradient] == [False, False, False]
assert [order.stop_gradient, x.topk(1)[1].stop_gradient] == [False, False]
assert not F.max_pool2d(x.reshape([1, 1, 1, 2]), 1, return_mask=True)[1].stop_gradient
assert [(x > 2).stop_gradient, paddle.ones([2])[order].stop_gradient] == [True, True]

# Such an integer can be an index or a count, and passes nothing back.
assert x[order[0]].item() == 1.5
assert x.topk(order[0])[0].tolist() == [2.5]
whole.backward()
assert x.grad is None
(whole.astype("float32") * x).sum().backward()
assert x.grad.tolist() == [2.0, 1.0]

count = paddle.to_tensor([1, 2], stop_gradient=False)
count.add_(count)  # raises ValueError
(count * 1.5).sum().backward()
assert count.grad is None

# An in-place op with no gradient keeps the flag, and lets nothing through.
x.clear_grad()
y = (x * 2).floor_divide_(x)
assert not y.stop_gradient
(y * x).sum().backward()
assert x.grad.tolist() == [2.0, 2.0]
assert not (x * 2).less_than_(paddle.ones([2])).stop_gradient

# An empty value does not enter the history of its target.
c = paddle.ones([2])
c[:0] = x[:0]
assert c.stop_gradient

# A gradient that backward made takes gradients, and one that was assigned does not.
c.grad = paddle.ones([2])
assert [x.grad.stop_gradient, c.grad.stop_gradient] == [False, True]

# A retained gradient is that of the last pass.
y = x * 2
y.retain_grads()
(y * 3).sum().backward(retain_graph=True)
(y * 5).sum().backward()
assert y.grad.tolist() == [5.0, 5.0]

assert x.T is x
assert paddle.assign([]).dtype == paddle.float64
