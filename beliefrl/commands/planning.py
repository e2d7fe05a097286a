"""From a command's settings to a run that has not started: its environment is opened and measured."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .. import settings
from ..envs.logs.episodes import Logs
from ..envs.logs.reading import read_logs, recorded_seeds
from ..envs.pools.info import reductions
from ..envs.room import with_room_for
from ..envs.source import EnvSource
from ..specs import EnvSpec, EpisodeLengths
from ..system.console import notice
from ..system.seeding import seed_global_generators
from ..system.startup import import_tensorflow
from ..training.storage.rundir import Run
from .inputs import checksums
from .run_env import EnvLike, choose_with_parent, name_of, open_source, recipe_for


class Opened(NamedTuple):
    run: Run
    source: EnvSource | None  # An offline run may have none.
    logs: Logs | None = None  # Of an offline run.


@contextlib.contextmanager
def open_logs(
    config: settings.Config, env: EnvLike | None, saved: EnvSpec | None
) -> Iterator[tuple[EnvSource | None, Logs]]:
    """The spaces are the `saved` ones, or else the environment's, or else the table's."""
    traits = settings.entry_for(config.agent, config.memory).traits
    actions = "discrete" if "q" in traits else "continuous" if "sac" in traits else "any"
    with contextlib.ExitStack() as stack:
        source = stack.enter_context(open_source(config, env, saved)) if config.env else None
        yield (
            source,
            read_logs(config.demos or "", source.spec if source else saved, config.columns, actions),
        )


@contextlib.contextmanager
def reopened(run: Run, env: EnvLike | None) -> Iterator[Opened]:
    if run.config.offline:
        with open_logs(run.config, env, run.spec) as (source, logs):
            yield Opened(run, source, logs)
    else:
        with open_source(run.config, env, run.spec) as source:
            yield Opened(run, source)


def with_burn_in(run: Run) -> Run:
    span = run.config.memory_span
    notice(f"episodes have outgrown the sequences, so the run goes on with --burn-in {span}.")
    return run.with_settings(burn_in=span)


def _with_room(config: settings.Config, env: EnvLike | None, source: EnvSource) -> EnvSpec:
    """For the sets of training, and those of its evaluations."""
    if not (config.eval_env_kwargs and source.spec.has_sets):
        return with_room_for([source], config.subprocesses)
    source.release_spares()
    with open_source(config.as_evaluated(), env) as evaluated:
        return with_room_for([source, evaluated], config.subprocesses)


class Plan:
    """`given` are all the user's settings, of which `from_file` came from a config file."""

    def __init__(self, given: Mapping[str, Any], from_file: Sequence[str]) -> None:
        self._env, self._is_importable = given.get("env"), True
        if self._env:
            name, self._is_importable = name_of(self._env)
            given = {**given, "env": name}
        if given.get("device") == "cpu":
            import_tensorflow("cpu")  # Before an environment can start TensorFlow on a GPU.
        self.chosen, self._parent = choose_with_parent(given)
        reductions(self.chosen.get("info", ()))
        inherited = self.chosen.keys() - settings.check(given).keys()
        self._origins = dict.fromkeys(inherited, "run" if self._parent else "default")
        self._origins |= dict.fromkeys(from_file, "file")

    def without_env(self) -> settings.Resolved:
        return settings.resolve_with_sources(self.chosen | {"env": ""}, origins=self._origins)

    @contextlib.contextmanager
    def opened(self, path: Path) -> Iterator[Opened]:
        with (
            self._opened_offline(path) if self.chosen.get("offline") else self._opened_online(path) as opened
        ):
            config, parent = opened.run.config, self._parent
            seen = {*(parent.seen_seeds if parent else ()), *recorded_seeds(config.demos)}
            run = dataclasses.replace(opened.run, inputs=checksums(vars(config)), seen_seeds=sorted(seen))
            yield opened._replace(run=run)

    @contextlib.contextmanager
    def _opened_offline(self, path: Path) -> Iterator[Opened]:
        config, saved = settings.resolve(self.chosen), self._parent.spec if self._parent else None
        with open_logs(config, self._env, saved) as (source, logs):
            spec, lengths = logs.spec, [len(episode.rewards) for episode in logs.episodes]
            episodes = EpisodeLengths(max(lengths), is_bounded=True)
            config, sources, rows = settings.resolve_with_sources(
                self.chosen, spec.observation_kind, episodes, self._origins
            )
            yield Opened(Run(path, config, spec, self._is_importable, sources, rows), source, logs)

    @contextlib.contextmanager
    def _opened_online(self, path: Path) -> Iterator[Opened]:
        chosen, origins, config = dict(self.chosen), dict(self._origins), settings.resolve(self.chosen)
        seed_global_generators(config.seed)
        saved = self._parent.spec if self._parent else None
        if saved and saved.team and recipe_for(config, self._env).has_rivals:
            saved = dataclasses.replace(saved, team=dataclasses.replace(saved.team, is_game=True))
        with open_source(config, self._env, saved) as source:
            if size := source.fixed_size:
                if chosen.get("n_envs", size) != size:
                    notice(f"--n-envs: not used, because the vector environment has {size} of its own.")
                chosen["n_envs"], origins["n_envs"] = size, "run"
            if source.spec.is_game and not config.opponent:
                chosen["opponent"], origins["opponent"] = ("random",), "default"
            kind = source.spec.observation_kind
            cap = settings.probe_cap(chosen, kind)
            seed_global_generators(0)  # So that all the seeds of a study measure the same episodes.
            if not self._parent:
                source.find_texts(config.subprocesses)
                source.find_state(config.subprocesses)
                source.spec = _with_room(config, self._env, source)
            if cap:
                source.measure_episodes(cap, config.subprocesses)
            config, sources, rows = settings.resolve_with_sources(
                chosen, kind, source.episodes, origins, has_goals=bool(source.goals)
            )
            yield Opened(Run(path, config, source.spec, self._is_importable, sources, rows), source)
