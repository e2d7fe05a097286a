"""A saved agent, for use in one's own loop."""

import collections
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..agents import Agent, Belief
from ..agents.batches import Decision
from ..envs.spaces.call_codec import Given, SingleCalls, TeamCalls, batched, one_by_one
from ..envs.spaces.sets import ample_room
from ..errors import TooFewActionsError, TooManyItemsError, UsageError
from ..networks.tensors import nest_map
from ..settings import Config
from .acting import where_acting
from .backend.builds import building
from .backend.device import Call, Compiler
from .build_keys import build_key
from .loading import acting_agent, load_agent
from .players import action_seed
from .storage.rundir import Run

__all__ = ["EpisodeBelief", "Policy"]


class EpisodeBelief(NamedTuple):
    """All that a policy carries through an episode. Its arrays are read-only, with a row for each agent."""

    memory: tuple[np.ndarray, ...]
    action: np.ndarray
    frames: tuple[tuple[np.ndarray, ...], ...]
    seed: int  # With `steps`, the key of sampled actions.
    steps: int
    moves: tuple[int, ...]  # Of each agent since its memory started. At 0, it starts anew when it next acts.


class _Request(NamedTuple):
    observation: Any
    belief: EpisodeBelief
    reward: Any
    mask: Any
    new_episode: bool


class _Answer(NamedTuple):
    given: Given
    decision: Decision
    before: Belief
    after: Belief


def _frozen(values: Any) -> np.ndarray:
    array = np.array(values)
    array.flags.writeable = False
    return array


def _shapes(belief: EpisodeBelief | Belief) -> list[Any]:
    return [len(belief.frames), *(np.shape(x) for x in (*belief.memory, belief.action))]


def _padded_like(frame: np.ndarray, part: np.ndarray) -> np.ndarray:
    """A belief may be from before a set got more room."""
    return (
        frame
        if frame.shape == part.shape
        else np.pad(frame, [(0, 0), (0, part.shape[1] - frame.shape[1]), (0, 0)])
    )


