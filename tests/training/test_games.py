"""Turn-based games and opponents."""

import itertools
import json

import games
import kit
import numpy as np
import pytest
from kit import QUICK
from pettingzoo.utils.wrappers import MultiEpisodeEnv

import beliefrl
from beliefrl import UsageError, cli
from beliefrl.commands.run_env import open_source
from beliefrl.training import assemble
from beliefrl.training.backend.device import Compiler
from benchmarks.games import exploitability

pytestmark = pytest.mark.usefixtures("no_xla")
SCRIPTED, KUHN, PENNIES = "games:Scripted", "examples.kuhn:Kuhn", "games:Pennies"
RETURNS = {"a": 69, "b": 152, "c": 34, "d": 256}


def sessions_of(env, count=1, **options):
    config = kit.config_for("ppo-lstm", env=env, **{"n_envs": 1, "t_max": 12, "memory_size": 3, **options})
    with open_source(config) as source:
        agent = kit.scramble(assemble.make_seeded_agent(config, source.spec))
        pool = assemble.open_training_pool(config, source, compiler := Compiler(agent))
        collector = assemble.make_collector(agent, config, pool, compiler)
        return agent, [collector.collect() for _ in range(count)]


def rows(session):
    """The seat, the observation and the reward of each row, and how it ends."""
    data = session.transitions
    ends = np.select([~data.valid, data.terminated, data.truncated], ["seen", "end", "cut"], "")[:, 0]
    seats, seen = data.observations[-1][:, 0, 0], data.observations[0][:, 0, 0]
    return [("abcd"[x], *rest) for x, *rest in zip(seats, seen, data.rewards[:, 0], ends, strict=False)]


@pytest.mark.parametrize("options", [{}, {"env_kwargs": {"forgets_to_clear": True}}, {"subprocesses": True}])
def test_each_players_moves_make_an_episode_with_all_that_it_was_paid_between_them(options):
    _, (session,) = sessions_of(SCRIPTED, **options)
    game = [
        *[("a", 0, 1 + 4, ""), ("a", 4, 64, "end")],
        *[("b", 1, 0, ""), ("b", 2, 8 + 16, ""), ("b", 5, 128, "end")],
        ("c", 3, 32, "end"),
    ]
    assert rows(session) == game * 2
    assert session.transitions.first[:6, 0].tolist() == [1, 0, 1, 0, 0, 1]
    assert session.count_steps() == 3 * 6  # The last row needs the observation after it.


def test_a_time_limit_pays_and_bootstraps_those_that_wait_but_not_one_that_is_out():
    _, (session,) = sessions_of(SCRIPTED, max_episode_steps=5, t_max=7)
    assert rows(session) == [
        *[("a", 0, 5, ""), ("a", 4, 0, "cut"), ("a", 5, 0, "seen")],
        *[("b", 1, 0, ""), ("b", 2, 24, "cut"), ("b", 5, 0, "seen")],
        ("c", 3, 32, "end"),
    ]


@pytest.mark.parametrize("against", ["self", "opponents"])
def test_training_sees_the_memory_that_acted(against):
    """So unrolling a session's rows must lead to the belief that the next one starts from."""
    agent, sessions = sessions_of(SCRIPTED, 8, t_max=5, n_envs=2, frame_stack=2, train_against=against)
    checked, noise = 0, np.full((2, agent.noise_size), 0.5, np.float32)
    for session, following in itertools.pairwise(sessions):
        data = session.transitions
        belief = kit.tf.nest.map_structure(kit.tf.constant, data.belief)
        for row in range(5):
            seen = tuple(part[row] for part in data.observations)
            _, belief = agent.act(seen, data.first[row], data.masks[row], belief, noise)
            belief = belief._replace(action=kit.tf.constant(data.actions[row]), reward=data.rewards[row])
        going_on, stored = ~following.transitions.first[0], following.transitions.belief
        for ours, theirs in zip([*belief.memory, *belief[1:3]], [*stored.memory, *stored[1:3]], strict=True):
            np.testing.assert_allclose(np.asarray(ours)[going_on], theirs[going_on], atol=1e-5)
        checked += going_on.sum()
    assert checked > 2


@pytest.mark.parametrize(
    "keywords, returns",
    [
        ({}, RETURNS),
        ({"moves": 1, "ante": 1}, {"a": 0, "b": -1, "c": 1, "d": -1}),
        ({"moves": 0, "ante": 1}, dict.fromkeys("abcd", -1)),
    ],
)
def test_the_result_is_the_return_in_each_seat_in_turn(keywords, returns):
    result = beliefrl.evaluate(controller="random", env=SCRIPTED, env_kwargs=keywords, episodes=8)
    assert result.returns == [*returns.values()] * 2 and result.returns_by_agent == returns


@pytest.mark.parametrize(
    "agent, options",
    [
        ("drqn", {"sequence_length": 4, "batch_size": 32}),
        pytest.param("reinforce", {"episode_cap": 8}, marks=pytest.mark.slow),
        pytest.param("a3c", {"workers": 2}, marks=pytest.mark.slow),
    ],
)
def test_a_step_is_a_move_and_a_game_can_be_resumed_and_recorded(agent, options, tmp_path):
    result = kit.train(agent, SCRIPTED, steps=1200, **QUICK | {"final_episodes": 4} | options)
    assert result.returns_by_agent == RETURNS and 1200 <= result.steps < 1300 and result.updates
    assert beliefrl.resume("run", steps=1400, quiet=True).steps >= 1400
    with np.load(beliefrl.evaluate("run", episodes=2, record="seen").recordings[1]) as game:
        assert game["seat"] == 1 and game["rewards"].sum() == RETURNS["b"]
        assert game["b/acted"].tolist() == [0, 1, 1, 0, 0, 1] and "a/beliefs" not in game
    assert "move 6" in (tmp_path / "seen" / "episode-001.txt").read_text()


