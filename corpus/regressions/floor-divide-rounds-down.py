# https://github.com/PaddlePaddle/Paddle/issues/46379
import paddle

q = paddle.floor_divide(paddle.to_tensor([-7, 7, -6]), paddle.to_tensor([2, -2, 3]))
assert q.tolist() == [-4, -4, -2]
