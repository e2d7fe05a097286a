import json
from pathlib import Path

import numpy as np
import pytest
import team_envs
import tensorflow as tf
from kit import ENVIRONMENT, QUICK, assert_same, config_for, scramble, sent_gradients, train

import beliefrl
from beliefrl import UsageError
from beliefrl.envs.loading.recipe import EnvRecipe
from beliefrl.envs.source import EnvSource
from beliefrl.networks.mixing import MixingNet
from beliefrl.training import assemble
from beliefrl.training.backend.device import Compiler
from beliefrl.training.storage.metrics import read_metrics
from beliefrl.training.update import update

SMALL = {"hidden": [32], "n_envs": 8, "t_max": 8, "eval_every": 0, "final_episodes": 20}
SMALL_Q = SMALL | {"batch_size": 64, "learning_starts": 100, "lr": 3e-3}
KINDS = [("drqn", "independent"), ("drqn", "vdn"), ("drqn", "qmix"), ("ppo-lstm", "central")]


def with_session(agent, env, env_kwargs=None, **options):
    """A scrambled agent, its learner, and a session that it played."""
    with EnvSource(EnvRecipe(env, env_kwargs or {}, reads_team_state=True)) as source:
        config = config_for(agent, source.spec, **{"hidden": [4], "n_envs": 2, "t_max": 10, **options})
        agent = scramble(assemble.make_seeded_agent(config, source.spec))
        compiler = Compiler(agent)
        pool = assemble.open_training_pool(config, source, compiler)
        session = assemble.make_collector(agent, config, pool, compiler).collect()
        return agent, assemble.make_learner(agent, config, source), session


def episode(policy, env, seed=0):
    """The actions of each step, and the return."""
    observations, infos = env.reset(seed=seed)
    belief, rewards, actions, total = policy.initial_belief(seed), 0.0, [], 0.0
    while env.agents:
        masks = {agent: infos[agent].get("action_mask") for agent in env.agents}
        chosen, belief = policy.act(
            {x: observations[x] for x in env.agents}, belief, reward=rewards, mask=masks
        )
        observations, rewards, _, _, infos = env.step(chosen)
        actions.append(chosen)
        total += sum(rewards.values())
    return actions, total


@pytest.mark.parametrize("cut_off", [False, True])
def test_vdn_errors_are_those_of_the_sum_over_the_agents_that_are_present(cut_off, no_xla):
    agent, _, session = with_session("dqn", team_envs.Shifts, {"cut_off": cut_off}, team="vdn", n_step=1)
    agent.reset_target()
    data, q = session.transitions, []
    for t in range(5):
        observation, noise = tuple(part[t] for part in data.observations), np.full((6, 3), 0.5, np.float32)
        q.append(
            agent.act(observation, data.first[t], data.masks[t], agent.initial_belief(6), noise)[0].scores
        )
    q, present = np.array(q)[:, :3], [[0, 1], [0, 1], [0, 1], [0, 1, 2], [0, 1, 2] if cut_off else []]
    q = np.where(data.masks[:5, :3], q, -np.inf)  # One that has left can only repeat its last action.
    errors = update(agent, data, discount_factor=0.5).td_errors.numpy()
    for t in range(4):
        taken = sum(q[t, x, data.actions[t, x, 0]] for x in present[t])
        target = data.rewards[t, :3].sum() + 0.5 * sum(q[t + 1, x].max() for x in present[t + 1])
        expected = [target - taken if x in present[t] else 0 for x in range(3)]
        np.testing.assert_allclose(errors[t, :3], expected, atol=1e-5)


def test_the_mix_never_falls_as_one_value_rises():
    network, random = MixingNet(3), np.random.default_rng(0)
    q, context = (tf.constant(random.normal(0, 3, (200, size)), tf.float32) for size in (3, 5))
    with tf.GradientTape() as tape:
        tape.watch(q)
        mixed = network(q, context, tf.constant(2.0))
    slopes = tape.gradient(mixed, q).numpy()
    assert slopes.min() >= 0 and slopes.std() > 0.1


@pytest.mark.parametrize("name, team", KINDS)
def test_an_absent_agent_gives_no_loss_and_changes_no_other(name, team, no_xla):
    def gradients(change):
        agent, _, session = with_session(name, team_envs.Shifts, team=team, memory_size=4)
        data, sent = session.transitions, sent_gradients(agent)
        is_absent = data.first & ~data.present[0]
        is_changed = {"none": False, "absent": is_absent, "present": data.present[0]}[change]
        is_changed = (is_changed & np.ones_like(is_absent))[..., None]
        observations = (np.where(is_changed, 3, data.observations[0]), *data.observations[1:])
        actions = np.where(is_changed[:-1], 1 - data.actions, data.actions)
        update(agent, data._replace(observations=observations, actions=actions))
        return sent

    usual = gradients("none")
    assert_same(gradients("absent"), usual)
    with pytest.raises(AssertionError):
        assert_same(gradients("present"), usual)


