# https://github.com/PaddlePaddle/Paddle/issues/53348
# 7 is below the 12 elements but beyond the 3 rows.
import paddle

x = paddle.ones([3, 4])
paddle.gather(x, paddle.to_tensor([7]), axis=0)  # raises IndexError
paddle.gather(x, paddle.to_tensor([3]), axis=0)  # raises IndexError
assert paddle.gather(x, paddle.to_tensor([2]), axis=0).tolist() == [[1.0, 1.0, 1.0, 1.0]]
