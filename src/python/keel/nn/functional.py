"""Layers, activations and losses."""

from keel import _keel

globals().update(_keel._modules["paddle.nn.functional"])