@pytest.mark.parametrize("name, team", KINDS)
def test_no_action_depends_on_a_teammates_observation(name, team, no_xla):
    agent, _, session = with_session(name, team_envs.Signal, team=team, memory_size=4)
    data, noise = session.transitions, np.full((4, agent.noise_size), 0.5, np.float32)

    def scores(gauge):
        belief, (gauges, *others) = agent.initial_belief(4), data.observations
        for t in range(2):
            observation = (np.where(gauges[t] > 0, np.float32(gauge), 0), *(part[t] for part in others))
            decision, belief = agent.act(observation, data.first[t], data.masks[t], belief, noise)
        return decision.scores.numpy()

    low, high = scores(-1), scores(1)
    assert (low[::2] != high[::2]).any() and (low[1::2] == high[1::2]).all()


def test_a_central_critic_sees_the_teammates_of_its_own_environment(no_xla):
    agent, _, session = with_session("a3c", team_envs.Shifts, team="central")
    data = session.transitions
    sent_gradients(agent)
    agent.scale.observe = lambda *_: None
    seen = data.observations[0].copy()
    seen[0, 0] = 3
    changed = data._replace(observations=(seen, *data.observations[1:]))
    differs = update(agent, data).td_errors[0] != update(agent, changed).td_errors[0]
    assert differs.numpy().tolist() == [True, True, False, False, False, False]


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"align_sequences": True, "replay": "prioritized"}])
def test_replay_keeps_teammates_together_and_steps_count_once(options, no_xla):
    sizes = {"sequence_length": 5, "batch_size": 100, "t_max": 20, "memory_size": 2, "learning_starts": 0}
    agent, learner, session = with_session("drqn", team_envs.Shifts, team="vdn", **sizes, **options)
    tf.function(learner.learn, autograph=False)(session)
    assert agent.steps.numpy() == 2 * 16 and agent.training_ops.updates.numpy()
    assert learner.meters["episodes"].means_since(np.zeros(3))["episode_length"] == 4
    data, _ = learner.experience.read(learner.experience.draw())
    times, waits, numbers = (part[..., 0].numpy().reshape(6, 20, 3) for part in data.observations)
    present = data.present[0].numpy().reshape(6, 20, 3) & (waits == 0)
    assert (numbers == [0, 1, 2]).all() and (times == times[..., 1:2])[present].all()


def test_minibatches_keep_teammates_together(no_xla):
    agent, _, session = with_session("ppo", team_envs.Shifts, team="central")
    dealt, losses = [], agent.all_losses

    def noting(hidden, batch):
        dealt.append(
            [x[..., 0].numpy().reshape(-1, 3) for x in (*batch.inputs.observation, batch.weights[..., None])]
        )
        return losses(hidden, batch)

    agent.all_losses = noting
    update(agent, session.transitions, batch_size=8)
    times, waits, numbers, weights = np.concatenate(dealt, axis=1)
    assert len(dealt) == 3 and weights.sum() == session.transitions.valid.sum()
    assert (numbers == [0, 1, 2])[weights > 0].all() and (times == times[:, 1:2])[weights > waits].all()


@pytest.mark.slow
@pytest.mark.parametrize("team, best", [("vdn", 7), ("qmix", 8)])
def test_only_qmix_learns_the_two_step_game(team, best):
    """As in the paper, all actions are random."""
    result = train("dqn", team_envs.TwoStep, steps=12_000, team=team, epsilon_end=1, n_step=1, **SMALL_Q)
    assert result.return_mean == best
    if team == "vdn":  # The sum that best fits 0, 1, 1 and 8 is 6.5 where both dare.
        policy = beliefrl.load("run")
        values = policy.predict_values({"a": 2, "b": 2}, policy.initial_belief())
        assert sum(values.values()) == pytest.approx(6.5, abs=0.6)


@pytest.mark.slow
def test_independent_agents_learn_their_own_values_as_they_come_and_go():
    result = train("dqn", "team_envs:Shifts", steps=8000, gamma=0.5, n_step=1, **SMALL_Q)
    assert result.returns_by_agent == {"a": 2, "b": 8, "c": 4} and result.steps < 8100
    policy = beliefrl.load("run")
    assert episode(policy, team_envs.Shifts())[1] == 14
    values = policy.predict_values({"a": 0, "b": 0, "c": 3}, policy.initial_belief())
    assert values == pytest.approx({"a": 1.5, "b": 3.75, "c": 4}, abs=0.15)
    with pytest.raises(UsageError, match="no agent 'd'"):
        policy.act({"d": 0}, policy.initial_belief())
    with pytest.raises(UsageError, match="does not fit the agent"):
        beliefrl.evaluate("run", env="team_envs:TwoStep")
    with pytest.raises(UsageError, match="does not work with teams"):
        beliefrl.explain("run")


