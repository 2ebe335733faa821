"""Each layout that Paddle gives a printed tensor."""

import numpy as np
import paddle

print(paddle.to_tensor(True), paddle.to_tensor(-3), paddle.to_tensor(0.1, stop_gradient=False))
print([paddle.to_tensor([[1.5, -2, np.nan], [np.inf, -np.inf, -0.0]])], sep="")
print(paddle.to_tensor([1e30, 1e-30, 123456.789], "float64"), paddle.to_tensor([True, False]))
print(paddle.to_tensor([1.1, -7]).astype("float16"), paddle.to_tensor([0.1]).astype("bfloat16"))
print(paddle.zeros([0, 3]), paddle.zeros([2, 0]), paddle.zeros([0], "int8"))
print(paddle.arange(-3, 47), paddle.linspace(0, 1, 9, "float64").reshape([1, 1, 9]))
print(paddle.arange(24).reshape([2, 3, 4]).T, paddle.ones([2, 1, 1, 2], "uint8"))
print(paddle.to_tensor([1, 2, 3, -1000, 4, 5, 6]))
print(paddle.ones([1001], "bool"), paddle.eye(7, 143, "int32").astype("int8").reshape([7, 11, 13]))
x = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
(x * x).sum().backward()
print(x.grad, x.numpy(), x.tolist(), x.dtype, x[0].item(), paddle.tensor.create_array("int32", [x]))
