"""Reading what older formats saved. No other module needs to know of them.

An old run opens whole and acts as it did. If it is resumed, it trains by the present rules.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

FORMAT = 4
# Variables that older checkpoints lack. They keep a new agent's values, and replay rebuilds its windows.
_ADDED = ("experience/windows/", "reward_level/", "input_scale/contrast/", "schedule_start", "advantages")


def upgraded(data: dict[str, Any]) -> dict[str, Any]:
    """The content of a config.json, brought to the present format."""
    for number, upgrade in enumerate((_from_format_1, _from_format_2, _from_format_3), start=1):
        if data["format"] == number:
            data = upgrade(data) | {"format": number + 1}
    return data


def _from_format_1(data: dict[str, Any]) -> dict[str, Any]:
    config = data["config"] | {"robust_scaling": False}
    if config["eval_max_steps"] == 5000:  # Format 1's default, which a time limit overrode, as None does.
        config["eval_max_steps"] = None
    parts = [part | {"cropped": True} for part in data["spec"]["parts"]]
    return data | {"config": config, "spec": data["spec"] | {"parts": parts}}


def _from_format_2(data: dict[str, Any]) -> dict[str, Any]:
    config = data["config"] | {"robust_inputs": False}
    # Format 2 kept no sources, so every value counts as chosen. The loss does not, so that it is upgraded.
    return data | {"config": config, "sources": {name: "run" for name in config if name != "loss"}}


def _from_format_3(data: dict[str, Any]) -> dict[str, Any]:
    config = data["config"] | {"centre_rewards": False}  # Its values were learned from uncentred rewards.
    if "loss" not in data["sources"] and config.get("preset") not in ("textbook", "nature-dqn"):
        config |= {"loss": "mse", "cut_traces": config["replay"] != "none"}
    if config.get("preset") == "textbook":
        config["kl_penalty"] = 0.0
    if config.get("demos") and config.get("columns"):  # Format 3 assumed these two answers of every table.
        config["columns"] = [*config["columns"], "ends=truncated", "observed=before"]
    config.pop("priority_norm", None)
    config["at_most"] = [re.sub(r"^([^:]*)=([^=]*)$", r"\1:last=\2", x) for x in config.get("at_most", ())]
    sources = {name: source for name, source in data["sources"].items() if name in config}
    spec = data["spec"] | {"clips_inputs": True}
    return data | {
        "config": config,
        "spec": spec,
        "sources": sources,
        "rows": {},
        "inputs": {},
        "seen_seeds": [],
    }


def upgraded_record(record: dict[str, Any]) -> dict[str, Any]:
    """What a checkpoint holds besides arrays, with the entries that older formats lack."""
    if "format" in record:
        return record
    added: dict[str, Any] = {"evaluation_steps": 0, "final_steps": 0, "env": None, "worst_return": None}
    added |= {"returns": [record.get("eval_return")], "excess": 0.0}
    return added | record | {"format": 3}


def upgraded_arrays(
    record: Mapping[str, Any], saved: dict[str, np.ndarray], wanted: Mapping[str, Any]
) -> dict[str, np.ndarray]:
    """The `saved` arrays, plus the `wanted` variables that the checkpoint's format did not have."""
    added = {}
    for name in wanted.keys() - saved.keys() if record["format"] < FORMAT else ():
        if name.startswith(_ADDED):
            added[name] = wanted[name].numpy()
        elif copy := re.fullmatch(r"target_\d+/(.*)", name):  # Format 2 saved only the last target network.
            added[name] = saved["steps" if copy[1] == "moved_at" else copy[1]]
    return saved | added


def upgraded_piece(arrays: list[np.ndarray], count: int) -> list[np.ndarray]:
    """A saved piece of replay, filled up to `count` arrays.

    Formats 1 and 2 lack the last, `valid`. `Row.transitions` finds their reset rows without it.
    """
    return [*arrays, np.ones(arrays[-1].shape, bool)] if len(arrays) == count - 1 else arrays
