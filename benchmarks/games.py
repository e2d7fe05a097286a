"""Self-play on Kuhn poker, tic-tac-toe and Leduc hold'em. The last needs `pip install rlcard`.

Each run is kept in --results, and is not trained again. Further flags go to `train`.
"""

import argparse
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import beliefrl
from beliefrl.cli import flags
from beliefrl.commands.study import folder_name
from beliefrl.settings import as_words, check
from examples.kuhn import CARDS, PLAYERS, gain, view

from .harness import ROOT, heading, row

_SAMPLES, _GAMES = 4096, 4000
Strategy = Callable[[int, tuple[int, ...]], float]  # From a card and the bets so far to the chance of a bet.


def exploitability(strategy: Strategy) -> float:
    """What the best of all 64 fixed replies wins in a hand of Kuhn poker, as the mean of both seats."""
    turns, deals = [(), (0,), (1,), (0, 1)], list(itertools.permutations(CARDS, 2))
    chances = {(card, bets): strategy(card, bets) for card in CARDS for bets in turns}

    def value(table: Any, cards: Any, bets: tuple[int, ...] = ()) -> float:
        if (won := gain(cards, bets)) is not None:
            return won
        chance = table[cards[len(bets) % 2], bets]
        return (1 - chance) * value(table, cards, (*bets, 0)) + chance * value(table, cards, (*bets, 1))

    def best_reply(seat: int) -> float:
        own = [key for key in chances if len(key[1]) % 2 == seat]
        tables = (
            chances | dict(zip(own, x, strict=True)) for x in itertools.product((0, 1), repeat=len(own))
        )
        return max((1 - 2 * seat) * sum(value(table, cards) for cards in deals) for table in tables) / len(
            deals
        )

    return (best_reply(0) + best_reply(1)) / 2


def strategy_of(policy: Any) -> Strategy:
    """By sampling. A second turn follows the player's own check."""

    def chance(card: int, bets: tuple[int, ...]) -> float:
        name, beliefs = PLAYERS[len(bets) % 2], [policy.initial_belief(seed) for seed in range(_SAMPLES)]
        if len(bets) == 2:
            _, after = policy.act({name: view(card, ())}, beliefs[0], reward=0, mask={name: [1, 0]})
            beliefs = [after._replace(seed=seed) for seed in range(_SAMPLES)]
        moves, _ = policy.act_batch([{name: view(card, bets)}] * _SAMPLES, beliefs, reward=0)
        return float(np.mean([move[name] for move in moves]))

    return chance


def _first_legal(observations: Any, *wishes: int) -> int:
    (seen,) = observations.values()
    return next(action for action in wishes if seen["action_mask"][action])


def always_call(observations: Any) -> int:
    return _first_legal(observations, 0, 3)  # Or else check.


def always_raise(observations: Any) -> int:
    return _first_legal(observations, 1, 0, 3)


def judge_kuhn(run: Path) -> str:
    return f"exploitability {exploitability(strategy_of(beliefrl.load(run))):.3f}"


def judge_tictactoe(run: Path) -> str:
    """PettingZoo ends a game at an illegal move, as a loss."""
    returns = np.reshape(beliefrl.evaluate(run, episodes=_GAMES).returns, (-1, 2))  # Seats take turns.
    return "loses {:.1%} of its games as first, and {:.1%} as second".format(*(returns < 0).mean(axis=0))


def judge_leduc(run: Path) -> str:
    rivals = {"random": "random", "calling": always_call, "raising": always_raise}
    results = {name: beliefrl.evaluate(run, episodes=_GAMES, opponent=x) for name, x in rivals.items()}
    return "; ".join(
        f"{x.return_mean:+.2f} ± {1.96 * x.return_std / _GAMES**0.5:.2f} against {name}"
        for name, x in results.items()
    )


CASES = {
    "kuhn": ("ppo-lstm", "examples.kuhn:Kuhn", judge_kuhn),
    "tictactoe-ppo": ("ppo", "pettingzoo.classic:tictactoe_v3", judge_tictactoe),
    "tictactoe-dqn": ("dqn", "pettingzoo.classic:tictactoe_v3", judge_tictactoe),
    "leduc": ("ppo-lstm", "pettingzoo.classic:leduc_holdem_v4", judge_leduc),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--results", type=Path, default=ROOT / "benchmarks" / ".results" / "games")
    arguments, words = parser.parse_known_args()
    settings = check(flags.parse(words)[1] if words else {})
    heading("game", "agent", "result")
    for name in arguments.only:
        agent, env, judge = CASES[name]
        run = arguments.results / folder_name("-".join([name, *as_words(settings)]))
        if not run.exists():
            beliefrl.train(agent, env, out=run, quiet=True, **settings)
        elif not (run / "result.json").exists():
            beliefrl.resume(run, quiet=True)
        row(" ".join([name, *words]), agent, judge(run))


if __name__ == "__main__":
    main()
