# https://github.com/PaddlePaddle/Paddle/issues/39363
# Registering these four ops allocated an operator that nothing owned. The leak checkers are the
# oracle for that; the values show that the ops ran.
import paddle

x = paddle.arange(6).astype("float32").reshape([3, 2])
x.set_lod([[0, 1, 3]])
y = paddle.to_tensor([7, -8], dtype="int32")

paddle.ops.save(x, "x")
loaded = paddle.ops.load("x")
assert loaded.tolist() == [[0.0, 1.0], [2.0, 3.0], [4.0, 5.0]]
assert loaded.lod() == [[0, 1, 3]]

paddle.ops.save(x, "half", save_as_fp16=True)
assert paddle.ops.load("half").dtype == paddle.float16
assert paddle.ops.load("half").tolist() == x.tolist()

paddle.ops.save_combine([x, y], "both")
first, second = paddle.ops.load_combine("both")
assert first.tolist() == x.tolist()
assert first.lod() == [[0, 1, 3]]
assert second.dtype == paddle.int32
assert second.tolist() == [7, -8]
