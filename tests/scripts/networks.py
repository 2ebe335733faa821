# Layers and losses at their edges. The values are PyTorch's.
import paddle
import paddle.nn.functional as F

# Gradients of halves are worked out in float32.
x = paddle.to_tensor([100.0, -100.0], dtype="float16", stop_gradient=False)
assert paddle.grad(F.gelu(x, True), x)[0].tolist() == [1.0, 0.0]
x = paddle.to_tensor([0.0001, 0.0001], dtype="float16", stop_gradient=False)
assert paddle.grad(x.prod(), x)[0].tolist() == x.tolist()
x = paddle.to_tensor([[3.0, 3.0]], dtype="float16", stop_gradient=False)
assert paddle.grad(F.layer_norm(x, [2], epsilon=1e-12), x)[0].tolist() == [[0.0, 0.0]]
x = paddle.to_tensor([300.0, 0.0, 0.0, 0.0], dtype="float16")
assert F.mse_loss(x, x * 0).item() == 22496.0

# A share of zero that is not the label's has no part in the loss.
shares = paddle.to_tensor([[0.0, 0.5, 0.5]], stop_gradient=False)
loss = F.cross_entropy(shares, paddle.to_tensor([1]), use_softmax=False)
assert paddle.grad(loss, shares)[0].tolist() == [[0.0, -2.0, 0.0]]
F.cross_entropy(shares, shares, soft_label=True, ignore_index=1)  # raises ValueError

# Many values for one row are summed in float64.
table = paddle.zeros([2, 1])
table.stop_gradient = False
rows = F.embedding(paddle.zeros([30000], "int64"), table)
assert paddle.grad(rows * 0.1, table)[0].tolist() == [[3000.0], [0.0]]

# The first of a tie is the maximum, and an empty batch costs nothing.
image = paddle.to_tensor([[[[1.0, 7.0, 2.0], [7.0, 0.0, 9.0]]]], stop_gradient=False)
(largest, mask) = F.max_pool2d(image, 2, 1, return_mask=True)
assert mask.tolist() == [[[[1, 5]]]]
assert paddle.grad(largest, image)[0].tolist() == [[[[0.0, 1.0, 0.0], [0.0, 0.0, 1.0]]]]
assert F.avg_pool2d(image, 2, 2, 1).tolist() == [[[[1.0, 4.5], [7.0, 4.5]]]]
nothing = paddle.zeros([0, 1, 1000000, 1000000])
assert F.max_pool2d(nothing, 1000000).shape == [0, 1, 1, 1]
assert F.avg_pool2d(nothing, 1).shape == nothing.shape
assert F.pad(nothing, [0, 1000000000, 0, 0], "replicate").shape[3] == 1001000000

# A norm of halves is rounded once, after its bias has cancelled the rest.
halves = paddle.to_tensor([[1.0, 2.0, 4.0], [64.0, 64.0, 64.0], [68.0, 17.0, -85.5]], "bfloat16")
normalised = F.layer_norm(halves[0], [3], halves[1], halves[2])
assert normalised.tolist() == [-0.41796875, -0.1044921875, 0.0233154296875]
