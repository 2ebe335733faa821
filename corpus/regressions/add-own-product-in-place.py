# https://github.com/pytorch/pytorch/issues/105147
# A saved value must not own the history that owns it, or both leak.
import paddle

w = paddle.to_tensor([2.0], stop_gradient=False)
acc = paddle.ones([1])
acc.add_(acc * w)
assert acc.tolist() == [3.0]
assert not acc.stop_gradient
del acc, w
