"""The runs whose programs are compiled, as flags of `train`."""

from beliefrl.settings.registry import AGENTS, MEMORIES
from beliefrl.settings.schema import ENCODERS

_POLE = "--env tf/CartPole-v1"
_TEAM = "--env mpe2:simple_spread_v4"
# The size of replay changes no launch, and pictures would fill gigabytes.
_PICTURES = "--agent drqn --env examples/catch.py:Catch --replay-size 4096"
_GRIDS = "--agent drqn --env MinAtar/Breakout-v1 --replay-size 8192"

CASES = {
    **{
        name: f"--agent {name} {'--env tf/Pendulum-v1' if 'sac' in entry.traits else _POLE}"
        for name, entry in AGENTS.items()
    },
    **{f"drqn-{name}": f"--agent drqn {_POLE} --memory {name}" for name in MEMORIES if name != "lstm"},
    "drqn-prioritized": f"--agent drqn {_POLE} --replay prioritized --align-sequences",
    **{
        f"features-{name}": f"{_GRIDS if name in ('mlp', 'grid') else _PICTURES} --features {name}"
        for name in ENCODERS
        if name != "auto"
    },
    "drqn-graph": "--agent drqn --env examples/relay.py:Relay --choose-from --replay-size 8192",
    "team-qmix": f"--agent drqn {_TEAM} --team qmix --replay-size 16384",
    "team-central": f"--agent ppo-lstm {_TEAM} --team central",
    **{f"{name}-mixed": f"--agent {name} {_POLE} --precision mixed" for name in ("drqn", "ppo-lstm")},
    **{f"{name}-gpu": f"--agent {name} {_POLE} --preset gpu" for name in ("drqn", "ppo-lstm")},
}
SAMPLE = ("drqn", "drqn-mingru", "ppo-lstm")
