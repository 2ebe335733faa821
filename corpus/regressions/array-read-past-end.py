# https://github.com/PaddlePaddle/Paddle/issues/21772
import paddle

array = paddle.tensor.create_array("float32")
paddle.tensor.array_write(paddle.ones([2]), paddle.to_tensor([0]), array)
assert paddle.tensor.array_read(array, paddle.to_tensor([0])).tolist() == [1.0, 1.0]
paddle.tensor.array_read(array, paddle.to_tensor([1]))  # raises IndexError
paddle.tensor.array_write(paddle.ones([2]), paddle.to_tensor([2]), array)  # raises IndexError
assert len(array) == 1
