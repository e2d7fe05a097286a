"""Poker with three cards (Kuhn, 1950). The best policy has to bluff at random, and to remember its card.

python run.py --agent ppo-lstm --env examples/kuhn.py:Kuhn --out runs/poker
"""

from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

PLAYERS, CARDS = ("first", "second"), range(3)
# How a hand can end, where 1 is a bet or a call: the first player's gain, or else the stake of the showdown.
FOLDS, SHOWDOWNS = {(1, 0): 1, (0, 1, 0): -1}, {(0, 0): 1, (1, 1): 2, (0, 1, 1): 2}


def gain(cards: Any, bets: Any) -> int | None:
    """Of the first player; None while the hand goes on."""
    return SHOWDOWNS[bets] * (1 if cards[0] > cards[1] else -1) if bets in SHOWDOWNS else FOLDS.get(bets)


def view(card: int, bets: tuple[int, ...]) -> np.ndarray:
    """The card shows only on a player's first turn. The rest is the last move, if there was one."""
    seen = np.zeros(6, np.float32)
    seen[card], seen[3 + (bets[-1] if bets else 2)] = len(bets) < 2, 1
    return seen


class Kuhn(AECEnv):
    def __init__(self) -> None:
        self.possible_agents, self.metadata, self.render_mode = (
            list(PLAYERS),
            {"render_modes": ["ansi"]},
            None,
        )
        self.seen, self.moves, self.random = (
            spaces.Box(0, 1, (6,)),
            spaces.Discrete(2),
            np.random.default_rng(),
        )

    def observation_space(self, agent: str) -> Any:
        return self.seen

    def action_space(self, agent: str) -> Any:
        return self.moves

    def observe(self, agent: str) -> np.ndarray:
        return view(self.cards[PLAYERS.index(agent)], self.bets)

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        self.random = self.random if seed is None else np.random.default_rng(seed)
        self.cards, self.bets = self.random.permutation(len(CARDS)), tuple[int, ...]()
        self.agents, self.agent_selection = list(PLAYERS), PLAYERS[0]
        self.rewards, self._cumulative_rewards = dict.fromkeys(PLAYERS, 0), dict.fromkeys(PLAYERS, 0)
        self.terminations, self.truncations = dict.fromkeys(PLAYERS, False), dict.fromkeys(PLAYERS, False)
        self.infos: dict[str, Any] = {name: {} for name in PLAYERS}

    def step(self, action: Any) -> None:
        if self.terminations[self.agent_selection]:
            self._was_dead_step(action)
            return
        self.bets += (int(action),)
        self.agent_selection = PLAYERS[len(self.bets) % 2]
        if (won := gain(self.cards, self.bets)) is not None:
            self.rewards, self.terminations = {"first": won, "second": -won}, dict.fromkeys(PLAYERS, True)
            self._accumulate_rewards()

    def render(self) -> str:
        hands = " against ".join("JQK"[card] for card in self.cards[:2])
        return f"{hands}: {', '.join(('pass', 'bet')[bet] for bet in self.bets)}"


def honest(observations: dict[str, np.ndarray]) -> int:
    """A controller that bets or calls with the king, and never bluffs."""
    (seen,) = observations.values()
    return int(seen[2])
