import dataclasses
import json

import numpy as np
import pytest
import team_envs
from kit import QUICK, train

import beliefrl
from beliefrl import UsageError
from beliefrl.envs.loading.recipe import EnvRecipe
from beliefrl.envs.source import EnvSource
from beliefrl.specs import EnvSpec


def played(env, steps, **options):
    """Each field of the first environment's time steps, as `[steps + 1, agents]`."""
    with EnvSource(EnvRecipe(env, **options)) as source:
        pool = source.open_pool(2, None)
        rows = [pool.reset([0, 1])]
        rows += [pool.step(np.ones((2 * source.spec.team_size, 1), int)) for _ in range(steps)]

    def field(pick):
        return np.array([pick(row) for row in rows]).reshape(steps + 1, 2, -1)[:, 0].astype(int).T.tolist()

    return field


def test_an_agent_starts_an_episode_when_it_joins_and_waits_for_the_teams_end_once_it_has_left():
    field = played(team_envs.Shifts, 5)
    assert field(lambda x: x.first) == [[1, 0, 0, 0, 0, 1], [1, 0, 0, 0, 0, 1], [1, 1, 1, 1, 0, 1]]
    assert field(lambda x: x.is_real) == [[0, 1, 1, 1, 1, 0], [0, 1, 1, 1, 1, 0], [0, 0, 0, 0, 1, 0]]
    assert field(lambda x: x.observation[1][:, 2])[0] == [0, 0, 1, 1, 1, 0]  # It shows its last action.
    assert field(lambda x: x.members[0].acted) == [[0, 1, 1, 0, 0, 0], [0, 1, 1, 1, 1, 0], [0, 0, 0, 0, 1, 0]]
    assert field(lambda x: x.terminated) == [[0, 0, 0, 0, 1, 0], [0, 0, 0, 0, 1, 0], [0, 0, 0, 0, 1, 0]]
    assert field(lambda x: x.present[0]) == [[1, 1, 1, 1, 0, 1], [1, 1, 1, 1, 0, 1], [0, 0, 0, 1, 0, 0]]
    assert field(lambda x: x.of_envs.reward) == [[0, 3, 3, 2, 6, 0]]
    assert field(lambda x: x.of_envs.terminated) == [[0, 0, 0, 0, 1, 0]]
    assert field(lambda x: x.of_envs.first) == [[1, 0, 0, 0, 0, 1]]


def test_a_time_limit_cuts_off_those_that_are_left_and_they_still_count():
    field = played(team_envs.Shifts, 3, max_episode_steps=2)
    assert field(lambda x: x.truncated) == [[0, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 0]]
    assert field(lambda x: x.present[0]) == [[1, 1, 0, 1], [1, 1, 1, 1], [0, 0, 0, 0]]
    assert field(lambda x: x.of_envs.truncated) == [[0, 0, 1, 0]]


def test_a_list_of_rewards_makes_a_team_and_the_same_spaces_alone_do_not():
    assert played(team_envs.Pair, 3)(lambda x: x.members[0].acted) == [[0, 1, 1, 0], [0, 1, 0, 0]]
    with EnvSource(EnvRecipe(team_envs.TwoHands)) as source:
        assert source.spec.team is None and source.spec.action.sizes == (2, 2)


def test_different_spaces_are_padded_and_survive_saving():
    with EnvSource(EnvRecipe(team_envs.Mixture)) as source:
        spec, step = source.spec, source.open_pool(1, None).reset([0])
    assert (spec.action.kind, spec.action.sizes, len(spec.action.low)) == ("mixed", (3, 2), 1)
    assert step.mask[0].tolist() == [1, 1, 0, 1, 1] and step.mask[1, 3:].tolist() == [1, 0]
    assert step.observation[0][0].any() and not step.observation[0][1].any()
    assert EnvSpec.from_json(json.loads(json.dumps(dataclasses.asdict(spec)))) == spec


@pytest.mark.parametrize(
    "env, agents",
    [
        ("mpe2:simple_speaker_listener_v4", ["speaker_0", "listener_0"]),
        ("mpe2.simple_spread_v4:parallel_env", ["agent_0", "agent_1", "agent_2"]),
        ("mpe2.simple_push_v3:env", ["adversary_0", "agent_0"]),  # In turns, but it can be made parallel.
        ("Foraging-2s-8x8-2p-2f-coop-v3", ["agent_0", "agent_1"]),
    ],
)
def test_public_teams_are_played_by_name(env, agents):
    result = beliefrl.evaluate(controller="random", env=env, episodes=2)
    assert list(result.returns_by_agent) == agents
    assert sum(result.returns_by_agent.values()) == pytest.approx(result.return_mean)


def test_a_controller_plays_those_that_are_present():
    result = beliefrl.evaluate(controller="team_envs:always_work", env="team_envs:Shifts", info=["b.time"])
    assert result.returns_by_agent == {"a": 2, "b": 8, "c": 4}
    assert (result.return_mean, result.lengths[0], result.info) == (14, 4, {"b.time": 4})


@pytest.mark.parametrize(
    "agent, env, options, message",
    [
        ("dqn", "Toy", {"team": "vdn"}, "is for several agents"),
        ("ppo", team_envs.Shifts, {"team": "qmix"}, "needs dqn or drqn"),
        ("dqn", team_envs.Shifts, {"team": "central"}, "an agent with a critic"),
        ("reinforce", team_envs.Shifts, {"team": "central"}, "an agent with a critic"),
        ("dqn", team_envs.Shifts, {"at_most": "a.time=1"}, "--at-most does not work with teams"),
        ("dqn", team_envs.Shifts, {"demos": "logs"}, "--demos does not work with teams"),
        ("dqn", team_envs.Shifts, {"state": "time"}, "--state does not work with teams"),
        ("dqn", team_envs.Shifts, {"ray": True}, "--ray does not work with teams"),
        ("dqn", team_envs.Shifts, {"flicker": 0.5}, "do not work on a team"),
        ("dqn", team_envs.Tug, {}, "need discrete actions"),
    ],
)
def test_what_cannot_work_is_refused(agent, env, options, message):
    with pytest.raises(UsageError, match=message):
        train(agent, env, **options, **QUICK)
