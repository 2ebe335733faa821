# https://github.com/PaddlePaddle/Paddle/issues/71826
import paddle

e = paddle.zeros([3, 0, 2])
assert paddle.mean(e, axis=-1).shape == [3, 0]
b = paddle.mean(e, axis=1)
assert b.shape == [3, 2]
assert paddle.isnan(b).all()
