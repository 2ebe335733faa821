"""Neural networks."""

from keel.nn import functional as functional
