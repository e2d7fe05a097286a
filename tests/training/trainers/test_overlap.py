import contextlib
import time

import numpy as np
import pytest
import tensorflow as tf
from kit import assert_same, config_for, scramble

from beliefrl.commands.train import make_trainer
from beliefrl.envs.loading.recipe import EnvRecipe
from beliefrl.envs.source import EnvSource
from beliefrl.training import assemble
from beliefrl.training.backend import device
from beliefrl.training.backend.calls import Background, SnapshotCall
from beliefrl.training.trainers.local import OverlappedTrainer


@pytest.mark.parametrize("acts_in_numpy", [True, False])
def test_a_run_is_the_same_whether_the_update_ends_first_or_last(acts_in_numpy, monkeypatch, no_xla):
    if not acts_in_numpy:
        monkeypatch.setattr(device, "_MOST_PRODUCTS_IN_NUMPY", 0)

    def trained():
        source = EnvSource(EnvRecipe("CartPole-v1"))
        options = {
            "n_envs": 3,
            "t_max": 5,
            "hidden": [8],
            "learning_starts": 0,
            "epsilon_steps": 1,
            "lr": 0.3,
        }
        config = config_for("dqn", source.spec, replay_size=500, **options)
        trainer = make_trainer(scramble(assemble.make_seeded_agent(config, source.spec)), config, source)
        steps = [trainer.advance(0) for _ in range(12)]
        assert isinstance(trainer, OverlappedTrainer) and trainer.unlearned_steps > 0
        assert steps[-1] == trainer.learner.agent.steps
        return {name: variable.numpy() for name, variable in trainer.variables().items()}

    @contextlib.contextmanager
    def update_first(self, call, *arguments):
        yield call(*arguments)

    overlapped = trained()
    monkeypatch.setattr(Background, "running", update_first)
    assert_same(trained(), overlapped)


def test_a_snapshot_sees_no_change_until_it_is_refreshed():
    weight, one = tf.Variable(2.0), np.ones(1, np.float32)
    call = SnapshotCall(lambda x: weight * x, [one], tf.function)
    weight.assign(3.0)
    assert call.is_snapshot and call(one) == 2
    call.refresh()
    assert call(one) == 3


def test_a_function_that_changes_a_variable_keeps_the_real_one():
    count, one = tf.Variable([0.0]), np.ones(1, np.float32)
    call = SnapshotCall(count.assign_add, [one], tf.function)
    call(one)
    assert not call.is_snapshot and count == 1


def test_an_error_in_the_foreground_waits_for_the_update():
    done = tf.Variable(False)

    @tf.function
    def update():
        tf.py_function(lambda: time.sleep(0.2), [], [])
        done.assign(True)

    with pytest.raises(KeyError), Background().running(update):
        raise KeyError
    assert done


def test_closing_waits_for_an_update_whose_block_was_never_left():
    source, done = EnvSource(EnvRecipe("CartPole-v1")), tf.Variable(False)
    config = config_for("dqn", source.spec, n_envs=1, hidden=[8], replay_size=500)
    trainer = make_trainer(assemble.make_seeded_agent(config, source.spec), config, source)

    @tf.function
    def update():
        tf.py_function(lambda: time.sleep(0.2), [], [])
        done.assign(True)

    block = trainer._background.running(update)
    block.__enter__()
    trainer.close()
    assert done
