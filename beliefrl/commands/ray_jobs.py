"""A comparison's runs as Ray tasks. Their directories come back through Ray, not through a shared disk."""

import contextlib
import dataclasses
import json
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..settings import as_words, imported_names
from ..settings.schema import CODE_SETTINGS
from ..system.files import write_json
from ..system.interrupts import interruptible
from ..system.usercode import import_object
from ..training.storage.rundir import Run
from ..training.trainers.ray_cluster import LongWait, connected, on_worker
from .inputs import checksums
from .jobs import RUNS_PER_GPU, Outcome, Slot, run_job


def _for_worker(name: str, value: Any) -> Any:
    """It has another working directory. Logs and runs are not sent, so it must see the same disk."""
    if name == "opponent" and isinstance(value, tuple):
        return tuple(_for_worker(name, each) for each in value)
    is_path = name in ("demos", "init", "opponent") and value and Path(value).expanduser().exists()
    return str(Path(value).expanduser().resolve()) if is_path else on_worker(value)


def _train(words: list[str]) -> tuple[Outcome, dict[str, bytes]]:
    with tempfile.TemporaryDirectory() as scratch, contextlib.closing(Slot()) as slot:
        run = Path(scratch) / "run"
        outcome = run_job([*words, "--out", str(run), "--quiet"], slot)
        files = (path for path in run.rglob("*") if path.is_file())
        return outcome, {str(path.relative_to(run)): path.read_bytes() for path in files}


def _unpack(files: Mapping[str, bytes], path: Path, choices: Mapping[str, Any]) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch) / "run"
        for name, content in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(content)
        run = Run.open(draft)
        # The worker knew the user's files, and the run, by other paths.
        names = {
            name: choices[name]
            for name in ("env", "wrapper", "demos", "init", "opponent", *CODE_SETTINGS)
            if name in choices
        }
        config = dataclasses.replace(run.config, **names)
        dataclasses.replace(run, config=config, inputs=checksums(vars(config))).save_config()
        if "result.json" in files:
            result = json.loads(files["result.json"]) | {"run": str(path), "env": choices["env"]}
            write_json(draft / "result.json", result)
        draft.rename(path)


def train_on_ray(planned: Mapping[Path, dict[str, Any]], address: str) -> Iterator[tuple[Path, Outcome]]:
    """Yields each run's path and outcome as it finishes."""
    for choices in planned.values():
        for name in imported_names(choices).values():
            import_object(name)  # What is imported travels.
    with connected(address) as ray, interruptible():
        on_gpus = "GPU" in ray.cluster_resources() and all(c.get("device") != "cpu" for c in planned.values())
        task = ray.remote(num_cpus=1, num_gpus=1 / RUNS_PER_GPU if on_gpus else 0, max_retries=2)(_train)
        running = {
            task.remote(as_words({name: _for_worker(name, value) for name, value in choices.items()})): path
            for path, choices in planned.items()
        }
        waiting = LongWait(ray)
        while running:
            waiting.check()
            for reference in ray.wait(list(running), timeout=1)[0]:
                path = running.pop(reference)
                try:
                    outcome, files = ray.get(reference)
                except ray.exceptions.RayError as error:
                    outcome, files = Outcome("", str(error)), {}
                if files:
                    _unpack(files, path, planned[path])
                yield path, outcome
