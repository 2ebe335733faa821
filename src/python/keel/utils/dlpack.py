"""Sharing memory with other libraries."""

from keel import _keel

globals().update(_keel._modules["paddle.utils.dlpack"])
