import itertools

import pytest
from kit import QUICK, SPEC, agent_for, config_for, saved, train

import beliefrl
from beliefrl.training.budget import Budget
from beliefrl.training.evaluation import Scores, fresh_seeds
from beliefrl.training.scoring import Scoring
from beliefrl.training.selection import Selection
from beliefrl.training.storage import checkpoints
from beliefrl.training.storage.rundir import Run


@pytest.mark.parametrize(
    "second_returns, tiebreak, winner, plays",
    [
        ([10, 12], None, 2, 2),  # The last is the highest.
        ([1, 3], None, 1, 2),  # It lost by far.
        ([8, 10], {1: 8, 2: 9}, 2, 4),  # It lost by luck.
        ([8, 10], {1: 9, 2: 8}, 1, 4),
    ],
)
def test_a_narrow_loser_gets_a_tiebreak_on_new_episodes(tmp_path, second_returns, tiebreak, winner, plays):
    agent, played = agent_for("a3c"), []
    run = Run(tmp_path, config_for("a3c", eval_episodes=2, final_episodes=5), SPEC, True)
    (tmp_path / "checkpoints").mkdir()

    def play(seeds, cap):
        played.append(seeds)
        steps = int(agent.steps)
        return Scores(
            {1: [10, 10], 2: second_returns}[steps] if len(seeds) == 2 else [tiebreak[steps]], [1], 0
        )

    selection = Selection(run, agent, play, Budget(run.config, None, spent=0))
    for steps in (1, 2):
        agent.steps.assign(steps)
        selection.evaluate()
    checkpoints.save(tmp_path / "checkpoints/latest.npz", agent.variables(), {})
    selection.finish()
    assert saved(tmp_path, "best")["steps"] == int(agent.steps) == winner
    assert saved(tmp_path)["steps"] == 2 and len(played) == plays
    own_score = {1: 10, 2: sum(second_returns) / 2}[winner]
    assert checkpoints.read_record(run.checkpoint("best"))["eval_return"] == own_score
    if tiebreak:
        assert played[2] == played[3] and len(played[2]) == 5
        assert not set(played[2]) & {*played[0], *played[1], *fresh_seeds(0, 5)}


def test_an_interrupted_tiebreak_is_played_on_resuming(no_xla, monkeypatch):
    answers = itertools.chain([[10, 10], [8, 10], None, [9], [8]], itertools.repeat([0]))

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


@pytest.mark.parametrize("last, winner", [([10, 29, 7, 30], 2), ([7, 27, 7, 27.5], 1)])
def test_with_no_budget_for_a_tiebreak_the_last_weights_win_unless_they_lost_clearly(tmp_path, last, winner):
    agent, played = agent_for("a3c"), []
    run = Run(tmp_path, config_for("a3c", steps=2, eval_episodes=4, eval_share=4.0), SPEC, True)
    (tmp_path / "checkpoints").mkdir()

    def play(seeds, cap):
        played.append(seeds)
        return Scores([10, 30, 10, 30] if len(played) == 1 else last, [1] * 4, 0)

    selection = Selection(run, agent, play, Budget(run.config, time_limit=1, spent=0))
    for steps in (1, 2):
        agent.steps.assign(steps)
        selection.evaluate(is_last=steps == 2)
    selection.finish()
    assert played[0] == played[1] and len(played) == 2 and saved(tmp_path, "best")["steps"] == winner


def test_moving_the_environment_keeps_the_best_checkpoint_whatever_the_budget(no_xla):
    train("a3c", "VariedLength", steps=2000, n_envs=2, hidden=[4], final_episodes=2)
    best = saved("run", "best")
    beliefrl.resume("run", env_kwargs={"length": 2}, quiet=True)
    assert saved("run", "best")["steps"] == best["steps"]


@pytest.mark.parametrize("later_episodes, winner", [(4, 1), (8, 2)])
def test_two_lucky_episodes_do_not_prove_a_limit(tmp_path, later_episodes, winner):
    agent = agent_for("a3c")
    run = Run(tmp_path, config_for("a3c", at_most=["cost=1"]), SPEC, True)
    (tmp_path / "checkpoints").mkdir()
    answers = iter([(2, 10), (later_episodes, 5)])

    def play(seeds, cap):
        episodes, earned = next(answers)
        return Scores([earned] * episodes, [1] * episodes, 0, [{"cost": 0.0}] * episodes)

    selection = Selection(run, agent, play, Budget(run.config, time_limit=1, spent=0))
    for number in (1, 2):
        agent.steps.assign(1000 * number)
        selection.evaluate()
    assert saved(tmp_path, "best")["steps"] == 1000 * winner
