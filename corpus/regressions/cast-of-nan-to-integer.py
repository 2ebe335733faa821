# https://github.com/numpy/numpy/issues/14412
# A bare C cast is undefined here. Keel saturates, and NaN becomes 0.
import numpy as np
import paddle

i = paddle.to_tensor([1.9, np.nan, np.inf, -np.inf]).astype("int32")
assert i.tolist() == [1, 0, 2147483647, -2147483648]
