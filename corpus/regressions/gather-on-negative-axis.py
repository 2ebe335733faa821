# https://github.com/PaddlePaddle/Paddle/issues/43484
# https://github.com/PaddlePaddle/Paddle/issues/76946
import paddle

m = paddle.arange(6).reshape([2, 3])
assert paddle.gather(m, paddle.to_tensor([2, 0]), axis=-1).tolist() == [[2, 0], [5, 3]]
paddle.gather(m, paddle.to_tensor([0]), axis=-3)  # raises ValueError
