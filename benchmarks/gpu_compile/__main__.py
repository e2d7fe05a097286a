"""Compiles training sessions for an H100 with no GPU present, and counts their kernel launches.

An update is one minibatch's step. Where the environment is in Python, learning and acting are two programs,
and a session acts once for each step of the pool. JAX is installed into benchmarks/.peers the first time.
"""

import argparse
import contextlib
import os
import sys
import tempfile
import traceback
from pathlib import Path

from beliefrl.system.startup import import_tensorflow

from ..harness import NO_CACHE, ROOT, heading, row
from . import breakdown, jax_side, launches
from .cases import CASES, SAMPLE


def measure(case: str, folder: Path, saves_reference: bool) -> list[launches.Loop]:
    """Prints the case's row, and gives the loops of its programs."""
    from . import programs, reference

    with programs.opened(CASES[case], folder / "run") as session:
        loops = []
        for program in session.programs:
            path = folder / f"{case}.{program.name}.mlir"
            path.with_suffix(".npz").unlink(missing_ok=True)  # It would be of an older program.
            path.write_text(program.stablehlo())
            loops.append(launches.read(jax_side.compile_for_h100(path), f"{case}, {program.name}"))
            loops[-1].trips = program.calls
            if saves_reference:
                reference.save(session, program, path)
    update, total = launches.count(loops, session.update_scope, session.updates, programs.ACTING_SCOPE)
    compiled = "whole session" if len(loops) == 1 else "learning and acting apart"
    row(
        case,
        compiled,
        f"{update:,.0f}",
        f"{total:,.0f}",
        f"{session.steps:,}",
        f"{total / session.steps:.2f}",
    )
    return loops


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_compile", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"default: all of {', '.join(CASES)}")
    parser.add_argument("--sample", action="store_true", help=f"the cases {', '.join(SAMPLE)}")
    parser.add_argument("--profile", action="store_true", help="list each loop's launches by kind and by op")
    parser.add_argument(
        "--run",
        action="store_true",
        help="also run each through JAX, on a GPU if there is one; compare with TensorFlow; time both",
    )
    parser.add_argument(
        "--keep",
        type=Path,
        metavar="DIR",
        help="keep the programs here. After --run, `python DIR/run_with_jax.py` repeats it with JAX alone",
    )
    arguments = parser.parse_args()
    if unknown := [case for case in arguments.cases if case not in CASES]:
        parser.error(f"there is no case {unknown[0]}. Choose from {', '.join(CASES)}.")
    arguments.cases = [*dict.fromkeys([*arguments.cases, *(SAMPLE if arguments.sample else ())] or CASES)]
    return arguments


def main() -> int:
    arguments = parse()
    jax_side.python()
    os.environ.update(NO_CACHE)
    import_tensorflow("cpu")
    compiled: dict[str, list[launches.Loop]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.keep or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        heading("case", "compiled as", "launches an update", "a session", "its steps", "launches a step")
        for case in arguments.cases:
            try:
                with contextlib.chdir(ROOT):  # Cases name files from there.
                    compiled[case] = measure(case, folder, arguments.run)
            except Exception as error:  # The other cases are still worth their rows.
                row(case, f"FAILED: {type(error).__name__}", "", "", "", "")
                print("".join(traceback.format_exception(error))[-4000:], file=sys.stderr)
        for loops in compiled.values() if arguments.profile else ():
            for loop in loops:
                print("", *breakdown.lines(loop), sep="\n", flush=True)
        agrees = jax_side.run(folder, list(compiled)) if arguments.run and compiled else True
    return int(not agrees or len(compiled) < len(arguments.cases))


if __name__ == "__main__":
    raise SystemExit(main())
