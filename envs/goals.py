"""What an environment with goals says of goals that it was not given."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from ..errors import UsageError
from ..specs import EnvSpec
from .loading.inspection import layers_of, spaces_of
from .spaces.codec import Codec

TURN_OFF = "--hindsight 0 trains without it."


class Goals:
    """`achieved` and `desired` are places among the observation's parts. Goals come as encoded batches."""

    def __init__(self, spec: EnvSpec, dtype: Any, methods: dict[str, Callable[..., Any] | None]) -> None:
        self.achieved, self.desired = spec.goal_places
        self._part, self._dtype, self._methods = spec.parts[self.desired], dtype, methods
        self._takes_batches = dict.fromkeys(methods, True)

    def rewards(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        return self._call("compute_reward", achieved, desired).astype(np.float32)

    def terminated(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        if self._methods["compute_terminated"] is None:
            return np.zeros(len(achieved), bool)
        return self._call("compute_terminated", achieved, desired).astype(bool)

    def _call(self, name: str, *goals: np.ndarray) -> np.ndarray:
        method = self._methods[name]
        achieved, desired = (Codec.decode_rows(x, self._part).astype(self._dtype) for x in goals)
        assert method
        if self._takes_batches[name]:
            with contextlib.suppress(Exception):  # Many are written for one goal, and fail in any way.
                answers = np.asarray(method(achieved, desired, np.array([{} for _ in achieved])))
                if answers.shape == (len(achieved),):
                    return answers
            self._takes_batches[name] = False
        try:
            return np.array(
                [np.asarray(method(*pair, {})).item() for pair in zip(achieved, desired, strict=True)]
            )
        except Exception as error:
            raise UsageError(
                f"Hindsight calls {name}(achieved_goal, desired_goal, info) with an empty info, and needs "
                f"one number back, but that raised {error!r}. {TURN_OFF}"
            ) from error


def find_goals(env: Any, spec: EnvSpec) -> Goals | None:
    """If the observation has both goals, in one form, and the environment has `compute_reward`."""
    if not spec.goal_places:
        return None
    layers = list(layers_of(env))
    if isinstance(layers[-1], SyncVectorEnv):
        layers += layers_of(layers[-1].envs[0])
    elif isinstance(layers[-1], AsyncVectorEnv):
        with layers[-1].env_fns[0]() as member:
            layers += layers_of(member)
    methods = {
        name: next((getattr(layer, name) for layer in layers if hasattr(layer, name)), None)
        for name in ("compute_reward", "compute_terminated")
    }
    return (
        Goals(spec, spaces_of(env)[0]["desired_goal"].dtype, methods) if methods["compute_reward"] else None
    )
