"""Utilities."""

from keel.utils import dlpack as dlpack
