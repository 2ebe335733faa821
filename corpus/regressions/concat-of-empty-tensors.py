# https://github.com/PaddlePaddle/Paddle/issues/32287
import paddle

c = paddle.concat([paddle.zeros([0, 2]), paddle.zeros([0, 5])], axis=-1)
assert c.shape == [0, 7]
