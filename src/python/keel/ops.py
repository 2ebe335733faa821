"""The ops that Paddle's eager mode has no name for: streams and sequences."""

from keel import _keel

globals().update(_keel._modules["paddle.ops"])
