"""--at-most: the costs, their prices, and what is chosen and said."""

from pathlib import Path

import numpy as np
import pytest
import simulators
from kit import QUICK, agent_for, random_transitions, saved, train

import beliefrl
from beliefrl import UsageError
from beliefrl.agents.parts.priced_limits import PricedLimits
from beliefrl.envs.loading.recipe import EnvRecipe
from beliefrl.envs.pools.info import InfoFilter, InfoTally, step_costs
from beliefrl.envs.source import EnvSource
from beliefrl.limits import read_limits, with_limited
from beliefrl.training.pricing import PriceController
from beliefrl.training.storage.metrics import read_metrics
from beliefrl.training.transitions import checked
from beliefrl.training.update import update


def test_each_reduction_has_its_cost_at_each_step():
    entries = ["time:sum=0", "time:mean=2", "time=9"]
    info = with_limited((), entries)
    tally = InfoTally(info)
    with EnvSource(EnvRecipe(simulators.Throttle)) as source:
        pool = source.open_pool(1, None, info=InfoFilter(info))
        pool.reset([0])
        steps = [pool.step(np.zeros((1, 1), np.int64)) for _ in range(5)]
    costs = [step_costs(read_limits(entries), step, tally.add(step))[0].tolist() for step in steps]
    assert costs == [[1, -1, 0], [2, 0, 0], [3, 1, 0], [4, 2, 4], [0, 0, 0]]


@pytest.mark.parametrize("entries", [["wear"], ["wear=high"], ["=1"], ["wear:min=1"], ["a=1", "a:last=2"]])
def test_a_limit_that_makes_no_sense_is_refused(entries):
    with pytest.raises(UsageError, match="--at-most"):
        beliefrl.describe(at_most=entries)


def test_the_price_comes_off_the_targets_and_stays_out_of_the_inputs():
    agent = agent_for("a3c-lstm", at_most=["wear=1"], hidden=[2], memory_size=2)
    (part,), seen = agent.parts_of(PricedLimits), []
    costs = np.float32([0, 4, 0, 4]).reshape(4, 1, 1)
    data = random_transitions(4, 1, rewards=np.full((4, 1), 3, np.float32), costs=(costs,))
    tensors = checked(agent, data)
    part.prepare(tensors)
    agent.observe((tensors.observations[0][:-1],), tensors.rewards, tensors.valid)
    part.multipliers.assign([0.5])  # Times the rewards' size of 3, over the costs' deviation of 2.
    losses = agent.all_losses
    agent.all_losses = lambda hidden, batch, *rest: (seen.append(batch), losses(hidden, batch, *rest))[1]
    update(agent, data, discount_factor=0.0)
    np.testing.assert_allclose(seen[0].targets[:, 0], [3, 0, 3, 0], atol=1e-6)
    np.testing.assert_array_equal(seen[0].inputs.previous_reward[1:], 3)


@pytest.mark.parametrize("unit", [1e-4, 1e4])
@pytest.mark.parametrize("needed", [0.03, 20, 0])
def test_the_controller_finds_the_multiplier_whatever_the_unit(unit, needed):
    (part,) = agent_for("a3c", at_most=["wear=1"], hidden=[2]).parts_of(PricedLimits)
    controller, felt = PriceController(part, read_limits([f"wear={unit}"])), 0.0
    for _ in range(100):
        felt += 0.3 * (float(part.multipliers[0]) - felt)  # An agent follows a price with a lag.
        controller.adjust({"info/wear": unit * 2 * needed / (needed + felt + 1e-9)}, None)
    assert float(part.multipliers[0]) == pytest.approx(needed, rel=0.2, abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "agent, env, options",
    [
        ("drqn", "Throttle", {"sequence_length": 8, "batch_size": 64}),
        # Threads make each run differ. Unlike a3c, this plays greedily, so its score has no sampling error.
        ("a3c-lstm", "Throttle", {"workers": 2, "memory_size": 8, "entropy": 0.05}),
        ("reinforce", "throttles", {}),
        ("sac", "Throttle", {"env_kwargs": {"box": True}, "steps": 6000, "replay_ratio": 32, "n_envs": 4}),
    ],
)
def test_an_agent_earns_the_most_within_a_limit_that_binds(agent, env, options):
    options = {"steps": 30_000, "n_envs": 8, "t_max": 8, "hidden": [16], "eval_episodes": 64} | options
    result = train(agent, f"simulators:{env}", at_most="wear:mean=0.3", **options)
    assert result.within_limits and result.info["wear"] <= 0.3 and 0.42 < result.return_mean <= 0.3**0.5
    assert max(row.get("price/wear:mean", 0) for row in read_metrics(Path("run"))) > 0


@pytest.mark.slow
def test_a_limit_that_cannot_be_met_is_said_and_holds_back_the_target(no_xla, capsys):
    options = QUICK | {"eval_every": 16, "eval_episodes": 2, "target_return": -1, "at_most": ["time:last=3"]}
    result = train("dqn", "simulators:Throttle", steps=64, learning_starts=0, **options)
    assert result.steps >= 64 and result.within_limits is False
    assert (
        "A limit is not met: time (last) is 4 (95% interval 4 to 4), against a limit of 3."
        in capsys.readouterr().err
    )
    assert (
        beliefrl.evaluate("run").within_limits is False
        and beliefrl.evaluate("run", at_most="time:last=4").within_limits
    )
    before = saved("run")["limits/controller"][0]
    beliefrl.resume("run", steps=96, quiet=True)
    assert saved("run")["limits/controller"][0] > before > 0


def test_a_limit_on_a_number_that_is_not_there_is_noticed_at_once(no_xla, capsys):
    result = train("a3c", "simulators:Throttle", steps=8, at_most="waer=1", **QUICK)
    assert "Check its spelling" in result.notes[-1] and "Did you mean wear?" in capsys.readouterr().err
    with pytest.raises(UsageError, match="compiled environment gives none"):
        train("a3c", "tf/CartPole-v1", "other", at_most="wear=1")
