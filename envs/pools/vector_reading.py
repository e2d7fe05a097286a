"""What a vector environment can do, and each environment's share of what it says."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium as gym
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from ...system.usercode import mismatch
from ..loading.atari import AtariGames
from ..loading.envpool import EnvPoolTask
from ..loading.inspection import layers_of, progress_method, time_limit
from ..loading.masks import mask_in_info, mask_reader
from ..spaces.reading import MASK_KEYS

VectorInfo = Mapping[Any, Any] | Sequence[Mapping[Any, Any]]  # Batched, or one for each environment.


def seeds_singly(env: VectorEnv) -> bool:
    """Whether it takes a seed for each environment, and is known to reset each by itself."""
    return isinstance(env.unwrapped, SyncVectorEnv | AsyncVectorEnv | EnvPoolTask | AtariGames)


def _declared_mode(env: VectorEnv) -> Any:
    # Gymnasium's own share their metadata with the environments' class, so another instance may change it.
    return getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")


def autoreset_mode(env: VectorEnv) -> AutoresetMode:
    return AutoresetMode(_declared_mode(env) or AutoresetMode.NEXT_STEP)


def resets_singly(env: VectorEnv) -> bool:
    if any(isinstance(layer, gym.wrappers.vector.NormalizeObservation) for layer in layers_of(env)):
        return False  # It refuses partial resets.
    return seeds_singly(env) or autoreset_mode(env) == AutoresetMode.DISABLED


def clips_rewards(env: VectorEnv, kwargs: Mapping[str, Any]) -> bool:
    """Whether it is ALE's and clips rewards. That is its default, and only its keywords show otherwise."""
    inner = env.unwrapped
    is_ale = "AtariVectorEnv" in [kind.__name__ for kind in type(inner).__mro__]
    return is_ale and {**getattr(inner.spec, "kwargs", {}), **kwargs}.get("reward_clipping", True)


def limits_of(env: VectorEnv) -> list[str]:
    """What this vector environment cannot do, for a notice."""
    mode, inner, limits = autoreset_mode(env), env.unwrapped, []
    if not seeds_singly(env):
        limits.append("it takes one seed for all, so an episode depends on its place in the pool too")
    if mode == AutoresetMode.SAME_STEP and not resets_singly(env):
        limits.append("it resets within the last step, so a step that hits a time limit is not trained on")
    elif mode != AutoresetMode.NEXT_STEP and not isinstance(inner, SyncVectorEnv):
        limits.append(
            f"in the mode {mode.name}, one reset is thrown away after each time limit, so a fixed cycle of "
            "episodes would be seen only in part. The mode NEXT_STEP throws none away"
        )
    if mode == AutoresetMode.SAME_STEP and isinstance(inner, AsyncVectorEnv):
        limits.append(
            "a last step's observation is wrong if `reset` writes into the same array, and its mask if that "
            "comes from a method"
        )
    if not _declared_mode(env):
        limits.append('it sets no metadata["autoreset_mode"], so it is taken to reset one step after an end')
    return limits


def member_layers(env: VectorEnv) -> list[str]:
    """The class names of the environments inside it, and of their wrappers."""
    inner: Any = env.unwrapped
    if isinstance(inner, SyncVectorEnv):
        return [type(layer).__name__ for member in inner.envs for layer in layers_of(member)]
    chains = inner.call("__str__") if isinstance(inner, AsyncVectorEnv) else ()
    return [name for chain in chains for name in chain.split("<")]


def vector_progress_method(env: VectorEnv) -> Callable[[float], Any] | None:
    """Its own `set_progress`, or else one that tells the environments inside it."""
    inner: Any = env.unwrapped
    if own := progress_method(env):
        return own
    if isinstance(inner, SyncVectorEnv) and (methods := list(filter(None, map(progress_method, inner.envs)))):
        return lambda fraction: [method(fraction) for method in methods]
    if isinstance(inner, AsyncVectorEnv) and all(inner.call("has_wrapper_attr", "set_progress")):
        return lambda fraction: inner.call("set_progress", fraction)
    return None


def vector_time_limit(env: VectorEnv) -> int | None:
    """The most steps that an episode of any of its environments is known to last."""
    inner: Any = env.unwrapped
    if isinstance(inner, SyncVectorEnv):
        limits = [time_limit(each) for each in inner.envs]
    elif isinstance(inner, AsyncVectorEnv):
        is_limited = all(map(_names_show_a_limit, inner.call("__str__")))
        limits = list(inner.get_attr("_max_episode_steps")) if is_limited else [None]
    else:
        limits = [getattr(inner, "max_episode_steps", None) or getattr(inner.spec, "max_episode_steps", None)]
    return max(filter(None, limits)) if all(limits) else None


def _names_show_a_limit(chain: str) -> bool:
    """Wrappers in another process show only as "<A<B<Env>>>". A user's own may join episodes into one."""
    above, found, _ = chain.partition("<TimeLimit<")
    return bool(found) and all(hasattr(gym.wrappers, name) for name in above.split("<")[1:])


def split_info(info: VectorInfo, index: int) -> dict[Any, Any]:
    """One environment's share. Gymnasium marks who has a key in an array called `_key`."""
    if not isinstance(info, Mapping):
        return dict(info[index])
    share, markers = {}, {f"_{key}" for key in info}
    for key, values in info.items():
        if key not in markers and (f"_{key}" not in info or info[f"_{key}"][index]):
            with contextlib.suppress(TypeError, IndexError):  # The value describes the whole batch.
                share[key] = split_info(values, index) if isinstance(values, Mapping) else values[index]
    return share


def last_info(share: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """In the mode SAME_STEP, the rest of a last step's share is the reset's, except for the statistics."""
    if share.get("final_info") is None:
        return share
    statistics = {"episode": share["episode"]} if "episode" in share else {}
    return {**statistics, **share["final_info"]}


def vector_mask_reader(env: VectorEnv) -> Callable[[VectorInfo], Sequence[Any]]:
    """A function from a step's info to each environment's action mask, or to None for each."""
    methods = [getattr(layer, name, None) for layer in layers_of(env) for name in reversed(MASK_KEYS)]
    batched = [method for method in methods if callable(method) and not mismatch(method)]
    if batched:
        return lambda info: batched[0]()
    inner: Any = env.unwrapped
    if isinstance(inner, SyncVectorEnv):
        readers = [mask_reader(each) for each in inner.envs]
        return lambda info: [read(split_info(info, index)) for index, read in enumerate(readers)]
    names = MASK_KEYS if isinstance(inner, AsyncVectorEnv) else ()
    remote = [name for name in names if all(inner.call("has_wrapper_attr", name))]

    def read(info: VectorInfo) -> Sequence[Any]:
        # The info comes first: in another process, a method that needs an argument cannot be told apart.
        masks = [mask_in_info(split_info(info, index)) for index in range(env.num_envs)]
        return inner.call(remote[-1]) if remote and all(mask is None for mask in masks) else masks

    return read
