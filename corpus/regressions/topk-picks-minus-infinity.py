# https://github.com/PaddlePaddle/Paddle/issues/57366
import numpy as np
import paddle

x = paddle.to_tensor([-np.inf, -np.inf, 2.0, -np.inf])
v, i = paddle.topk(x, 3)
assert v.tolist() == [2.0, -np.inf, -np.inf]
assert i[0] == 2
assert i[1] != i[2]
assert (i >= 0).all()
assert paddle.gather(x, i).tolist() == v.tolist()
