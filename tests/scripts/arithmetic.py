# Promotion, division and the edges of arithmetic. The values are Python's.
import numpy as np
import paddle

ints = paddle.to_tensor([-7, 7, -6, 0])
assert (ints // 2).tolist() == [-4, 3, -3, 0]
assert (ints % -4).tolist() == [-3, -1, -2, 0]
assert (ints / 2).dtype == paddle.float32
assert (ints * 0.5).tolist() == [-3.5, 3.5, -3.0, 0.0]
assert (paddle.to_tensor([2, -1, 1, 0]) ** -3).tolist() == [0, -1, 1, 0]
ints // 0  # raises ValueError
ints % paddle.to_tensor([1, 1, 0, 1])  # raises ValueError
ints + ints.cast("int32")  # raises TypeError
ints + ints.cast("float32")  # raises TypeError

least = paddle.to_tensor([-2147483648], dtype="int32")
assert (least // -1).tolist() == [-2147483648]
assert (least % -1).tolist() == [0]
assert (least - 1).tolist() == [2147483647]
least + 2147483648  # raises ValueError
paddle.to_tensor([1], dtype="uint8") < 300  # raises ValueError

a = paddle.to_tensor([1.0, -1.0, 1e300, 5.5, -5.5, 0.3], dtype="float64")
b = paddle.to_tensor([0.1, 0.1, 7.0, np.inf, np.inf, 0.1], dtype="float64")
assert (a % b).tolist() == [1.0 % 0.1, -1.0 % 0.1, 1e300 % 7.0, 5.5, np.inf, 0.3 % 0.1]
assert (a // b).tolist() == [9.0, -10.0, 1e300 // 7.0, 0.0, -1.0, 2.0]

half = paddle.to_tensor([0.1], dtype="float16")
assert (half == 0.1).item()
assert (half * 131072).item() == 13104.0
assert (half + half.cast("bfloat16")).dtype == paddle.float32
assert (half + paddle.to_tensor(1.0, dtype="float64")).dtype == paddle.float16

nan = paddle.to_tensor([1.0, np.nan, 3.0])
assert paddle.maximum(nan, nan.flip([0]) * 2).isnan().tolist() == [False, True, False]
assert nan.min().isnan().item()
assert nan.tile([100]).max().isnan().item()

# A product's gradient is right at a zero, and ties share a maximum's.
x = paddle.to_tensor([2.0, 0.0, 5.0], stop_gradient=False)
assert paddle.grad(x.prod(), x)[0].tolist() == [0.0, 10.0, 0.0]
huge = paddle.to_tensor([0.0, 1e30, 0.0, 1e30], stop_gradient=False)
assert paddle.grad(huge.prod(), huge)[0].tolist() == [0.0, 0.0, 0.0, 0.0]
assert paddle.to_tensor([[True, True], [True, False]]).prod(1).tolist() == [1, 0]
assert paddle.grad(x.clip(max=2.0).max(), x)[0].tolist() == [0.5, 0.0, 0.0]
assert paddle.grad((x * 0).std(), x)[0].tolist() == [0.0, 0.0, 0.0]

# A 0-d integer must fit the other operand's dtype, as a number must.
least < paddle.to_tensor(4294967296)  # raises ValueError

# The in-place form of a test makes its target a bool tensor.
marks = paddle.to_tensor([1.0, 2.0])
marks.equal_(paddle.ones([2]))
first = marks[:1]
assert marks.logical_not_().tolist() == [False, True]
assert first.tolist() == [False]
assert paddle.where_(marks, ints[:2], ints[2:]).tolist() == [-6, 7]
assert marks.cast_("int8").dtype == marks.dtype == paddle.int8

# A bound of NaN is refused, not ignored.
paddle.ones([1]).clip(max=float("nan"))  # raises ValueError
paddle.ones([1]).clip(float("nan"), 2.0)  # raises ValueError

# A maximum that is NaN passes no gradient.
x = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
x.maximum(paddle.to_tensor([float("nan"), 0.0])).backward()
assert x.grad.tolist() == [0.0, 1.0]

# As a float32, this number would be false.
paddle.ones([1]).logical_and(1e-50)  # raises TypeError