def test_a_policy_and_an_export_keep_a_memory_for_each_seat(tmp_path):
    kit.train("ppo-lstm", KUHN, steps=300, lr=0.03, **QUICK)
    policy = beliefrl.load("run")
    assert not policy.agent.deterministic_by_default
    model = kit.tf.saved_model.load(beliefrl.export("run", "model").saved_model)
    size = json.loads((tmp_path / "model" / "signature.json").read_text())["inputs"]["belief"]["shape"]
    belief, carried = policy.initial_belief(), np.zeros((2, 1, *size), np.float32)
    usual = {"reward": np.float32([0]), "noise": np.full((1, policy.agent.noise_size), 0.5, np.float32)}
    for seen, seat in zip(np.eye(6, dtype=np.float32), (0, 1, 0, 0, 1, 0), strict=True):
        name = ("first", "second")[seat]
        value = policy.predict_values({name: seen}, belief, reward={name: 0})[name]
        moves, belief = policy.act({name: seen}, belief, reward={name: 0}, deterministic=True)
        given = {"observation": seen[None], "belief": carried[seat], "agent": np.int64([seat])}
        found = model.signatures["serving_default"](**given, **usual)
        carried[seat] = found["next_belief"]
        assert found["action"][0] == moves[name] and float(found["value"][0]) == pytest.approx(
            value, abs=1e-5
        )


def test_it_learns_to_exploit_an_opponent_in_a_simultaneous_game_and_can_then_be_one():
    options = {"opponent": games.heads, "train_against": "opponents", "steps": 1500, "lr": 0.02}
    result = kit.train("dqn", PENNIES, **QUICK | options | {"final_episodes": 10, "learning_starts": 100})
    assert result.returns_by_agent == {"same": 1, "other": 1}
    assert beliefrl.evaluate("run", opponent=games.tails).return_mean == -1
    assert beliefrl.evaluate(controller=games.tails, env=PENNIES, opponent="run").return_mean == 1
    mixed = beliefrl.evaluate("run", opponent=[games.heads, games.tails], episodes=4)
    assert mixed.returns == [1, 1, -1, -1]


def test_a_team_can_be_scored_against_an_opponent_but_cannot_play_another_game():
    assert kit.train("dqn", PENNIES, steps=8, **QUICK).return_mean == 0
    assert set(beliefrl.evaluate("run", opponent=games.heads).returns) == {-1, 1}
    with pytest.raises(UsageError, match="was trained on"):
        beliefrl.evaluate(controller="random", env=KUHN, opponent="run")


@pytest.mark.slow
def test_compare_plays_each_against_each(capsys, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", kit.ENVIRONMENT["PYTHONPATH"])
    options = QUICK | {"train_against": "opponents", "steps": 1500, "lr": 0.02, "learning_starts": 100}
    for name in ("heads", "tails"):
        kit.train("dqn", PENNIES, out=name, opponent=f"games:{name}", **options)
    assert not cli.main(["compare", "heads", "tails", "--baselines", "games:heads", "--json"])
    matches = json.loads(capsys.readouterr().out)["matches"]
    against_heads = [x["return_mean"] for x in matches if x["opponent"] == "games:heads"]
    assert len(matches) == 6 and against_heads == [1, -1]


@pytest.mark.parametrize(
    "env, options, message",
    [
        ("CartPole-v1", {"opponent": "random"}, "several players"),
        ("CartPole-v1", {"train_against": "opponents"}, "several players"),
        (KUHN, {"opponent": "nobody"}, "An opponent is"),
        (KUHN, {"team": "vdn"}, "players of a game"),
        (
            "pettingzoo.classic:tictactoe_v3",
            {"opponent": games.tails, "train_against": "opponents"},
            "masked",
        ),
    ],
)
def test_what_cannot_work_is_refused(env, options, message):
    with pytest.raises(UsageError, match=message):
        kit.train("dqn", env, steps=100, **QUICK | options)


def test_exploitability_is_that_of_the_textbooks():
    bets = {(): (0, 0, 0), (0,): (1 / 3, 0, 1), (1,): (0, 1 / 3, 1), (0, 1): (0, 1 / 3, 1)}
    assert exploitability(lambda card, so_far: bets[so_far][card]) == pytest.approx(0, abs=1e-9)
    assert exploitability(lambda card, so_far: 0.5) == pytest.approx(11 / 24)


def test_an_evaluations_cap_pays_those_that_wait_and_every_seat_weighs_the_same():
    result = beliefrl.evaluate(controller="random", env=SCRIPTED, eval_max_steps=4, episodes=5)
    assert result.returns == [5, 24, 2, 0, 5] and result.return_mean == 31 / 4


def test_games_that_are_all_over_at_their_reset_are_refused():
    with pytest.raises(UsageError, match="before any player has moved"):
        sessions_of(SCRIPTED, env_kwargs={"moves": 0})


def test_a_game_of_several_rounds_pays_for_all():
    def rounds():
        return MultiEpisodeEnv(games.Scripted(), 3)

    result = beliefrl.evaluate(controller="random", env=rounds, episodes=4)
    assert result.returns == [3 * value for value in RETURNS.values()]
