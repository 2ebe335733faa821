# New tensors: constants, evenly spaced numbers, triangles and random numbers.
import numpy as np
import paddle

x = paddle.arange(6).reshape([2, 3])

assert paddle.zeros([2, 0]).shape == [2, 0]
assert paddle.zeros(2, 1).tolist() == [[0.0], [0.0]]
assert paddle.ones([], "int8").tolist() == 1
assert paddle.empty([3], "float64").dtype == paddle.float64
assert paddle.full([2], 3).dtype == paddle.float32
assert paddle.full([2], True).tolist() == [True, True]
assert paddle.full([1], 9007199254740993, "int64").tolist() == [9007199254740993]
assert paddle.full_like(x, 1.7).tolist() == [[1, 1, 1], [1, 1, 1]]
assert paddle.ones_like(x, "float16").dtype == paddle.float16
assert paddle.zeros_like(x).dtype == paddle.int64
assert paddle.empty_like(x).shape == [2, 3]
paddle.zeros([2, -1])  # raises ValueError
paddle.zeros([4294967296, 4294967296, 0])  # raises ValueError
paddle.full([0], 300, "int8")  # raises ValueError
paddle.full([1], np.nan, "int32")  # raises ValueError

assert paddle.arange(3).tolist() == [0, 1, 2]
assert paddle.arange(5, 0).tolist() == []
assert paddle.arange(5, -2, -3).tolist() == [5, 2, -1]
assert paddle.arange(0, 1, 0.25).tolist() == [0.0, 0.25, 0.5, 0.75]
assert paddle.arange(1, 1.3, 0.1).shape == [3]
assert paddle.arange(0.5, 3.7, 1.2, "int64").tolist() == [0, 1, 2]
assert paddle.arange(1000).sum().tolist() == 499500
assert paddle.arange(126, 128, dtype="int8").tolist() == [126, 127]
largest = 9223372036854775807
assert paddle.arange(-largest, largest, largest).tolist() == [-largest, 0]
paddle.arange(126, 129, dtype="int8")  # raises ValueError
paddle.arange(-largest, largest)  # raises ValueError
paddle.arange(0, 5, 0)  # raises ValueError
paddle.arange(0, np.inf)  # raises ValueError
paddle.arange(0, 1, np.nan)  # raises ValueError

assert paddle.linspace(0, 1, 5).tolist() == [0.0, 0.25, 0.5, 0.75, 1.0]
assert paddle.linspace(0, 10, 4, "int32").tolist() == [0, 3, 6, 10]
assert paddle.linspace(0.1, 0.7, 300, "float64")[-1].tolist() == 0.7
assert paddle.linspace(3, 1, 1).tolist() == [3.0]
assert paddle.linspace(3, 1, 0).tolist() == []
paddle.linspace(0, 1, -1)  # raises ValueError

assert paddle.eye(2, 3).tolist() == [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]
assert paddle.eye(3, 1, "int32").tolist() == [[1], [0], [0]]
assert paddle.eye(2, 0).shape == [2, 0]
paddle.eye(-1)  # raises ValueError

assert paddle.tril(x + 1).tolist() == [[1, 0, 0], [4, 5, 0]]
assert paddle.triu(x + 1, 1).tolist() == [[0, 2, 3], [0, 0, 6]]
assert paddle.tril(x.T, -1).tolist() == [[0, 0], [1, 0], [2, 5]]
assert paddle.tril(x, largest).tolist() == x.tolist()
y = x + 1
y.T.triu_()
assert y.tolist() == [[1, 0, 0], [4, 5, 0]]
paddle.tril(paddle.ones([3]))  # raises ValueError

# A seed repeats the numbers, and a refused call draws none.
paddle.seed(7)
first = paddle.rand([5])
second = paddle.rand([5])
assert first.tolist() != second.tolist()
paddle.seed(7)
paddle.rand([-1])  # raises ValueError
paddle.randint(3, 3)  # raises ValueError
paddle.uniform([1], min=2, max=1)  # raises ValueError
leaf = paddle.to_tensor([1.0], stop_gradient=False)
leaf.uniform_()  # raises ValueError
own = paddle.uniform([5], seed=3)
assert paddle.rand([5]).tolist() == first.tolist()
assert paddle.uniform([5], seed=3).tolist() == own.tolist()

# Each bound below is five standard errors or more.
u = paddle.uniform([20001], "float64", -1, 3)
assert u.min() >= -1
assert u.max() < 3
assert (u.mean() - 1).abs() < 0.05
assert (u.var() - 4 / 3).abs() < 0.05
assert paddle.rand([20000], "bfloat16").max() < 1
n = paddle.randn([20001])
assert n.mean().abs() < 0.04
assert (n.var() - 1).abs() < 0.06
assert ((n**4).mean() - 3).abs() < 0.4
assert (n[:-128] * n[128:]).mean().abs() < 0.04
i = paddle.randint(-2, 3, [20000])
assert [i.min().tolist(), i.max().tolist()] == [-2, 2]
assert ((i == 2).sum() - 4000).abs() < 300
assert paddle.randint(1).tolist() == [0]

# The span is more than a float64 holds.
assert paddle.linspace(-1e308, 1e308, 3, "float64").tolist() == [-1e308, 0.0, 1e308]
