import dataclasses
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from beliefrl import UsageError, settings
from beliefrl.cli import flags
from beliefrl.settings import Config
from beliefrl.settings.presets import PRESETS
from beliefrl.settings.registry import AGENTS


def resolved(kind="vector", **given):
    return settings.resolve(settings.choose({"env": "Env-v0", **given}), kind)


def test_a_config_file_is_read_as_meant():
    text = 'steps = 1e6\r\nn-envs = 4\r\nhidden = [8, 4]\r\nlr = "1e-3"\r\n[env-kwargs]\r\nmaze-size = 3\r\n'
    Path("a.toml").write_bytes(text.encode("utf-8-sig"))
    found = settings.read_file("a.toml")
    assert found == {
        "steps": 10**6,
        "n_envs": 4,
        "hidden": (8, 4),
        "lr": 0.001,
        "env_kwargs": {"maze-size": 3},
    }
    assert isinstance(found["steps"], int)


@pytest.mark.parametrize(
    "text, message",
    [
        ("gama = 0.9", "Did you mean gamma"),
        ("n_envs = 2\nn-envs = 3", "twice"),
        ("steps = 1.5", "whole number"),
        ("steps = true", "whole number"),
        ("lr = nan", "must be a number"),
        ("gamma = 2", "at most 1"),
        ("n_envs = 1e9", "at most 65,536"),
        ("reward_norm = 0", "above 0"),
        ('double = "no"', "true or false"),
        ('agent = "dqrn"', "Did you mean.*drqn"),
        ("env_kwargs = 3", "JSON object"),
        ("steps: 3", "line 1"),
    ],
)
def test_a_bad_config_file_names_the_cause(text, message):
    Path("a.toml").write_text(text)
    with pytest.raises(UsageError, match=f"a.toml.*{message}"):
        settings.read_file("a.toml")


def test_flags_win_over_the_preset_and_that_over_the_defaults():
    config = resolved("image", agent="dqn", preset="nature-dqn", replay_size=1000)
    assert (config.replay_size, config.features, config.gamma, config.target_tau) == (1000, "nature", 0.99, 1)
    assert config.n_envs * config.t_max == 4 * config.updates_per_session  # One update every 4 steps.


def test_the_papers_presets_keep_their_discount_and_network_on_images():
    nature = resolved("image", agent="dqn", preset="nature-dqn")
    assert (nature.hidden, nature.head_hidden) == ((), ())  # The encoder ends with the paper's 512 units.
    assert {resolved("image", agent=agent, preset="textbook").gamma for agent in ("dqn", "drqn")} == {0.99}


@pytest.mark.parametrize("preset", ["nature-dqn", "textbook"])
def test_on_images_dqn_replays_runs_of_steps_but_its_paper_single_ones(preset):
    assert resolved("image", agent="dqn").sequence_length == 16
    assert resolved("image", agent="dqn", sequence_length=1).sequence_length == 1
    published = resolved("image", agent="dqn", preset=preset)
    assert (published.sequence_length, published.n_step) == (1, 1)
    assert resolved("image", agent="drqn", preset=preset).sequence_length == 16


def test_a_curious_q_agent_replays_by_priority_and_takes_the_flags_for_that(capsys):
    config = resolved(agent="drqn", curiosity=1, priority_alpha=0.3)
    assert (config.replay, config.priority_alpha, config.explore_rare) == ("prioritized", 0.3, True)
    assert not capsys.readouterr().err
    assert resolved(agent="drqn", curiosity=1, replay="uniform").replay == "uniform"
    assert resolved(agent="drqn").replay == resolved(agent="sac", curiosity=1).replay == "uniform"


def test_a_removed_setting_says_what_to_do():
    with pytest.raises(UsageError, match="Leave it out"):
        resolved(priority_norm="batch")


def test_from_logs_only_the_sac_with_a_memory_learns_at_other_rates():
    logs = {"offline": True, "demos": "logs.csv"}
    config = resolved(agent="sac-lstm", **logs)
    assert (config.lr, config.memory_pace, config.pessimism) == (2e-3, 1, 1)
    for agent in ("sac", "drqn"):
        assert resolved(agent=agent, **logs).lr == resolved(agent=agent).lr


