"""Planning a run that has spaces but no environment, and starting its training loop."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import gymnasium as gym

from .. import settings
from ..envs.room import with_usual_room
from ..errors import UsageError
from ..results import TrainResult
from ..settings.schema import PREPROCESSING
from ..training.backend.calls import forgetting_graphs
from ..training.callbacks import Callback
from ..training.live.learner import LiveLearner
from ..training.storage.rundir import Run
from .inputs import checksums
from .planning import Opened
from .run_env import recipe_for
from .train import train_run

# They change an environment, or need one to play in or to read from.
_OF_AN_ENV = (
    *("env", "env_kwargs", "eval_env_kwargs", *PREPROCESSING, "subprocesses", "restarts", "workers", "ray"),
    *("state", "info", "at_most", "hindsight", "team", "opponent", "train_against"),
    *("offline", "target_return", "eval_every", "eval_share"),
)


def require_no_env(given: Mapping[str, Any]) -> None:
    for name, value in settings.check(given).items():
        if name in _OF_AN_ENV and value and value != getattr(settings.Config(), name):
            raise UsageError(f"{name} needs an environment that beliefrl steps, and start has none.")


def live_run(path: Path, spaces: Sequence[Any], given: Mapping[str, Any], from_file: Sequence[str]) -> Run:
    for name, space in zip(("observation_space", "action_space"), spaces, strict=True):
        if not isinstance(space, gym.Space):
            raise UsageError(f"{name} must be a space from gymnasium.spaces, not {space!r}.")
    require_no_env(given)
    parent = Run.open(given["init"]) if given.get("init") else None
    typed = settings.check(given).keys()
    chosen = settings.choose({**given, "env": "none"}, parent.resolved() if parent else None)
    chosen = {name: value for name, value in chosen.items() if name not in _OF_AN_ENV}
    origins = dict.fromkeys(chosen.keys() - typed, "run" if parent else "default") | dict.fromkeys(
        from_file, "file"
    )
    fixed = {"env": "", "eval_every": 0} | ({} if "n_envs" in typed else {"n_envs": 1})
    chosen, origins = chosen | fixed, origins | dict.fromkeys(fixed, "default")
    config = settings.resolve(chosen)
    recipe = recipe_for(config, "your loop")
    saved = parent.spec if parent else None
    shown = SimpleNamespace(observation_space=spaces[0], action_space=spaces[1])
    spec = recipe.read(shown, bool(saved and saved.action.masked and not saved.action.mask_parts), saved)
    spec = spec if saved else with_usual_room(spec, config.max_items)
    config, sources, rows = settings.resolve_with_sources(chosen, spec.observation_kind, None, origins)
    return Run(path, config, spec, True, sources, rows, checksums(vars(config)))


def start_live(run: Run, is_new: bool, callbacks: Sequence[Callback], quiet: bool) -> LiveLearner:
    def train(live: LiveLearner) -> TrainResult:
        with forgetting_graphs():
            told = [live.note_metrics, *callbacks]
            return train_run(Opened(run, None), is_new=is_new, callbacks=told, quiet=quiet, live=live)

    return LiveLearner(run, train)
