"""Environments written in TensorFlow, which compile into the training loop."""

from .base import CompiledEnv

__all__ = ["CompiledEnv"]
