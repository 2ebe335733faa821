# https://github.com/PaddlePaddle/Paddle/issues/76947
import paddle

s = paddle.to_tensor(5.0)
assert paddle.reshape(s, [1, 1]).tolist() == [[5.0]]
paddle.reshape(s, [0])  # raises ValueError
