w = paddle.to_tensor([[0.5], [-1.0]], stop_gradient=False)
x = paddle.to_tensor(np.array([[1.0, 2.0], [3.0, 4.0]], dtype="float32"))
loss = F.relu(1 - x @ w).mean()
loss.backward()
g = w.grad.tolist()
x[0, ::-1] = -x[1]
a, b = x
