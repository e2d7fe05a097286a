"""Reading the config.json of an older format. Whatever a release added is set to what such a run did."""

from typing import Any


def upgraded(data: dict[str, Any]) -> dict[str, Any]:
    return _from_format_1(data) if data["format"] == 1 else data


def _from_format_1(data: dict[str, Any]) -> dict[str, Any]:
    config = data["config"] | {"robust_scaling": False}
    if config["eval_max_steps"] == 5000:  # It was the default, and gave way to a time limit.
        config["eval_max_steps"] = None
    parts = [part | {"cropped": True} for part in data["spec"]["parts"]]
    return data | {"format": 2, "config": config, "spec": data["spec"] | {"parts": parts}}
