"""A sample of the oracle's grid, and faults that it must find."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from beliefrl.training import update
from benchmarks.oracle import guises, trials
from benchmarks.oracle.problems import GAMMA, STAGES, STATES, WIDTH, Problem


def slow(*case):
    return pytest.param(*case, marks=pytest.mark.slow)


def test_the_solution_is_the_best_of_all_policies_for_the_last_two_stages():
    problem, state = Problem(0), STATES - 2 * WIDTH
    later = problem.rewards[problem.next_states(state)]
    values = [
        problem.rewards[state] + GAMMA * problem.moves[state] @ later[range(WIDTH), choices]
        for choices in itertools.product(range(3), repeat=WIDTH)
    ]
    np.testing.assert_allclose(problem.qvalues[state], np.max(values, axis=0))


@pytest.mark.parametrize("guise", ["plain", "rare", "late", "at-end", "chance", "category", "noise"])
def test_a_guise_keeps_the_mean_return_of_the_best_policy(guise):
    env, returns = guises.make(guise, 0, continuous=False), np.zeros(20_000)
    plain = env.unwrapped
    env.reset(seed=0)
    for episode in range(len(returns)):
        env.reset()
        for _ in range(STAGES):
            _, reward, terminated, *_ = env.step(plain.problem.regrets[plain.state].argmin())
            returns[episode] += reward
            if terminated:
                break
    best = plain.problem.qvalues[:WIDTH].max(axis=1).mean()
    assert returns.mean() == pytest.approx(best, abs=0.03 + 3 * returns.std() / len(returns) ** 0.5)


@pytest.mark.parametrize("guise", ["plain", "chance", "time-limit"])
def test_an_untrained_agent_scores_nothing(guise, tmp_path, no_xla):
    assert abs(trials.trial("a3c", guise, 0, tmp_path, steps=1, lr=0).score) < 0.1


@pytest.mark.parametrize(
    "agent, guise",
    [
        ("dqn", "plain"),
        slow("dqn", "time-limit"),
        slow("ppo", "offset"),
        slow("dqn", "rare"),
        slow("drqn", "curious"),
        slow("ppo-lstm", "remembered"),
        slow("a3c", "vector"),
        slow("reinforce", "team"),
        slow("reinforce", "thresholds"),
        slow("sac", "csv"),
        slow("a3c", "set"),
        slow("dqn", "goals"),
        slow("ppo-lstm", "trial"),
        slow("dqn", "turns"),
        slow("a3c", "start"),
    ],
)
def test_agents_come_close_to_the_best_policy(agent, guise, tmp_path):
    score, value_error = trials.trial(agent, guise, 0, tmp_path)
    assert score >= (0.95 if guise == "plain" else 0.9) and (value_error or 0) <= 0.05


@pytest.mark.slow
def test_it_finds_the_huber_loss(tmp_path):
    assert trials.trial("dqn", "rare", 0, tmp_path, loss="huber").score < 0.9


@pytest.mark.slow
def test_it_finds_a_missing_bootstrap_at_time_limits(tmp_path, monkeypatch):
    right = update._targets

    def wrong(agent, window, estimates, rewards, discounts, truncated):
        return right(agent, window, estimates, rewards, tf.where(truncated, 0.0, discounts), truncated)

    monkeypatch.setattr(update, "_targets", wrong)
    assert trials.trial("dqn", "time-limit", 0, tmp_path).score < 0.9
