"""In a comparison on a game, each arm against each."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..reports.statistics import mean_with_interval
from ..results import Match
from ..settings import Config
from ..training.storage.rundir import Run
from .arms import Arm, env_label
from .scores import Scoring, baseline_scoring, run_scoring, score
from .study import folder_name


def against_common_opponents(judged: Mapping[Path, Config], given: tuple[str, ...]) -> dict[Path, Config]:
    """Returns against different opponents cannot be compared. Unless all agree, the opponent is `random`."""
    common = {}
    for path, config in judged.items():
        theirs = {other.opponent for other in judged.values() if env_label(other) == env_label(config)}
        opponent = given or (config.opponent if len(theirs) == 1 else ("random",))
        common[path] = dataclasses.replace(config, opponent=opponent)
    return common


def play_matches(
    arms: Sequence[Arm],
    runs: Mapping[Path, Run],
    envs: Mapping[str, Config],
    out: Path,
    jobs: int | None,
    failures: dict[Path, str],
) -> list[Match]:
    """Each run of an arm meets all the runs of another, which take turns."""
    commands: dict[Path, Scoring] = {}
    pairs: list[tuple[Arm, Arm, list[Path]]] = []
    for arm, other in itertools.permutations(arms, 2):
        names = [other.agent] if other.is_baseline else [str(path) for path in other.paths if path in runs]
        if arm.env == other.env and names and arm.env in envs and envs[arm.env].opponent:
            config = dataclasses.replace(envs[arm.env], opponent=tuple(names))
            own = [run_scoring(runs[x], config, config.final_episodes) for x in arm.paths if x in runs]
            own = [baseline_scoring(arm.agent, config)] if arm.is_baseline else own
            keys = [Path(folder_name(f"{arm.label} against {other.label} {each.checksum}")) for each in own]
            commands |= dict(zip(keys, own, strict=True))
            pairs.append((arm, other, keys))
    scores = score(commands, out, jobs, failures)
    return [
        Match(arm.env, arm.label, other.label, *mean_with_interval(played))
        for arm, other, keys in pairs
        if (played := [scores[key] for key in keys if key in scores])
    ]
