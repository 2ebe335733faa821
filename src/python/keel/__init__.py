"""Tensors, gradients and checkpoints with PaddlePaddle's semantics."""

from keel import nn as nn
from keel import ops as ops
from keel import tensor as tensor
from keel import utils as utils
from keel._grad_mode import enable_grad as enable_grad
from keel._grad_mode import no_grad as no_grad
from keel._grad_mode import set_grad_enabled as set_grad_enabled
from keel._keel import *  # noqa: F403
from keel._keel import __version__ as __version__
