"""Telling whether an update is too small to share between threads."""

import math

from ...settings import Config, imported_names
from ...specs import EnvSpec

# In a minibatch's largest matrix product. Up to here, handing work to a second thread costs more than it
# saves, and that thread spins on a core that the environments need.
_MOST_MULTIPLICATIONS = 10_000_000


def is_best_on_one_thread(config: Config, spec: EnvSpec) -> bool:
    """Judged from the settings, because building the networks would fix the number of threads."""
    has_known_layers = spec.observation_kind == "vector" and not imported_names(vars(config))
    if not has_known_layers or config.workers > 1 or config.ray:
        return False
    # Unlike in `footprint`, an embedded category counts in full: each update moves its whole table.
    inputs = sum(sum(part.sizes) or math.prod(part.shape) for part in spec.parts) * config.frame_stack
    memory = 0 if config.memory == "none" else 2 * config.memory_size  # Squared, that is an LSTM's kernel.
    widest = max(inputs, memory, math.prod(spec.action.sizes), *config.hidden, *config.head_hidden)
    steps = config.batch_size or config.n_envs * config.t_max
    return steps * spec.teammates * widest**2 <= _MOST_MULTIPLICATIONS
