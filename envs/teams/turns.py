"""PettingZoo's turn-based environments, as teams in which one agent acts while the others wait."""

from typing import Any

from ...errors import UsageError
from .adapters import PettingZooTeam, Turn


class TurnTaking(PettingZooTeam):
    """A step is one move. A player is paid when its next turn comes, or when it is out."""

    takes_turns = True

    def reset(self, seed: int | None) -> Turn:
        self.env.reset(seed=seed)
        self._out: set[Any] = set()
        return self._next_turn()

    def step(self, actions: dict[int, Any]) -> Turn:
        (action,) = actions.values()
        # The environment should do this itself. One that forgets would pay the same reward on every turn.
        self.env._cumulative_rewards[self.env.agent_selection] = 0
        self.env.step(action)
        return self._next_turn()

    def _next_turn(self) -> Turn:
        """Steps past the players that are out, as PettingZoo's own loop does."""
        env, seen, rewards, infos, terminated, truncated = self.env, {}, {}, {}, {}, {}
        movers: list[Any] = []
        while env.agents and not movers:
            if (agent := env.agent_selection) in seen:
                raise UsageError(
                    f"{agent} is out, but it is its turn again. When a player that is out takes its step, "
                    "`step` must call `self._was_dead_step(action)`."
                )
            seen[agent], rewards[agent], terminated[agent], truncated[agent], infos[agent] = env.last()
            if terminated[agent] or truncated[agent]:
                self._out.add(agent)
                env.step(None)
            else:
                self._out.discard(agent)
                movers.append(agent)
        turn = self._turn(seen, infos, movers)._replace(
            rewards=self._by_place(rewards if movers else self._owed(rewards) | rewards)
        )
        ends = (frozenset(self._places[x] for x in seen if flags[x]) for flags in (terminated, truncated))
        return turn._replace(terminated=next(ends), truncated=next(ends))

    def _owed(self, paid: Any) -> dict[Any, Any]:
        """At the game's end, to those whose turn never came again."""
        return {x: owed for x, owed in self.env._cumulative_rewards.items() if x not in {*self._out, *paid}}

    def cut_off(self, turn: Turn) -> Turn:
        if not turn.staying:
            return turn
        env, waiting = self.env, [x for x in self.env.agents if self._places[x] not in turn.observations]
        terminated = turn.terminated | {self._places[x] for x in waiting if env.terminations[x]}
        return turn._replace(
            observations=turn.observations | self._by_place({x: env.observe(x) for x in waiting}),
            rewards={**self._by_place(self._owed([env.agent_selection])), **turn.rewards},
            terminated=terminated,
            truncated=turn.truncated | {self._places[x] for x in env.agents},
        )


def as_team(env: Any, most_steps: int | None) -> PettingZooTeam:
    """From any PettingZoo environment."""
    if not hasattr(env, "agent_iter"):
        return PettingZooTeam(env, most_steps)
    if not getattr(env, "metadata", {}).get("is_parallelizable"):
        return TurnTaking(env, most_steps)
    from pettingzoo.utils.conversions import aec_to_parallel

    return PettingZooTeam(aec_to_parallel(env), most_steps)