@pytest.mark.slow
@pytest.mark.parametrize("name, team", [("drqn", "vdn"), ("ppo-lstm", "central")])
def test_a_team_with_different_spaces_learns_to_pass_on_and_remember_a_word(name, team):
    sizes = SMALL_Q | {"sequence_length": 8} if name == "drqn" else SMALL | {"t_max": 16, "batch_size": 64}
    result = train(name, "team_envs:Signal", steps=15_000, team=team, memory_size=16, **sizes)
    assert result.return_mean == 1
    assert [episode(beliefrl.load("run"), team_envs.Signal(), seed)[1] for seed in range(6)] == [1] * 6
    recorded = beliefrl.evaluate("run", episodes=1, record="episodes")
    assert Path(recorded.recordings[0]).suffix == ".mp4" and len(list(Path("episodes").glob("*.png"))) == 2
    with np.load("episodes/episode-000.npz") as arrays:
        assert arrays["rewards"].tolist() == [0, 0, 1] and arrays["walker <1>/acted"].all()
        assert arrays["walker <1>/actions"][-1] == 5 + arrays["scout/observation"][0, 0] - 300
        assert arrays[f"scout/{'qvalues' if name == 'drqn' else 'probabilities'}"].shape == (3, 2)


@pytest.mark.slow
@pytest.mark.parametrize("name, team", [("sac", "central"), ("ppo", "independent")])
def test_opposed_agents_each_serve_their_own_reward(name, team):
    sizes = {"learning_starts": 100, "replay_ratio": 16} if name == "sac" else {"batch_size": 64}
    result = train(name, "team_envs:Tug", steps=4000, team=team, **SMALL, **sizes)
    ((actions,), _) = episode(beliefrl.load("run"), team_envs.Tug())
    assert result.return_mean == 0 and actions["a"][0] > 0.75 and actions["b"].mean() < -3.5


@pytest.mark.slow
@pytest.mark.parametrize("name, options", [("reinforce", {}), ("a3c", {"workers": 2, "team": "central"})])
def test_a_team_of_tuples_learns_and_plays_in_tuples(name, options):
    assert train(name, "team_envs:Pair", steps=10_000, **SMALL, **options).return_mean > 2.8
    policy = beliefrl.load("run")
    assert policy.act((1, 0), policy.initial_belief(), deterministic=True)[0] == (1, 0)
    assert policy.act((0, None), policy.initial_belief(), deterministic=True)[0] == (0, None)


@pytest.mark.slow
def test_a_team_in_subprocesses_survives_crashes_and_resumes(monkeypatch, no_xla):
    monkeypatch.setenv("PYTHONPATH", ENVIRONMENT["PYTHONPATH"])
    options = {"env_kwargs": {"crash_at": 45}, "max_episode_steps": 5, "restarts": 9, "subprocesses": True}
    train("dqn", "team_envs:Endless", steps=100, team="qmix", learning_starts=10, **QUICK, **options)
    result = beliefrl.resume("run", steps=120, quiet=True)
    assert result.returns_by_agent == {"a": 5, "b": -10} and result.steps >= 120 and result.updates
    assert {row["episode_return"] for row in read_metrics(Path("run")) if "episode_return" in row} == {-5}


@pytest.mark.slow
def test_exported_models_play_each_agent_as_the_policy_does(no_xla):
    import onnxruntime
    from ai_edge_litert.interpreter import Interpreter

    train("ppo-lstm", "team_envs:Mixture", steps=100, team="central", memory_size=4, lr=0.03, **QUICK)
    folders, env = beliefrl.export("run", "model", onnx=True).folders, team_envs.Mixture()
    expected, _ = episode(beliefrl.load("run"), env)
    signatures = {x: json.loads(Path(folders[x], "signature.json").read_text()) for x in "ab"}
    beliefs = {x: np.zeros(signatures[x]["inputs"]["belief"]["shape"]) for x in "ab"}
    (seen, _), rewards = env.reset(seed=0), {"a": 0, "b": 0}
    for actions in expected:
        for agent, signature in signatures.items():
            shapes = signature["inputs"]
            given = {"belief": beliefs[agent], "reward": rewards[agent], "agent": signature["agents"][agent]}
            given["noise"] = np.full(shapes["noise"]["shape"], 0.5)
            for name, path in signature["observation_paths"].items():
                given[name] = seen[agent][path[0]] if path else seen[agent]
            inputs = {name: np.array([given[name]], shapes[name]["dtype"]) for name in shapes}
            names = sorted(signature["action_paths"])
            lite = Interpreter(f"{folders[agent]}/policy.tflite").get_signature_runner()(**inputs)
            onnx = onnxruntime.InferenceSession(f"{folders[agent]}/policy.onnx").run(names, inputs)
            for found in ([lite[name] for name in names], onnx):
                np.testing.assert_allclose(
                    np.hstack([x[0] for x in found]), np.hstack(actions[agent]), atol=1e-4
                )
            beliefs[agent] = lite["next_belief"][0]
        seen, rewards, *_ = env.step(actions)
