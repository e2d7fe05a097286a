"""A user's own agents and memories, by NAME."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from kit import QUICK, agent_for, config_for, random_transitions, scramble, train

import beliefrl
from beliefrl import UsageError, settings
from beliefrl.agents import DQN
from beliefrl.specs import EpisodeLengths
from beliefrl.system import usercode
from beliefrl.training.storage.metrics import read_metrics
from beliefrl.training.update import update

OWN = """
import tensorflow as tf
from tf_keras import layers
from beliefrl.agents import A3C, PPO, Agent, Decision, Estimates, Losses, Outputs
from beliefrl.networks import AttentionBelief, HiddenState, MemoryNeeds, PolicyNet

class Last(HiddenState):  # Written against state_sizes and unroll alone.
    def __init__(self, size, gain=1.0):
        super().__init__()
        self.state_sizes, self.gain = (size,), gain
        for name in ORDER:
            setattr(self, name, layers.Dense(size))

    def unroll(self, features, first, belief):
        states = self.gain * self.a(features) * self.b(features)
        return states, (states,)

ORDER = "ab"

class Looking(AttentionBelief):
    def __init__(self, size, gain=1.0, **options):
        super().__init__(size, **options)

class Fixed(AttentionBelief):
    def __init__(self, size):
        super().__init__(size, span=7)

class Standalone(Fixed):
    needs = MemoryNeeds()

class Needy(Last):
    needs = MemoryNeeds({"reach": "memory_span"}, {"q": {"lr": 0.5}}, 300, sequences_per_batch=2)
    takes_previous_action = True

    def __init__(self, size, reach):
        super().__init__(size)
        self.reach = reach

    def call(self, features, first, belief, previous_action):
        hidden, beliefs = self.unroll(features, first, belief, previous_action)
        return hidden, (beliefs[0][-1],)

    def unroll(self, features, first, belief, previous_action):
        return super().unroll(features + tf.cast(previous_action, tf.float32), first, belief)

class Strict(A3C):
    def __init__(self, spec, feature, memory):
        pass

class Penalised(PPO):
    defaults = {"epochs": 2}

    def __init__(self, *args, size=1.0, **options):
        super().__init__(*args, **options)
        self.size, self.extra = size, self.add_head("extra", layers.Dense(1))

    def main_losses(self, outputs, batch):
        losses = super().main_losses(outputs, batch)
        term = self.size * tf.reshape(self.extra(outputs.hidden), batch.weights.shape) ** 2
        return losses._replace(terms=losses.terms | {"extra": term}, trains={"extra": ["extra"]})

class Optimist(A3C):
    def targets(self, rewards, returns, estimates):
        return returns(rewards + 1)

class Bandit(Agent):
    traits = ("policy",)
    defaults = {"lr": 0.05}

    def __init__(self, spec, feature, memory, **options):
        self.policy = PolicyNet(spec.action)
        self.noise_size = self.policy.noise_size
        super().__init__(spec, feature, memory, {"policy": self.policy}, **options)

    def decide(self, hidden, mask, noise):
        policy = self.policy.distribution(self.policy(hidden), mask)
        return Decision(policy.sample(noise), policy.summary(), 0 * hidden[:, 0])

    def bootstrap(self, hidden, inputs, memory, actions):
        zeros = tf.zeros(actions.shape[:2])
        return Estimates(zeros, (), zeros, zeros)

    def run_heads(self, hidden, batch, training):
        logits = tf.reshape(self.policy(hidden), [*batch.weights.shape, -1])
        return Outputs(hidden, {"policy": self.policy.distribution(logits, batch.inputs.mask)}, training)

    def main_losses(self, outputs, batch):
        log_probs = outputs.heads["policy"].log_prob(batch.actions)
        return Losses({"greed": -batch.rewards * log_probs}, batch.targets, {})
