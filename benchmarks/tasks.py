"""The tasks of the learning benchmark."""

from typing import NamedTuple


class Task(NamedTuple):
    agent: str
    env: str
    steps: int
    goal: float | None  # None for a baseline, or for a row that only has a reference.
    flags: str = ""
    stop: float | None = None  # A run ends early once an evaluation reaches this.
    seeds: int = 3

    def __str__(self) -> str:
        return f"{self.agent} {self.env} {self.steps} {self.flags}"

    def command(self, seed: int, shrink: float = 1) -> str:
        stop = "" if self.stop is None else f"--target-return {self.stop}"
        run = f"--agent {self.agent} --env {self.env} --steps {self.steps // shrink:.0f} --seed {seed}"
        return f"{run} {self.flags} {stop}"


ATTENTION = "--memory attention"
_WITH_FIGURES = (  # The families whose Medium and Hard tasks have published figures.
    "Autoencode CountRecall HigherLower MultiarmedBandit RepeatFirst RepeatPrevious PositionOnlyCartPole "
    "NoisyPositionOnlyCartPole"
)
_EASY_ONLY = "Battleship Concentration MineSweeper PositionOnlyPendulum NoisyPositionOnlyPendulum"


def _popgym(families: str, level: str) -> list[Task]:
    tasks = []
    for name in families.split():
        flags = ATTENTION + (" --wrapper benchmarks/envs.py:five_torques" if "Pendulum" in name else "")
        tasks.append(Task("drqn", f"popgym-{name}{level}-v0", 1_000_000, None, flags, stop=0.995, seeds=1))
    return tasks


