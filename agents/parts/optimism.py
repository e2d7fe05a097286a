"""Seeking out actions that have seldom been tried, by planning in a table of where earlier tries led."""

from typing import Any

import numpy as np
import tensorflow as tf

from ...networks.distributions import select
from ...networks.tensors import merge_time, repeat
from ...settings import Config
from ...settings.parts import AMOUNT_EDGES, counted_ranges, is_countable
from ...specs import EnvSpec
from ..batches import Decision, Parts
from ..exploration import best_choices, explores, random_choice
from ..losses import best_legal
from ..schedule import Schedule, fade_steps
from .interface import Explorer

# The bonus's unit before any reward, when all values are still zero.
_WITHOUT_REWARDS = 1e-8
_OUTCOMES = 4  # How many of an action's latest outcomes are kept.
_DISCOUNT, _SWEEPS = 0.98, 16  # Together they let a spent bonus die away within a few sessions.
_UNKNOWN, _ENDED = -1, 0  # Outcomes other than a place. No input has the row `_ENDED`.


class Optimism(Explorer):
    """Adds to an action's value the best discounted bonus that it leads to (after Strehl and Littman, 2008).

    A bonus is `weight` / (1 + tries)² rewards, and is gone after `steps`. Tries are counted for each range of
    each input alone, since whole observations would never recur if one input were noise. The range that was
    seen least stands for the agent's place. Bonuses only steer acting: in targets they would inflate the
    values, which sink so slowly that the agent would rather idle than end an episode.
    """

    is_shipped = True

    def __init__(self, weight: float, steps: int) -> None:
        self._weight = Schedule(weight, 0.0, steps)

    @classmethod
    def from_config(cls, config: Config, spec: EnvSpec) -> "Optimism | None":
        is_on = config.optimism and is_countable(config, spec)
        return cls(config.optimism, fade_steps(config)) if is_on else None

    def build(self) -> None:
        self._actions = self.agent.qvalue.actions
        ranges = [count for part in self.agent.spec.parts for count in counted_ranges(part)]
        *first_rows, rows = np.cumsum([_ENDED + 1, *ranges])
        self._first_rows, shape = np.array(first_rows, np.int32), [rows, self._actions.count]
        # For each range and action: how often it was legal, and taken; and the bonus that lies beyond it.
        self._offers, self._tries, self._ahead = (
            tf.Variable(tf.zeros(shape), trainable=False) for _ in range(3)
        )
        self._outcomes = tf.Variable(np.full([*shape, _OUTCOMES], _UNKNOWN, np.int64), trainable=False)

    def statistics(self) -> dict[str, tf.Variable]:
        tables = {
            "offers": self._offers,
            "tries": self._tries,
            "ahead": self._ahead,
            "outcomes": self._outcomes,
        }
        return {f"optimism/{name}": table for name, table in tables.items()}

    def _rows(self, observations: Parts) -> tf.Tensor:
        """`[N, inputs]`: the row of the tables for each input."""
        ranges = []
        for part, values in zip(self.agent.spec.parts, observations, strict=True):
            if not counted_ranges(part):
                continue
            if part.kind == "vector":
                scaled = self.agent.scaler.standardised(part, values)
                values = sum(tf.cast(scaled > edge, tf.float32) for edge in AMOUNT_EDGES)
            ranges.append(tf.cast(values, tf.int32))
        return tf.concat(ranges, axis=1) + self._first_rows

    def _places(self, rows: tf.Tensor) -> tf.Tensor:
        """`[N]`: of each observation's rows, the one that was seen least."""
        visits = tf.gather(tf.reduce_sum(self._tries, axis=1), rows)
        return tf.reduce_max(tf.where(visits > tf.reduce_min(visits, axis=1, keepdims=True), 0, rows), axis=1)

    def prepare(self, session: Any) -> None:
        rows, batch = self._rows(tuple(map(merge_time, session.observations))), session.valid.shape[1]
        taken, valid = (
            tf.cast(merge_time(self._actions.number(session.actions)), tf.int32),
            merge_time(session.valid),
        )
        self._count(rows[:-batch], taken, merge_time(self._actions.legal(session.masks[:-1])), valid)
        places = self._places(rows)
        has_ended = merge_time(session.terminated | session.first[1:])
        self._keep_outcomes(places[:-batch], taken, tf.where(has_ended, _ENDED, places[batch:]), valid)
        repeat(tf.constant(_SWEEPS, tf.int64), self._sweep)

    def _count(self, rows: tf.Tensor, taken: tf.Tensor, legal: tf.Tensor, valid: tf.Tensor) -> None:
        count = self._actions.count
        for table, flags in ((self._offers, legal), (self._tries, taken[:, None] == tf.range(count))):
            each = tf.broadcast_to(tf.cast(flags & valid[:, None], tf.float32)[:, None], [*rows.shape, count])
            table.assign_add(tf.math.unsorted_segment_sum(each, rows, table.shape[0]))

    def _keep_outcomes(
        self, places: tf.Tensor, taken: tf.Tensor, outcomes: tf.Tensor, valid: tf.Tensor
    ) -> None:
        """A session adds one outcome to each action that it took in a place: the last."""
        steps = tf.where(valid, tf.range(valid.shape[0]), -1)
        cells = places * self._actions.count + taken
        last = tf.math.unsorted_segment_max(steps, cells, self._tries.shape.num_elements())
        last = tf.reshape(last, [*self._tries.shape, 1])
        newest = tf.gather(tf.cast(outcomes, tf.int64), tf.maximum(last, 0))
        pushed = tf.concat([newest, self._outcomes[..., :-1]], axis=-1)
        self._outcomes.assign(tf.where(last >= 0, pushed, self._outcomes))

    def _sweep(self) -> None:
        """One round of value iteration. An action that was never legal in a place has no bonus there."""
        hopes = tf.where(self._offers > 0, tf.maximum(_bonus(self._tries), self._ahead), 0.0)
        reached = tf.gather(tf.reduce_max(hopes, axis=1), tf.maximum(self._outcomes, _ENDED))
        known = tf.reduce_sum(tf.cast(self._outcomes != _UNKNOWN, tf.float32), axis=-1)
        self._ahead.assign(_DISCOUNT * tf.reduce_sum(reached, axis=-1) / tf.maximum(known, 1.0))

    def hopes(self, observations: Parts) -> tf.Tensor:
        """`[N, joint actions]`, in the rewards' own units."""
        rows, unit = self._rows(observations), self.agent.scale.reward_size()
        tries, ahead = self._tries.value(), self._ahead.value()  # NumPy acting gathers only from tensors.
        own = _bonus(tf.reduce_min(tf.gather(tries, rows), axis=1))
        worth = self._weight(self.agent.clock()) * tf.where(unit > 0, unit, _WITHOUT_REWARDS)
        return worth * tf.maximum(own, tf.gather(ahead, self._places(rows)))

    def __call__(
        self, decision: Decision, observation: Parts, mask: tf.Tensor, noise: tf.Tensor
    ) -> tf.Tensor:
        """Unless hope changes which action is best, the decision stands, be it greedy or random."""
        q, legal = decision.scores, self._actions.legal(mask)
        hoped = random_choice(best_choices(q + self.hopes(observation), legal), noise)
        is_changed = explores(noise, 1.0) & (select(q, hoped) < best_legal(q, legal))[:, None]
        return tf.where(is_changed, self._actions.action(hoped), decision.action)


def _bonus(tries: tf.Tensor) -> tf.Tensor:
    return 1 / tf.square(1 + tries)
