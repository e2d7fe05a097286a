"""The body runs once in an update, with or without a user's parts, and that changes no gradient."""

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from kit import SPEC, agent_for, config_for, random_transitions, scramble, sent_gradients

from beliefrl import UsageError
from beliefrl.agents import DRQN, Explorer, Loss, Shaper
from beliefrl.agents.body import Body
from beliefrl.envs.spaces import read_spaces
from beliefrl.networks import FeatureNet
from beliefrl.training.backend.device import Compiler
from beliefrl.training.backend.numpy_graph import NumpyCall
from beliefrl.training.update import update

SMALL = {"hidden": [4], "memory_size": 4}


@pytest.fixture
def rows_run(monkeypatch):
    """The steps that each run of a body was given, with its feature network."""
    runs, features = [], Body._features_and_items

    def counting(body, inputs, training=False):
        runs.append((body.feature, inputs.first.shape[0]))
        return features(body, inputs, training)

    monkeypatch.setattr(Body, "_features_and_items", counting)
    return runs


def steps_through(agent, runs):
    return [sum(rows for feature, rows in runs if feature is body.feature) for body in agent.bodies]


@pytest.mark.parametrize(
    "name, options",
    [
        ("dqn", {}),
        ("drqn", {}),
        ("sac-lstm", {}),
        ("a3c-lstm", {}),
        ("ppo-lstm", {"memory": "attention", "memory_span": 3}),
    ],
)
def test_each_step_goes_through_each_body_once_and_gives_the_gradient_of_two_passes(
    name, options, rows_run, monkeypatch
):
    spec = read_spaces(spaces.Box(-9, 9, (2,)), spaces.Box(-1, 1, (1,))) if "sac" in name else SPEC

    def gradients():
        agent = scramble(agent_for(name, spec, **SMALL, **options))
        sent = sent_gradients(agent)
        rows_run.clear()
        update(agent, random_transitions(length=8), burn_in=2, lookahead=1)
        return tf.nest.flatten(sent), steps_through(agent, rows_run)

    once, steps = gradients()
    monkeypatch.setattr(FeatureNet, "is_same_in_training", False)
    twice, more_steps = gradients()
    assert set(steps) == {9} and min(more_steps) > 9 and np.abs(once[0]).max() > 1e-5
    for found, expected in zip(once, twice, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_dropout_keeps_the_passes_apart(rows_run):
    agent = agent_for("dqn", dropout=0.1)
    rows_run.clear()
    update(agent, random_transitions(length=8))
    assert min(steps_through(agent, rows_run)) > 9


@pytest.mark.parametrize("method, instead", [("losses", "main_losses"), ("estimate", "bootstrap")])
def test_overriding_what_training_does_not_call_is_refused(method, instead):
    with pytest.raises(UsageError, match=f"defines `{method}`.*`{instead}`.*CHANGELOG"):
        type("Curious", (DRQN,), {method: lambda self: None})


class SmallHidden(Loss):
    trains = ("memory",)

    def __call__(self, outputs, batch):
        return {"small": tf.reshape(tf.reduce_sum(outputs.hidden**2, axis=-1), batch.weights.shape)}


class Bonus(Shaper):
    def rewards(self, rewards, window):
        return rewards + 10

    def targets(self, targets, window, estimates):
        return 2 * targets


class Worst(Explorer):
    def __call__(self, decision, observation, mask, noise):
        worst = tf.argmax(-decision.scores, axis=-1)[:, None]
        return tf.where(noise[:, :1] > 0.5, worst, decision.action)


def with_parts(*parts, **options):
    config = config_for("drqn", **SMALL, **options)
    return DRQN(**DRQN.arguments(config, SPEC) | {"parts": parts})


def test_a_users_loss_costs_no_second_pass_and_moves_only_its_networks(rows_run):
    agent = with_parts(SmallHidden())
    sent = sent_gradients(agent)
    rows_run.clear()
    result = update(agent, random_transitions(length=5))
    assert steps_through(agent, rows_run) == [6] and result.losses["small"] > 0
    # The heads start at zero, so no other loss reaches the body yet.
    assert np.any(sent[0]["memory"][0]) and not np.any(sent[0]["feature"][0])


def test_a_users_shaper_changes_rewards_and_then_targets():
    data = random_transitions(2, 1, rewards=[[1.0], [2.0]])
    result = update(with_parts(Bonus(), td_lambda=1), data, discount_factor=0.5)
    np.testing.assert_allclose(result.td_errors[:, 0], [2 * (11 + 6), 2 * 12])


def test_a_users_explorer_has_the_last_word_and_still_acts_in_numpy():
    agent = with_parts(Worst(), epsilon_start=0, epsilon_end=0, dueling=False)
    agent.qvalue.readout.bias.assign([1, 0])
    act, flags = Compiler(agent).acting(agent.act, 2), np.ones(2, bool)
    noise = np.float32([[0.5] * 3, [0.7] * 3])
    decision, belief = act((np.zeros((2, 2), "f"),), flags, flags[:, None], agent.initial_belief(2), noise)
    assert decision.action.tolist() == belief.action.tolist() == [[0], [1]] and isinstance(
        act.made, NumpyCall
    )


def test_a_part_that_does_not_fit_is_told_why():
    class Flat(Loss):
        def __call__(self, outputs, batch):
            return {"flat": outputs.hidden[:, 0]}

    with pytest.raises(UsageError, match="instances of Explorer, Shaper and Loss"):
        with_parts(Bonus)
    with pytest.raises(UsageError, match=r"Flat gives the term 'flat' of shape \(1,\)"):
        with_parts(Flat())
