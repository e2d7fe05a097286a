"""Reinforcement learning with memory. Importing this package does not import TensorFlow."""

from pathlib import Path

__version__ = "0.1.0"

# In a checkout, agents/, envs/, networks/ and training/ lie beside this folder rather than in it.
if not (Path(__file__).parent / "agents").is_dir():
    __path__.append(str(Path(__file__).parent.parent))

from .api import compare, describe, evaluate, explain, export, load, resume, start, train, tune
from .errors import TrainingError, UsageError

__all__ = [
    "TrainingError",
    "UsageError",
    "compare",
    "describe",
    "evaluate",
    "explain",
    "export",
    "load",
    "resume",
    "start",
    "train",
    "tune",
]
