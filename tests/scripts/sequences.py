# LoD, and the ops on its sequences.
import paddle

x = paddle.to_tensor([[1.0, 8.0], [5.0, 8.0], [0.0, 2.0], [2.0, 2.0], [7.0, 3.0]])
paddle.ops.sequence_pool(x, "sum")  # raises ValueError

x.get_tensor().set_recursive_sequence_lengths([[2, 1], [4, 0, 1]])
assert x.lod() == [[0, 2, 3], [0, 4, 4, 5]]
assert x.recursive_sequence_lengths() == [[2, 1], [4, 0, 1]]
x.set_lod([[0, 2, 4]])  # raises ValueError
x.set_lod([[0, 3, 2, 5]])  # raises ValueError
x.set_lod([0, 5])  # raises TypeError
x.set_recursive_sequence_lengths([[6, -1]])  # raises ValueError
assert x.reshape([5, 2, 1]).lod() == [[0, 2, 3], [0, 4, 4, 5]]
assert x.reshape([10]).lod() == []

pooled = paddle.ops.sequence_pool(x, "sum", pad_value=-1)
assert pooled.tolist() == [[8.0, 20.0], [-1.0, -1.0], [7.0, 3.0]]
assert pooled.lod() == [[0, 2, 3]]
assert paddle.ops.sequence_pool(x, "average").tolist() == [[2.0, 5.0], [0.0, 0.0], [7.0, 3.0]]
assert paddle.ops.sequence_pool(x, "sqrt").tolist() == [[4.0, 10.0], [0.0, 0.0], [7.0, 3.0]]
assert paddle.ops.sequence_pool(x, "max").tolist() == [[5.0, 8.0], [0.0, 0.0], [7.0, 3.0]]
assert paddle.ops.sequence_pool(x, "first").tolist() == [[1.0, 8.0], [0.0, 0.0], [7.0, 3.0]]
assert paddle.ops.sequence_pool(x, "last").tolist() == [[2.0, 2.0], [0.0, 0.0], [7.0, 3.0]]

w = paddle.to_tensor([4.0, 4.0, 6.0], stop_gradient=False)
w.set_lod([[0, 2, 2, 3]])
padded, lengths = paddle.ops.sequence_pad(w, paddle.to_tensor(9.0))
assert padded.tolist() == [[4.0, 4.0], [9.0, 9.0], [6.0, 9.0]]
assert lengths.tolist() == [2, 0, 1]
back = paddle.ops.sequence_unpad(padded, lengths)
assert [back.tolist(), back.lod()] == [[4.0, 4.0, 6.0], [[0, 2, 2, 3]]]
paddle.ops.sequence_pad(w, paddle.to_tensor(9.0), 1)  # raises ValueError
paddle.ops.sequence_unpad(padded, [3, 0, 1])  # raises ValueError
paddle.ops.sequence_unpad(padded, [1, 1])  # raises ValueError

paddle.ops.sequence_pool(back, "max").sum().backward()
assert w.grad.tolist() == [1.0, 0.0, 1.0]

w.set_lod([])
assert w.lod() == []
