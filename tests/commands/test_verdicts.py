"""What results claim must be what their episodes can show."""

import json
from pathlib import Path

import numpy as np
import pytest
from kit import QUICK, saved, train

import beliefrl
from beliefrl.display import figure
from beliefrl.envs.logs.episodes import Episode
from beliefrl.intervals import interval_of_cost, t_quantile
from beliefrl.reports.answer import answer, with_differences
from beliefrl.reports.statistics import summarise, table
from beliefrl.results import AgentSummary, score_text
from beliefrl.training.offline.split import split


def fines(controller, episodes=30, **options):
    return beliefrl.evaluate(
        env="trap_envs:Fines", controller=f"trap_envs:{controller}", episodes=episodes, **options
    )


def compared(*arms):
    """Each arm is `[runs, episodes]` returns."""
    scores = [[{"return_mean": run.mean(), "returns": run.tolist()} for run in arm] for arm in arms]
    blanks = [AgentSummary(f"arm{at}", ["run"], [], None, None, None, [], "env") for at in range(len(arms))]
    return with_differences([summarise(*pair) for pair in zip(blanks, scores, strict=True)], scores, 0)


@pytest.mark.parametrize("freedom, quantile", [(1, 12.706), (2, 4.303), (9, 2.262), (1000, 1.962)])
def test_students_quantiles(freedom, quantile):
    assert t_quantile(0.95, freedom) == pytest.approx(quantile, abs=2e-3)


@pytest.mark.parametrize("seeds", range(2, 11))
@pytest.mark.parametrize("run_spread, episode_spread", [(1, 1), (0.1, 2)])
def test_intervals_cover_and_equal_arms_seldom_differ(seeds, run_spread, episode_spread):
    random, covered, claims = np.random.default_rng(seeds), [], []
    for _ in range(400):
        luck = random.normal(0, episode_spread, 10)  # Of the episodes, which all runs share.
        arms = compared(
            *(luck + random.normal(0, run_spread, (2, seeds, 1)) + random.normal(size=(2, seeds, 10)))
        )
        covered += [low <= 0 <= high for low, high in (arm.return_interval for arm in arms)]
        claims.append(not arms[1].difference_interval[0] <= 0 <= arms[1].difference_interval[1])
    assert np.mean(covered) >= 0.93 and np.mean(claims) <= 0.07


def test_the_best_of_many_equal_arms_seldom_wins():
    random = np.random.default_rng(0)
    draws = [random.normal(size=(8, 5, 1)) + random.normal(size=(8, 5, 4)) for _ in range(200)]
    assert np.mean(["unlikely" in answer(compared(*arms), 0, []) for arms in draws]) <= 0.07


@pytest.mark.parametrize("seeds, verdict", [(1, "these saved agents differ"), (3, "unlikely to be chance")])
def test_a_real_difference_is_found_but_one_seed_says_nothing_of_settings(seeds, verdict):
    arms = np.random.default_rng(0).normal(size=(2, seeds, 100)) + np.reshape([0, 2], (2, 1, 1))
    assert verdict in answer(compared(*arms), 0, [])


def test_a_comparison_shows_the_tail():
    heading, _, gambler = table(compared(np.full((1, 20), 1.0), np.array([[2.0] * 18 + [-30, -10]])))
    assert gambler[heading.index("worst tenth")] == "-20" and gambler[heading.index("spread")] == "± 7.32"


@pytest.mark.parametrize(
    "value, spread, text", [(10005.18, 1.5, "10,005.18"), (0.123456, 0, "0.1235"), (1.00002, 1e-5, "1.00002")]
)
def test_a_figure_shows_the_digits_that_matter(value, spread, text):
    assert figure(value, spread) == text


def test_what_info_gives_only_when_it_happens_is_otherwise_zero():
    result = fines("at_three", 400, info=["fine:sum", "fine:max", "caught:mean"])
    assert result.info["is_success"] == pytest.approx(0.25, abs=0.06)
    assert result.info_by_episode["fine:sum"] == result.returns
    assert result.info["caught"] == pytest.approx(result.return_mean / 8)
    assert result.info_by_episode["fine:max"] == [1 if earned else None for earned in result.returns]


def test_no_cost_is_within_a_limit_but_may_be_a_typo():
    result = fines("never", at_most=["fine:sum=0.5"])
    assert result.within_limits and result.info["fine"] == 0
    assert result.notes == ["No episode had fine in its info, so it counts as 0. Check its spelling."]


def test_a_limit_on_a_cost_of_every_step_needs_its_reduction(no_xla):
    with pytest.raises(beliefrl.UsageError, match=r"ambiguous.*fine:sum"):
        fines("at_three", at_most=["fine=1"])
    with pytest.raises(beliefrl.UsageError, match="ambiguous"):
        train("a3c", "trap_envs:Fines", at_most=["fine=1"], **QUICK)
    assert not Path("run/config.json").exists()
    assert fines("never", 100, at_most=["is_success=0.5"]).within_limits  # It comes only at the end.


