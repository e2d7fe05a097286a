"""PettingZoo's turn-based environments, as teams in which one agent acts while the others wait."""

from collections import Counter
from typing import Any

from ...errors import UsageError
from .adapters import PettingZooTeam, Turn

_MOST_STEPS_WHILE_OUT = 100  # Of one player, with no move between.


class TurnTaking(PettingZooTeam):
    """A step is one move. Rewards are passed on as they are paid, and add up to those of `env.last()`."""

    takes_turns = True

    def reset(self, seed: int | None) -> Turn:
        self.env.reset(seed=seed)
        self._passed_on: dict[Any, Any] = {}  # Of each player's `_cumulative_rewards`.
        return self._next_turn()

    def step(self, actions: dict[int, Any]) -> Turn:
        (action,), mover = actions.values(), self.env.agent_selection
        # The environment should do this itself. One that forgets would pay the same reward on every turn.
        self.env._cumulative_rewards[mover] = self._passed_on[mover] = 0
        self.env.step(action)
        return self._next_turn()

    def _next_turn(self) -> Turn:
        """Steps past the players that are out, as PettingZoo's own loop does."""
        env, seen, infos, terminated, truncated = self.env, {}, {}, {}, {}
        rewards, movers, steps_while_out = Counter[Any](), list[Any](), Counter[Any]()
        while env.agents and not movers:
            agent = env.agent_selection
            seen[agent], owed, terminated[agent], truncated[agent], infos[agent] = env.last()
            rewards[agent] += owed - self._passed_on.pop(agent, 0)
            if not (terminated[agent] or truncated[agent]):
                movers.append(agent)
            elif steps_while_out[agent] < _MOST_STEPS_WHILE_OUT:
                steps_while_out[agent] += 1
                env.step(None)
            else:
                raise UsageError(
                    f"{agent} is out, but it stays its turn. When a player that is out takes its step, "
                    "`step` must call `self._was_dead_step(action)`."
                )
        for agent, owed in env._cumulative_rewards.items():
            if agent not in seen:
                rewards[agent] += owed - self._passed_on.get(agent, 0)
                self._passed_on[agent] = owed
        ends = (frozenset(self._places[x] for x in seen if flags[x]) for flags in (terminated, truncated))
        turn = self._turn(seen, infos, movers)
        return turn._replace(rewards=self._by_place(rewards), terminated=next(ends), truncated=next(ends))

    def cut_off(self, turn: Turn) -> Turn:
        if not turn.staying:
            return turn
        env, waiting = self.env, [x for x in self.env.agents if self._places[x] not in turn.observations]
        theirs = self._turn({x: env.observe(x) for x in waiting}, env.infos, waiting)
        return turn._replace(
            observations=theirs.observations | turn.observations,
            masks=theirs.masks | turn.masks,
            terminated=turn.terminated | {self._places[x] for x in waiting if env.terminations[x]},
            truncated=turn.truncated | turn.staying | theirs.staying,
        )


class _InCycles(PettingZooTeam):
    def step(self, actions: dict[int, Any]) -> Turn:
        try:
            return super().step(actions)
        except AssertionError as error:
            if "Parallel environment wrapper" not in str(error):
                raise
            raise UsageError(
                "The game's metadata says is_parallelizable, but its players do not each move once in every "
                "cycle. Set that to False, and it is played turn by turn."
            ) from error


def as_team(env: Any, most_steps: int | None) -> PettingZooTeam:
    """From any PettingZoo environment."""
    if not hasattr(env, "agent_iter"):
        return PettingZooTeam(env, most_steps)
    if not getattr(env, "metadata", {}).get("is_parallelizable"):
        return TurnTaking(env, most_steps)
    from pettingzoo.utils.conversions import aec_to_parallel

    return _InCycles(aec_to_parallel(env), most_steps)