"""


@pytest.fixture(autouse=True)
def _own_file(_own_folder):
    Path("own.py").write_text(OWN)


def test_a_subclass_keeps_its_ancestors_defaults_and_a_memory_picks_the_recurrent_form():
    for memory, ancestor in (({}, "ppo"), ({"memory": "gru"}, "ppo-lstm")):
        own, shipped = config_for("own.py:Penalised", **memory), config_for(ancestor, epochs=2, **memory)
        assert vars(own) == vars(shipped) | {"agent": "own.py:Penalised"}


def test_a_subclass_of_attention_keeps_its_flags_and_defaults_if_it_takes_its_keywords():
    own, shipped = (
        config_for("drqn", memory=name, memory_span=9) for name in ("own.py:Looking", "attention")
    )
    assert own.burn_in == 9 and vars(own) == vars(shipped) | {"memory": "own.py:Looking"}
    assert agent_for("drqn", memory="own.py:Looking", memory_span=9).body.memory.span == 9
    assert agent_for("drqn", memory="own.py:Standalone").body.memory.span == 7


def test_a_memory_of_ones_own_can_ask_for_all_that_attention_gets():
    chosen = settings.choose({"agent": "drqn", "env": "none", "memory": "own.py:Needy"})
    config = settings.resolve(chosen, "vector", EpisodeLengths(513, False))
    sizes = (config.sequence_length, config.memory_span, config.burn_in, config.batch_size)
    assert sizes == (300, 300, 300, 600) and config.lr == 0.5
    agent = agent_for("drqn", memory="own.py:Needy", memory_span=9, memory_size=4)
    assert agent.body.memory.reach == 9 and update(agent, random_transitions(), burn_in=2).losses["q"] >= 0


@pytest.mark.parametrize("method, instead", [("estimate", "bootstrap"), ("losses", "main_losses")])
def test_an_override_that_would_be_passed_over_is_told_what_to_write(method, instead):
    with pytest.raises(UsageError, match=f"Write `{instead}`"):
        type("Old", (DQN,), {method: lambda *arguments: None})


def test_every_target_network_follows_and_is_saved():
    agent = scramble(agent_for("released_agents:TwoTargets", hidden=[4], memory_size=4))
    before = {name: variable.numpy() for name, variable in agent.variables().items()}
    update(agent, random_transitions())
    after = agent.variables()
    for target, online, tau in (("target_1", "qvalue/0", 0.05), ("target", "predictor/0", 0.5)):
        old = before[f"{target}/{online}"]
        np.testing.assert_allclose(after[f"{target}/{online}"], old + tau * (after[online] - old), atol=1e-6)


def test_threads_can_import_from_another_folder_at_once(monkeypatch):
    monkeypatch.syspath_prepend(usercode._CHECKOUT)
    Path("slow.py").write_text("import time; time.sleep(0.2)\ndef name(): pass")
    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(usercode.import_object, ["slow.py:name"] * 4))) == 1


def test_an_agent_shapes_its_targets():
    data = random_transitions(2, 1, rewards=[[1.0], [2.0]])
    assert np.ravel(update(agent_for("own.py:Optimist"), data, discount_factor=0.5).td_errors).tolist() == [
        3.5,
        3,
    ]


def test_a_new_head_takes_the_default_rate():
    agent = scramble(agent_for("own.py:Penalised", lr=0.25, policy_lr=0.0, hidden=[4]))
    before = agent.extra.bias.numpy()
    update(agent, random_transitions())
    assert abs(agent.extra.bias.numpy() - before) == pytest.approx(0.25, rel=1e-3)


@pytest.mark.parametrize(
    "agent, options, message",
    [
        ("own.py:Last", {}, "subclass of beliefrl's Agent"),
        ("own.py:Agent", {}, "must define bootstrap, decide, main_losses, run_heads"),
        ("own.py:Strict", {}, r"should take \*\*options"),
        ("drqn", {"memory": "own.py:Fixed"}, r"set needs = MemoryNeeds\(\)"),
        ("own.py:Penalised", {"agent_kwargs": {"sise": 2}}, "unexpected keyword argument 'sise'"),
        ("drqn", {"memory": "own.py:PPO"}, "subclass of beliefrl's HiddenState"),
        ("drqn", {"memory": "own.py:Last", "memory_kwargs": {"gian": 2}}, "gian.*it takes size, gain"),
        ("drqn", {"memory": "own.py:Lst"}, "Did you mean Last"),
    ],
)
def test_a_class_that_does_not_fit_is_told_why(agent, options, message):
    with pytest.raises(UsageError, match=message):
        agent_for(agent, **options)


def test_an_agent_from_scratch_learns(no_xla):
    assert train("own.py:Bandit", "odd_envs:Signal", steps=6000, eval_every=0).return_mean == pytest.approx(1)


@pytest.mark.slow
def test_both_train_resume_and_load_under_the_rules_on_imports(no_xla, capsys):
    options = {
        "memory": "own.py:Last",
        "memory_kwargs": {"gain": 2},
        "agent_kwargs": {"size": 3},
        "memory_size": 4,
    }
    train("own.py:Penalised", "Cue", steps=40, **options, **QUICK)
    assert "loss/extra" in read_metrics(Path("run"))[-1]
    assert beliefrl.resume("run", steps=80, quiet=True).steps >= 80
    assert "importing toy_envs, own.py" in capsys.readouterr().err
    with pytest.raises(UsageError, match=r"own.py:Penalised and own.py:Last.*allow_imports"):
        beliefrl.load("run")
    agent = beliefrl.load("run", allow_imports=True).agent
    assert (agent.size, agent.body.memory.gain) == (3, 2)

    Path("swapped.py").write_text(OWN.replace('"ab"', '"ba"'))
    data = json.loads(Path("run/config.json").read_text())
    data["config"]["memory"] = "swapped.py:Last"
    Path("run/config.json").write_text(json.dumps(data))
    with pytest.raises(UsageError, match=r"order a.kernel, a.bias, b.kernel.* order b.kernel"):
        beliefrl.load("run", allow_imports=True)
