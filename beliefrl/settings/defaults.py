"""The table of defaults. A setting has the value of the last row that applies, or else that of its field.

A row applies if each word of its condition is a fact of the run. `a|b` means either, and `!a` means not.

    q, replay, recurrent, ...        a trait of the agent
    shipped                          it is one of beliefrl's agents, or a subclass of one
    agent=drqn, memory=gru, ...      the value of a setting that chooses among names
    vector, grid, image              the heaviest kind of observation
    goals                            the environment has goals that can be changed in hindsight
    --offline, --curiosity, ...      a flag that the user gave

No row may be for one task, or one family of tasks: that is a preset. Measured episodes only set sizes.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from . import derived
from .classes import entry_for, needs_of
from .derived import Situation
from .schema import Config


class Row(NamedTuple):
    name: str
    condition: str
    values: Mapping[str, Any]
    source: str = "agent"  # What `describe` calls its kind.
    is_binding: bool = False  # Whether it wins even over a preset or a class's own defaults.
    rule: Callable[[Situation], Mapping[str, Any]] = lambda now: {}  # For values that follow from others.

    def applies(self, facts: frozenset[str]) -> bool:
        def holds(word: str) -> bool:
            return word[1:] not in facts if word.startswith("!") else bool(facts & {*word.split("|")})

        return all(map(holds, self.condition.split()))


_MIXER, _Q, _POLICY = "team=vdn|team=qmix", "agent=dqn|agent=drqn", "policy shipped"
_PPO, _SAC = "agent=ppo|agent=ppo-lstm", "agent=sac|agent=sac-lstm"

_OF_AGENTS = (
    # Without a layer of its own, a critic would be linear in what it is shown.
    Row("informed critic", "--state|team=central !q", {"head_hidden": (64,)}),
    Row("no replay", "!replay", {"replay": "none"}),
    Row("policy gradient", _POLICY, {"activation": "tanh", "max_grad_norm": 0.5, "lr": 3e-3}),
    Row("replay", f"{_Q}|{_SAC}", {"overlap": True, "cut_traces": True}),
    Row(
        "sac",
        _SAC,
        {
            "n_envs": 4,
            "t_max": 8,
            "hidden": (),
            "head_hidden": (128, 128),
            "batch_size": 128,
            "sequence_length": 1,
            "n_step": 2,
            "replay_ratio": 64.0,
            "replay_size": 300_000,
            "lr_end": 0.2,
        },
    ),
    Row(
        "online sac",
        "agent=sac !--offline",
        {
            "layer_norm": True,
            "sparse_inputs": True,
            "weight_decay": 0.05,
            "policy_pace": 0.3,
            "target_entropy": -0.5,
            "temperature": 0.02,
        },
    ),
    Row(
        "recurrent",
        "recurrent",
        {
            "memory": "lstm",
            "hidden": (64,),
            "head_hidden": (64,),
            "previous_action": True,
            "previous_reward": True,
        },
    ),
    Row(
        "dqn",
        "agent=dqn",
        {"hidden": (128, 128), "t_max": 16, "batch_size": 128, "sequence_length": 1, "n_step": 3},
    ),
    Row(
        "drqn",
        "agent=drqn",
        {
            "t_max": 16,
            "learning_starts": 200,
            "batch_size": 512,
            "sequence_length": 64,
            "td_lambda": 0.7,
            "weight_decay": 0.3,
            "optimism": 100.0,
            "start_flag": False,  # A previous action of all zeros already marks an episode's start.
            "lr": 3e-3,
            "target_tau": 0.05,
            "reward_head": True,
            "gap_boost": 0.9,
        },
    ),
    Row("a3c", "agent=a3c", {"n_envs": 32}),
    # Its batches are small, so a tight limit would shrink just those that hold a rare large reward.
    # In a long session, short episodes would fill several batches, and all but the first would be learned by
    # weights that did not play them. That biases the gradient, enough to drive a Gaussian policy away.
    Row(
        "reinforce",
        "agent=reinforce|agent=reinforce-lstm",
        {"entropy": 0.02, "max_grad_norm": 10.0, "t_max": 4},
    ),
    Row("ppo", _PPO, {"t_max": 64, "batch_size": 256, "epochs": 4, "td_lambda": 0.9, "lr": 2e-3}),
    # On pictures the update takes most of the time, so it keeps the fewer epochs there.
    Row("ppo on vectors", "agent=ppo vector", {"epochs": 8, "td_lambda": 0.95, "lr": 1e-3}),
    Row("ppo-lstm", "agent=ppo-lstm", {"td_lambda": 0.8, "reward_head": True}),
    Row(
        "sac-lstm",
        "agent=sac-lstm",
        {
            "n_envs": 8,
            "t_max": 16,
            "head_hidden": (128, 128),
            "layer_norm": True,
            "batch_size": 256,
            "sequence_length": 16,
            "n_step": None,
            "td_lambda": 0.7,
            "replay_ratio": 32.0,
            "target_tau": 0.05,
            "lr": 7e-4,
            "memory_pace": 0.4,
            "align_sequences": True,
        },
    ),
    # A velocity is then a difference of inputs, which the memory need not learn to keep.
    Row("sac-lstm on vectors", "agent=sac-lstm vector", {"frame_stack": 2}),
    # Random play would throw the head start away.
    Row("warm start", "--init|--demos q", {"epsilon_start": 0.1, "optimism": 0.0}),
    # A limited figure is usually noisier than the return.
    Row("limits", "--at-most", {"eval_episodes": 128}),
    # A team's successes are rare, so replay keeps them longer. At the usual rate, a mixer's gradient dies.
    Row(
        "recurrent mixer",
        f"{_MIXER} recurrent vector",
        {
            "lr": 7e-4,
            "td_lambda": 0.7,
            "hidden": (128,),
            "layer_norm": True,
            "epsilon_end": 0.05,
            "replay_size": 300_000,
        },
    ),
    # Only a sequence that starts with its episode shows what is new in that.
    Row("curious sequences", "--curiosity burn-in", {"align_sequences": True}),
    # A bonus leads to rare places, but not to the actions untried there. And a reward that was found once
    # must be replayed often, or it leaves replay unlearned.
    Row("curious q", "--curiosity q", {"explore_rare": True, "replay": "prioritized"}),
)

_OF_OBSERVATIONS = (
    Row(
        "pictures", "grid|image !features=mlp shipped", {"hidden": ()}
    ),  # Their encoders end in a dense layer.
    Row("dqn on grids", "agent=dqn grid", {"replay_ratio": 2.0, "gap_boost": 0.9}),
    Row(
        "drqn on grids",
        "agent=drqn grid",
        {"sequence_length": 32, "batch_size": 256, "lr": 2e-3, "layer_norm": True},
    ),
    Row("images", "image", {"eval_episodes": 8, "final_episodes": 24}),
    # It has sequences even without a memory: neighbouring steps share the cost of encoding their pictures.
    Row(
        "q on images",
        f"{_Q} image",
        {
            "head_hidden": (128,),
            "replay_size": 200_000,
            "gap_boost": 0.9,
            "epsilon_end": 0.01,
            "lr": 5e-4,
            "initializer": "he",
            "layer_norm": True,
            "t_max": 32,
            "batch_size": 256,
            "sequence_length": 16,
            "n_step": None,
            "td_lambda": 0.8,
        },
    ),
    Row("drqn on images", "agent=drqn image", {"memory_size": 128, "reward_head": False}),
    Row("policy gradient on images", f"{_POLICY} image", {"n_envs": 8, "activation": "relu", "lr": 5e-4}),
    Row(
        "sac on images",
        f"{_SAC} image",
        {"replay_size": 100_000, "batch_size": 64, "replay_ratio": 8.0, "lr": 5e-4},
    ),
)

_OF_WAYS_TO_TRAIN = (
    # An episode with another goal is not one that the agent would play, so returns look one step ahead.
    # The level of rewards is measured on real episodes alone, and would not fit those.
    Row(
        "hindsight",
        "goals replay !replay=none !--ray",
        {"hindsight": 0.8, "td_lambda": 0.0, "n_step": 1, "centre_rewards": False, "align_sequences": True},
    ),
    # Real goals may hardly vary, so on a scale of their own those of hindsight would be huge.
    Row("goals", "goals", {"relative_goals": True}),
    Row("offline", "--offline", {"steps": 2_000_000, "explore_rare": False, "gap_boost": 0.0}),
    # Returns look no further than one step, because later logged actions need not be the agent's own.
    Row("offline values", "--offline replay", {"support": 0.1, "td_lambda": 0.0, "n_step": 1}),
    # Its usual rates need a longer run than this.
    Row("offline sac-lstm", "--offline sac recurrent", {"lr": 2e-3, "memory_pace": 1.0}),
    # Unless it keeps exploring, self-play circles between exploitable policies, and meets too few positions.
    Row("policies in games", "--opponent policy", {"entropy": 0.12, "entropy_start": 0.5}),
    # It still circles if a session moves the policy further than the entropy bonus pulls it back.
    Row("ppo in games", "--opponent ppo", {"kl_penalty": 4.0, "lr": 1e-3}),
    Row("q in games", "--opponent q", {"epsilon_end": 0.2}),
    # Both are about one agent's own reward and actions, and a mixer learns only from the team's.
    Row("mixer", _MIXER, {"reward_head": False, "gap_boost": 0.0}, is_binding=True),
)

# These follow from the values above and from the user's own.
DERIVED_ROWS = (
    Row("sequences", "recurrent", {}, "episodes", rule=derived.sequences),
    Row("rare exploration", "recurrent", {}, "episodes", rule=derived.rare_exploration),
    Row("session", "", {}, "episodes", rule=derived.session),
    Row("whole games", "--opponent !replay !episodes", {}, "episodes", rule=derived.whole_games),
    Row("burn-in", "", {}, "memory", rule=derived.burn_in),
    Row("schedules", "", {}, "default", rule=derived.schedules),
    Row("updates", "", {}, "default", rule=derived.updates),
)


def rows_of_memory(memory: str) -> list[Row]:
    """A memory brings its own, in its `needs`."""
    defaults = needs_of(memory).defaults.items()
    return [Row(f"{memory}: {traits}", f"memory={memory} {traits}", x, "memory") for traits, x in defaults]


def table(*memories: str) -> list[Row]:
    """The rows of plain values, with those of these memories."""
    of_memories = [row for memory in memories for row in rows_of_memory(memory)]
    return [
        *_OF_AGENTS,
        *(row._replace(source="observation") for row in _OF_OBSERVATIONS),
        *of_memories,
        *_OF_WAYS_TO_TRAIN,
    ]


def facts_of(given: Mapping[str, Any], observation_kind: str, has_goals: bool = False) -> frozenset[str]:
    """`given` are the settings that do not come from this table."""
    entry = entry_for(given["agent"], given.get("memory"))
    values = {**entry.own_defaults, **given, "agent": entry.shipped}
    names = {
        f"{name}={values.get(name, getattr(Config, name))}"
        for name in ("agent", "memory", "features", "team", "replay")
    }
    flags = {"--" + name.replace("_", "-") for name, value in values.items() if value}
    return (
        entry.traits
        | names
        | flags
        | {observation_kind, *["shipped"] * bool(entry.shipped), *["goals"] * has_goals}
    )


def rows_for(given: Mapping[str, Any], observation_kind: str, has_goals: bool = False) -> list[Row]:
    """The rows of plain values that apply."""
    own = entry_for(given["agent"], given.get("memory")).own_defaults
    facts = facts_of(given, observation_kind, has_goals)
    return [row for row in table(given.get("memory", own.get("memory", "none"))) if row.applies(facts)]
