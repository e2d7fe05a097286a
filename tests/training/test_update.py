import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from kit import agent_for, random_transitions, scramble, sent_gradients

from beliefrl.training.update import compute_returns, pad_episodes, update

SMALL = {"hidden": [4], "head_hidden": [], "reward_norm": 1, "max_grad_norm": 1e9}


def test_returns_by_hand():
    rewards, values = tf.constant([[1.0], [2], [4]]), tf.constant([[10.0], [20], [40]])
    half = tf.fill([3, 1], 0.5)
    for lam, n_step, expected in [
        (0, None, [6, 12, 24]),
        (1, None, [8, 14, 24]),
        (1, 2, [7, 14, 24]),
        (0.5, None, [6.75, 13, 24]),
    ]:
        np.testing.assert_allclose(
            compute_returns(rewards, half, values, 2 * lam * half, n_step)[:, 0], expected
        )


def reference_return(t, rewards, ends, values, gamma, lam, n_step):
    """The textbook's weighted mean of n-step returns, looking forward from `t`."""
    total, gained, weight = 0.0, 0.0, 1.0
    for n, k in enumerate(range(t, len(rewards)), 1):
        gained += gamma ** (n - 1) * rewards[k]
        estimate = gained + (ends[k] != "terminated") * gamma**n * values[k + 1]
        if ends[k] or n == n_step or k == len(rewards) - 1:
            return total + weight * estimate
        total, weight = total + weight * (1 - lam) * estimate, weight * lam


@pytest.fixture(scope="module")
def critic():
    return scramble(agent_for("a3c", lr=0, **SMALL))


@given(
    pattern=st.lists(st.sampled_from(["", "", "terminated", "truncated"]), min_size=1, max_size=8),
    gamma=st.floats(0, 1),
    lam=st.floats(0, 1),
    n_step=st.none() | st.integers(1, 4),
)
def test_targets_match_a_plain_loop_for_any_pattern_of_endings(critic, pattern, gamma, lam, n_step):
    ends = np.array([row for end in pattern for row in ([end, "reset"] if end else [end])])
    data = random_transitions(len(ends), 1)._replace(
        first=np.append(True, ends == "reset")[:, None],
        terminated=(ends == "terminated")[:, None],
        truncated=(ends == "truncated")[:, None],
        valid=(ends != "reset")[:, None],
    )
    critic.td_lambda, critic.n_step = lam, n_step
    values = critic.value(critic.body.feature([data.observations[:, 0]])).numpy()
    expected = [
        0
        if end == "reset"
        else reference_return(t, data.rewards[:, 0], ends, values, gamma, lam, n_step) - values[t]
        for t, end in enumerate(ends)
    ]
    np.testing.assert_allclose(
        update(critic, data, discount_factor=gamma).td_errors[:, 0], expected, atol=1e-5
    )


@pytest.mark.parametrize("options", [{"n_step": 3}, {"td_lambda": 0.9}, {"frame_stack": 3}])
def test_nothing_leaks_across_an_episodes_end(options):
    agent = scramble(agent_for("drqn", lr=0, target_period=1000, memory_size=4, **SMALL, **options))
    data, other = random_transitions(8, 2), random_transitions(8, 2, seed=1)
    data.terminated[2, 0] = data.truncated[2, 1] = data.first[4] = True
    data.valid[3] = False

    def errors(rows, burn_in=0):
        """With the given rows of observations, actions and rewards replaced."""
        changed = {name: getattr(data, name).copy() for name in ("observations", "actions", "rewards")}
        for name, values in changed.items():
            values[rows] = getattr(other, name)[rows]
        return update(agent, data._replace(**changed), burn_in=burn_in).td_errors.numpy()

    plain = errors(slice(0))
    np.testing.assert_array_equal(errors(slice(4, None))[:4], plain[:4])
    np.testing.assert_array_equal(errors(slice(4))[4:], plain[4:])
    np.testing.assert_allclose(errors(slice(4), burn_in=5)[5:], plain[5:], atol=1e-6)
    assert not np.allclose(errors(slice(4, 5))[5], plain[5])  # Within an episode, the past does count.


def test_a_step_into_another_episode_is_not_trained_on(critic):
    critic.td_lambda, critic.n_step = 1.0, None
    data = random_transitions(4, 1)
    data.first[2] = True
    alone = random_transitions(1, 1)._replace(observations=data.observations[:2], rewards=data.rewards[:1])
    errors = update(critic, data).td_errors[:2, 0]
    np.testing.assert_allclose(errors, [update(critic, alone).td_errors[0, 0], 0], atol=1e-6)


