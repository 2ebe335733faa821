# A gradient rule was given an integer operand as it was saved, and could not multiply by it.
import paddle

x = paddle.to_tensor(1.5, dtype="float64", stop_gradient=False)
paddle.to_tensor([[8, -2]], dtype="int8").multiply(x).backward()
assert x.grad.item() == 6.0
