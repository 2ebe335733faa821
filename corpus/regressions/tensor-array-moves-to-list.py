# https://github.com/PaddlePaddle/Paddle/pull/37954
# One source file bound the array as an opaque type and another converted it to a list implicitly.
# Here the conversion is explicit, and the elements outlive the array that they leave.
import paddle

array = paddle.tensor.create_array("float32")
paddle.tensor.array_write(paddle.to_tensor([1.0, 2.0]), paddle.to_tensor([0]), array)
paddle.tensor.array_write(paddle.to_tensor([3.0]), paddle.to_tensor([1]), array)
items = array._move_to_list()
assert len(array) == 0
assert len(array._move_to_list()) == 0
array.append(paddle.to_tensor([9.0]))
assert array[0].tolist() == [9.0]
del array
assert len(items) == 2
assert items[0].tolist() == [1.0, 2.0]
assert items[1].tolist() == [3.0]
