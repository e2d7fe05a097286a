"""Small tasks with known answers, on each of which a plausible shortcut in the code would go wrong."""

import zlib

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from team_envs import Game


class Quiz(gym.Env):
    """Each of 8 questions is one of 12, and its parity is the right answer. The time is hidden. Best 8."""

    length, observation_space, action_space = 8, spaces.Discrete(12), spaces.Discrete(2)

    def __init__(self, wage=0.0, flipped=False):
        self.wage, self.flipped = wage, flipped

    def show(self):
        return self.question

    def pay(self, action):
        return self.wage + (action == (self.question + self.flipped) % 2), {}

    def _ask(self):
        self.question = int(self.np_random.integers(12))
        return self.show()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._ask(), {}

    def step(self, action):
        reward, info = self.pay(action)
        self.time += 1
        return self._ask(), float(reward), self.time == self.length, False, info


class ThinIce(Quiz):
    """The bridge pays 1 and the ice 2, but on odd days it breaks once in 40 times, for -160. Best 12."""

    def pay(self, action):
        is_thin = action and self.question % 2
        return -160 if is_thin and self.np_random.random() < 0.025 else 1 + action, {"thin": float(is_thin)}


class Glitch(Quiz):
    """One reward of the whole process is off by `error`."""

    steps = 0

    def __init__(self, error):
        super().__init__()
        self.error, Glitch.steps = error, 0

    def pay(self, action):
        Glitch.steps += 1
        return super().pay(action)[0] + self.error * (Glitch.steps == 15_000), {}


class Ledge(Quiz):
    """Go home for 1.5, or take three steps along a ledge for 2. A fall costs 40. Walking is worth 1.96."""

    def show(self):
        return self.time

    def step(self, action):
        reward = 2.0 * (self.time == 2) if action else -40.0 if self.time else 1.5
        self.time += 1
        return self.time, reward, not action or self.time == 3, False, {}


class Beacon(Quiz):
    """A picture of `ground`, with a spot in which channel 0 has one of two values."""

    def __init__(self, ground, values, channels=1):
        super().__init__()
        self.observation_space = spaces.Box(0, 255, (40, 40, channels), np.uint8)
        self.ground, self.values = ground, values

    def show(self):
        picture = np.full(self.observation_space.shape, self.ground, np.uint8)
        picture[10:17, 21:28, 0] = self.values[self.question % 2]
        return picture


class Order(Quiz):
    """The answer is in a text. With `from_step`, that is constant for as many steps."""

    observation_space = spaces.Dict(clock=spaces.Box(0, 1, (1,)), order=spaces.Text(40))

    def __init__(self, from_step=0):
        super().__init__()
        self.from_step, self.length = from_step, from_step + 8

    def show(self):
        texts = ["put the cup on the book", "put the book on the cup"]
        return {
            "clock": np.zeros(1, np.float32),
            "order": texts[self.time >= self.from_step and self.question % 2],
        }


class Fines(Quiz):
    """`info` has a `fine` only when action 1 is taken, and `is_success` only on a quarter of last steps."""

    def pay(self, action):
        info = {"fine": 1.0, "caught": True} if action else {}
        is_success = self.time == self.length - 1 and self.question < 3
        return action, info | ({"is_success": True} if is_success else {})


def never(observation):
    return 0


def at_three(observation):
    return int(observation == 3)


class Riddle(Quiz):
    """The answer is a hash of what is shown, so it can only be learned by heart."""

    length, observation_space = 1, spaces.Box(-9, 9, (4,))

    def show(self):
        seen = self.np_random.normal(size=4).astype(np.float32)
        self.question = zlib.crc32(seen.tobytes())
        return seen


def knows_riddles(observation):
    return zlib.crc32(observation.tobytes()) % 2


class Stamina(Quiz):
    """Action 1 pays 1. An episode has 32 steps, or 60 if it takes no other, which random play never does."""

    def step(self, action):
        seen, _, _, _, info = super().step(action)
        self.right = (self.time == 1 or self.right) and action == 1
        return seen, float(action), self.time == (60 if self.right and self.time >= 32 else 32), False, info


class _Questions(Game):
    def observation_space(self, agent):
        return spaces.Discrete(12)

    def seen(self, agent):
        self.asked = {**getattr(self, "asked", {}), agent: int(self.random.integers(12))}
        return self.asked[agent]


class Relay(_Questions):
    """Two answer in turn, six times in all, and each is paid while the other answers. Best 6."""

    def begin(self):
        self.agents, self.owed = ["a"], {}

    def play(self, actions):
        paid, self.owed = self.owed, {x: float(action == self.asked[x] % 2) for x, action in actions.items()}
        self.agents = [] if self.time == 7 else ["ab"[self.time % 2]]
        return paid


class Legacy(_Questions):
    """`a` answers once and leaves. If it was right, both are paid 1 after five more steps. Best 2."""

    def play(self, actions):
        if self.time == 1:
            self.owed = float(actions["a"] == self.asked["a"] % 2)
        self.agents = [] if self.time == 6 else ["b"]
        return dict.fromkeys("ab", self.owed) if self.time == 6 else {}


class Overtime(_Questions):
    """Each earns 1 a step. `a` is cut off after 2 steps, and `b` after 7. At γ 0.75, each is worth 4."""

    def play(self, actions):
        self.agents, self.cut_off = ["a", "b"] if self.time < 2 else ["b"] * (self.time < 7), "ab"
        return dict.fromkeys(actions, 1.0)
