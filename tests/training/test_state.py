"""`--state`: it reaches critics from every kind of pool, and never an action."""

import functools
import itertools
import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import simulators
import tensorflow as tf
import toy_envs
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from kit import QUICK, SPEC, agent_for, play, random_transitions, saved, scramble, train

import beliefrl
from beliefrl import UsageError
from beliefrl.envs.loading.recipe import EnvRecipe
from beliefrl.envs.source import EnvSource
from beliefrl.specs import EnvSpec, StateKey
from beliefrl.training.storage.metrics import read_metrics
from beliefrl.training.update import update

LOTTERY = "simulators:Lottery"
INFORMED = EnvSpec(SPEC.parts, SPEC.action, state=(StateKey(("state",), 1, in_info=True),))


class Tagged(toy_envs.Toy):
    """Its info is ten times what it shows, but a reset gives none. Odd lengths end by a time limit."""

    observation_space = gym.spaces.Dict(time=gym.spaces.Box(0, 9, (1,)), secret=gym.spaces.Discrete(9))

    def observe(self):
        return {"time": np.float32([self.time]), "secret": self.time + 1}

    def info(self):
        return {"deep": {"tens": np.array([10, 20]) * self.time}} if self.time else {}

    def step(self, action):
        observation, reward, ended, _, info = super().step(action)
        return observation, reward, ended and self.length % 2 == 0, ended and self.length % 2 == 1, info


def vector(kind, mode):
    return lambda: kind([functools.partial(Tagged, length) for length in (2, 3)], autoreset_mode=mode)


@pytest.mark.parametrize(
    "make, subprocesses",
    [
        (functools.partial(Tagged, 3), False),
        *((vector(SyncVectorEnv, mode), False) for mode in AutoresetMode),
        pytest.param(functools.partial(Tagged, 3), True, marks=pytest.mark.slow),
        pytest.param(vector(AsyncVectorEnv, AutoresetMode.SAME_STEP), False, marks=pytest.mark.slow),
    ],
)
def test_each_step_has_the_state_of_its_own_observation(make, subprocesses):
    with EnvSource(EnvRecipe(make, state=("deep", "secret"))) as source:
        source.find_state(False)
        assert [part.name for part in source.spec.parts] == ["observation.time"]
        pool = source.open_pool(2, tf.function, subprocesses=subprocesses, for_training=True)
        steps = [pool.reset([0, 1]), *(pool.step(np.zeros((2, 1), int)) for _ in range(9))]
    times = np.array([step.observation[0] for step in steps])
    expected = np.concatenate([times + 1, np.where(times > 0, times * [10, 20], np.nan)], axis=-1)
    np.testing.assert_array_equal([step.state[0] for step in steps], expected)
    assert times.max() == 3


def test_a_compiled_environment_hides_a_key_of_its_observation(no_xla):
    options = {"env_kwargs": {"observation": "dict"}, "state": "level", "learning_starts": 0}
    train("drqn", "released_envs:Released", steps=200, memory_size=2, sequence_length=4, **options, **QUICK)
    count, total, _ = saved("run")["state_scale"]
    assert count.min() >= 200 and np.all((total / count > 0.5) & (total / count < 8.5))
    assert [part.name for part in beliefrl.load("run").agent.spec.parts] == ["observation.card"]


@pytest.mark.parametrize("name", ["dqn", "drqn", "ppo-lstm"])
def test_the_state_changes_values_only_where_there_is_a_critic(name):
    def errors(state):
        agent = scramble(agent_for(name, INFORMED, state="state", hidden=[4], memory_size=4, lr=0))
        agent.statistics()["state_scale"].assign([[1], [0], [1]])
        result = update(agent, random_transitions(states=(np.full((7, 3, 1), state),)))
        return result.td_errors.numpy(), float(result.losses["state"])

    (one, loss), (other, other_loss), (unknown, no_loss) = errors(1.0), errors(-2.0), errors(np.nan)
    assert np.allclose(one, other) == name.endswith("qn")
    assert loss != other_loss and no_loss == 0 and np.isfinite(unknown).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "agent, key",
    [
        ("ppo", "ticket"),
        *(pytest.param(agent, "engine", marks=pytest.mark.slow) for agent in ("sac", "reinforce-lstm")),
    ],
)
def test_a_critic_explains_the_luck_that_no_observation_does(agent, key, no_xla):
    options = {"env_kwargs": {"box": agent == "sac"}, "state": [key, "ticket"], "learning_starts": 0}
    small = {"lr": 0.02, "head_hidden": [8], "batch_size": 32, "replay_ratio": 8, "n_envs": 8}
    train(agent, LOTTERY, steps=3000, **options, **QUICK | small)
    errors = [row["td_error"] for row in read_metrics(Path("run")) if "td_error" in row]
    assert errors[-1] < 0.15  # Without the state, it could not be below 2.


@pytest.mark.parametrize(
    "agent",
    ["a3c", *(pytest.param(name, marks=pytest.mark.slow) for name in ("drqn", "sac-lstm", "ppo-lstm"))],
)
def test_nothing_of_the_state_reaches_an_action(agent, no_xla):
    box = {"box": "qn" not in agent}
    options = {"state": ["ticket", "engine.cue"], "learning_starts": 0, "memory_size": 4}
    train(agent, LOTTERY, steps=200, env_kwargs=box, **options, **QUICK)
    beliefrl.resume("run", steps=220, quiet=True)
    policy, changes = beliefrl.load("run"), [{}, {"offset": 5.0}, {"has_ticket": False}]
    actions = [
        play(policy, simulators.Lottery(**box, **change), seed)[0]
        for change, seed in itertools.product(changes, range(4))
    ]
    assert len(np.unique(actions)) == 1
    returns = {beliefrl.evaluate("run", episodes=8, env_kwargs=change).return_mean for change in changes}
    assert len(returns) == 1
    if agent == "a3c":
        inputs = json.loads(Path(beliefrl.export("run", "model").signature).read_text())["inputs"]
        assert [name for name in inputs if name.startswith("observation")] == ["observation_seen"]
        with pytest.raises(UsageError, match="--state"):
            policy.predict_values({"seen": [1.0]}, policy.initial_belief(), 0.0)


@pytest.mark.slow
def test_demonstrations_and_fine_tuning_do_without_it(no_xla):
    hidden = {"has_ticket": False}
    beliefrl.evaluate(controller="random", env=LOTTERY, env_kwargs=hidden, episodes=4, record="logs")
    train("ppo", LOTTERY, steps=50, state="ticket", demos="logs", demo_updates=2, **QUICK)
    tuned = beliefrl.train(init="run", env_kwargs=hidden, steps=50, out="tuned", quiet=True, **QUICK)
    assert tuned.updates and all(np.isfinite(values).all() for values in saved("tuned").values())


@pytest.mark.parametrize(
    "keys, message",
    [(["engin"], "--state engin: neither.*engine.cue"), (["seen", "ticket"], "besides those of --state")],
)
def test_wrong_keys_are_named(keys, message):
    with pytest.raises(UsageError, match=message):
        beliefrl.describe(env=LOTTERY, state=keys)


def test_a_state_that_changes_its_size_is_named(no_xla):
    class Growing(toy_envs.Toy):
        def info(self):
            return {"queue": np.zeros(self.time)}

    with pytest.raises(UsageError, match="queue had 3 numbers"):
        train("a3c", lambda: Growing(3), steps=20, state="queue", **QUICK)
