"""One run of a body, for both the targets and the gradient."""

from collections.abc import Callable

import tensorflow as tf

from ..networks.memory import Memory
from .batches import Inputs

Outputs = tuple[tf.Tensor, Memory]  # Hidden vectors `[T * B, size]`, and the memory after each step.


class SharedPass:
    """Where one minibatch holds a whole window, `estimate` and `losses` run the body on the same steps.

    The first run is kept, with a tape that the training step goes on with. Inputs are told by identity, so
    an agent that changes them gets a run of its own.
    """

    def __init__(self, window: Inputs, memory: Memory) -> None:
        self.tape = tf.GradientTape(persistent=True)
        self.trained: Inputs | None = None  # The window's leading steps, as `losses` gets them.
        self._window, self._memory = window, memory
        self._outputs: Outputs | None = None

    def outputs(self, inputs: Inputs, memory: Memory, run: Callable[[], Outputs]) -> Outputs:
        if memory is self._memory and inputs is self._window and self.trained is None:
            if self._outputs is None:
                with self.tape:
                    self._outputs = run()
            return self._outputs
        if memory is self._memory and inputs is self.trained and self._outputs is not None:
            (length, batch), (hidden, memories) = inputs.first.shape, self._outputs
            return hidden[: length * batch], tuple(states[:length] for states in memories)
        return run()
