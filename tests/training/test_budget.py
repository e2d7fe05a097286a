import odd_envs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import QUICK, config_for, train

import beliefrl
from beliefrl.training.budget import Budget
from beliefrl.training.storage.metrics import read_metrics


@given(
    steps=st.integers(1000, 10**6),
    length=st.integers(1, 30_000),
    seen=st.integers(1, 500),
    has_limit=st.booleans(),
)
def test_evaluation_never_takes_more_than_its_share(steps, length, seen, has_limit):
    """Training episodes last `seen` steps, but the greedy agent's last `length`."""
    budget = Budget(config_for("dqn", steps=steps), length if has_limit else None, spent=0)
    budget.training_length = min(seen, length)
    for number in range(1, 21):
        episodes, cap = budget.allowance(steps * number // 20, 32, is_last=number == 20)
        if episodes:
            budget.count([min(length, cap or length)] * episodes, were_cut=length > (cap or length))
    assert budget.spent <= steps / 5
    assert budget.spent > 0 or length * 10 > steps


@pytest.mark.slow
def test_simulator_steps_counts_every_call(no_xla, tmp_path):
    odd_envs.Counted.total = 0
    options = {"hidden": [4], "memory_size": 4, "n_envs": 8, "final_episodes": 11, "batch_size": 64}
    result = train("drqn", "odd_envs:Counted", steps=3000, replay_ratio=0.2, **options)
    assert result.simulator_steps == odd_envs.Counted.total
    assert 300 < result.simulator_steps - result.steps - 110 <= result.steps / 5
    assert sum("eval_return" in row for row in read_metrics(tmp_path / "run")) >= 3
    assert beliefrl.resume("run", steps=4500, quiet=True).simulator_steps == odd_envs.Counted.total


def test_a_given_cap_holds_against_a_time_limit_and_the_summary_says_the_cost(no_xla, capsys):
    options = {"max_episode_steps": 900, "eval_max_steps": 7, "env_kwargs": {"length": 0}}
    assert train("dqn", "Toy", steps=16, quiet=False, **options, **QUICK).return_mean == pytest.approx(7)
    errors = capsys.readouterr().err
    assert "2 final episodes (14 steps at most)" in errors and "its weights are untrained" in errors


def test_a_warm_start_is_evaluated_before_anything_is_known_of_its_episodes():
    episodes, cap = Budget(config_for("dqn", steps=5000), None, spent=0).allowance(0, 32, is_last=False)
    assert 100 < episodes * cap <= 1000
