"""Episodes as named arrays, in the environment's own terms."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..envs.pools.interface import TimeStep
from ..envs.spaces.actions import action_name, pick
from ..envs.spaces.codec import Codec
from ..specs import EnvSpec
from ..training.players import Move

Trajectory = dict[str, Any]


class Trajectories:
    """A watcher that keeps every episode, in `finished`. docs/evaluation.md lists their keys."""

    def __init__(self, spec: EnvSpec) -> None:
        self._spec, self._codec = spec, Codec(spec)
        self.finished: list[Trajectory] = []

    def begin(self, seeds: Sequence[int], step: TimeStep) -> None:
        self._seeds, self._steps = seeds, [step]
        self._actions: list[np.ndarray] = []
        self._thoughts: list[dict[str, np.ndarray]] = []

    def follow(self, move: Move, step: TimeStep) -> None:
        self._steps.append(step)
        self._actions.append(np.array(move.actions))
        thoughts = dict(move.thoughts)
        if "beliefs" in thoughts:
            nothing = np.zeros((len(move.actions), 0), np.float32)
            thoughts["beliefs"] = np.concatenate([nothing, *map(np.asarray, thoughts["beliefs"])], axis=1)
        self._thoughts.append({name: np.array(values) for name, values in thoughts.items()})

    def end(self) -> None:
        self.finished += [self._episode(slot, seed) for slot, seed in enumerate(self._seeds)]

    def _episode(self, slot: int, seed: int) -> Trajectory:
        ends = [
            time for time, step in enumerate(self._steps) if step.terminated[slot] or step.truncated[slot]
        ]
        length = ends[0] if ends else len(self._actions)
        steps = self._steps[: length + 1]
        parts = tuple(
            np.stack(part)[:, slot] for part in zip(*(step.observation for step in steps), strict=True)
        )
        trajectory: Trajectory = {
            **self._codec.decode_observation(parts),
            "rewards": np.array([step.reward[slot] for step in steps[1:]]),
            "terminated": steps[-1].terminated[slot],
            "truncated": steps[-1].truncated[slot],
            "seed": seed,
        }
        actions = [self._codec.actions.decode(row[slot]) for row in self._actions[:length]]
        for leaf in self._spec.action.parts or [self._spec.action]:
            trajectory[action_name(leaf, "actions")] = np.array(
                [pick(action, leaf.path) for action in actions]
            )
        for name in self._thoughts[0]:
            trajectory[name] = np.array([thoughts[name][slot] for thoughts in self._thoughts[:length]])
        if self._spec.action.masked:
            trajectory["masks"] = np.array([step.mask[slot] for step in steps], bool)
        return trajectory | _info_arrays([step.infos.get(slot, {}) for step in steps[1:]])


def _info_arrays(infos: Sequence[Any]) -> dict[str, np.ndarray]:
    """NaN stands where a step lacks a key. An array that changes its shape is left out."""
    arrays = {}
    for key in dict.fromkeys(key for info in infos for key in info):
        shapes = {info[key].shape for info in infos if key in info}
        if len(shapes) == 1:
            missing = np.full(shapes.pop(), np.nan)
            arrays[f"info.{key}"] = np.array([info.get(key, missing) for info in infos])
    return arrays
