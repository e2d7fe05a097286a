"""Reading a run of an older format. Whatever a release added is set to what such a run did."""

from collections.abc import Collection
from typing import Any


def upgraded(data: dict[str, Any]) -> dict[str, Any]:
    for number, upgrade in ((1, _from_format_1), (2, _from_format_2)):
        if data["format"] == number:
            data = upgrade(data)
    return data


def _from_format_1(data: dict[str, Any]) -> dict[str, Any]:
    config = data["config"] | {"robust_scaling": False}
    if config["eval_max_steps"] == 5000:  # It was the default, and gave way to a time limit.
        config["eval_max_steps"] = None
    parts = [part | {"cropped": True} for part in data["spec"]["parts"]]
    return data | {"format": 2, "config": config, "spec": data["spec"] | {"parts": parts}}


def _from_format_2(data: dict[str, Any]) -> dict[str, Any]:
    config = data["config"] | {"robust_inputs": False, "priority_norm": "batch"}
    # It kept no sources. Its defaults are not today's, so every value counts as the run's own.
    return data | {"format": 3, "config": config, "sources": dict.fromkeys(config, "run")}


def is_made_anew(name: str, saved: Collection[str]) -> bool:
    """Whether a checkpoint of format 2 lacks this variable, and training can go on without.

    Replay cuts its windows again from the stored steps, and earlier target networks start as copies.
    """
    return name.startswith(("experience/windows/", "target_")) and name not in saved