def test_a_flag_that_does_not_apply_gets_one_notice_and_has_no_effect(capsys):
    config = resolved(agent="a3c", replay="prioritized", double=False, memory="gru")
    assert capsys.readouterr().err == "note: --replay, --double, --memory: not used by a3c.\n"
    assert config == resolved(agent="a3c")


@pytest.mark.parametrize(
    "agent, ignored, because, note",
    [
        ("dqn", {"overlap": True}, {"ray": "local"}, "--overlap: not used by dqn with --ray"),
        ("dqn", {"memory": "attention", "recall_size": 4}, {}, "--memory, --recall-size: not used by dqn"),
        ("dqn", {"workers": 2}, {}, "--workers: not used by dqn without --ray"),
        ("dqn", {"replay_size": 99}, {"replay": "none"}, "--replay-size: not used by dqn with --replay none"),
        (
            "ppo",
            {"epochs": 9},
            {"updates_per_session": 2},
            "--epochs: not used by ppo with --updates-per-session",
        ),
    ],
)
def test_a_flag_that_another_rules_out_is_told_which(agent, ignored, because, note, capsys):
    assert resolved(agent=agent, **ignored, **because) == resolved(agent=agent, **because)
    assert capsys.readouterr().err == f"note: {note}.\n"


def test_settings_that_follow_from_others():
    assert resolved(agent="drqn", n_step=5).td_lambda == 1
    assert resolved(agent="drqn", n_step=5, td_lambda=0.2).td_lambda == 0.2
    assert resolved(agent="ppo", n_envs=3, t_max=10, batch_size=20, epochs=4).updates_per_session == 8
    assert resolved(agent="ppo-lstm", sequence_length=300).t_max == 300
    short, long = (resolved(steps=steps, schedule_steps=1000) for steps in (500, 1000))
    assert dataclasses.replace(short, steps=1000) == long


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize("preset", [None, *PRESETS])
def test_shipped_defaults_and_presets_are_valid_settings(agent, preset):
    for kind in ("vector", "grid", "image"):
        config = resolved(kind, agent=agent, preset=preset)
        assert Config(**settings.check(dataclasses.asdict(config))) == config
        assert (config.memory != "none") == ("recurrent" in AGENTS[agent].traits)
        assert config.previous_action == (config.memory != "none") or preset in ("textbook", "short-episodes")


def values_of(name):
    kind, limits = settings.kind_of(name), settings.FIELDS[name].metadata
    if limits["choices"]:
        return st.sampled_from(limits["choices"])
    low = limits["low"] if limits["above"] is None else limits["above"] + 1e-9
    return {
        bool: lambda: st.booleans(),
        int: lambda: st.integers(low, int(limits["high"])),
        float: lambda: st.floats(low, limits["high"], allow_nan=False, allow_infinity=False),
        str: lambda: st.text(min_size=1),
        tuple[int, ...]: lambda: st.lists(st.integers(1, 99), max_size=2).map(tuple),
        tuple[str, ...]: lambda: st.lists(st.just("a:b"), max_size=2).map(tuple),
    }.get(kind, lambda: st.dictionaries(st.text(), st.integers() | st.text()))()


NAMES = [name for name in settings.FIELDS if name not in ("agent", "preset", "features", "memory")]


@given(st.fixed_dictionaries({}, optional={name: values_of(name) for name in NAMES}))
def test_settings_survive_the_command_line_and_json(chosen):
    assert settings.check(flags.parse(settings.as_words(chosen))[1]) == chosen
    assert settings.check(json.loads(json.dumps(chosen))) == chosen


@pytest.mark.parametrize(
    "given",
    [
        {"agent": "ppo", "epochs": 3},
        {"agent": "ppo", "updates_per_session": 5},
        {"agent": "dqn", "replay_ratio": 2.0, "eval_every": 7},
        {"agent": "a3c-lstm", "preset": "long-memory", "gamma": 0.99},  # The default, against the preset.
        {"agent": "drqn", "n_step": 3, "td_lambda": 0.4},  # The default, against what n_step implies.
    ],
)
def test_a_config_gives_back_the_choices_behind_it(given):
    given = given | {"env": "CartPole-v1", "steps": 1000}
    assert settings.choices_behind(settings.resolve_with_sources(settings.choose(given))) == given
