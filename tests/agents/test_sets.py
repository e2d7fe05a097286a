import functools
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import QUICK, agent_for, config_for, play, scramble, train
from shaped_envs import FORMS, ROW, Hand

import beliefrl
from beliefrl import UsageError
from beliefrl.envs.spaces import read_spaces
from beliefrl.envs.spaces.codec import Codec
from beliefrl.training.policy import Policy

SHORT = QUICK | {"steps": 64, "choose_from": True}
REPLAY = {"learning_starts": 8, "batch_size": 8, "replay_size": 600, "sequence_length": 4}


def spec_of(form, room):
    env, kinds = Hand(form), ["set"] * (form == "table")
    spec = read_spaces(env.observation_space, env.action_space, observation_kind=kinds, choose_from="")
    return spec.with_parts(lambda part: part.with_room(room, 2))


@functools.cache
def policy_of(name, form, room):
    spec = spec_of(form, room)
    return Policy(scramble(agent_for(name, spec, choose_from="")), config_for(name, spec))


@pytest.mark.parametrize("name, form", [*(("drqn", form) for form in FORMS), ("ppo-lstm", "stacked")])
@settings(max_examples=8)
@given(counts=st.lists(st.integers(0, 6), min_size=3, max_size=3), seed=st.integers(0, 99))
def test_neither_order_nor_padding_changes_a_value_or_the_chosen_item(name, form, counts, seed):
    random, env = np.random.default_rng(seed), Hand(form)
    plain, roomy = policy_of(name, form, 6), policy_of(name, form, 11)
    belief, other = plain.initial_belief(0), roomy.initial_belief(0)
    for count in counts:
        rows, order = random.uniform(0.1, 2, (count, 2)).astype(np.float32), random.permutation(count)
        seen, shuffled = env.shown(rows), env.shown(rows, order)
        value = plain.predict_values(seen, belief, 1.0)
        assert roomy.predict_values(shuffled, other, 1.0) == pytest.approx(value, rel=1e-3, abs=1e-4)
        (action, belief), (moved, other) = plain.act(seen, belief, 1.0), roomy.act(shuffled, other, 1.0)
        assert action == order[moved] if count else action == moved == 0


def test_a_mask_still_applies_and_must_leave_an_item():
    policy, rows = policy_of("drqn", "stacked", 6), np.float32([[1, 2], [2, 1], [1, 1]])
    for item in range(3):
        assert policy.act(rows, policy.initial_belief(), 0.0, np.isin(range(6), [item, 5]))[0] == item
    assert policy.act(rows[:0], policy.initial_belief(), 0.0, np.zeros(6, bool))[0] == 0
    with pytest.raises(UsageError, match="allows none of the items"):
        policy.act(rows, policy.initial_belief(), 0.0, np.arange(6) == 5)


@pytest.mark.parametrize("form", FORMS)
def test_a_set_is_recorded_in_its_own_values(form):
    rows, codec = np.float32([[1.5, 2], [0.5, 1]]), Codec(spec_of(form, 3))
    found = codec.decode_observation(tuple(x[None] for x in codec.encode_observation(Hand(form).shown(rows))))
    name = {"listed": "observation.cards.size", "graph": "observation.nodes"}.get(form, "observation")
    np.testing.assert_array_equal(found[name], [[[1.5, 2], [0.5, 1], [0, 0]]])
    if form == "listed":
        assert found["observation.cards.suit"].tolist() == [[2, 1, 0]]
    if form == "graph":
        assert found["observation.link_count"] == 1 and found["observation.edge_links"][0, 0].tolist() == [
            1,
            0,
        ]


@pytest.mark.parametrize(
    "env, options, message",
    [
        ("Hand", {"max_items": 2}, "room for 2. Raise --max-items"),
        ("Hand", {"env_kwargs": {"form": "graph", "fault": "link"}}, "leads to no node"),
        ("Hand", {"env_kwargs": {"form": "table"}}, "add --observation-kind set"),
        ("Hand", {"env_kwargs": {"form": "listed"}, "choose_from": "clock"}, "sets: cards"),
        ("Hand", {"env_kwargs": {"most": 9, "actions": 6}}, "can name only 6"),
        ("Hand", {"flicker": 0.5}, "--flicker does not work"),
        ("Hand", {"demos": "none.csv"}, "--demos cannot"),
        ("Doors", {}, "needs a Sequence or a Graph"),
    ],
)
def test_what_does_not_fit_is_refused(env, options, message, no_xla):
    with pytest.raises(UsageError, match=message):
        train("ppo", f"shaped_envs:{env}", **SHORT | options)


