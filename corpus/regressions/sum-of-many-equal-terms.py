# Added one by one, equal terms round the same way each time: these would be off by 2.5e-10.
import paddle

x = paddle.full([2100], -2.24, "float64")
assert abs(x.sum().item() + 4704) < 1e-11
