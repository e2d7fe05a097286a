"""Every departure from an agent's paper: its name, where it is from, and the settings that turn it off."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ..specs import EnvSpec
from .schema import Config

OURS = "beliefrl"  # In place of a paper.
_ON_POLICY = "a3c a3c-lstm ppo ppo-lstm reinforce reinforce-lstm"
_SAC = "sac sac-lstm"


@dataclass(frozen=True)
class Part:
    """It is on where the first setting of `off` has an effect and another value, and `applies` holds.

    `in_papers_of` lists the agents whose own paper has it, and for which it is thus no departure.
    """

    name: str
    paper: str
    summary: str
    off: Mapping[str, Any]
    in_papers_of: str = ""
    applies: Callable[[Config, EnvSpec | None], object] = lambda config, spec: True

    def departs_from(self, agent: str) -> bool:
        return agent not in self.in_papers_of.split()


def _remembers(config: Config, spec: EnvSpec | None) -> bool:
    return config.memory != "none"


def _replays_a_memory(config: Config, spec: EnvSpec | None) -> bool:
    return config.memory != "none" and config.replay != "none"


def _has_amounts(config: Config, spec: EnvSpec | None) -> bool:
    """Whether some part of the observation is standardised."""
    if spec is None or not config.scale_observations:
        return config.scale_observations
    has_patches = config.features == "patches" or (
        config.features == "auto" and any(x.tiled for x in spec.parts)
    )
    return has_patches or any(part.kind != "category" and not part.brightest for part in spec.parts)


def _has_floats(config: Config, spec: EnvSpec | None) -> bool:
    return config.scale_observations and (spec is None or any(part.dtype == "float32" for part in spec.parts))


def _has_codes(config: Config, spec: EnvSpec | None) -> bool:
    is_coded = spec is not None and any(part.coded for part in spec.parts)
    return is_coded and config.scale_observations and ":" not in config.features


def _has_slots(config: Config, spec: EnvSpec | None) -> bool:
    return spec is None or spec.action.combinations in RECALLED_ACTIONS


RECALLED_ACTIONS = range(9, 1025)  # Fewer are easily learned one by one; more would cost too much.
_MEMORY_PAPERS = {
    "gru": ("Cho et al., 2014", "a GRU in place of the LSTM"),
    "mingru": ("Feng et al., 2024", "stacked minimal GRUs in place of the LSTM"),
    "attention": ("Vaswani et al., 2017", "causal attention above the LSTM"),
    "transformer": ("Vaswani et al., 2017", "causal attention in place of the LSTM"),
}


def _memory_part(name: str, paper: str, summary: str) -> Part:
    return Part(name, paper, summary, {"memory": "lstm"}, applies=lambda config, spec: config.memory == name)


_TEAM_PAPERS = {
    "vdn": ("Sunehag et al., 2018", "the team's value is the sum of the agents'"),
    "qmix": ("Rashid et al., 2018", "the team's value is a monotonic mix of the agents'"),
    "central": ("Yu et al., 2022", "critics see the whole team"),
}


def _team_part(name: str, paper: str, summary: str) -> Part:
    return Part(
        name, paper, summary, {"team": "independent"}, applies=lambda config, spec: config.team == name
    )


PARTS = (
    *(_memory_part(name, *about) for name, about in _MEMORY_PAPERS.items()),
    Part(
        "memory-skip",
        OURS,
        "the heads see the features too, normalised with the memory's output",
        {"memory_skip": False},
    ),
    Part(
        "chrono-init",
        "Tallec and Ollivier, 2018",
        "gates start out remembering for 2 to 100 steps",
        {"chrono_init": False},
    ),
    Part(
        "attention-leak", OURS, "the softmax's gradient reaches every visible step", {"attention_leak": 0.0}
    ),
    Part(
        "position-pace",
        OURS,
        "the tables of positions learn faster than other weights",
        {"position_pace": 1.0},
    ),
    Part(
        "action-slots",
        "after Vinyals et al., 2015",
        "a slot for each action holds what followed its latest use",
        {"recall_size": 0},
        applies=_has_slots,
    ),
    Part(
        "previous-action",
        "Wang et al., 2016",
        "the previous action is an input",
        {"previous_action": False},
        "sac-lstm",
    ),
    Part(
        "previous-reward",
        "Wang et al., 2016",
        "the previous reward is an input",
        {"previous_reward": False},
        "sac-lstm",
    ),
    Part(
        "start-flag",
        OURS,
        "the memory is told when an episode starts",
        {"start_flag": False},
        applies=_remembers,
    ),
    Part(
        "code-bits",
        OURS,
        "the low bits of small bytes are inputs too",
        {"code_bits": False},
        applies=_has_codes,
    ),
    Part(
        "observation-scaling",
        "Andrychowicz et al., 2021",
        "observations are standardised by running statistics",
        {"scale_observations": False},
        applies=_has_amounts,
    ),
    Part(
        "robust-inputs",
        OURS,
        "outlying readings stay out of those statistics",
        {"robust_inputs": False},
        applies=_has_floats,
    ),
    Part(
        "value-scaling",
        "after van Hasselt et al., 2016",
        "errors are measured in a unit that follows the targets",
        {"reward_norm": 1.0},
        applies=lambda config, spec: config.reward_norm is None,
    ),
    Part(
        "robust-rewards",
        OURS,
        "a reward far larger than all others is capped until it recurs",
        {"robust_scaling": False},
    ),
    Part(
        "reward-centring",
        "Naik et al., 2024",
        "a large constant in the rewards is taken out",
        {"centre_rewards": False},
        applies=lambda config, spec: not config.clip_rewards,
    ),
    Part(
        "squared-error",
        OURS,
        "values learn the mean, where the Huber loss would underrate rare large rewards",
        {"loss": "huber"},
    ),
    Part(
        "trace-cut",
        "Watkins, 1989",
        "late in a run, returns stop before actions that the agent would not take",
        {"cut_traces": False},
        applies=lambda config, spec: config.td_lambda and config.n_step != 1,
    ),
    Part(
        "value-rescaling",
        "Pohlen et al., 2018",
        "the network predicts about the square root of Q",
        {"value_rescaling": False},
    ),
    Part(
        "reward-clipping",
        "Mnih et al., 2015",
        "rewards are clipped to [-1, 1]",
        {"clip_rewards": False},
        "dqn drqn a3c a3c-lstm",
    ),
    Part("layer-norm", "Ba et al., 2016", "each dense layer is normalised", {"layer_norm": False}),
    Part("dropout", "Srivastava et al., 2014", "after each dense layer", {"dropout": 0.0}),
    Part(
        "reward-head",
        "after Jaderberg et al., 2017",
        "an output of its own predicts the immediate reward",
        {"reward_head": False},
    ),
    Part(
        "double",
        "van Hasselt et al., 2016",
        "the online network picks the action that the target scores",
        {"double": False},
    ),
    Part("dueling", "Wang et al., 2016", "Q is a value plus advantages", {"dueling": False}),
    Part(
        "gap-boost",
        "Bellemare et al., 2016",
        "advantage learning keeps close actions apart",
        {"gap_boost": 0.0},
    ),
    Part(
        "explore-rare",
        "after Tang et al., 2017",
        "epsilon is higher where the observation is rare",
        {"explore_rare": False},
    ),
    Part(
        "curiosity",
        "Tang et al., 2017; Henaff et al., 2023",
        "a fading bonus for observations that are new in the episode and rare in the run",
        {"curiosity": 0.0},
    ),
    Part(
        "privileged-state",
        "Baisero and Amato, 2022; Lambrechts et al., 2024",
        "the body predicts the simulator's state, and critics are shown it",
        {"state": ()},
    ),
    *(_team_part(name, *about) for name, about in _TEAM_PAPERS.items()),
    Part(
        "logged-support",
        "Fujimoto et al., 2019",
        "it takes only actions that a model of the logs finds likely",
        {"support": 0.0},
    ),
    Part("limits", "Stooke et al., 2020", "costs are charged at prices that feedback sets", {"at_most": ()}),
    Part(
        "multi-step",
        "Peng and Williams, 1996",
        "targets are n-step or Q(λ) returns",
        {"n_step": 1},
        _ON_POLICY,
        lambda config, spec: config.td_lambda,
    ),
    Part(
        "gae",
        "Schulman et al., 2016",
        "returns are λ-returns",
        {"td_lambda": 1.0},
        f"dqn drqn ppo ppo-lstm {_SAC}",
    ),
    Part(
        "soft-target",
        "Lillicrap et al., 2016",
        "the target network follows by small steps",
        {"target_tau": 1.0, "target_period": 1000},
        _SAC,
    ),
    Part(
        "prioritized-replay",
        "Schaul et al., 2016",
        "steps with large errors are replayed more often",
        {"replay": "uniform"},
        applies=lambda config, spec: config.replay == "prioritized",
    ),
    Part(
        "consecutive-steps",
        OURS,
        "without a memory too, replay draws runs of steps, which share the cost of encoding pictures",
        {"sequence_length": 1},
        applies=lambda config, spec: config.memory == "none" and config.replay != "none",
    ),
    Part(
        "stored-state",
        "Kapturowski et al., 2019",
        "a replayed sequence starts from the belief that acted",
        {"stored_state": False},
        applies=_replays_a_memory,
    ),
    Part(
        "burn-in",
        "Kapturowski et al., 2019",
        "steps before a sequence warm the belief up",
        {"burn_in": 0},
        applies=_replays_a_memory,
    ),
    Part(
        "aligned-sequences",
        OURS,
        "replayed sequences start where episodes do",
        {"align_sequences": False},
        "sac-lstm",
        _replays_a_memory,
    ),
    Part("overlap", OURS, "Python environments play on weights that are one update old", {"overlap": False}),
    Part(
        "standardised-advantages",
        "Engstrom et al., 2020",
        "by their deviation in recent minibatches",
        {"standardise_advantages": False},
    ),
    Part(
        "kl-penalty",
        "Schulman et al., 2017",
        "beside the clip, so that the policy moves in proportion to its advantages",
        {"kl_penalty": 0.0},
    ),
    Part(
        "entropy-bonus",
        "Williams and Peng, 1991",
        "the policy earns a bonus for its entropy",
        {"entropy": 0.0},
        "a3c a3c-lstm ppo ppo-lstm",
    ),
    Part(
        "action-emphasis", OURS, "actions are scaled up as inputs of the critics", {"action_emphasis": False}
    ),
    Part(
        "less-pessimism",
        "Moskovitz et al., 2021; Nauman et al., 2024",
        "values lie above the lower of the twin critics",
        {"pessimism": 1.0},
    ),
    Part(
        "slow-memory",
        "Luo et al., 2024",
        "the memory learns at a rate of its own, since its changes add up over a sequence",
        {"memory_pace": 1.0},
        applies=lambda config, spec: _remembers(config, spec) and config.memory_lr is None,
    ),
    Part(
        "rate-decay",
        "Mnih et al., 2016",
        "learning rates fall in a line",
        {"lr_end": 1.0},
        "a3c a3c-lstm ppo ppo-lstm",
    ),
)


def parts_on(
    config: Config, spec: EnvSpec | None, agent: str, in_effect: Callable[[str], bool]
) -> list[Part]:
    """`agent` is the shipped one whose paper counts."""

    def is_on(part: Part) -> bool:
        name, off = next(iter(part.off.items()))
        return in_effect(name) and getattr(config, name) != off and bool(part.applies(config, spec))

    return [part for part in PARTS if part.departs_from(agent) and is_on(part)]
