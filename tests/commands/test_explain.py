from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import toy_envs
from kit import QUICK, config_for, train

import beliefrl
from beliefrl.envs.spaces import read_spaces
from beliefrl.networks import CellBelief
from beliefrl.reports.belief_picture import advantages
from beliefrl.reports.probes import held_out_r2
from beliefrl.training import assemble
from beliefrl.training.storage import checkpoints
from beliefrl.training.storage.rundir import Run


class Echo(toy_envs.Toy):
    """Pays for naming the sign that was shown two steps before the current one."""

    def reset(self, **options):
        self.signs = []
        return super().reset(**options)

    def observe(self):
        self.signs.append(self.np_random.choice([-1.0, 1.0]))
        return np.float32(self.signs[-1:])

    def info(self):
        return {"<old>": self.signs[-3] if self.time > 1 else 0.0, "now": self.signs[-1], "constant": 1}

    def reward(self, action):
        return 0.0 if len(self.signs) < 3 else (2 * action - 1) * self.signs[-3]


class Shift(CellBelief):
    def __init__(self, size):
        super().__init__()
        self.state_sizes = (3,)

    def step(self, features, belief):
        state = tf.concat([features[:, :1], belief[0][:, :2]], axis=1)
        return state, (state,)


def saved_agent(prepare=lambda agent: None, **options):
    spec = read_spaces(Echo.observation_space, Echo.action_space)
    config = config_for("a3c-lstm", spec, hidden=[], head_hidden=[], env_kwargs={"length": 12}, **options)
    agent = assemble.make_seeded_agent(config, spec)
    prepare(agent)
    with Run(Path("run"), config, spec).creating() as draft:
        checkpoints.save(draft.checkpoint("latest"), agent.variables(), {})


def test_an_agent_that_is_known_to_remember_three_observations(no_xla):
    Path("shift.py").write_text(f"import sys\nShift = sys.modules[{__name__!r}].Shift")
    saved_agent(
        lambda agent: agent.policy.readout.kernel.assign([[0, 0], [0, 0], [-9, 9]]), memory="shift.py:Shift"
    )
    result = beliefrl.explain("run", env=Echo, episodes=40)
    spans = result.return_by_span
    assert list(spans) == [1, 2, 4, 8, 12] and abs(spans[1]) < 2 and spans[1] == spans[2]
    assert spans[4] == spans[8] == spans[12] == result.return_mean == result.return_without_reward == 10
    assert set(result.probes) == {"<old>", "now"}
    assert result.probes["<old>"] == pytest.approx({"belief": 1, "observation": 0}, abs=0.1)
    assert result.probes["now"] == pytest.approx({"belief": 1, "observation": 1}, abs=0.01)
    page = Path(result.report).read_text()
    assert (
        "&lt;old&gt;" in page and "<old>" not in page and page.count("src=") == page.count('src="data:') == 2
    )
    assert "<td>return_by_span</td>" in result._repr_html_()


@pytest.mark.slow
def test_attention_gets_its_picture(no_xla):
    saved_agent(memory="attention", memory_size=4, memory_span=5)
    page = Path(beliefrl.explain("run", "out", env=Echo, episodes=4).report).read_text()
    assert "Where attention looks" in page and page.count('src="data:') == 3


@pytest.mark.slow
def test_attention_gets_its_picture_beside_action_slots(no_xla):
    train("drqn", "NoRepeats", steps=16, memory="attention", memory_size=4, memory_span=4, **QUICK)
    assert "Where attention looks" in Path(beliefrl.explain("run", "out", episodes=4).report).read_text()


def test_a_probe_gains_nothing_from_learning_episodes_by_heart():
    episodes, random = np.repeat(np.arange(40), 10), np.random.default_rng(0)
    features, targets = random.normal(size=(40, 60))[episodes], random.normal(size=40)[episodes]
    assert held_out_r2(features, targets, episodes) < 0.2
    assert held_out_r2(features[:, :3], 5 + features[:, 1] * 1e6, episodes) == pytest.approx(1)


def test_endless_episodes_and_long_spans_are_kept_within_a_stated_budget(no_xla, capsys):
    saved_agent(memory_size=4)
    result = beliefrl.explain("run", env=toy_envs.Toy, env_kwargs={"length": 0}, episodes=4, seconds=0)
    page, said = Path(result.report).read_text(), capsys.readouterr().err
    assert result.return_by_span == {1: 1000, 1000: 1000}
    assert "cut off after 1000 steps" in page and "Spans from 2 up were not tried" in page
    assert "remembering 1:" in said and "--seconds 0" in said


def test_the_heat_map_shows_each_action_against_the_best_legal_one():
    episode = {
        "qvalues": np.array([[9.0, 8, 20], [1, 3, 2]]),
        "masks": np.array([[1, 1, 0], [1, 1, 1], [0] * 3]),
    }
    np.testing.assert_array_equal(advantages(episode), [[0, -1, np.nan], [-2, 0, -1]])
