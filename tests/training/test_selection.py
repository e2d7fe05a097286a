import itertools

import pytest
from kit import QUICK, SPEC, agent_for, config_for, saved, train

import beliefrl
from beliefrl.training.budget import Budget
from beliefrl.training.evaluation import Scores, fresh_seeds
from beliefrl.training.experience.latest import Experience
from beliefrl.training.learner import Learner
from beliefrl.training.scoring import Scoring
from beliefrl.training.selection import Selection
from beliefrl.training.storage import checkpoints
from beliefrl.training.storage.rundir import Run


def selection_for(tmp_path, play, **options):
    agent, run = agent_for("a3c"), Run(tmp_path, config_for("a3c", **options), SPEC, True)
    (tmp_path / "checkpoints").mkdir()
    learner = Learner(agent, Experience(None, None), run.config, 1)
    return agent, Selection(run, learner, play, Budget(run.config, time_limit=1, spent=0))


@pytest.mark.parametrize(
    "worst_seen, earlier, last, winner",
    [
        (9, [10, 11, 10, 12, 10], [5, 5, 6, 5, 4], 1),  # The last weights have lost the task.
        (9, [10, 11, 10, 12, 10], [11, 9, 10, 10, 9], 2),  # A lead that may be luck.
        (-100, [10, 10, 10, 10, 10], [8, 8, 8, 8, 8], 2),  # A lead that one more disaster would undo.
        (9, [10, 10, 10, 10, 10], [10, 10, 10, 10, 10], 2),
    ],
)
def test_earlier_weights_must_win_clearly_on_new_episodes(tmp_path, worst_seen, earlier, last, winner):
    played = []

    def play(seeds, cap):
        played.append(seeds)
        returns = [[10, 10], [worst_seen, 9]] if len(seeds) == 2 else [earlier, last]
        return Scores(returns[int(agent.steps) - 1], [1], 0)

    agent, selection = selection_for(tmp_path, play, eval_episodes=2, final_episodes=5)
    for steps in (1, 2):
        agent.steps.assign(steps)
        selection.evaluate()
    checkpoints.save(tmp_path / "checkpoints/latest.npz", agent.variables(), {})
    selection.finish()
    assert saved(tmp_path, "best")["steps"] == int(agent.steps) == winner and saved(tmp_path)["steps"] == 2
    assert played[2] == played[3] and not set(played[2]) & {*played[0], *played[1], *fresh_seeds(0, 5)}


@pytest.mark.parametrize("shares, winner", [({"a": 9, "b": 1}, 1), ({"a": 30, "b": -20}, 2)])
def test_a_higher_sum_counts_only_if_no_agent_loses_by_it(tmp_path, shares, winner):
    def play(seeds, cap):
        by_agent = shares if int(agent.steps) == 1 else {"a": 0, "b": 0}
        return Scores([sum(by_agent.values())] * len(seeds), [1], 0, by_agent=by_agent)

    agent, selection = selection_for(tmp_path, play, eval_episodes=2, final_episodes=5)
    for steps in (1, 2):
        agent.steps.assign(steps)
        selection.evaluate()
    checkpoints.save(tmp_path / "checkpoints/latest.npz", agent.variables(), {})
    selection.finish()
    assert saved(tmp_path, "best")["steps"] == winner


def test_an_interrupted_tiebreak_is_played_on_resuming(no_xla, monkeypatch):
    answers = itertools.chain([[10, 10], [8, 10], None, [9, 9], [8, 8]], itertools.repeat([0]))

    def play(self, seeds, cap=None):
        if (returns := next(answers)) is None:
            raise OSError("the simulator is gone")
        return Scores(returns, [1], 0)

    monkeypatch.setattr(Scoring, "_play", play)
    with pytest.raises(OSError, match="simulator"):
        train("a3c", "CartPole-v1", "run", **QUICK | {"steps": 200, "eval_every": 100})
    assert saved("run", "best")["steps"] < 200
    beliefrl.resume("run", quiet=True)
    assert saved("run", "best")["steps"] >= 200


def test_a_budget_keeps_room_for_the_last_contest():
    budget = Budget(config_for("a3c", steps=10_000), time_limit=10, spent=0)
    for steps in range(500, 10_001, 500):
        budget.count([10] * budget.allowance(steps, 32, is_last=steps == 10_000).episodes, were_cut=False)
    contest = budget.allowance(10_000, 100, is_last=True, rounds=2).episodes
    assert contest >= 30 and budget.spent + 2 * 10 * contest <= 2000


def test_moving_the_environment_keeps_the_best_checkpoint_whatever_the_budget(no_xla):
    train("a3c", "VariedLength", steps=2000, n_envs=2, hidden=[4], final_episodes=2)
    best = saved("run", "best")
    beliefrl.resume("run", env_kwargs={"length": 2}, quiet=True)
    assert saved("run", "best")["steps"] == best["steps"]


@pytest.mark.parametrize("later_episodes, winner", [(4, 1), (8, 2)])
def test_two_lucky_episodes_do_not_prove_a_limit(tmp_path, later_episodes, winner):
    answers = iter([(2, 10), (later_episodes, 5)])

    def play(seeds, cap):
        episodes, earned = next(answers)
        return Scores([earned] * episodes, [1] * episodes, 0, [{"cost": 0.0}] * episodes)

    agent, selection = selection_for(tmp_path, play, at_most=["cost=1"])
    for number in (1, 2):
        agent.steps.assign(1000 * number)
        selection.evaluate()
    assert saved(tmp_path, "best")["steps"] == 1000 * winner
