"""Settings mean what they say, in any combination."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beliefrl.settings import choose, effects_in, probe_cap, resolve, resolve_with_sources
from beliefrl.settings.counts import updates_for_ratio
from beliefrl.settings.defaults import DERIVED_ROWS, table
from beliefrl.settings.presets import PRESETS
from beliefrl.settings.registry import AGENTS
from beliefrl.settings.schema import Config
from beliefrl.specs import EpisodeLengths

FLAGS = {
    "n_envs": st.integers(1, 40),
    "t_max": st.integers(1, 300),
    "sequence_length": st.integers(1, 300),
    "batch_size": st.integers(1, 3000),
    "epochs": st.integers(1, 9),
    "replay_ratio": st.sampled_from([0.25, 1, 8, 50]),
    "replay": st.sampled_from(["none", "uniform", "prioritized"]),
    "memory": st.sampled_from(["none", "lstm", "attention"]),
    "memory_span": st.integers(1, 99),
    "preset": st.sampled_from(["long-memory", "nature-dqn"]),
    "target_period": st.sampled_from([0, 500]),
}
EPISODES = st.none() | st.builds(EpisodeLengths, st.integers(1, 2000), st.booleans())


def resolved(episodes=None, kind="vector", **given):
    return resolve(choose({"env": "Env-v0", **given}), kind, episodes)


@settings(max_examples=600)
@given(
    st.sampled_from(list(AGENTS)),
    st.fixed_dictionaries({}, optional=FLAGS),
    st.sampled_from(["vector", "grid", "image"]),
    EPISODES,
)
def test_derived_counts(agent, flags, kind, episodes):
    config, traits = resolved(episodes, kind, agent=agent, **flags), AGENTS[agent].traits
    chosen = choose({"env": "Env-v0", "agent": agent, **flags})
    assert all(getattr(config, name) == value for name, value in chosen.items())
    session, length = config.n_envs * config.t_max, config.sequence_length or config.t_max
    if "minibatch" not in traits:
        assert config.updates_per_session == 1
    elif config.replay != "none":
        steps = max(1, config.batch_size // length) * length
        assert updates_for_ratio(config) * steps / session == pytest.approx(config.replay_ratio, rel=0.021)
    elif "ppo" in traits:
        length = min(length, config.t_max) if config.memory != "none" else 1
        sequences, size = (
            config.n_envs * math.ceil(config.t_max / length),
            max(1, config.batch_size // length),
        )
        assert config.updates_per_session == config.epochs * len(range(0, sequences, size))
    if "replay" in traits:
        assert (config.target_tau == 1) == (config.target_period > 0)
    assert (config.memory_span is not None) == (config.memory == "attention")


@pytest.mark.parametrize(
    "given, episodes, expected",
    [
        ({}, (103, True), {"sequence_length": 103, "burn_in": 0, "epsilon_end": 0.02}),
        ({"explore_rare": True}, (103, True), {"epsilon_end": 0.00971}),
        ({}, (11, True), {"sequence_length": 64, "epsilon_end": 0.02}),
        ({}, (900, True), {"sequence_length": 64, "lr": 3e-3}),
        ({"memory": "attention"}, (501, True), {"sequence_length": 501, "memory_span": 501, "burn_in": 0}),
        ({"memory": "attention"}, (80, False), {"sequence_length": 80, "memory_span": 80, "burn_in": 80}),
        ({"memory": "attention"}, (513, False), {"sequence_length": 512, "memory_span": 512, "burn_in": 512}),
        ({"memory": "attention", "sequence_length": 20}, (103, True), {"memory_span": 103, "burn_in": 103}),
        ({"agent": "a3c-lstm"}, (101, True), {"t_max": 102, "n_envs": 8}),
        ({"agent": "a3c-lstm"}, (60, False), {"t_max": 32, "n_envs": 16}),
    ],
)
def test_sequences_follow_the_episodes(given, episodes, expected):
    config = resolved(EpisodeLengths(*episodes), **given)
    assert {name: getattr(config, name) for name in expected} == expected


def test_episodes_are_probed_for_every_agent_that_has_sequences():
    cases = ({"agent": "dqn"}, {"sequence_length": 9}, {"memory": "none"}, {"memory": "transformer"})
    caps = [probe_cap(choose({"env": "Env-v0", **given}), "vector") for given in cases]
    assert caps == [None, 128, 128, 512]


def in_effect(given, kind, episodes):
    """As `train` does it, with episodes only if it would probe."""
    chosen = choose({"env": "Env-v0", **given})
    found = resolve_with_sources(chosen, kind, episodes if probe_cap(chosen, kind) else None)
    has_effect = effects_in(found)
    return {name: value for name, value in vars(found.config).items() if has_effect(name)}


MORE_FLAGS = {
    "preset": st.sampled_from(list(PRESETS)),
    "n_step": st.integers(1, 4),
    "eval_episodes": st.sampled_from([8, 32, 50]),
    "features": st.just("mlp"),
    "demos": st.just("logs"),
}


@pytest.mark.slow
@settings(max_examples=120)
@given(
    st.sampled_from(list(AGENTS)),
    st.fixed_dictionaries({}, optional=FLAGS | MORE_FLAGS),
    st.sampled_from(["vector", "grid", "image"]),
    st.builds(EpisodeLengths, st.integers(1, 600), st.booleans(), st.booleans()),
)
def test_giving_a_setting_the_value_that_it_would_have_had_changes_nothing(agent, flags, kind, episodes):
    before = in_effect({"agent": agent, **flags}, kind, episodes)
    for name, value in before.items():
        after = in_effect({"agent": agent, **flags, name: value}, kind, episodes)
        # That count stands in for these two, which then have no effect.
        replaced = ("replay_ratio", "epochs") if name == "updates_per_session" and value else ()
        assert after == {other: before[other] for other in before if other not in replaced}, name


def test_no_memory_changes_only_what_concerns_memory():
    usual, without = (
        vars(resolved(EpisodeLengths(400, False), **given)) for given in ({}, {"memory": "none"})
    )
    assert without == usual | {"memory": "none"}


@pytest.mark.parametrize(
    "given", [{}, {"team": "vdn"}, {"replay": "prioritized"}, {"agent": "ppo-lstm"}, {"agent": "sac-lstm"}]
)
def test_only_sizes_follow_episodes_and_the_batch(given):
    sizes = {"sequence_length", "t_max", "n_envs", "batch_size", "updates_per_session"}
    configs = [
        vars(resolved(EpisodeLengths(length, is_bounded), batch_size=batch, **given))
        for length in (5, 50, 51, 128, 129, 600)
        for is_bounded in (False, True)
        for batch in (64, 10_000)
    ]
    assert {name for config in configs for name in config if config[name] != configs[0][name]} <= sizes


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize("kind", ["vector", "image"])
def test_each_default_names_the_row_that_set_it(agent, kind):
    chosen = choose({"env": "any", "agent": agent, "curiosity": 1})
    found, rows = (
        resolve_with_sources(chosen, kind, EpisodeLengths(90, True)),
        {x.name: x for x in [*table(), *DERIVED_ROWS]},
    )
    for name, value in vars(found.config).items():
        if name in found.rows:
            assert rows[found.rows[name]].values.get(name, value) == value and name not in chosen
        elif name not in chosen:
            assert value == getattr(Config(), name), name


@pytest.mark.parametrize(
    "kind, steps, falling", [("image", 2e6, 50_000), ("image", 1e5, 10_000), ("grid", 2e6, 5_000)]
)
def test_random_play_ends_early_in_long_runs(kind, steps, falling):
    assert resolve(choose({"env": "any", "steps": steps}), kind).epsilon_steps == falling