class Policy:
    """Takes an environment's raw observations, and gives actions that its `step` accepts.

    For a team or a game, it takes and gives dicts by agent, or tuples.
    """

    def __init__(self, agent: Agent, config: Config) -> None:
        self.config = config
        self._use(agent)

    def _use(self, agent: Agent) -> None:
        self.agent = agent
        members = agent.spec.team.members if agent.spec.team else [agent.spec]
        self._calls = TeamCalls(agent.spec) if agent.spec.team else SingleCalls(agent.spec)
        self._expects_mask = any(x.action.masked and not x.action.mask_parts for x in members)

        def act(steps: tf.Tensor, *arguments: Any) -> tuple[Decision, Belief]:
            decision, belief = agent.act(*arguments)
            return agent.with_level(decision, steps), belief

        compiler = Compiler(agent)
        self._act = collections.defaultdict[int, Call](lambda: compiler(act))  # By the number of episodes.
        self._act[1] = compiler(act)
        self._blank = nest_map(_frozen, agent.initial_belief(agent.spec.team_size))

    def initial_belief(self, seed: int | None = None) -> EpisodeBelief:
        """For the start of each episode. The same `seed` gives the same sampled actions."""
        seed = int(np.random.default_rng().integers(2**31)) if seed is None else seed
        blank = self._blank
        return EpisodeBelief(blank.memory, blank.action, blank.frames, seed, 0, (0,) * len(blank.action))

    def act(
        self,
        observation: Any,
        belief: EpisodeBelief,
        reward: Any = None,
        mask: Any = None,
        deterministic: bool | None = None,
        new_episode: bool = False,
    ) -> tuple[Any, EpisodeBelief]:
        """`reward` is what the previous action earned, and 0 on an episode's first step.

        In a trial, `new_episode` marks the first step of each later episode, whose `reward` is the last one
        of the episode before.
        """
        (answer,) = self._decide([_Request(observation, belief, reward, mask, new_episode)], deterministic)
        return self._outcome(answer, belief)

    def act_batch(
        self,
        observations: Any,
        beliefs: Sequence[EpisodeBelief],
        reward: Any = None,
        mask: Any = None,
        deterministic: bool | None = None,
        new_episode: Any = False,
    ) -> tuple[Any, list[EpisodeBelief]]:
        """`act` for many episodes, each with its own belief. The other arguments have an entry for each."""
        if isinstance(beliefs, EpisodeBelief) or not isinstance(beliefs, Sequence):
            raise UsageError("act_batch takes a list of beliefs, one for each episode.")
        spec, count = self.agent.spec, len(beliefs)
        named = {"reward": reward, "mask": mask, "new_episode": new_episode}
        columns = (one_by_one(name, value, count) for name, value in named.items())
        requests = list(
            map(_Request, one_by_one("observation", observations, count, spec), beliefs, *columns)
        )
        outcomes = list(map(self._outcome, self._decide(requests, deterministic) if count else (), beliefs))
        return batched([action for action, _ in outcomes]), [belief for _, belief in outcomes]

    def _outcome(self, answer: _Answer, belief: EpisodeBelief) -> tuple[Any, EpisodeBelief]:
        given, after, moves = answer.given, answer.after, np.array(belief.moves)
        acting = np.isin(np.arange(len(moves)), given.acting)
        chosen = given.answer([self._calls.action(row, np.array(after.action[row])) for row in given.acting])
        if self.agent.spec.is_game:  # A player keeps its memory while it waits.
            after, moves = where_acting(acting, after, answer.before), moves + acting
        else:
            moves = (moves + 1) * acting
        memory, actions, _, frames = nest_map(_frozen, tuple(after))
        return chosen, EpisodeBelief(
            memory, actions, frames, belief.seed, belief.steps + 1, (*moves.tolist(),)
        )

    def predict_qvalues(
        self,
        observation: Any,
        belief: EpisodeBelief,
        reward: Any = None,
        mask: Any = None,
        deterministic: bool | None = None,
        new_episode: bool = False,
    ) -> Any:
        """One for each action, or for each combination with the last dimension counting fastest."""
        if self.agent.scores_name != "qvalues":
            raise UsageError(f"{self.config.agent} has no Q-values; dqn and drqn do. Try predict_values.")
        request = _Request(observation, belief, reward, mask, new_episode)
        ((given, decision, *_),) = self._decide([request], deterministic)
        return given.answer(
            [self._calls.qvalues(row, np.array(decision.scores)[row]) for row in given.acting]
        )

    def predict_values(
        self,
        observation: Any,
        belief: EpisodeBelief,
        reward: Any = None,
        mask: Any = None,
        deterministic: bool | None = None,
        new_episode: bool = False,
    ) -> Any:
        """The value network's answer, or the best legal action's Q-value.

        With `vdn`, the agents' values add up to the team's. With `qmix` they only rank each agent's actions.
        """
        if not self.agent.has_values:
            cause = "--state, which its critic needs" if self.config.state else "--no-baseline"
            cause = "--team central" if self.config.team == "central" else cause
            raise UsageError(f"{self.config.agent} was trained with {cause}, so it has no values.")
        request = _Request(observation, belief, reward, mask, new_episode)
        ((given, decision, *_),) = self._decide([request], deterministic)
        return given.answer(np.asarray(decision.value)[given.acting].tolist())

    def _decide(self, requests: Sequence[_Request], deterministic: bool | None) -> list[_Answer]:
        for request in requests:
            self._check(request)
        is_sure = self.agent.deterministic_by_default if deterministic is None else deterministic
        givens = self._encoded(requests)
        inputs = [self._inputs(given, x.belief, is_sure) for given, x in zip(givens, requests, strict=True)]
        room, rows = 1 << (len(inputs) - 1).bit_length(), self.agent.spec.team_size  # Each size compiles.
        padded = inputs + inputs[-1:] * (room - len(inputs))
        joined = nest_map(lambda *each: np.concatenate(each), *padded) if room > 1 else inputs[0]
        outputs = nest_map(np.asarray, self._act[room](*joined))
        answers = []
        for place, (given, (*_, before, _)) in enumerate(zip(givens, inputs, strict=True)):
            decision, after = nest_map(operator.itemgetter(slice(place * rows, (place + 1) * rows)), outputs)
            answers.append(_Answer(given, decision, before, after))
        return answers

    def _inputs(self, given: Given, belief: EpisodeBelief, is_sure: bool) -> tuple[Any, ...]:
        spec, moves = self.agent.spec, np.array(belief.moves, np.int64)
        unpaid = [row for row in given.acting if moves[row] and row not in given.rewards]
        if spec.team and self.config.previous_reward and unpaid:
            raise UsageError(f"{spec.team.names[min(unpaid)]} uses its previous reward, but was given none.")
        try:
            rewards = np.array(
                [np.ravel(given.rewards.get(x, 0.0)).item() for x in range(len(moves))], "float32"
            )
        except (TypeError, ValueError) as error:
            raise UsageError(f"A reward must be one number, not {[*given.rewards.values()]}.") from error
        if not all(np.isfinite(values).all() for values in (rewards, *given.parts)):
            raise UsageError("The observation or the reward holds NaN or infinity.")
        noise = np.full((len(moves), self.agent.noise_size), 0.5, np.float32)
        if not is_sure:  # The same numbers that evaluation draws for this seed and step.
            stream = np.random.PCG64(action_seed(belief.seed)).advance(belief.steps * noise.size)
            noise[:] = np.random.Generator(stream).random(noise.shape)
        frames = tuple(tuple(map(_padded_like, frame, given.parts)) for frame in belief.frames)
        steps = moves if spec.is_game else np.full_like(moves, belief.steps)
        carried = Belief(belief.memory, belief.action, rewards, frames)
        return steps, given.parts, moves == 0, given.legal, carried, noise

    def _encoded(self, requests: Sequence[_Request]) -> list[Given]:
        """A set that outgrows its room gets more."""
        try:
            return [
                self._calls.encode(x.observation, x.reward, x.mask, bool(x.new_episode and x.belief.steps))
                for x in requests
            ]
        except TooManyItemsError as error:
            spec = self.agent.spec.with_at_least(ample_room(error.room_needed))
        except TooFewActionsError as error:
            spec = self.agent.spec.with_choices(error.actions_needed)
        larger = acting_agent(self.config, spec, "cpu")
        weights = self.agent.policy_variables()
        for name, variable in larger.policy_variables().items():
            variable.assign(weights[name])
        self._use(larger)
        return self._encoded(requests)

    def _check(self, request: _Request) -> None:
        _, belief, reward, mask, new_episode = request
        if new_episode and not self.config.trial_episodes:
            raise UsageError("new_episode is for a run with --trial-episodes. Start from initial_belief().")
        if not isinstance(belief, EpisodeBelief) or _shapes(belief) != _shapes(self._blank):
            raise UsageError(
                "The belief must come from this policy's initial_belief(), or from its last act."
            )
        if reward is None and self.config.previous_reward:
            raise UsageError("This agent uses its previous reward. Pass reward=, with 0.0 on the first step.")
        if mask is None and self._expects_mask:
            raise UsageError(
                "This agent was trained with action masks, and never learned to avoid illegal actions. "
                "Pass mask=, with all flags true if every action is legal."
            )


def load_policy(run: Run, checkpoint: str) -> Policy:
    with building(build_key("load", run.config, run.spec)):
        return Policy(load_agent(run, checkpoint, "cpu"), run.config)