def test_a_short_last_minibatch_is_used_and_weighted_by_its_size():
    agent = agent_for("dqn", dueling=False, loss="mse", n_step=1, **SMALL)
    sent = sent_gradients(agent)
    ones = np.ones((5, 2))
    result = update(agent, random_transitions(5, 2, actions=0 * ones, rewards=ones), batch_size=4)
    assert [float(step["qvalue"][-1][0]) for step in sent] == pytest.approx([-1, -1, -0.5])
    np.testing.assert_array_equal(result.td_errors, ones)
    assert float(result.losses["q"]) == pytest.approx(0.5)


def test_importance_weights_and_reward_norm_reach_the_gradient():
    agent = agent_for("dqn", dueling=False, loss="mse", **SMALL)
    sent = sent_gradients(agent)
    data = random_transitions(1, 2, actions=[[0, 1]], rewards=[[5, 0.5]])
    update(agent, data, reward_norm=4, clip_rewards=True, weights=tf.constant([0.5, 3]))
    np.testing.assert_allclose(sent[0]["qvalue"][-1], [-4 * 0.5 / 2, -2 * 3 / 2])


def test_sequences_start_from_the_right_memory_and_stop_gradients():
    agent = scramble(agent_for("a3c-lstm", memory_size=4, **SMALL))
    sent, data = sent_gradients(agent), random_transitions(7, 3)
    whole, cut = update(agent, data), update(agent, data, sequence_length=3)
    dealt = update(agent, data, sequence_length=3, batch_size=6)
    for result in (cut, dealt):
        np.testing.assert_allclose(result.td_errors, whole.td_errors, atol=1e-5)
    np.testing.assert_allclose(sent[0]["value"][0], sent[1]["value"][0], atol=1e-5)
    assert not np.allclose(sent[0]["memory"][0], sent[1]["memory"][0], atol=1e-5)


def test_batch_major_gives_the_same_result():
    data = random_transitions(5, 3)
    flipped = type(data)(*(np.swapaxes(x, 0, 1) for x in data[:7]))
    agents = [scramble(agent_for("ppo-lstm", memory_size=4, **SMALL)) for _ in range(2)]
    expected = update(agents[0], data, batch_size=5)
    found = update(agents[1], flipped, batch_size=5, time_major=False)
    np.testing.assert_array_equal(tf.transpose(found.td_errors), expected.td_errors)
    np.testing.assert_array_equal(*(agent.body.memory.kernel for agent in agents))


def test_misshapen_input_is_named(critic):
    data = random_transitions()
    with pytest.raises(ValueError, match=r"observation should be \[7, 3, 2\], not \[6, 3, 2\]"):
        update(critic, data._replace(observations=data.observations[:-1]))
    with pytest.raises(ValueError, match="observations are for episodes of"):
        pad_episodes([np.ones((2, 2))], [[0, 0]], [[1, 1]])


@pytest.mark.parametrize("memory", ["lstm", "attention"])
def test_it_traces_in_a_plain_tf_function_without_warnings(memory, caplog):
    agent, data = agent_for("drqn", memory=memory), random_transitions()
    with caplog.at_level("WARNING", logger="tensorflow"):
        tf.function(lambda: update(agent, data, sequence_length=4)).get_concrete_function()
    assert not caplog.messages


def test_steps_that_are_not_trained_still_complete_returns_and_count_in_the_divisor():
    agent = agent_for("a3c", **SMALL)
    sent, data = sent_gradients(agent), random_transitions(4, 1, rewards=np.ones((4, 1)))
    result = update(
        agent, data, discount_factor=1, trained_steps=tf.constant([[True], [False], [False], [False]])
    )
    assert np.ravel(result.td_errors).tolist() == [4, 0, 0, 0]
    assert sent[0]["value"][-1] == pytest.approx(-0.5 * 4 / 4)


def test_a_lost_last_observation_is_marked(critic, monkeypatch):
    batches, main_losses = [], critic.main_losses
    monkeypatch.setattr(
        critic, "main_losses", lambda outputs, batch: batches.append(batch) or main_losses(outputs, batch)
    )
    data = random_transitions(3, 1)
    data.first[2] = data.terminated[1] = True
    update(critic, data)
    assert np.ravel(batches[0].has_next).tolist() == [True, False, True]
