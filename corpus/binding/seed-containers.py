x = paddle.arange(6).reshape([2, 3])
items = [x]
paddle.tensor.array_write(x * 2, paddle.to_tensor([1]), items)
array = paddle.tensor.create_array("float32", items)
moved = array._move_to_list()
y = paddle.from_dlpack(paddle.to_dlpack(moved[1]))
paddle.save({"x": x, "more": (y, "text", 1.5, None)}, "a.pdparams")
state = paddle.load("a.pdparams")
