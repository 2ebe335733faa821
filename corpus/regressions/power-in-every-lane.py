# Clang passed the maths library's wide vectors on the stack, not in registers, so the exponent was
# whatever a register last held.
import paddle

x = paddle.to_tensor([4.0, 0.25, 16.0, 1.0, 64.0, 0.0625, 4.0, 0.25], dtype="float64")
expected = paddle.to_tensor([0.5, 2.0, 0.25, 1.0, 0.125, 4.0, 0.5, 2.0], dtype="float64")
assert paddle.allclose(x**-0.5, expected)
y = paddle.to_tensor([1.5, 0.5, 0.25, 7.0, 0.5, -0.25, 2.5, -1.5])
expected = paddle.to_tensor([8.0, 0.5, 2.0, 1.0, 8.0, 2.0, 32.0, 8.0])
assert paddle.allclose(paddle.pow(x.astype("float32"), y), expected)
