"""A slot for each action, beside another memory."""

import tensorflow as tf
from tf_keras import layers

from ..qvalue import JointActions
from ..tensors import merge_time, split_time
from .cell import CellBelief
from .interface import HiddenState, LargeBelief, Memory


class _Slots(CellBelief):
    """A step's features are a vector, then a one-hot vector of the slot that it replaces."""

    def __init__(self, count: int, size: int) -> None:
        super().__init__(dtype="float32")
        self.count, self.size, self.state_sizes = count, size, (count * size,)

    def step(self, features: tf.Tensor, belief: Memory) -> tuple[tf.Tensor, Memory]:
        written, place = features[:, : self.size], features[:, self.size :]
        slots = tf.reshape(belief[0], [-1, self.size, self.count])
        slots += place[:, None] * (written[..., None] - slots)
        slots = tf.reshape(slots, [-1, self.size * self.count])
        return slots, (slots,)


class ActionRecall(LargeBelief):
    """Keeps, for each action, a learned summary of what followed its latest use in the episode.

    The slots, `[size, actions]` laid flat, follow the inner memory's output. `QValueNet` reads all of them
    with the same weights, as a pointer network does (Vinyals et al., 2015). So "do not fire at a cell twice"
    is learned once, and not once for each cell. Replay keeps no slots: a burn-in rebuilds them.
    """

    takes_previous_action = True

    def __init__(self, inner: HiddenState, actions: JointActions, size: int) -> None:
        super().__init__(dtype=inner.dtype_policy, autocast=False)
        self.inner, self._actions = inner, actions
        self.writer = layers.Dense(size, "tanh", bias_initializer="ones", dtype="float32")
        self._slots = _Slots(actions.count, size)
        self.state_sizes = (*inner.state_sizes, *self._slots.state_sizes)

    def stored(self, belief: Memory) -> Memory:
        return self.inner.stored(belief[:-1])

    def restored(self, stored: Memory) -> Memory:
        return (*self.inner.restored(stored), *self._slots.initial_belief(stored[0].shape[0]))

    def extra_floats(self, length: int) -> int:
        return self.inner.extra_floats(length)

    def call(  # type: ignore[override]
        self, features: tf.Tensor, first: tf.Tensor, belief: Memory, previous_action: tf.Tensor
    ) -> tuple[tf.Tensor, Memory]:
        actions = [previous_action] if self.inner.takes_previous_action else []
        hidden, inner_belief = self.inner(features, first, belief[:-1], *actions)
        summaries = split_time(self.writer(merge_time(hidden)), first.shape[0])
        used = self._actions.number(previous_action)[..., None] == tf.range(
            self._actions.count, dtype=tf.int64
        )
        places = tf.cast(used & ~first[..., None], tf.float32)
        slots, after = self._slots(tf.concat([summaries, places], axis=-1), first, belief[-1:])
        return tf.concat([hidden, tf.cast(slots, hidden.dtype)], axis=-1), (*inner_belief, *after)
