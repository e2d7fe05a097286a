"""Reading the config.json of an older format. Whatever a release added is set to what such a run did."""

from typing import Any


def upgraded(data: dict[str, Any]) -> dict[str, Any]:
    return _from_format_1(data) if data["format"] == 1 else data


def _from_format_1(data: dict[str, Any]) -> dict[str, Any]:
    config = data["config"] | {"robust_scaling": False}
    return data | {"format": 2, "config": config}
