"""The interface of a batch of environments."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from ...specs import EnvSpec


class Members(NamedTuple):
    """Flags `[B]` for the columns of teams."""

    stepped: Any  # Whether it acted or waited in the step that led here.
    acted: Any
    acting: Any  # Whether its next action counts.


class TimeStep(NamedTuple):
    """What a pool shows after a step, as arrays or tensors of `[B, ...]`.

    An environment whose episode has ended ignores its next action and resets instead, which keeps every
    episode's real last observation. A step that is `first`, though no episode has ended, follows a restart.
    """

    observation: tuple[Any, ...]
    mask: Any
    first: Any
    reward: Any
    terminated: Any
    truncated: Any
    infos: Mapping[int, Mapping[str, Any]] = {}  # What `InfoFilter` let through, by place in the pool.
    state: tuple[Any, ...] = ()  # With `--state`, in a training pool: one array `[B, size]`.
    # Only for teams, where each agent has a column. Each holds one item. `present`: flags `[B]` of the agents
    # that count in the team's value. `whole`: a time step with the rewards and flags of whole environments.
    present: tuple[Any, ...] = ()
    whole: tuple[Any, ...] = ()
    members: tuple[Members, ...] = ()

    @property
    def of_envs(self) -> "TimeStep":
        return self.whole[0] if self.whole else self

    @property
    def is_real(self) -> Any:
        """Whether an action led here, and not a reset or a restart. `vector_resets.py` may merge the two."""
        if self.members:
            return self.members[0].stepped
        return ~self.first | self.terminated | self.truncated


class Pool(Protocol):
    spec: EnvSpec
    size: int  # Of environments. Arrays have `spec.team_size` rows for each.

    def reset(self, seeds: Sequence[int | None], *, once: bool = False) -> TimeStep:
        """With `once`, an environment may rest after one episode, or from the start if its seed is None."""

    def step(self, actions: Any) -> TimeStep: ...

    def set_progress(self, fraction: float) -> None:
        """Pass the run's progress to the environments that have a `set_progress` method."""

    def render(self) -> Any:
        """A picture or a text of the first environment, or None."""

    def close(self) -> None: ...
