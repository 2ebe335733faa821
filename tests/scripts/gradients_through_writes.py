# In-place writes, views and aliases give the true gradient or an error.
import paddle

# A write through a view reaches the viewed tensor and its other views.
x = paddle.to_tensor([[1.0, 2.0], [3.0, 4.0]], stop_gradient=False)
w = paddle.to_tensor([10.0, 20.0], stop_gradient=False)
h = x * 2
row = h[0]
column = h[:, 1]
row.multiply_(w)
assert h.tolist() == [[20.0, 80.0], [6.0, 8.0]]
(h.sum() + column.sum()).backward()
assert x.grad.tolist() == [[20.0, 80.0], [2.0, 4.0]]
assert w.grad.tolist() == [2.0, 8.0]

# A constant starts to need a gradient, and so do the views taken before.
c = paddle.zeros([3])
tail = c[1:]
v = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
c[:2] = v * v
assert [c.stop_gradient, tail.stop_gradient] == [False, False]
tail.sum().backward()
assert v.grad.tolist() == [0.0, 4.0]

# What was overwritten gets no gradient.
a = paddle.to_tensor([1.0, 2.0, 3.0], stop_gradient=False)
b = a * 3
b[1] = 5.0
b.sum().backward()
assert a.grad.tolist() == [3.0, 0.0, 3.0]

# A view keeps its history when the viewed tensor is detached in place.
a.clear_grad()
b = a * 3
first = b[:1]
b.scale_(2.0)
b.detach_()
first.backward()
assert a.grad.tolist() == [6.0, 0.0, 0.0]

# An operand that overlaps the target is read before it is written.
a.clear_grad()
b = a * 1
b[1:].multiply_(b[:2])
assert b.tolist() == [1.0, 2.0, 6.0]
b.sum().backward()
assert a.grad.tolist() == [3.0, 4.0, 2.0]

# A saved value that was overwritten is an error, and the failed pass changes nothing.
a.clear_grad()
e = a.exp()
total = e.sum() + a.sum()
e.add_(a)
total.backward()  # raises RuntimeError
assert a.grad.tolist() == [0.0, 0.0, 0.0]

# So is a history that a write through a detached alias has made false.
b = a * 2
b.detach().scale_(3.0)
assert b.tolist() == [6.0, 12.0, 18.0]
b.sum().backward()  # raises RuntimeError

b = a * 2
b.detach().set_value(paddle.ones([3]))
b.sum().backward()  # raises RuntimeError

# A leaf is protected, also from its views.
a.add_(a)  # raises ValueError
a[0].zero_()  # raises ValueError
assert a.tolist() == [1.0, 2.0, 3.0]

# Second derivatives pass through a write.
b = a * a
b[0] = a[1] * a[1] * a[2]
(slope,) = paddle.grad(b.sum(), a, create_graph=True)
assert slope.tolist() == [0.0, 16.0, 10.0]
assert paddle.grad(slope.sum(), a)[0].tolist() == [0.0, 12.0, 6.0]

# A leaf's gradients accumulate, and an alias of the old one sees it.
p = paddle.to_tensor([1.0], stop_gradient=False)
q = p * 2
q.retain_grads()
(q * 3).backward(retain_graph=True)
seen = p.grad
(q * 4).backward()
assert seen.tolist() == [14.0]
assert q.grad.tolist() == [4.0]
q.backward()  # raises RuntimeError

# After a write, the gradient of a view still passes through the viewed tensor.
a.clear_grad()
b = a * 1
before = b[1:]
b[0] = 5.0
assert paddle.grad(b.sum() + before.sum(), b)[0].tolist() == [1.0, 2.0, 2.0]

# A tensor that a write has given a gradient cannot be read as a plain number.
factor = paddle.zeros([1])
factor[0] = a[0]
paddle.scale(a, factor)  # raises RuntimeError
