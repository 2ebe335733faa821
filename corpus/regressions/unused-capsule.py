# https://github.com/PaddlePaddle/Paddle/issues/50120
# Each export owns a reference, which is released once.
import paddle

t = paddle.to_tensor([7.0, 8.0])
unused = paddle.utils.dlpack.to_dlpack(t)
del unused
capsule = paddle.utils.dlpack.to_dlpack(t)
del t
other = paddle.zeros([2])
back = paddle.utils.dlpack.from_dlpack(capsule)
assert back.tolist() == [7.0, 8.0]
assert other.tolist() == [0.0, 0.0]
