"""Layers in the forms that networks use, which generated scripts seldom hit on."""

import paddle
import paddle.nn.functional as F

table = paddle.to_tensor([[0.5, -1.25, 2.0], [0.75, 0.0, -3.0]], stop_gradient=False)
weight = paddle.to_tensor([1.5, 0.5, -1.0], stop_gradient=False)
bias = paddle.to_tensor([0.25, 0.0, 1.0], stop_gradient=False)
hidden = F.layer_norm(F.embedding(paddle.to_tensor([1, 0, 1]), table), [3], weight, bias)
F.cross_entropy(hidden, paddle.to_tensor([2, 0, -100]), label_smoothing=0.0).backward()
