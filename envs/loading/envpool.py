"""EnvPool's tasks, which are named envpool/ID."""

import warnings
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from ...errors import UsageError, missing_extra, suggest

PREFIX = "envpool/"
_NO_LIMIT = 2**31 - 1


class EnvPoolTask(VectorEnv):
    """EnvPool takes a seed only when it is made, so a seeded reset makes it anew."""

    def __init__(self, task: str, num_envs: int, render_mode: str | None = None, **options: Any) -> None:
        try:
            import envpool
        except ImportError as error:
            raise missing_extra(f"{PREFIX}{task}", "envpool") from error
        if task not in envpool.list_all_envs():
            raise UsageError(f"EnvPool has no task {task!r}.{suggest(task, envpool.list_all_envs())}")
        options |= {"render_mode": render_mode} if render_mode else {}
        self._make: Any = lambda seed: envpool.make(
            task, "gymnasium", num_envs=num_envs, seed=seed, **options
        )
        self.num_envs, self.render_mode = num_envs, render_mode
        self._shown: Any = None
        # EnvPool's spaces warn about the precision of their bounds.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            try:
                self._pool = self._make(0)
            except TypeError as error:
                raise UsageError(f"--env-kwargs does not fit {PREFIX}{task}: {error}.") from error
            self.single_observation_space = self._pool.observation_space
            self.single_action_space = self._pool.action_space
        self.metadata = {"render_modes": ["rgb_array"], "autoreset_mode": AutoresetMode.NEXT_STEP}
        limit = self._pool.spec.config.max_episode_steps
        self.max_episode_steps = limit if limit < _NO_LIMIT else None

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        if options:  # EnvPool answers only for the environments that it has reset.
            fresh, _ = self._pool.reset(options=options)
            self._shown = _with_rows(self._shown, options["reset_mask"], fresh)
            return self._shown, {}
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            if seed is not None:
                self._pool.close()
                self._pool = self._make(np.mod(seed, 2**30).tolist())
            self._shown, info = self._pool.reset()
        return self._shown, info

    def step(self, actions: Any) -> Any:
        self._shown, *outcome = self._pool.step(actions)
        return self._shown, *outcome

    def render(self) -> Any:
        return self._pool.render()

    def close_extras(self, **options: Any) -> None:
        self._pool.close()


def _with_rows(batch: Any, which: np.ndarray, rows: Any) -> Any:
    if isinstance(batch, dict):
        return {key: _with_rows(values, which, rows[key]) for key, values in batch.items()}
    changed = np.array(batch)
    changed[which] = rows
    return changed
