"""Counting the kernel launches in HLO that XLA has optimized for a GPU.

A launch is a fusion, a library call, a copy or a sort. The tests of loops' conditions are left out. Of a
conditional's branches, the one with the most launches counts.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

_LAUNCHING = ("fusion", "custom-call", "copy", "sort")
_HEADER = re.compile(r"(ENTRY )?%?([\w.\-]+) .*\{$")
_INSTRUCTION = re.compile(r"\s+(?:ROOT )?%?([\w.\-]+) = .*? ([a-z][a-z\-]*)\(")
_CALLED = re.compile(r"(?:body|calls|to_apply|\w+_computations?)=(\{[^}]*\}|%?[\w.\-]+)")


class Launch(NamedTuple):
    kind: str  # As XLA names it, such as "loop_add_fusion".
    op: str  # The TensorFlow op that it came from, with its scopes; or empty, if XLA added it.


@dataclass
class Loop:
    """A whole program is a loop of one trip."""

    name: str
    trips: float | None  # None where only running would tell. Such a loop counts once.
    launches: list[Launch] = field(default_factory=list)
    loops: list["Loop"] = field(default_factory=list)

    @property
    def per_trip(self) -> float:
        return len(self.launches) + sum(loop.total for loop in self.loops)

    @property
    def total(self) -> float:
        return self.per_trip * (1 if self.trips is None else self.trips)

    def around(self, scope: str) -> Iterator["Loop"]:
        """The loops within this one that hold the ops of a name scope, from the outermost."""
        for loop in self.loops:
            if f"{scope}/".startswith(f"{loop.name}/"):
                yield loop
                yield from loop.around(scope)


class _Instruction(NamedTuple):
    name: str
    opcode: str
    line: str

    def find(self, pattern: str) -> str:
        return found[1] if (found := re.search(pattern, self.line)) else ""

    @property
    def op(self) -> str:
        """Without the scopes that XLA adds for the calls that it inlines."""
        return re.sub(r"\bcall\.\d+/", "", self.find(r'op_name="([^"]*)"'))

    @property
    def called(self) -> list[str]:
        return re.findall(r"[\w.\-]+", " ".join(_CALLED.findall(self.line)))

    @property
    def kind(self) -> str:
        if self.opcode == "fusion":
            return re.sub(r"(_\d+)*(\..*)?$", "", self.name)
        return self.find(r'custom_call_target="([^"]*)"') or self.opcode


def _computations(hlo: str) -> tuple[dict[str, list[_Instruction]], str]:
    """The instructions of each, and the name of the entry."""
    computations: dict[str, list[_Instruction]] = {}
    current: list[_Instruction] = []
    entry = ""
    for line in hlo.splitlines():
        if header := _HEADER.match(line):
            current = computations[header[2]] = []
            entry = header[2] if header[1] else entry
        elif instruction := _INSTRUCTION.match(line):
            current.append(_Instruction(instruction[1], instruction[2], line))
    if not entry:
        raise ValueError("The HLO has no entry computation.")
    return computations, entry


def read(hlo: str, name: str) -> Loop:
    computations, entry = _computations(hlo)

    def gather(computation: str, name: str = "", trips: int | None = 1) -> Loop:
        loop = Loop(name, trips)
        for each in computations[computation]:
            if each.opcode in _LAUNCHING:
                loop.launches.append(Launch(each.kind, each.op))
            elif each.opcode == "while":
                known = each.find(r"known_trip_count\W+n\W+(\d+)")
                loop.loops.append(gather(each.called[0], each.op or each.name, int(known) if known else None))
            elif each.opcode in ("conditional", "call", "async-start"):
                branch = max(map(gather, each.called), key=lambda branch: branch.total)
                loop.launches += branch.launches
                loop.loops += branch.loops
        return loop

    return gather(entry, name)


class Count(NamedTuple):
    update: float
    session: float


def count(programs: Sequence[Loop], update_scope: str, updates: float, acting_scope: str) -> Count:
    """The first program learns, in ops under `update_scope`. If their loop's length is unknown, it is set."""
    around = list(programs[0].around(update_scope))
    if unknown := [loop for loop in around if loop.trips is None]:
        unknown[0].trips = updates
    # With no loop around it, the one update is all that the program does but act.
    acting = sum(loop.total for loop in programs[0].loops if loop.name.startswith(f"{acting_scope}/"))
    update = around[-1].per_trip if around else programs[0].total - acting
    return Count(update, sum(program.total for program in programs))
