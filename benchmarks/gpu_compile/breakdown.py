"""What `--profile` prints: each loop of a program, and where its launches come from."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator

from .launches import Launch, Loop


def _tally(label: str, names: Iterable[str], indent: str) -> str:
    counts = ", ".join(f"{name}×{count}" for name, count in Counter(names).most_common())
    return textwrap.fill(
        counts,
        110,
        initial_indent=f"{indent}{label}: ",
        subsequent_indent=f"{indent}    ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def _op(launch: Launch, loop: Loop) -> str:
    """Without the loop's own scope, or the numbers that tell ops of one name apart."""
    name = f"/{launch.op}".replace(f"/{loop.name}/", "/").removeprefix("/")
    return re.sub(r"_\d+(?=/|$)", "", name) or "(none)"


def lines(loop: Loop, indent: str = "") -> Iterator[str]:
    trips = "unknown, so counted once" if loop.trips is None else f"{loop.trips:g}"
    yield (
        f"{indent}{loop.name}: trips {trips}; launches a trip {loop.per_trip:,.0f} "
        f"({len(loop.launches):,} outside inner loops); in all {loop.total:,.0f}"
    )
    indent += "    "
    if loop.launches:
        ops = [_op(launch, loop) for launch in loop.launches]
        yield _tally("by kind", (launch.kind for launch in loop.launches), indent)
        if any("/" in op for op in ops):
            yield _tally("by scope", (op.partition("/")[0] if "/" in op else "(none)" for op in ops), indent)
        yield _tally("by op", ops, indent)
    for inner in loop.loops:
        yield from lines(inner, indent)