def test_the_room_holds_the_sets_of_evaluations_too(no_xla):
    options = QUICK | {"steps": 8, "env_kwargs": {"actions": 1}, "eval_env_kwargs": {"most": 70}}
    train("a3c", "shaped_envs:Hand", **options)
    assert beliefrl.load("run").agent.spec.parts[0].shape[0] == 256


def test_a_key_called_count_is_kept_apart_from_the_number_of_items():
    codec = Codec(read_spaces(spaces.Sequence(spaces.Dict(count=spaces.Discrete(9))), spaces.Discrete(2)))
    found = codec.decode_observation((codec.encode_observation([{"count": 7}])[0][None],))
    assert (found["observation.count"][0, 0], found["observation.count_"]) == (7, 1)


def test_a_set_of_sets_is_refused():
    with pytest.raises(UsageError, match="cannot hold sets"):
        read_spaces(spaces.Sequence(spaces.Sequence(ROW)), spaces.Discrete(2))


@pytest.mark.slow
@pytest.mark.parametrize(
    "agent, env, options",
    [
        ("drqn", "Hand", REPLAY | {"memory": "attention", "memory_size": 8, "curiosity": 1}),
        ("drqn", "Table", REPLAY | {"team": "qmix", "memory": "mingru"}),
        ("ppo-lstm", "Table", {"team": "central"}),
        ("reinforce", "hands", {"episode_cap": 8}),
        ("dqn", "Hand", REPLAY | {"subprocesses": True, "frame_stack": 2, "precision": "mixed"}),
        ("a3c", "Hand", {"workers": 2, "env_kwargs": {"form": "listed"}}),
    ],
)
def test_every_way_to_train_chooses_only_items_that_are_there(agent, env, options, no_xla):
    result = train(agent, f"shaped_envs:{env}", **SHORT | options)
    assert result.updates and beliefrl.resume("run", steps=96, quiet=True).steps >= 96


@pytest.mark.parametrize("form", [pytest.param(x, marks=[pytest.mark.slow] * (x != "graph")) for x in FORMS])
def test_a_saved_agent_takes_larger_sets_and_its_export_chooses_the_same_items(form, no_xla):
    onnxruntime = pytest.importorskip("onnxruntime")
    kinds, larger = ["set"] * (form == "table"), {"form": form, "most": 20}
    train("ppo-lstm", "shaped_envs:Hand", **SHORT, env_kwargs={"form": form}, observation_kind=kinds)
    scored = beliefrl.evaluate("run", env_kwargs=larger, episodes=1)
    actions, total = play(beliefrl.load("run"), Hand(**larger), scored.seeds[0])
    assert total == pytest.approx(scored.return_mean) and max(actions) > 0

    beliefrl.evaluate("run", env_kwargs=larger, episodes=1, record="shown", max_items=20)
    episode = np.load(next(Path("shown").glob("*.npz")))
    model = onnxruntime.InferenceSession(beliefrl.export("run", "model", onnx=True, max_items=20).onnx)
    shapes = {x.name: x.shape[1:] for x in model.get_inputs()}
    given = {"belief": np.zeros([1, *shapes["belief"]], np.float32), "reward": np.float32([0])}
    given["noise"] = np.full([1, *shapes["noise"]], 0.5, np.float32)
    for time, action in enumerate(actions):
        given |= {x.replace(".", "_"): episode[x][[time]] for x in episode if x.startswith("observation")}
        chosen, given["belief"] = model.run(["action", "next_belief"], given)
        given["reward"] = np.float32(episode["rewards"][[time]])
        assert chosen[0] == action


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["dqn", "ppo"])
def test_agents_learn_to_choose_the_best_item(agent):
    result = train(agent, "shaped_envs:Hand", steps=20_000, choose_from=True, final_episodes=400)
    # The largest of n numbers between 0.1 and 2 has a mean of 0.1 + 1.9 n / (n + 1).
    best = sum(0.1 + 1.9 * count / (count + 1) for count in range(1, 5))
    assert result.return_mean > 0.93 * best
