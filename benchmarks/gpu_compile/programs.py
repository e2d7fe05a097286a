"""From the flags of a run to the programs of one of its sessions, in their forms for a GPU."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import tensorflow as tf

from beliefrl.agents import Agent
from beliefrl.cli import flags
from beliefrl.commands.planning import Plan
from beliefrl.commands.train import make_trainer
from beliefrl.networks import forms
from beliefrl.settings import Config
from beliefrl.settings.counts import updates_for_ratio
from beliefrl.training import assemble
from beliefrl.training.collect import CompiledCollector

ACTING_SCOPE = "collect"


class Program:
    """A function with its arguments, and how many times a session calls it."""

    def __init__(self, name: str, function: Callable[..., Any], arguments: Any = (), calls: int = 1) -> None:
        self.name, self.calls = name, calls
        self.inputs = [tf.convert_to_tensor(x) for x in tf.nest.flatten(arguments)]

        def flat(*inputs: tf.Tensor) -> list[tf.Tensor]:
            with forms.for_gpu():
                return tf.nest.flatten(function(*tf.nest.pack_sequence_as(arguments, inputs)))

        self.function = tf.function(flat, jit_compile=True, autograph=False)

    def stablehlo(self) -> str:
        text: str = self.function.experimental_get_compiler_ir(*self.inputs)(stage="stablehlo")
        # JAX refuses ops of other dialects. A conversion to the same type is a copy too.
        return text.replace("mhlo.copy ", "stablehlo.convert ")


@dataclass
class Session:
    config: Config
    agent: Agent
    programs: list[Program]  # The first one learns.
    update_scope: str = ""  # The name scope of the gradient step, once that is traced.

    @property
    def steps(self) -> int:
        return self.config.n_envs * self.config.t_max

    @property
    def updates(self) -> float:
        """Where the program does not say. Whole episodes are learned from at most about once a session."""
        return 1 if self.config.replay == "none" else updates_for_ratio(self.config)


def _programs(trainer: Any, agent: Agent, config: Config) -> list[Program]:
    if isinstance(getattr(trainer, "collector", None), CompiledCollector):

        def session() -> tf.Tensor:
            with tf.name_scope(ACTING_SCOPE):
                played = trainer.collector.collect()
            return trainer.learner.learn(played)

        return [Program("session", session)]

    def act(*arguments: Any) -> list[Any]:
        _, after = agent.act(*arguments)
        return [after.action, after.memory, after.frames]

    played = trainer._collector.collect()
    data = played.transitions
    first_step = tf.nest.map_structure(lambda x: x[0], (data.observations, data.first, data.masks))
    noise = np.random.default_rng(0).random((data.first.shape[1], agent.noise_size), np.float32)
    return [
        Program("learn", trainer.learner.learn, (played,)),
        Program("act", act, (*first_step, data.belief, noise), config.t_max),
    ]


@contextlib.contextmanager
def opened(words: str, folder: Path) -> Iterator[Session]:
    """The settings are those that `train` would arrive at."""
    with Plan(flags.parse(words.split())[1], ()).opened(folder) as (run, source, _), forms.for_gpu():
        assert source
        agent = assemble.make_seeded_agent(run.config, run.spec)
        with contextlib.closing(make_trainer(agent, run.config, source)) as trainer:
            session, descend = (
                Session(run.config, agent, _programs(trainer, agent, run.config)),
                agent.descend,
            )

            def noting_scope(*arguments: Any, **options: Any) -> Any:
                session.update_scope = tf.get_current_name_scope()
                return descend(*arguments, **options)

            with mock.patch.object(agent, "descend", noting_scope):
                yield session
