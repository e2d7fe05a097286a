"""Agents: networks assembled, plus a loss. They know no environment and no replay."""

from .a3c import A3C
from .base import Agent
from .batches import Belief, Decision, Estimates, Losses, Minibatch
from .dqn import DQN
from .drqn import DRQN
from .ppo import PPO
from .reinforce import REINFORCE
from .sac import SAC
from .training_ops import Optimizer

__all__ = [
    "A3C",
    "DQN",
    "DRQN",
    "PPO",
    "REINFORCE",
    "SAC",
    "Agent",
    "Belief",
    "Decision",
    "Estimates",
    "Losses",
    "Minibatch",
    "Optimizer",
]