def test_few_episodes_cannot_show_that_a_limit_holds():
    assert interval_of_cost([1] + [0] * 29) == pytest.approx((0, 0.167), abs=1e-3)
    few, many = (fines("never", episodes, at_most=["is_success=0.5"]) for episodes in (30, 2000))
    assert few.info["is_success"] < 0.5 < few.limit_intervals["is_success:last"][1]
    assert few.within_limits is None and "too few to show" in score_text(few, "episodes")
    assert many.within_limits is True


@pytest.mark.parametrize(
    "pick, choose", [("worst", sorted), ("best", lambda x: sorted(x)[::-1]), ("first", list)]
)
def test_chosen_episodes_are_recorded(pick, choose):
    result = fines("at_three", record="out", pick=pick, videos=2)
    recorded = [np.load(path) for path in result.recordings]
    assert [each["rewards"].sum() for each in recorded] == choose(result.returns)[:2]
    assert all(result.returns[result.seeds.index(each["seed"])] == each["rewards"].sum() for each in recorded)
    assert result.return_worst_tenth == np.mean(sorted(result.returns)[:3]) and len(result.returns) == 30


@pytest.mark.slow
def test_recorded_episodes_are_never_scored_again(no_xla):
    teacher = beliefrl.evaluate(
        env="trap_envs:Riddle", controller="trap_envs:knows_riddles", episodes=5, record="demos"
    )
    result = train(
        "dqn", "trap_envs:Riddle", demos="demos", demo_updates=2, steps=8, **QUICK | {"final_episodes": 9}
    )
    child = train(None, None, "child", init="run", steps=8, eval_every=0, final_episodes=9)
    for played in (result, child, beliefrl.evaluate("run", episodes=9)):
        assert len(played.seeds) == 9 and not {*played.seeds} & {*teacher.seeds}


def test_data_that_only_evaluations_see_choose_no_checkpoint():
    options = {"eval_env_kwargs": {"flipped": True}, "eval_every": 1000}  # Learning lowers this score.
    assert train("a3c", "trap_envs:Quiz", steps=100_000, **options).return_mean < 2
    assert saved("run", "best")["steps"] == saved("run")["steps"]


@pytest.mark.slow
def test_a_comparison_is_made_anew_where_a_file_was_edited():
    Path("pay.py").write_text("WAGE = 0\n")
    Path("task.py").write_text("import pay, trap_envs\ndef make(): return trap_envs.Quiz(pay.WAGE)\n")
    Path("rule.py").write_text("def act(question): return question % 2\n")
    options = {"baselines": ["rule.py:act"], "seeds": 1, "steps": 8, "out": "study", **QUICK}

    def returns():
        return [arm.return_iqm for arm in beliefrl.compare(["a3c"], "task.py:make", **options).results]

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[1] / "support"))
        patch.setenv("PYTHONDONTWRITEBYTECODE", "1")
        agent, rule = returns()
        Path("rule.py").write_text("def act(question): return 1 - question % 2\n")
        assert returns() == [agent, 0] and rule == 8 and not Path("study/outdated").exists()
        Path("pay.py").write_text("WAGE = 100\n")
        assert returns() == [pytest.approx(800 + agent, abs=4), 800]
    assert json.loads(Path("study/outdated/a3c-seed0-1/result.json").read_text())["return_mean"] == agent


def episode(number, length=5):
    steps = np.arange(length + 1, dtype=np.float32)[:, None]
    return Episode((steps + 100 * number,), steps > -1, steps[:-1], steps[:-1, 0], False)


@pytest.mark.parametrize("first_count", [6, 40])
def test_an_episode_keeps_its_side_when_the_logs_grow(first_count):
    before = split([episode(number) for number in range(first_count)])
    grown = [episode(number, 5 + 3 * (number % 2)) for number in reversed(range(100))]
    after = split(grown, before.sides)
    sides = {
        int(each.observations[0][0, 0] // 100): side.is_held_out
        for each, side in zip(grown, after.sides, strict=True)
    }
    assert [sides[number] for number in range(first_count)] == [side.is_held_out for side in before.sides]
    assert len(after.held_out) == 20 and len(after.trained) == 80


def test_runs_hand_their_sides_on(no_xla):
    def write(count):
        rows = [f"{number},{number},{step % 2},1" for number in range(count) for step in range(2)]
        Path("log.csv").write_text("\n".join(["episode,observation,action,reward", *rows]))

    def held_out(run):
        with np.load(f"{run}/checkpoints/latest.npz") as archive:
            return {side[2] for side in json.loads(archive["notes"].item())["sides"] if side[3]}

    write(30)
    train("dqn", None, offline=True, demos="log.csv", steps=100, hidden=[4])
    first = held_out("run")
    write(60)
    train(None, None, "child", init="run", offline=True, demos="log.csv", steps=100)
    beliefrl.resume("run", steps=400, quiet=True)
    assert len(first) == 6 and first < held_out("run") == held_out("child")
