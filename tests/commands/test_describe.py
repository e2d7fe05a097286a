"""What a run says that it is made of, and the textbook agents."""

import json
from pathlib import Path

import numpy as np
import pytest
import toy_envs
from kit import FIXTURES, QUICK, ROOT, agent_for, random_transitions, scramble, train

import beliefrl
from beliefrl import UsageError
from beliefrl.cli import flags, main
from beliefrl.cli.short_help import SHORT_HELP
from beliefrl.settings.effects import departures_from
from beliefrl.settings.registry import AGENTS
from beliefrl.training.update import update

ALL_ON = {
    "layer_norm": True,
    "dropout": 0.1,
    "pessimism": 0.5,
    "memory_pace": 0.5,
    "policy_pace": 0.5,
    "clip_rewards": True,
    "value_rescaling": True,
    "replay": "prioritized",
    "burn_in": 2,
    "reward_head": True,
    "gap_boost": 0.5,
    "explore_rare": True,
    "td_lambda": 0.5,
    "support": 0.3,
    "curiosity": 1,
    "state": ["hidden"],
    "at_most": ["cost=1"],
}


def names(result):
    return [part.name for part in result.parts]


@pytest.mark.parametrize("agent", AGENTS)
def test_the_textbook_agent_has_no_parts_and_the_default_one_has(agent):
    env = "Pendulum-v1" if "sac" in agent else "odd_envs:Codes"
    assert not beliefrl.describe(agent=agent, preset="textbook").parts
    assert not beliefrl.describe(agent=agent, env=env, preset="textbook").parts
    assert "value-scaling" in names(beliefrl.describe(agent=agent, env=env))


def test_every_part_can_be_on_and_its_flags_turn_it_off():
    seen = set()
    cases = [{"agent": agent} for agent in ("a3c", "ppo", "reinforce", "sac")]
    cases += [{"agent": "drqn", "memory": memory} for memory in ("gru", "mingru", "attention", "transformer")]
    cases = [*(case | ALL_ON for case in cases), {"agent": "dqn", "env": "odd_envs:Codes"}]
    cases += [{"agent": "dqn", "sequence_length": 4}, {"agent": "ppo", "entropy_start": 0.5}]
    cases += [{"agent": "dqn", "env": "shaped_envs:Lamps"}, {"agent": "drqn"}, {"agent": "ppo-lstm"}]
    for agent, team in (("dqn", "vdn"), ("dqn", "qmix"), ("ppo", "central")):
        cases.append({"agent": agent, "team": team, "env": "mpe2:simple_spread_v4"})
    for given in cases:
        for part in beliefrl.describe(**given).parts:
            seen.add(part.name)
            assert part.paper and part.name not in names(
                beliefrl.describe(**given | flags.parse(part.off.split())[1])
            )
    assert seen == {part.name for _, part in departures_from("")}


def test_textbook_drqn_is_a_plain_lstm_with_one_step_targets():
    agent = scramble(agent_for("drqn", preset="textbook", hidden=[3], memory_size=2))
    data = random_transitions(4, 1)

    def qvalues(networks):
        feature, memory, head = (
            [w.numpy() for w in networks[name].weights] for name in ("feature", "memory", "qvalue")
        )
        recurrent, kernel, bias = memory
        output = cell = np.zeros(2)
        for observation in data.observations[:, 0]:
            sums = np.maximum(observation @ feature[0] + feature[1], 0) @ kernel + bias + output @ recurrent
            write, keep, _, show = np.split(1 / (1 + np.exp(-sums)), 4)
            cell = keep * cell + write * np.tanh(sums[4:6])
            output = show * np.tanh(cell)
            yield output @ head[0] + head[1]

    online, target = np.array(list(qvalues(agent.networks))), np.array(list(qvalues(agent.target)))
    expected = data.rewards[:, 0] + 0.9 * target[1:].max(1) - online[np.arange(4), data.actions[:, 0, 0]]
    np.testing.assert_allclose(update(agent, data, discount_factor=0.9).td_errors[:, 0], expected, atol=1e-5)


