import multiprocessing

import numpy as np
import pytest
from kit import assert_same
from toy_envs import SimulatorError

from beliefrl import TrainingError, UsageError
from beliefrl.envs.loading.recipe import EnvRecipe
from beliefrl.envs.source import EnvSource


def rollout(name, subprocesses=False, **kwargs):
    with EnvSource(EnvRecipe(f"toy_envs:{name}", kwargs)) as source:
        pool = source.open_pool(2, None, subprocesses=subprocesses)
        return [pool.reset([0, 1]), *(pool.step(np.zeros((2, 1), np.int64)) for _ in range(6))]


def test_an_episode_keeps_its_last_observation_and_resets_on_the_next_step():
    steps = rollout("ToyClock-v0")
    assert [step.observation[0][0, 0] for step in steps] == [0, 1, 2, 3, 4, 0, 1]
    assert [step.reward[0] for step in steps] == [0, 1, 1, 1, 1, 0, 1]
    assert np.flatnonzero([step.first[0] for step in steps]).tolist() == [0, 5]
    assert np.flatnonzero([step.truncated[0] for step in steps]).tolist() == [4]


def test_an_array_changed_in_place_gives_what_copies_give():
    assert_same(rollout("InPlaceCue", length=3), rollout("Cue", length=3))


def test_the_order_of_keys_does_not_matter():
    assert_same(rollout("Nested", reverse=True), rollout("Nested"))


def test_masks_come_from_info_or_a_method_and_through_subprocesses():
    steps = rollout("Masked")
    assert all(step.mask.tolist() == [[1, cue, 0] for cue in step.observation[0][:, 0]] for step in steps)
    assert_same(rollout("MaskedByMethod", subprocesses=True), steps)


@pytest.mark.parametrize("name", ["OldStep", "ToyOld-v0"])
def test_the_old_api_gets_a_message_that_says_what_to_change(name):
    with pytest.raises(UsageError, match="make step return"):
        rollout(name)


@pytest.mark.parametrize(
    "fault, error, message", [("raise", SimulatorError, "gearbox"), ("die", TrainingError, "subprocess died")]
)
def test_a_failing_subprocess_shows_its_error_and_leaves_no_process(fault, error, message):
    with pytest.raises(error, match=message):
        rollout("Faulty", subprocesses=True, fault=fault, at=3)
    assert not multiprocessing.active_children()


def test_a_mask_that_reset_did_not_give_is_refused():
    with pytest.raises(UsageError, match="did not at its first reset"):
        rollout("MaskedLate")
