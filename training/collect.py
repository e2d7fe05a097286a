"""Acting in a pool for one session: inside XLA for compiled environments, from Python for the rest."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..agents import Agent, Belief
from ..agents.naming import prefixed
from ..agents.schedule import Schedule
from ..envs.compiled.pool import CompiledPool
from ..envs.pools.info import InfoTally, info_sums, step_costs
from ..envs.pools.interface import Members, Pool, TimeStep
from ..errors import NonFiniteError
from ..limits import Limit
from ..networks.random import RandomStream
from ..networks.tensors import merge_time, nest_map, scan
from .acting import Actor
from .backend.device import Compiler
from .experience.hindsight import Hindsight
from .transitions import Progress, Session, Transitions


def _session(steps: TimeStep, actions: Any, belief: Belief, memories: Any, info: Any = ()) -> Session:
    """From the `T + 1` time steps around `T` actions."""
    transitions = Transitions(
        steps.observation,
        steps.first,
        actions,
        steps.reward[1:],
        steps.terminated[1:],
        steps.truncated[1:],
        steps.is_real[1:],
        steps.mask,
        belief,
        states=steps.state,
        present=steps.present,
    )
    return Session(transitions, memories, info)


class CompiledCollector:
    """Keeps the pool's state and the beliefs in variables, so that `collect` can be compiled."""

    def __init__(
        self,
        agent: Agent,
        pool: CompiledPool,
        t_max: int,
        stride: int,
        seed: tuple[int, ...],
        schedule_steps: int,
    ) -> None:
        self._agent, self._pool, self._t_max, self._stride = agent, pool, t_max, stride
        self._random, self._progress = RandomStream(*seed), Schedule(0.0, 1.0, schedule_steps)
        pool.env.tell_progress(0.0)
        start = pool.start(self._random.uniform([pool.size, pool.env.noise_size]))
        self._like = (*start, agent.initial_belief(pool.size))
        # An int32 variable would stay on the host, and break a function compiled for a GPU.
        self._carry = [
            tf.Variable(tf.cast(x, tf.int64) if x.dtype == tf.int32 else x, trainable=False)
            for x in tf.nest.flatten(self._like)
        ]

    def variables(self) -> dict[str, tf.Variable]:
        carried = {str(index): variable for index, variable in enumerate(self._carry)}
        return prefixed("pool", carried | {"random": self._random.counter})

    def collect(self) -> Session:
        agent, pool = self._agent, self._pool
        pool.env.tell_progress(self._progress(agent.steps))

        def step(carry: Any, noise: Any) -> Any:
            state, now, belief = carry
            decision, after = agent.act(now.observation, now.first, now.mask, belief, noise[0])
            state, then = pool.advance(state, decision.action, noise[1])
            return (state, then, after._replace(reward=then.reward)), (then, decision.action)

        def stretch(carry: Any, noise: Any) -> Any:
            """The steps from one stored memory to the next."""
            _, now, belief = carry
            carry, rows = scan(step, carry, noise, (now, belief.action))
            return carry, (rows, agent.stored_memory(belief.memory))

        start = nest_map(
            lambda variable, like: tf.cast(variable.read_value(), like.dtype),
            tf.nest.pack_sequence_as(self._like, self._carry),
            self._like,
        )
        _, first_step, belief = start
        sizes = (agent.noise_size, pool.env.noise_size)
        stretches = [self._t_max // self._stride, self._stride]
        noise = tuple(self._random.uniform([*stretches, pool.size, size]) for size in sizes)
        rows = nest_map(
            lambda x: tf.TensorSpec([self._stride, *x.shape], x.dtype), (first_step, belief.action)
        )
        end, (rows, memories) = scan(stretch, start, noise, (rows, agent.stored_memory(belief.memory)))
        steps, actions = nest_map(merge_time, rows)
        for variable, value in zip(self._carry, tf.nest.flatten(end), strict=True):
            variable.assign(tf.cast(value, variable.dtype))
        steps = nest_map(lambda one, rest: tf.concat([one[None], rest], axis=0), first_step, steps)
        return _session(steps, actions, belief, memories)


class HostCollector:
    """Steps the pool on the calling thread, and acts on one pool step at a time."""

    def __init__(
        self,
        agent: Agent,
        pool: Pool,
        t_max: int,
        stride: int,
        seed: tuple[int, ...],
        schedule_steps: int,
        compiler: Compiler,
        before_step: Callable[[], None],
        info: Sequence[str],
        limits: Sequence[Limit],
        snapshot: bool = False,
        hindsight: Hindsight | None = None,
    ) -> None:
        self._agent, self._pool, self._t_max, self._seed = agent, pool, t_max, seed
        self._stride, self._tally, self._schedule_steps = stride, InfoTally(info, limits), schedule_steps
        self._limits, self._hindsight = limits, hindsight
        self._now: TimeStep | None = None
        self._before_step = before_step  # It may raise, to abandon the session.
        self._columns = pool.size * pool.spec.team_size
        self._actor = Actor(agent, compiler, self._columns, snapshot)
        self.act = self._actor.call

    def _start(self) -> TimeStep:
        # Gymnasium environments cannot be checkpointed, so a resumed run starts new episodes on new seeds.
        self._random = np.random.default_rng([*self._seed, int(self._agent.steps.numpy())])
        blank = self._agent.initial_belief(self._columns)
        self._belief = nest_map(np.asarray, blank)
        if self._agent.is_on_gpu:  # What first comes as an array would pass through the host at every step.
            self._belief = blank._replace(reward=self._belief.reward)
        step = self._pool.reset(self._random.integers(2**31, size=self._pool.size).tolist())
        return step._replace(reward=step.reward.astype(np.float32))

    def collect(self, parameters: tf.Tensor | None = None) -> Session:
        """`parameters` are from `self.act.parameters()`, if the agent has not changed since."""
        self.act.refresh(parameters)
        return self.play(int(self._agent.steps.numpy()))

    def play(self, steps_before: int) -> Session:
        """With the weights that `act` has."""
        self._pool.set_progress(min(steps_before / self._schedule_steps, 1.0))
        steps = [self._now or self._start()]
        belief = self._belief
        actions, memories, finished = list[np.ndarray](), [], list[dict[str, float]]()
        costs = []
        for noise in self._random.random((self._t_max, self._columns, self._agent.noise_size), np.float32):
            self._before_step()
            now = steps[-1]
            if len(actions) % self._stride == 0:
                memories.append(self._agent.stored_memory(belief.memory))
            belief = self._actor(now.observation, now.first, now.mask, belief, noise)
            actions.append(np.asarray(belief.action))
            try:
                then = self._pool.step(actions[-1])
                ended = self._tally.add(then.of_envs)
                if self._limits:
                    costs.append(step_costs(self._limits, then, ended))
            except NonFiniteError as error:
                taken = sum(int(step.of_envs.is_real.sum()) for step in steps[1:])
                raise NonFiniteError(error.source, steps_before + taken + 1, error.detail) from None
            finished += ended.values()
            steps.append(then._replace(reward=then.reward.astype(np.float32)))
            belief = belief._replace(reward=steps[-1].reward)
        info = info_sums(list(map(self._tally.filled, finished)), list(self._tally.columns))
        session = _session(_stacked(steps), np.array(actions), self._belief, _stack_each(memories), info)
        if steps[0].whole:
            session = session._replace(whole=(_progress([step.of_envs for step in steps]),))
        if costs:
            session = session._replace(transitions=session.transitions._replace(costs=(np.array(costs),)))
        if self._hindsight:
            session = session._replace(retold=(self._hindsight.retold(session.transitions),))
        self._now, self._belief = steps[-1], belief
        return session


def _stacked(steps: Sequence[TimeStep]) -> TimeStep:
    observations, *fields, _, states, present, _, members = zip(*steps, strict=True)
    arrays = [_stack_each(observations), *map(np.array, fields)]
    of_teams = tuple(Members(*_stack_each(column)) for column in zip(*members, strict=True))
    return TimeStep._make([*arrays, {}, _stack_each(states), _stack_each(present), (), of_teams])


def _progress(steps: Sequence[TimeStep]) -> Progress:
    rows = [(x.reward.astype(np.float32), x.is_real, x.terminated, x.truncated) for x in steps[1:]]
    return Progress(np.array([step.first for step in steps[:-1]]), *_stack_each(rows))


def _stack_each(rows: Any) -> tuple[np.ndarray, ...]:
    return tuple(np.array([np.asarray(x) for x in column]) for column in zip(*rows, strict=True))
