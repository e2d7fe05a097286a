"""Describing spaces, and translating between their values and the arrays that agents work on."""

from .reading import read_spaces

__all__ = ["read_spaces"]
