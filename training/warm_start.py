"""What a run can learn before its first step: another run's weights, and demonstrations."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from ..agents import Agent
from ..agents.naming import weights_by_name
from ..agents.parts.logged_support import BEHAVIOUR
from .backend.device import Compiler
from .learner import Learner
from .storage import checkpoints

_UPDATES_PER_CALL = 10
# They start with the schedules and the optimizers, or tell of episodes in an environment that may differ.
_ANEW = (
    "steps",
    "schedule_start",
    "updates",
    "log2_loss_scale",
    "limits/",
    "curiosity/",
    "optimism/",
    "reward_level/overruns",
    "reward_level/lengths",
)


def take_over(agent: Agent, checkpoint: Path) -> None:
    """Its weights, and whatever statistics both have."""
    saved = checkpoints.read_names(checkpoint)
    statistics = {
        name: sums
        for name, sums in agent.statistics().items()
        if name in saved and not name.startswith(_ANEW)
    }
    # A run that learned online has no model of logged actions.
    networks = {
        name: net for name, net in agent.networks.items() if name != BEHAVIOUR or f"{name}/0" in saved
    }
    checkpoints.restore(checkpoint, weights_by_name(networks) | statistics)
    checkpoints.require_same_order(checkpoint, agent)
    agent.reset_target()


def pretrain(
    learner: Learner, compiler: Compiler, progress: bool, check_interrupt: Callable[[], None]
) -> None:
    """Learn from the demonstrations until the agent has made --demo-updates in all."""
    assert learner.demonstrations
    updates = learner.config.demo_updates
    done = int(learner.agent.training_ops.updates.numpy())
    if not done:
        learner.demonstrations.start_statistics()
    rehearse = compiler(learner.rehearse)
    with tqdm(
        desc="demonstrations", total=updates, initial=done, unit="update", mininterval=2, disable=not progress
    ) as bar:
        for start in range(done, updates, _UPDATES_PER_CALL):
            count = min(_UPDATES_PER_CALL, updates - start)
            rehearse(np.int64(count))
            bar.update(count)
            check_interrupt()