MEMORY = [
    Task("drqn", "popgym-RepeatPreviousMedium-v0", 300_000, 0.98, ATTENTION, stop=0.995),
    Task("drqn", "popgym-RepeatPreviousHard-v0", 300_000, 0.98, ATTENTION, stop=0.995),
    Task("drqn", "popgym-AutoencodeEasy-v0", 1_000_000, 0.95, ATTENTION, stop=0.995),
    Task("drqn", "popgym-AutoencodeMedium-v0", 2_000_000, 0.7, ATTENTION, stop=0.75),
    Task("drqn", "tf/TMaze-v0", 5_000_000, 0.95, f'{ATTENTION} --env-kwargs {{"length":500}}', stop=0.995),
    Task("ppo-lstm", "popgym-RepeatPreviousMedium-v0", 1_500_000, 0.9, ATTENTION, stop=0.95),
    Task("drqn", "popgym-CountRecallEasy-v0", 500_000, 0.7, stop=0.95),
    Task("drqn", "MiniGrid-MemoryS9-v0", 2_000_000, 0.85, '--env-kwargs {"agent_view_size":3}', stop=0.95),
]
CONTINUOUS = [
    Task("sac", "Pendulum-v1", 20_000, -170),
    Task("sac", "LunarLanderContinuous-v3", 200_000, 200, stop=240),
    Task("sac-lstm", "benchmarks/envs.py:pendulum_without_velocity", 40_000, -200),
    Task("sac-lstm", "popgym-PositionOnlyPendulumEasy-v0", 150_000, 0.9, stop=0.92),
]
_CHEETAH, _HOPPER = "benchmarks/envs.py:cheetah_velocities", "benchmarks/envs.py:hopper_positions"
ROBOTS = [
    Task("sac-lstm", _CHEETAH, 750_000, 2073, "--final-episodes 32"),
    Task("sac-lstm", _CHEETAH, 375_000, None, "--final-episodes 32 --state state"),
    Task("sac-lstm", _HOPPER, 750_000, 2373, "--final-episodes 32"),
]
_ROBOTS = {"HalfCheetah": 7300, "Hopper": 2800, "Walker2d": 3300, "Ant": 2800}
_BLIND = "--wrapper benchmarks/envs.py:without_velocities"
MUJOCO = [
    *(Task("sac", f"{name}-v5", 100_000, goal, "--final-episodes 32") for name, goal in _ROBOTS.items()),
    *(
        Task("sac-lstm", f"{name}-v5", 300_000, round(0.7 * goal), f"--final-episodes 32 {_BLIND}")
        for name, goal in _ROBOTS.items()
    ),
]
_PONG = "PongNoFrameskip-v4"
ATARI = [
    Task("drqn", _PONG, 2_000_000, 12.1, "--flicker 0.5", stop=15, seeds=2),
    Task("dqn", _PONG, 1_000_000, None, "--flicker 0.5 --frame-stack 4", seeds=1),
    Task("drqn", _PONG, 1_000_000, 18, stop=20, seeds=1),
    *(Task("drqn", f"{game}NoFrameskip-v4", 500_000, None, seeds=1) for game in ("Boxing", "Breakout")),
]
_OWN, _CURIOUS = "benchmarks.pomdps:", "--curiosity 1"
INFORMATION = [
    Task("drqn", f"{_OWN}RockSample", 1_000_000, 48, _CURIOUS),
    Task("drqn", f"{_OWN}RockSample", 500_000, None, f"{_CURIOUS} --state state"),
    Task("drqn", f"{_OWN}DeepSea", 100_000, 0.98, f'{_CURIOUS} --env-kwargs {{"size":14}}', stop=0.98),
    Task("drqn", f"{_OWN}DeepSea", 500_000, 0.98, f'{_CURIOUS} --env-kwargs {{"size":25}}', stop=0.98),
    Task("drqn", f"{_OWN}HeavenHell", 1_000_000, 0.95, f"{_CURIOUS} --state state", stop=0.99),
    Task("drqn", "MiniGrid-MemoryS11-v0", 2_000_000, 0.85, _CURIOUS, stop=0.9, seeds=1),
    Task("ppo-lstm", f"{_OWN}RockSample", 2_000_000, 40, f"{_CURIOUS} --state state"),
    Task("ppo-lstm", f"{_OWN}RockSample", 2_000_000, None, _CURIOUS),
    Task("ppo-lstm", f"{_OWN}RockSample", 1_000_000, None, f"{_CURIOUS} --state state"),
    *(
        Task("drqn", f"{_OWN}Inventory", steps, None, f"--final-episodes 1000 {state}")
        for steps, state in ((500_000, ""), (250_000, "--state state"))
    ),
    *(
        Task("drqn", f"{_OWN}Heating", steps, None, f"--final-episodes 1000 {state}")
        for steps, state in ((200_000, ""), (100_000, "--state state"))
    ),
]
_SPEAKER, _SPREAD = "mpe2:simple_speaker_listener_v4", "mpe2:simple_spread_v4"
_SURE = "--eval-episodes 200 --final-episodes 1000"  # So that a lucky evaluation seldom ends a run.
TEAMS = [
    Task("drqn", "Foraging-2s-8x8-2p-2f-coop-v3", 1_000_000, 0.98, f"--team qmix {_SURE}", stop=0.995),
    Task("drqn", _SPEAKER, 1_000_000, -20, f"--team vdn {_SURE}", stop=-18),
    Task("ppo-lstm", _SPEAKER, 1_000_000, -20, f"--team central {_SURE}", stop=-18),
    *(
        Task("drqn", _SPREAD, 1_000_000, None, f"--team {team} --final-episodes 500", seeds=1)
        for team in ("independent", "vdn", "qmix")
    ),
    Task("ppo-lstm", _SPREAD, 1_000_000, None, "--team central --final-episodes 500", seeds=1),
]
_LIMIT = "--at-most stockout:mean=0.05 --final-episodes 1000"
LIMITS = [
    Task("drqn", f"{_OWN}Inventory", 1_000_000, 560, _LIMIT),
    Task("ppo-lstm", f"{_OWN}Inventory", 1_000_000, None, _LIMIT),
    Task("sac-lstm", "examples/greenhouse.py:Greenhouse", 40_000, None, "--at-most fuel:sum=3.2"),
]
# The broad suite has only drqn and ppo-lstm, on one worker. These cover the other agents and trainers.
_EVERY_AGENT = [
    Task("dqn", "CartPole-v1", 200_000, 475),
    Task("dqn", "CartPole-v1", 200_000, 475, "--replay prioritized --n-step 3"),
    Task("dqn", "CartPole-v1", 200_000, 475, "--precision mixed"),
    Task("dqn", "Acrobot-v1", 500_000, -85),
    Task("dqn", "MountainCar-v0", 500_000, -110),
    Task("dqn", "Taxi-v4", 500_000, 7),
    Task("dqn", "MinAtar/Breakout-v1", 3_000_000, 10),
    *(Task(agent, "LunarLander-v3", 1_000_000, 200) for agent in ("dqn", "ppo")),
    Task("ppo", "Pendulum-v1", 500_000, -200),
    *(Task(agent, "CartPole-v1", 500_000, 475) for agent in ("ppo", "reinforce", "a3c")),
    Task("a3c", "CartPole-v1", 500_000, 475, "--workers 2"),
    Task("a3c", "CartPole-v1", 500_000, 475, "--ray --workers 2"),
    Task("drqn", "popgym-RepeatFirstEasy-v0", 300_000, 0.95, "--ray --workers 2"),
    Task("a3c-lstm", "tf/CartPoleNoVelocity-v1", 1_000_000, 475),
    *(Task(agent, "tf/TMaze-v0", 2_000_000, 0.95) for agent in ("reinforce-lstm", "a3c-lstm")),
    Task("a3c-lstm", "tf/TMaze-v0", 5_000_000, 0.95, '--env-kwargs {"length":100} --preset long-memory'),
]
# These stop at the best possible return, where there is one.
_BEST = {0.95: 0.999, 475: 500}
OTHERS = [task._replace(stop=_BEST.get(task.goal or 0)) for task in _EVERY_AGENT]
TABLES = {
    "memory": MEMORY,
    "popgym": [
        *_popgym(_EASY_ONLY, "Easy"),
        *(task for level in ("Easy", "Medium", "Hard") for task in _popgym(_WITH_FIGURES, level)),
    ],
    "continuous": CONTINUOUS,
    "robots": ROBOTS,
    "mujoco": MUJOCO,
    "atari": ATARI,
    "information": INFORMATION,
    "teams": TEAMS,
    "limits": LIMITS,
    "others": OTHERS,
}
