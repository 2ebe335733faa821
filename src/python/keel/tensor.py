"""Functions of tensors and tensor arrays."""

from keel import _keel

globals().update(_keel._modules["paddle.tensor"])
