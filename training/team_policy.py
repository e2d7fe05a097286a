"""A saved team, for use in one's own loop."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..agents import Agent, Belief
from ..agents.batches import Decision
from ..envs.teams.spaces import TeamCodec
from ..errors import UsageError
from ..settings import Config
from .policy import EpisodeBelief, Policy


class TeamBelief(NamedTuple):
    """`agents` has a row for each. One that did not act in the last step starts anew when it next does."""

    agents: EpisodeBelief
    acted: frozenset[int]


class TeamPolicy(Policy):
    """Takes dicts by agent, for those that are present, and answers with one; or tuples, for tuples."""

    def __init__(self, agent: Agent, config: Config) -> None:
        super().__init__(agent, config)
        assert agent.spec.team
        self._team, self._team_codec = agent.spec.team, TeamCodec(agent.spec)

    def initial_belief(self, seed: int | None = None) -> Any:
        return TeamBelief(super().initial_belief(seed), frozenset())

    def act(
        self,
        observation: Any,
        belief: Any,
        reward: Any = None,
        mask: Any = None,
        deterministic: bool | None = None,
    ) -> tuple[Any, Any]:
        """`reward` is what each agent's previous action earned; 0 serves for all on the first step."""
        decision, after = self._decide(observation, belief, reward, mask, deterministic)
        rows = np.asarray(decision.action)
        actions = {x: self._team_codec.decode(x, rows[x]) for x in self._team_codec.by_place(observation)}
        return _like(observation, actions), TeamBelief(
            self._carried(after, belief.agents), frozenset(actions)
        )

    def predict_qvalues(
        self,
        observation: Any,
        belief: Any,
        reward: Any = None,
        mask: Any = None,
        deterministic: bool | None = None,
    ) -> Any:
        self._require_qvalues()
        scores = np.array(self._decide(observation, belief, reward, mask, deterministic)[0].scores)
        agents = self._team_codec.by_place(observation)
        return _like(observation, {x: scores[x, self._team_codec.score_places(x, "qvalues")] for x in agents})

    def predict_values(
        self,
        observation: Any,
        belief: Any,
        reward: Any = None,
        mask: Any = None,
        deterministic: bool | None = None,
    ) -> Any:
        """With `vdn` they add up to the team's value. With `qmix` they only rank each agent's actions."""
        self._require_values()
        values = np.asarray(self._decide(observation, belief, reward, mask, deterministic)[0].value)
        return _like(observation, {x: float(values[x]) for x in self._team_codec.by_place(observation)})

    def _decide(
        self, observation: Any, belief: Any, reward: Any, mask: Any, deterministic: bool | None
    ) -> tuple[Decision, Belief]:
        self._check_inputs(isinstance(belief, TeamBelief), reward, mask)
        by_place, everyone = self._team_codec.by_place, range(len(self._team.names))
        observations, masks = by_place(observation), {} if mask is None else by_place(mask)
        parts, legal = self._team_codec.encode(observations, {x: masks.get(x) for x in observations})
        if reward is None or np.isscalar(reward):
            rewards = dict.fromkeys(everyone, reward or 0.0)
        else:
            rewards = by_place(reward)
        if self.config.previous_reward and (unpaid := (belief.acted & observations.keys()) - rewards.keys()):
            raise UsageError(f"{self._team.names[min(unpaid)]} uses its previous reward, but was given none.")
        paid = np.array([rewards.get(agent, 0.0) for agent in everyone], np.float32)
        first = np.array([agent not in belief.acted for agent in everyone])
        return self._run(tuple(parts), first, legal, paid, belief.agents, deterministic)


def _like(observations: Any, values: dict[int, Any]) -> Any:
    """`values` are in the order of the observations."""
    if isinstance(observations, Mapping):
        return dict(zip(observations, values.values(), strict=True))
    return tuple(values.get(agent) for agent in range(len(observations)))
