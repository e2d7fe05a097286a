import numpy as np
import pytest
import tensorflow as tf
from kit import SPEC, agent_for, config_for, random_transitions, scramble, sent_gradients

from beliefrl.agents import DRQN
from beliefrl.agents.body import Body
from beliefrl.agents.shared_pass import SharedPass
from beliefrl.networks import FeatureNet
from beliefrl.training.update import update


@pytest.mark.parametrize(
    "name, options",
    [("a3c", {}), ("drqn", {}), ("a3c-lstm", {}), ("ppo-lstm", {"memory": "attention", "memory_span": 3})],
)
def test_sharing_saves_a_pass_and_changes_no_gradient(name, options, monkeypatch):
    passes, run = [], Body._run
    monkeypatch.setattr(Body, "_run", lambda *arguments: passes.append(1) or run(*arguments))

    def gradients():
        agent = scramble(agent_for(name, hidden=[4], memory_size=4, **options))
        sent = sent_gradients(agent)
        passes.clear()
        update(agent, random_transitions(length=10), lookahead=1)
        return tf.nest.flatten(sent), len(passes)

    shared, fewer = gradients()
    monkeypatch.setattr(FeatureNet, "is_same_in_training", False)
    apart, more = gradients()
    assert fewer == more - 1 and np.abs(apart[0]).max() > 1e-5
    for found, expected in zip(shared, apart, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_other_inputs_or_another_memory_get_a_pass_of_their_own():
    window, memory = object(), (object(),)
    shared = SharedPass(window, memory)
    assert shared.outputs(window, memory, lambda: "kept") == "kept"
    assert shared.outputs(window, memory, lambda: "new") == "kept"
    assert shared.outputs(object(), memory, lambda: "new") == "new"
    assert shared.outputs(window, (object(),), lambda: "new") == "new"


def test_dropout_keeps_the_passes_apart():
    assert not agent_for("dqn", dropout=0.1).body.feature.is_same_in_training


def test_a_users_own_tape_sees_the_body():
    class Curious(DRQN):
        def losses(self, batch, memory, training=True):
            with tf.GradientTape() as tape:
                losses = super().losses(batch, memory, training)
            self.gradients = tape.gradient(losses.hidden, self.body.memory.trainable_weights)
            return losses

    agent = Curious.from_config(config_for("drqn", hidden=[4], memory_size=4), SPEC)
    update(agent, random_transitions(length=10))
    assert all(gradient is not None for gradient in agent.gradients) and agent.gradients
