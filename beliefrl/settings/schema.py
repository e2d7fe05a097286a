"""Every setting of a run. The flags, their help, the config file's keys and the reference come from here."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..specs import MOST_ITEMS
from .parts import OURS, Part, choice, has_amounts, has_codes, has_floats, has_slots, is_countable, remembers
from .registry import MEMORIES

ENCODERS = ("auto", "mlp", "grid", "patches", "small", "nature", "two-conv", "pooled")
PREPROCESSING = ("max_episode_steps", "wrapper", "resize", "grayscale", "flicker", "trial_episodes")
OF_CONTROLLERS = (*PREPROCESSING, "observation_kind", "choose_from")  # What they may be given without a run.
CODE_SETTINGS = ("agent", "memory", "features")  # They may name the user's code, which a policy then needs.


def _setting(
    default: Any,
    help: str,
    *,
    needs: str = "",
    only: str = "",
    parts: Sequence[Part] = (),
    adds: str = "",
    choices: tuple[str, ...] = (),
    low: float | None = None,
    high: float | None = None,
    above: float | None = None,
) -> Any:
    """One field.

    Args:
        needs: traits of an agent, of which one must hold for the setting to apply.
        only: the conditions of `effects.py` that must all hold too.
        parts: the departures from agents' papers that it turns on, for `describe` and `--preset textbook`.
        adds: `file:Class` in `agents/parts/`, whose `from_config` gives the part that does the work.
    """
    limits = {"choices": choices, "low": low, "high": high, "above": above}
    about = {
        "help": help,
        "needs": frozenset(needs.split()),
        "only": only.split(),
        "parts": parts,
        "adds": adds,
    }
    if isinstance(default, dict):
        return field(default_factory=dict, metadata=about | limits)
    return field(default=default, metadata=about | limits)


def _count(default: Any, help: str, low: int = 1, high: float = 1e15, needs: str = "", **about: Any) -> Any:
    return _setting(default, help, low=low, high=high, needs=needs, **about)


def _fraction(default: Any, help: str, needs: str = "", **about: Any) -> Any:
    return _setting(default, help, low=0, high=1, needs=needs, **about)


def _rate(network: str, needs: str = "", default: str = "--lr") -> Any:
    return _setting(None, f"learning rate of the {network} network (default: {default})", low=0, needs=needs)


@dataclass(frozen=True)
class RunSettings:
    """Run"""

    agent: str = _setting("drqn", "one of the agents that `list` shows, or your own as module:name")
    agent_kwargs: dict[str, Any] = _setting({}, "keywords for the agent's class, as a JSON object")
    env: str = _setting("", "a Gymnasium id, module:Id-v0, module:name, path/to/file.py:name or tf/...")
    steps: int = _count(500_000, "environment steps to train for")
    schedule_steps: int | None = _count(None, "steps over which schedules run (default: --steps)")
    seed: int = _count(0, "seed of everything random", low=0, high=2**32 - 1)
    preset: str | None = _setting(None, "textbook, or another named group of settings; see `list`")
    init: str | None = _setting(None, "a run whose best weights and scaling to start from")
    demos: str | None = _setting(
        None, "logs to learn from first: CSV or Parquet tables, recorded trajectories, or a Minari dataset"
    )
    columns: tuple[str, ...] = _setting(
        (), "the columns of such a table, as ROLE=NAME[,NAME...]", only="logged"
    )
    offline: bool = _setting(False, "learn from --demos alone; --steps counts the logged steps trained on")
    support: float = _fraction(
        0.0,
        "take only actions at least this likely in the logs, relative to the likeliest (0.1 with --offline)",
        "q sac",
        parts=[
            Part(
                "logged-support",
                "Fujimoto et al., 2019",
                0.0,
                "it takes only actions that a model of the logs finds likely",
                is_in_textbook=True,
            )
        ],
        adds="logged_support:LoggedSupport",
    )
    demo_updates: int = _count(
        2000, "minibatches of demonstrations before the first step", low=0, only="online logged"
    )
    device: str = _setting("auto", "where networks, replay and update sit", choices=("auto", "cpu", "gpu"))
    precision: str = _setting("float32", "mixed computes in float16", choices=("float32", "mixed"))
    workers: int = _count(
        1,
        "A3C's threads, or Ray actors; each has its own pool",
        high=1024,
        needs="a3c replay",
        only="online parallel",
    )
    ray: str | None = _setting(
        None, "run the workers on Ray: here, or at a cluster's address", needs="a3c replay", only="online"
    )
    target_return: float | None = _setting(None, "stop once an evaluation reaches this return", only="online")
    eval_every: int | None = _count(None, "steps between evaluations; 0 for none (default: 1/20 run)", low=0)
    eval_episodes: int = _count(32, "episodes of each periodic evaluation", high=1e6, only="online")
    final_episodes: int = _count(100, "fresh episodes that score the saved agent", high=1e6)
    eval_share: float | None = _setting(
        None,
        "evaluation steps allowed for each training step (default: 0.2, or"
        " no limit with --target-return, or with another --eval-every or --eval-episodes)",
        above=0,
        only="online",
    )
    eval_max_steps: int | None = _count(
        None, "where evaluation cuts off an episode (default: the time limit, or 5000)"
    )
    info: tuple[str, ...] = _setting(
        (), "numbers from info to log, each as KEY[:last|sum|mean|max] over an episode"
    )
    at_most: tuple[str, ...] = _setting(
        (),
        "limits on the means of such numbers over episodes, each as KEY[:last|sum|mean|max]=X",
        parts=[
            Part(
                "limits",
                "Stooke et al., 2020",
                (),
                "costs are charged at prices that feedback sets",
                is_in_textbook=True,
            )
        ],
        adds="priced_limits:PricedLimits",
    )
    checkpoint_every: int | None = _count(
        None, "steps between checkpoints; 0 for none (default: 1/10 run)", low=0
    )


@dataclass(frozen=True)
class EnvSettings:
    """Environment"""

    env_kwargs: dict[str, Any] = _setting({}, "keywords for the environment, as a JSON object")
    eval_env_kwargs: dict[str, Any] = _setting({}, "keywords that differ in evaluations, as a JSON object")
    n_envs: int = _count(16, "environments in a pool", high=65_536)
    t_max: int = _count(32, "steps of each environment in a session", high=65_536)
    max_episode_steps: int | None = _count(None, "cut episodes off, as a time limit")
    wrapper: tuple[str, ...] = _setting((), "wrappers as module:name, innermost first")
    resize: tuple[int, ...] = _count((), "resize pictures to HEIGHT [WIDTH]", high=4096)
    grayscale: bool = _setting(False, "turn colour pictures grey")
    observation_kind: tuple[str, ...] = _setting(
        (), "what to take the observation or a part for, as [KEY=]vector|grid|image|text|set"
    )
    choose_from: str | None = _setting(None, "the action is the index of an item of the set or graph [KEY]")
    max_items: int | None = _count(
        None,
        "room for a set's items, or a graph's nodes (default: the actions with --choose-from, or ample)",
        high=MOST_ITEMS,
    )
    trial_episodes: int | None = _count(
        None, "the memory lasts for this many episodes of one task, whose returns add up", low=2, high=100_000
    )
    channels: str | None = _setting(
        None, "where pictures have their channels (default: a guess)", choices=("first", "last")
    )
    flicker: float = _fraction(0.0, "probability that an observation is blanked")
    state: tuple[str, ...] = _setting(
        (),
        "keys of info, or of a Dict observation, whose numbers only training may use",
        only="online",
        parts=[
            Part(
                "privileged-state",
                "Baisero and Amato, 2022; Lambrechts et al., 2024",
                (),
                "the body predicts the simulator's state, and critics are shown it",
            )
        ],
        adds="privileged_state:PrivilegedState",
    )
    team: str = _setting(
        "independent",
        "how several agents learn: each alone, through one value of the team, or with a central critic",
        choices=("independent", "vdn", "qmix", "central"),
        parts=[
            choice(
                "team",
                "vdn",
                "Sunehag et al., 2018",
                "the team's value is the sum of the agents'",
                "independent",
            ),
            choice(
                "team",
                "qmix",
                "Rashid et al., 2018",
                "the team's value is a monotonic mix of the agents'",
                "independent",
            ),
            choice("team", "central", "Yu et al., 2022", "critics see the whole team", "independent"),
        ],
        adds="teams:TeamPart",
    )
    opponent: tuple[str, ...] = _setting(
        (), "who a game's evaluations are against: random (the default), runs or controllers", only="online"
    )
    train_against: str = _setting(
        "self", "who takes a game's other seats in training", choices=("self", "opponents"), only="online"
    )
    subprocesses: bool = _setting(False, "step each environment in a process of its own")
    restarts: int = _count(0, "how often, in all, an environment that raises or dies is made anew", low=0)


@dataclass(frozen=True)
class NetworkSettings:
    """Networks"""

    features: str = _setting("auto", f"{', '.join(ENCODERS)}, or module:function")
    hidden: tuple[int, ...] = _count((64, 64), "sizes of the feature network's dense layers", high=16_384)
    head_hidden: tuple[int, ...] = _count((), "sizes of each head's own dense layers", high=16_384)
    memory: str = _setting(
        "none",
        f"{', '.join(MEMORIES)}, none, or your own as module:name",
        needs="recurrent",
        parts=[
            choice("memory", "gru", "Cho et al., 2014", "a GRU in place of the LSTM", "lstm"),
            choice(
                "memory", "mingru", "Feng et al., 2024", "stacked minimal GRUs in place of the LSTM", "lstm"
            ),
            choice("memory", "attention", "Vaswani et al., 2017", "causal attention above the LSTM", "lstm"),
            choice(
                "memory",
                "transformer",
                "Vaswani et al., 2017",
                "causal attention in place of the LSTM",
                "lstm",
            ),
        ],
    )
    memory_kwargs: dict[str, Any] = _setting(
        {}, "keywords for the memory's class, as JSON", needs="recurrent"
    )
    memory_size: int = _count(64, "units of the belief network", high=8192, needs="recurrent")
    memory_span: int | None = _count(
        None,
        "steps that attention looks back (default: the episode, up to 512; 64 on pictures)",
        high=8192,
        needs="recurrent",
    )
    memory_heads: int = _count(4, "attention heads", high=256, needs="recurrent")
    memory_layers: int = _count(1, "attention blocks, or layers of mingru", high=32, needs="recurrent")
    memory_skip: bool = _setting(
        True,
        "join the features to the memory's output, and normalise both",
        needs="recurrent",
        parts=[
            Part(
                "memory-skip",
                OURS,
                False,
                "the heads see the features too, normalised with the memory's output",
            )
        ],
    )
    chrono_init: bool = _setting(
        True,
        "start with gates that remember for 2 to 100 steps",
        needs="recurrent",
        parts=[Part("chrono-init", "Tallec and Ollivier, 2018", False)],
    )
    attention_leak: float = _fraction(
        0.3,
        "share of an even softmax's gradient added to attention's",
        "recurrent",
        parts=[Part("attention-leak", OURS, 0.0, "the softmax's gradient reaches every visible step")],
    )
    position_pace: float = _setting(
        10.0,
        "how much faster attention's tables of positions learn",
        above=0,
        needs="recurrent",
        parts=[Part("position-pace", OURS, 1.0, "the tables of positions learn faster than other weights")],
    )
    recall_size: int = _count(
        0,
        "with attention and 9 to 1,024 actions: numbers kept on each action's latest use",
        0,
        64,
        "q",
        parts=[
            Part(
                "action-slots",
                "after Vinyals et al., 2015",
                0,
                "a slot for each action holds what followed its latest use",
                applies=has_slots,
            )
        ],
    )
    reward_head: bool = _setting(
        False,
        "predict the immediate reward with a head of its own",
        needs="q policy",
        parts=[Part("reward-head", "after Jaderberg et al., 2017", False)],
    )
    previous_action: bool = _setting(
        False,
        "give the agent its previous action",
        parts=[Part("previous-action", "Wang et al., 2016", False, in_papers_of="sac-lstm")],
    )
    previous_reward: bool = _setting(
        False,
        "give the agent its previous reward",
        parts=[Part("previous-reward", "Wang et al., 2016", False, in_papers_of="sac-lstm")],
    )
    start_flag: bool = _setting(
        True,
        "tell the memory when an episode starts",
        needs="recurrent",
        parts=[Part("start-flag", OURS, False, applies=remembers)],
    )
    code_bits: bool = _setting(
        True,
        "also give the agent the low bits of bytes that may be codes",
        parts=[Part("code-bits", OURS, False, applies=has_codes)],
    )
    frame_stack: int = _count(1, "show the agent this many of its latest observations", high=64)
    scale_observations: bool = _setting(
        True,
        "standardise observations by running statistics",
        parts=[Part("observation-scaling", "Andrychowicz et al., 2021", False, applies=has_amounts)],
    )
    robust_inputs: bool = _setting(
        True,
        "keep outlying readings out of the statistics of observations",
        parts=[Part("robust-inputs", OURS, False, applies=has_floats)],
    )
    sparse_inputs: bool = _setting(
        False,
        "with --robust-inputs: scale a reading that is mostly zero by the size of its other values",
        parts=[
            Part(
                "sparse-inputs",
                OURS,
                False,
                "readings that are mostly zero are not magnified",
                applies=lambda config, spec: config.robust_inputs and has_floats(config, spec),
            )
        ],
    )
    relative_goals: bool = _setting(
        False,
        "scale the achieved and the desired goal alike, and also give the networks their difference",
        parts=[
            Part(
                "relative-goals",
                OURS,
                False,
                "both goals have one scale, and their difference is an input",
                applies=lambda config, spec: bool(spec and spec.goal_places),
            )
        ],
    )
    action_emphasis: bool = _setting(
        True,
        "scale up the actions that the critics are given",
        needs="sac",
        parts=[Part("action-emphasis", OURS, False)],
    )
    activation: str = _setting("relu", "of hidden layers", choices=("relu", "tanh", "elu", "gelu", "swish"))
    initializer: str = _setting("glorot", "of hidden layers", choices=("glorot", "he", "lecun", "orthogonal"))
    layer_norm: bool = _setting(
        False, "normalise each dense hidden layer", parts=[Part("layer-norm", "Ba et al., 2016", False)]
    )
    dropout: float = _setting(
        0.0,
        "dropout after each dense hidden layer",
        low=0,
        high=0.99,
        parts=[Part("dropout", "Srivastava et al., 2014", 0.0)],
    )


@dataclass(frozen=True)
class UpdateSettings:
    """Update"""

    gamma: float = _fraction(0.99, "discount factor")
    td_lambda: float = _fraction(
        1.0,
        "lambda of Q(lambda) or GAE; 1 if only --n-step is set",
        "value",
        parts=[
            Part(
                "gae",
                "Schulman et al., 2016",
                1.0,
                "returns are λ-returns",
                in_papers_of="dqn drqn ppo ppo-lstm sac sac-lstm",
            )
        ],
    )
    n_step: int | None = _count(
        None,
        "steps after which returns bootstrap",
        high=1024,
        needs="value",
        parts=[
            Part(
                "multi-step",
                "Peng and Williams, 1996",
                1,
                "targets are n-step or Q(λ) returns",
                in_papers_of="a3c a3c-lstm ppo ppo-lstm reinforce reinforce-lstm",
                applies=lambda config, spec: config.td_lambda,
            )
        ],
    )
    reward_norm: float | None = _setting(
        None,
        "fixed multiplier on rewards (default: automatic)",
        above=0,
        parts=[
            Part(
                "value-scaling",
                "after van Hasselt et al., 2016",
                1.0,
                "errors are measured in a unit that follows the targets",
                applies=lambda config, spec: config.reward_norm is None,
            )
        ],
    )
    robust_scaling: bool = _setting(
        True,
        "cap a reward far larger than all others, until it has come three times",
        parts=[Part("robust-rewards", OURS, False)],
    )
    centre_rewards: bool = _setting(
        True,
        "take a constant out of the rewards, where no action changes its worth",
        parts=[
            Part(
                "reward-centring",
                "Naik et al., 2024",
                False,
                applies=lambda config, spec: not config.clip_rewards,
            )
        ],
    )
    cut_traces: bool = _setting(
        False,
        "late in a run, stop returns before actions that the agent would not take",
        needs="q sac",
        parts=[
            Part(
                "trace-cut",
                "Watkins, 1989",
                False,
                applies=lambda config, spec: config.td_lambda and config.n_step != 1,
            )
        ],
        adds="trace_cut:TraceCut",
    )
    clip_rewards: bool = _setting(
        False,
        "train on rewards clipped to [-1, 1]",
        parts=[Part("reward-clipping", "Mnih et al., 2015", False, in_papers_of="dqn drqn a3c a3c-lstm")],
    )
    curiosity: float = _setting(
        0.0,
        "weight of a bonus for what is new; 1 suits most tasks",
        low=0,
        only="online",
        parts=[
            Part(
                "curiosity",
                "Tang et al., 2017; Henaff et al., 2023",
                0.0,
                "a fading bonus for observations that are new in the episode and rare in the run",
            )
        ],
        adds="curiosity:Curiosity",
    )
    batch_size: int | None = _count(None, "steps in a minibatch", high=2**24, needs="minibatch")
    sequence_length: int | None = _count(
        None,
        "consecutive steps trained on together, which gradients flow back through (default: all)",
        high=65_536,
        needs="recurrent replay",
        parts=[
            Part(
                "consecutive-steps",
                OURS,
                1,
                "without a memory too, replay draws runs of steps, which share the cost of encoding pictures",
                applies=lambda config, spec: config.memory == "none" and config.replay != "none",
                is_in_textbook=True,
            )
        ],
    )
    updates_per_session: int | None = _count(
        None,
        "minibatches a session (default: from --replay-ratio or --epochs)",
        high=2**20,
        needs="minibatch",
        only="online",
    )
    optimizer: str = _setting("adam", "of every training op", choices=("adam", "rmsprop"))
    momentum: float | None = _setting(None, "(default: 0.9 for Adam, 0 for RMSProp)", low=0, high=0.9999)
    lr: float = _setting(1e-3, "learning rate of every training op", low=0)
    feature_lr: float | None = _rate("feature")
    memory_lr: float | None = _rate("belief", "recurrent", "--memory-pace times --lr")
    memory_pace: float = _setting(
        1.0,
        "the belief network's share of --lr",
        low=0,
        needs="recurrent",
        parts=[
            Part(
                "slow-memory",
                "Luo et al., 2024",
                1.0,
                "the memory learns at a rate of its own, since its changes add up over a sequence",
                applies=lambda config, spec: config.memory != "none" and config.memory_lr is None,
            )
        ],
    )
    value_lr: float | None = _rate("value", "policy")
    qvalue_lr: float | None = _rate("Q-value", "q sac")
    policy_lr: float | None = _rate("policy", "policy sac", "--policy-pace times --lr")
    policy_pace: float = _setting(
        1.0,
        "the policy network's share of --lr",
        low=0,
        needs="policy sac",
        parts=[
            Part(
                "slow-policy",
                "after Fujimoto et al., 2018",
                1.0,
                "the policy learns more slowly than its critics, so that it exploits fewer of their errors",
                applies=lambda config, spec: config.policy_lr is None,
            )
        ],
    )
    lr_end: float = _fraction(
        0.05,
        "fraction of the learning rates left when the schedule ends",
        parts=[
            Part(
                "rate-decay",
                "Mnih et al., 2016",
                1.0,
                "learning rates fall over the run",
                in_papers_of="a3c a3c-lstm ppo ppo-lstm",
                applies=lambda config, spec: config.lr_schedule != "constant",
            )
        ],
    )
    lr_schedule: str = _setting(
        "linear", "how the learning rates fall to --lr-end", choices=("linear", "cosine", "constant")
    )
    lr_warmup: int = _count(0, "steps over which the learning rates first rise from zero", low=0)
    weight_decay: float = _setting(
        0.0,
        "each update shrinks the hidden layers' weights by this times the learning rate",
        low=0,
        high=10,
        parts=[Part("weight-decay", "Loshchilov and Hutter, 2019", 0.0)],
    )
    max_grad_norm: float = _setting(10.0, "limit on each network's gradient norm", above=0)


@dataclass(frozen=True)
class ReplaySettings:
    """Replay and target networks"""

    replay: str = _setting(
        "uniform",
        "none learns from the latest session",
        choices=("none", "uniform", "prioritized"),
        needs="replay",
        only="online",
        parts=[
            Part(
                "prioritized-replay",
                "Schaul et al., 2016",
                "uniform",
                "steps with large errors are replayed more often",
                applies=lambda config, spec: config.replay == "prioritized",
            )
        ],
    )
    replay_size: int = _count(100_000, "steps that replay holds", needs="replay", only="online replayed")
    replay_ratio: float = _setting(
        8.0, "steps trained on for each step taken", above=0, high=1e4, needs="replay", only="online paced"
    )
    learning_starts: int = _count(
        1000, "steps taken before the first update from replay", low=0, needs="replay", only="online replayed"
    )
    burn_in: int | None = _count(
        None,
        "replayed steps that only warm the belief up (default: 0, or attention's span in long episodes)",
        0,
        65_536,
        "burn-in",
        only="online replayed",
        parts=[
            Part(
                "burn-in",
                "Kapturowski et al., 2019",
                0,
                "steps before a sequence warm the belief up",
                applies=remembers,
            )
        ],
    )
    overlap: bool = _setting(
        False,
        "step Python environments while the last update runs",
        needs="replay",
        only="online replayed local",
        parts=[Part("overlap", OURS, False, "Python environments play on weights that are one update old")],
    )
    align_sequences: bool = _setting(
        False,
        "start replayed sequences where episodes start",
        needs="burn-in",
        only="online replayed",
        parts=[Part("aligned-sequences", OURS, False, in_papers_of="sac-lstm", applies=remembers)],
    )
    stored_state: bool = _setting(
        True,
        "start replayed sequences from the belief that acted, and not from zeros",
        needs="burn-in",
        only="online replayed",
        parts=[Part("stored-state", "Kapturowski et al., 2019", False, applies=remembers)],
    )
    hindsight: float = _setting(
        0.0,
        "share of replayed steps whose goal is one reached later (0.8 where the environment has goals)",
        low=0,
        high=0.95,
        needs="replay",
        only="online replayed local",
        parts=[
            Part(
                "hindsight",
                "Andrychowicz et al., 2017",
                0.0,
                "episodes are also replayed as if what they reached had been their goal",
            )
        ],
    )
    priority_alpha: float = _fraction(0.6, "exponent of priorities", "replay", only="online prioritized")
    priority_beta: float = _fraction(
        0.4, "exponent of importance weights, annealed from here to 1", "replay", only="online prioritized"
    )
    target_period: int = _count(
        0, "steps between target updates; 0 for every minibatch", low=0, needs="replay"
    )
    target_tau: float = _setting(
        0.02,
        "size of a target update; 1 if only --target-period is set",
        above=0,
        high=1,
        needs="replay",
        parts=[
            Part(
                "soft-target",
                "Lillicrap et al., 2016",
                1.0,
                "the target network follows by small steps",
                in_papers_of="sac sac-lstm",
                also_off={"target_period": 1000},
            )
        ],
    )


@dataclass(frozen=True)
class QSettings:
    """Q-learning"""

    double: bool = _setting(
        True,
        "the online network picks the action that the target scores",
        needs="q",
        parts=[Part("double", "van Hasselt et al., 2016", False)],
    )
    dueling: bool = _setting(
        True,
        "split Q into a value and mean-centred advantages",
        needs="q",
        parts=[Part("dueling", "Wang et al., 2016", False)],
    )
    loss: str = _setting(
        "mse",
        "on TD errors; huber underrates rare large rewards",
        choices=("mse", "huber"),
        needs="q",
        parts=[
            Part(
                "squared-error",
                OURS,
                "huber",
                "values learn the mean, where the Huber loss would underrate rare large rewards",
            )
        ],
    )
    value_rescaling: bool = _setting(
        False,
        "learn about the square root of Q, as R2D2 does",
        needs="q",
        parts=[Part("value-rescaling", "Pohlen et al., 2018", False)],
    )
    gap_boost: float = _setting(
        0.0,
        "alpha of advantage learning, which keeps close actions apart",
        low=0,
        high=0.99,
        needs="q",
        parts=[
            Part("gap-boost", "Bellemare et al., 2016", 0.0, "advantage learning keeps close actions apart")
        ],
    )
    optimism: float = _setting(
        0.0,
        "what an action is hoped to earn where it is untried, in usual rewards; for vectors and categories",
        low=0,
        needs="q",
        only="online",
        parts=[
            Part(
                "optimism",
                "after Strehl and Littman, 2008",
                0.0,
                "training prefers actions that have seldom been tried, and those that lead to them",
                applies=is_countable,
            )
        ],
        adds="optimism:Optimism",
    )
    explore_rare: bool = _setting(
        False,
        "raise epsilon where the observation is rare",
        needs="q",
        only="online",
        parts=[Part("explore-rare", "after Tang et al., 2017", False)],
    )
    epsilon_start: float = _fraction(1.0, "probability of a random action at first", "q", only="online")
    epsilon_end: float = _fraction(0.02, "probability of a random action at last", "q", only="online")
    epsilon_steps: int | None = _count(
        None,
        "steps over which epsilon falls (default: 1/10 run, but at most 5,000; on images, 50,000)",
        needs="q",
        only="online",
    )


@dataclass(frozen=True)
class PolicySettings:
    """Policy gradients"""

    entropy: float = _setting(
        0.01,
        "weight of the entropy bonus",
        low=0,
        needs="policy",
        parts=[
            Part(
                "entropy-bonus",
                "Williams and Peng, 1991",
                0.0,
                "the policy earns a bonus for its entropy",
                in_papers_of="a3c a3c-lstm ppo ppo-lstm",
            )
        ],
    )
    entropy_start: float = _setting(
        0.0,
        "a higher weight at first, which falls to --entropy over the run",
        low=0,
        needs="policy",
        parts=[Part("annealed-entropy", "Sokota et al., 2023", 0.0)],
    )
    value_weight: float = _setting(0.5, "weight of the value loss", low=0, needs="policy")
    baseline: bool = _setting(True, "subtract a learned value from returns", needs="episodes")
    episode_cap: int = _count(2000, "where training cuts off an episode", high=100_000, needs="episodes")
    epochs: int = _count(1, "passes over each session", high=1000, needs="ppo", only="online paced")
    clip_range: float = _setting(0.2, "how far a probability ratio may move from 1", above=0, needs="ppo")
    kl_penalty: float = _setting(
        1.0,
        "weight of the divergence from the policy that acted",
        low=0,
        needs="ppo",
        parts=[
            Part(
                "kl-penalty",
                "Schulman et al., 2017",
                0.0,
                "beside the clip, so that the policy moves in proportion to its advantages",
            )
        ],
    )
    standardise_advantages: bool = _setting(
        True,
        "divide advantages by their deviation in recent minibatches",
        needs="ppo",
        parts=[Part("standardised-advantages", "Engstrom et al., 2020", False)],
    )


@dataclass(frozen=True)
class SoftSettings:
    """Soft actor-critic"""

    target_entropy: float = _setting(
        -1.0, "for each dimension of the action, with its bounds at ±1", high=0.69, needs="sac"
    )
    temperature: float = _setting(
        0.1, "the price of entropy at the start, in typical rewards", above=0, needs="sac"
    )
    pessimism: float = _fraction(
        1.0,
        "1 trusts the lower of the twin critics, and 0 their mean",
        "sac",
        parts=[
            Part(
                "less-pessimism",
                "Moskovitz et al., 2021; Nauman et al., 2024",
                1.0,
                "values lie above the lower of the twin critics",
            )
        ],
    )


GROUPS = (
    RunSettings,
    EnvSettings,
    NetworkSettings,
    UpdateSettings,
    ReplaySettings,
    QSettings,
    PolicySettings,
    SoftSettings,
)


@dataclass(frozen=True)
class Config(
    SoftSettings,
    PolicySettings,
    QSettings,
    ReplaySettings,
    UpdateSettings,
    NetworkSettings,
    EnvSettings,
    RunSettings,
):
    """All the settings. `settings.resolve` makes one."""

    def as_evaluated(self) -> "Config":
        """With the keywords that evaluations give the environment."""
        return replace(self, env_kwargs=self.env_kwargs | self.eval_env_kwargs, eval_env_kwargs={})
