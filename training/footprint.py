"""Refusing at once an update that cannot fit in memory."""

import math

from ..agents import Agent
from ..networks.sets import ITEM_SIZE, ROUNDS
from ..settings import Config
from ..system.machine import require_memory

# Float copies that an update holds at once: cast, scaled and stacked inputs; activations and their gradients.
_INPUT_COPIES, _ACTIVATION_COPIES = 4, 10


def _floats_per_step(agent: Agent, config: Config, length: int) -> int:
    inputs = sum(
        sum(part.sizes) if part.sizes and not part.embedded else math.prod(part.shape)
        for part in agent.spec.parts
    )
    outputs = sum(agent.spec.action.sizes) + len(agent.spec.action.low)
    units = sum(config.hidden) + sum(config.head_hidden) + (config.memory_size if agent.state_sizes else 0)
    for part in agent.spec.parts:
        rounds = ROUNDS * part.links_per_item
        units += part.shape[0] * ITEM_SIZE * (1 + rounds) * config.frame_stack if part.items else 0
    team = agent.spec.team
    if team and config.team == "central":
        inputs += (1 if team.is_crowd else len(team.names)) * units
    inputs += agent.spec.state_size
    floats = _INPUT_COPIES * (inputs * config.frame_stack + outputs) + _ACTIVATION_COPIES * units
    return (floats + agent.body.memory.extra_floats(length)) * len(agent.bodies)


def require_room_for_update(agent: Agent, config: Config, columns: int, episode_cap: int | None) -> None:
    """A rough count of the steps that go through the networks together, and of what each needs."""
    if episode_cap:
        length, sequences, fix = episode_cap, columns, "Lower --episode-cap or --n-envs."
    elif config.replay == "none":
        length, sequences, fix = config.t_max, columns, "Lower --n-envs or --t-max."
    else:
        trained = config.sequence_length or config.t_max
        length = (config.burn_in or 0) + trained + (config.n_step or 1)
        sequences, fix = (
            max(1, (config.batch_size or trained) // trained),
            "Lower --batch-size or --sequence-length.",
        )
    if (
        config.memory_span or 0
    ) > length / 2:  # Shorter sequences would only put more spans into a minibatch.
        sizes = "--batch-size" if config.replay != "none" else "--n-envs"
        fix = f"Lower --memory-span, --memory-heads or {sizes}."
    sequences *= agent.spec.teammates
    copies = 1 if config.ray else config.workers
    needed = 4 * _floats_per_step(agent, config, length) * length * sequences * copies
    require_memory(
        needed,
        f"An update on {length * sequences:,} steps",
        fix + " Or lower --max-items." * agent.spec.has_sets,
        on_gpu=agent.is_on_gpu,
    )
