"""Agents: a body, heads, and parts that explore, shape targets and add losses. They know no environment."""

from .a3c import A3C
from .base import Agent
from .batches import Belief, Decision, Estimates, Losses, Minibatch, Outputs, Window
from .dqn import DQN
from .drqn import DRQN
from .parts import Explorer, Loss, Shaper
from .ppo import PPO
from .reinforce import REINFORCE
from .sac import SAC
from .training_ops import Optimizer

OnePassAgent = Agent  # The manual has both names.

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
    "Explorer",
    "Loss",
    "Losses",
    "Minibatch",
    "OnePassAgent",
    "Optimizer",
    "Outputs",
    "Shaper",
    "Window",
]