def test_each_setting_says_where_it_came_from():
    Path("a.toml").write_text("gamma = 0.5\nseed = 1")
    options = {"env_kwargs": {"length": 40}, "memory": "attention", "config": "a.toml", "seed": 2}
    found = beliefrl.describe(agent="drqn", env="toy_envs:Toy", **options).settings
    expected = {
        "optimizer": ("adam", "default"),
        "target_tau": (0.05, "agent"),
        "double": (False, "memory"),
        "sequence_length": (40, "episodes"),
        "gamma": (0.5, "file"),
        "seed": (2, "flag"),
    }
    assert {name: (found[name].value, found[name].source) for name in expected} == expected
    assert not {"entropy", "priority_alpha", "demo_updates"} & found.keys()
    found = beliefrl.describe(agent="dqn", env="toy_envs:Picture", preset="textbook").settings
    assert (found["replay_size"].source, found["double"].source) == ("observation", "preset")
    assert beliefrl.describe(init=FIXTURES / "drqn").settings["memory_size"].source == "run"
    assert not Path("runs").exists()


def test_a_run_is_described_as_its_flags_were_and_its_summary_names_the_parts(no_xla, capsys):
    agent = f"{ROOT}/examples/predictive_agent.py:PredictiveDRQN"
    options = {"steps": 8, "memory_size": 2, **QUICK}
    planned = beliefrl.describe(agent=agent, env="toy_envs:Toy", **options)
    train(agent, "Toy", quiet=False, **options)
    assert f"parts      {', '.join(names(planned))}\n" in capsys.readouterr().err
    assert beliefrl.describe("run") == planned and names(planned)[-1] == "next-observation"
    assert planned.parts[-1].off == "--agent drqn" and planned.paper.startswith("Hausknecht")
    assert main(["describe", "run", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["settings"]["steps"] == {
        "value": 8,
        "source": "flag",
        "row": "",
    }
    with pytest.raises(UsageError, match="not both"):
        beliefrl.describe("run", lr=1)


def test_an_older_run_is_described_by_what_it_did(capsys):
    assert main(["describe", str(FIXTURES / "drqn")]) == 0
    printed = capsys.readouterr().out
    assert "| prioritized-replay" in printed and "robust-inputs" not in printed and "| run " in printed


def test_the_same_command_measures_the_same_episodes():
    class Lucky(toy_envs.Toy):
        def reset(self, **options):
            self.length = np.random.randint(65, 128)
            return super().reset(**options)

    lengths = {
        beliefrl.describe(env=Lucky, seed=seed).settings["sequence_length"].value for seed in (0, 0, 1)
    }
    assert len(lengths) == 1 and lengths.pop() > 64


@pytest.mark.slow
def test_episodes_that_outgrow_their_measure_are_mentioned(no_xla, capsys):
    class Starves(toy_envs.Toy):
        resets = 0

        def reset(self, **options):
            self.resets += 1
            self.length = 4 if self.resets < 7 else 12  # Once the probe is over, it has learned to eat.
            return super().reset(**options)

    train("drqn", Starves, steps=100, memory="transformer", memory_size=4, sequence_length=6, **QUICK)
    assert capsys.readouterr().err.count("goes on with --burn-in 6") == 1


@pytest.mark.parametrize("command, text", SHORT_HELP.items())
def test_help_fits_one_screen_and_names_only_real_flags(command, text, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) < 24 and max(map(len, lines)) <= 80
    named = {word.strip("[],") for word in text.split() if word.lstrip("[").startswith("--")}
    assert named - {"--help:"} <= set(flags.make_parser(command).flags())
    with pytest.raises(SystemExit):
        main([command, "--help-all"])
    assert "--max-episode-steps" in capsys.readouterr().out
