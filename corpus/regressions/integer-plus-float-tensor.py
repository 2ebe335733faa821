# https://github.com/PaddlePaddle/Paddle/issues/40689
# The sum must never take the left operand's dtype and come out as 4.
import paddle

paddle.to_tensor([4]) + paddle.to_tensor([0.5])  # raises TypeError
assert (paddle.to_tensor([4]) + 0.5).tolist() == [4.5]
