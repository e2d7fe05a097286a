from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from kit import config_for, scramble

from beliefrl.agents.body import make_inputs
from beliefrl.commands.train import make_trainer
from beliefrl.envs.loading.recipe import EnvRecipe
from beliefrl.envs.source import EnvSource
from beliefrl.networks.distributions import select
from beliefrl.training import assemble
from beliefrl.training.backend import device
from beliefrl.training.backend.calls import FixedCall
from beliefrl.training.backend.device import Compiler
from beliefrl.training.backend.numpy_graph import NumpyCall
from beliefrl.training.evaluation import Evaluator, fresh_seeds
from beliefrl.training.players import AgentPlayer
from beliefrl.training.trainers.actor_learner import ActorLearner, merge, snapshot
from beliefrl.training.transitions import checked

SMALL = {"n_envs": 3, "t_max": 7, "hidden": [8], "memory_size": 4}


def parts(name, env, **options):
    source = EnvSource(env)
    config = config_for(name, source.spec, **SMALL, **options)
    agent = scramble(assemble.make_seeded_agent(config, source.spec))
    return agent, config, source


@pytest.mark.parametrize("name", ["drqn", "ppo-lstm"])
@pytest.mark.parametrize("env", [EnvRecipe("tf/TMaze-v0", {"length": 4}), EnvRecipe("toy_envs:Nested")])
def test_a_replayed_session_gives_what_it_acted_on(name, env):
    agent, config, source = parts(name, env, frame_stack=3, gap_boost=0)
    acted, decide = [], agent.decide

    def spy(*arguments):
        decision = decide(*arguments)
        acted.append(decision.scores)
        return decision

    agent.decide = spy

    def eager(function, *_):
        def call(*arguments):
            return function(*tf.nest.map_structure(tf.convert_to_tensor, arguments))

        call.refresh = call.parameters = lambda *_: None
        return call

    eager.acting = eager
    collector = assemble.make_collector(agent, config, source.open_pool(3, eager), eager)
    for _ in range(2):  # The second starts in the middle of an episode.
        acted.clear()
        session = collector.collect()
    data = checked(agent, session.transitions)
    assert np.any(data.first[1:]) and not np.any(data.first[0])
    inputs, _ = make_inputs(
        agent.spec, data.observations, data.first, data.masks, data.belief, data.actions, data.rewards
    )
    hidden, memories = agent.unroll(inputs, data.belief.memory)
    estimates = agent.bootstrap(hidden, inputs, data.belief.memory, data.actions)._replace(memories=memories)
    if name == "drqn":
        replayed = tf.reshape(agent.qvalue(agent.body(inputs, data.belief.memory)[0]), [8, 3, -1])[:-1]
        np.testing.assert_allclose(replayed, acted, atol=1e-5)
    else:
        np.testing.assert_allclose(
            estimates.log_probs, np.log(select(tf.stack(acted), data.actions[..., 0])), atol=1e-5
        )
    before_each_step = np.concatenate([data.belief.memory[1][None], estimates.memories[1][:-2]])
    np.testing.assert_allclose(session.memories[1], before_each_step[:1], atol=1e-5)


def test_sessions_and_evaluations_act_on_the_latest_weights():
    agent, config, source = parts("a3c", EnvRecipe("CartPole-v1"))
    compiler = Compiler(agent)
    collector = assemble.make_collector(agent, config, source.open_pool(3, compiler), compiler)
    evaluator = Evaluator(AgentPlayer(agent, compiler, 1), source.open_pool(1, compiler), 100)
    watcher = mock.Mock()
    for action in (0, 1):
        agent.policy.readout.bias.assign(100 * np.eye(2, dtype="f")[action])
        assert (collector.collect().transitions.actions == action).all()
        evaluator.play([0], watcher=watcher)
        assert watcher.follow.call_args.args[0].actions == action


@pytest.mark.parametrize("name", ["dqn", "a3c-lstm"])
@pytest.mark.slow
def test_acting_in_numpy_trains_as_acting_in_tensorflow_does(name, monkeypatch):
    def trained(kind):
        options = {"learning_starts": 0, "epsilon_steps": 20} if name == "dqn" else {}
        agent, config, source = parts(name, EnvRecipe("CartPole-v1"), lr=0.1, **options)
        trainer = make_trainer(agent, config, source)
        for _ in range(5):
            trainer.advance(0)
        assert isinstance(trainer._collector.act.made, kind)
        return trainer.variables()

    in_numpy = trained(NumpyCall)
    monkeypatch.setattr(device, "_MOST_PRODUCTS_IN_NUMPY", 0)
    for name, variable in trained(FixedCall).items():
        np.testing.assert_allclose(in_numpy[name], variable, rtol=1e-3, atol=1e-4, err_msg=name)


def test_evaluation_plays_exactly_the_episodes_asked_for_and_changes_nothing(no_xla):
    agent, _, source = parts("a3c-lstm", EnvRecipe("toy_envs:VariedLength"))
    compiler, seeds = Compiler(agent), fresh_seeds(0, 21)
    before = {name: variable.numpy() for name, variable in agent.variables().items()}
    wide, narrow = (
        Evaluator(AgentPlayer(agent, compiler, size), source.open_pool(size, compiler), 100).play(seeds)
        for size in (8, 1)
    )
    assert wide == narrow
    assert (
        wide.lengths
        == [30 if np.random.default_rng(seed).integers(2) else 1 for seed in seeds]
        == wide.returns
    )
    for name, variable in agent.variables().items():
        np.testing.assert_array_equal(variable, before[name])


@pytest.mark.parametrize(
    "name, env, bursts",
    [("a3c-lstm", EnvRecipe("CartPole-v1"), [1, 1, 1]), ("a3c", EnvRecipe("tf/CartPole-v1"), [3, 1, 2])],
)
@pytest.mark.slow
def test_a_worker_contributes_the_updates_that_one_learner_would_make_in_turn(name, env, bursts):
    agent, config, source = parts(name, env)
    alone, shared = (assemble.make_learner(a, config, source) for a in (agent, parts(name, env)[0]))
    compiler = Compiler(agent)
    collector = assemble.make_collector(agent, config, source.open_pool(3, compiler), compiler, 5)
    collect = compiler(collector.collect) if source.compiled else collector.collect
    learn, worker = compiler(alone.learn), ActorLearner(config, source, 5, longest=3)
    for count in bursts:
        status, _ = merge(shared, worker.play(snapshot(shared), count))
        np.testing.assert_array_equal(status, [learn(collect()) for _ in range(count)][-1])
    merged = shared.variables() | shared.tallies()
    for name, variable in (agent.variables() | alone.tallies()).items():
        np.testing.assert_allclose(merged[name], variable, rtol=1e-6, atol=1e-5, err_msg=name)


@pytest.mark.slow
def test_many_stale_contributions_leave_the_value_unit_as_it_was(no_xla):
    agent, config, source = parts("a3c", EnvRecipe("CartPole-v1"))
    shared, worker = assemble.make_learner(agent, config, source), ActorLearner(config, source)
    agent.scale.targets.sums.assign([[1e6], [0], [1e10]])  # Targets of 100, where the new ones are below 10.
    stale, merging = worker.play(snapshot(shared)), worker.compiler(lambda burst: merge(shared, burst))
    for _ in range(150):
        merging(stale)
    assert float(agent.scale.unit()) == pytest.approx(100, rel=0.01)
    assert float(agent.scale.targets.sums[2, 0]) == pytest.approx(1e10 * 0.99**150, rel=0.001)
