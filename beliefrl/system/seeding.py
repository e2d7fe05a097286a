"""The random generators that belong to the whole process."""

import random

import numpy as np


def seed_global_generators(seed: int) -> None:
    """Many environments draw from these, and not from their own."""
    random.seed(seed)
    np.random.seed(seed)
