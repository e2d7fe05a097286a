"""Tracing and compiling once in a process, for all runs of the same shapes.

Each run makes its own agent, trainer and variables, which is quick, and leaves nothing of an earlier run in
them. It then takes over the programs of an earlier build, and hands them its own variables in place of those
that were made at the same point.
"""

import collections
import contextlib
import contextvars
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from .calls import FixedCall, SnapshotCall
from .numpy_graph import NumpyCall

Program = FixedCall | NumpyCall
MOST_BUILDS = 16  # The one that has been unused the longest makes room.


class _Place(NamedTuple):
    """Stands in a kept program for a variable's handle. Past the build's variables come its own copies."""

    position: int


class _Kept(NamedTuple):
    program: Program
    copies: list[tf.TensorSpec]


_kept = collections.OrderedDict[Hashable, dict[Hashable, _Kept]]()
_current = contextvars.ContextVar["Build | None"]("build", default=None)


def _specs(values: Sequence[Any]) -> tuple[Hashable, ...]:
    return tuple((tuple(x.shape), tf.as_dtype(x.dtype).name) for x in values)


class Build:
    """The variables of one run, in the order in which they were made."""

    def __init__(self, key: Hashable) -> None:
        self._key, self._variables = key, list[tf.Variable]()
        self._counts = collections.Counter[str]()

    def note(self, create: Callable[..., tf.Variable], **keywords: Any) -> tf.Variable:
        self._variables.append(create(**keywords))
        return self._variables[-1]

    def note_copies(self, variables: Iterable[tf.Variable]) -> None:
        """Those that `copy.deepcopy` made, as for a target network, were not seen when they were made."""
        known = {id(variable.handle) for variable in self._variables}
        self._variables += [variable for variable in variables if id(variable.handle) not in known]

    def name(self, function: Callable[..., Any]) -> Hashable:
        """The same for the function that every build of this key compiles at this point."""
        name = getattr(function, "func", function).__qualname__
        self._counts[name] += 1
        return name, self._counts[name]

    def _shelf(self) -> dict[Hashable, _Kept]:
        key = self._key, _specs(self._variables)
        _kept[key] = _kept.pop(key, {})
        while len(_kept) > MOST_BUILDS:
            _kept.popitem(last=False)
        return _kept[key]

    def reuse(self, name: Hashable, args: Sequence[Any]) -> Program | None:
        if (kept := self._shelf().get((name, _specs(tf.nest.flatten(args))))) is None:
            return None
        copies = [tf.Variable(tf.zeros(x.shape, x.dtype), trainable=False) for x in kept.copies]
        variables = [*self._variables, *copies]
        return kept.program.rebound(lambda x: variables[x.position].handle if isinstance(x, _Place) else x)

    def keep(self, name: Hashable, args: Sequence[Any], program: Program) -> None:
        """Without its variables, since a replay may fill much of the memory."""
        copies = program.copies if isinstance(program, SnapshotCall) else []
        places = {id(x.handle): _Place(position) for position, x in enumerate([*self._variables, *copies])}
        with contextlib.suppress(KeyError):  # It uses a variable from elsewhere, so it is not ours to share.
            bare = program.rebound(lambda x: places[id(x)] if x.dtype == tf.resource else x)
            specs = [tf.TensorSpec(x.shape, x.dtype) for x in copies]
            self._shelf()[name, _specs(tf.nest.flatten(args))] = _Kept(bare, specs)


@contextlib.contextmanager
def building(key: Hashable | None) -> Iterator[None]:
    """Around the making of an agent, its `Compiler`, and all else that has variables.

    Builds of one `key` must trace the same graphs. With None, nothing is shared.
    """
    if key is None or not FixedCall.can_rebind:
        yield
        return
    token = _current.set(build := Build(key))
    try:
        with tf.variable_creator_scope(build.note):
            yield
    finally:
        _current.reset(token)


def current_build() -> Build | None:
    return _current.get()


def forget_builds() -> None:
    _kept.clear()
