"""TensorFlow's side of `--run`: a program's inputs, its results and its time, saved for JAX's side."""

import gc
import re
import time
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from .programs import Program, Session

_MOST_WARM_UP_SESSIONS = 200
_TIMED_SECONDS = 1.0
# Shares of an array's largest value. Sums run in another order, and Adam magnifies that in tiny gradients.
_TOLERANCES = {"float32": 1e-3, "mixed": 5e-2}


def _arguments(program: Program) -> list[Any]:
    """In the order of the compiled program's parameters: the inputs, then whatever it captured."""
    variables = {
        id(found.handle): found
        for found in gc.get_objects()
        if issubclass(type(found), tf.Variable) and hasattr(found, "handle")
    }
    captured = program.function.get_concrete_function(*program.inputs).captured_inputs
    return [*program.inputs, *(variables[id(x)] if x.dtype == tf.resource else x for x in captured)]


def _written(stablehlo: str) -> dict[int, int]:
    """Each output that is a variable's new value, and the parameter that had its old one."""
    pairs = re.findall(r"parameter_number = (\d+) : i64\}, output_index = array<i64: (\d+)>", stablehlo)
    return {int(output): int(parameter) for parameter, output in pairs}


def _run_until_learning(session: Session, program: Program, arguments: list[Any]) -> tuple[list[Any], Any]:
    """The arguments and results of the first call that updates the agent. Replay must fill first."""
    updates = session.agent.training_ops.updates
    for _ in range(_MOST_WARM_UP_SESSIONS):
        before, values = int(updates.numpy()), [x.numpy() for x in arguments]
        results = program.function(*program.inputs)
        if updates.numpy() > before or program is not session.programs[0]:
            return values, results
    raise RuntimeError(f"{_MOST_WARM_UP_SESSIONS} sessions made no update, so there is none to compare.")


def _time(program: Program) -> tuple[int, float]:
    """How many calls were timed, and the seconds of one."""
    calls, started = 0, time.perf_counter()
    while time.perf_counter() - started < _TIMED_SECONDS:
        program.function(*program.inputs)
        calls += 1
    return calls, (time.perf_counter() - started) / calls


def save(session: Session, program: Program, path: Path) -> None:
    """Beside the program's StableHLO, which is at `path`."""
    arguments, written = _arguments(program), _written(path.read_text())
    inputs, results = _run_until_learning(session, program, arguments)
    outputs = [x.numpy() for x in (*results, *(arguments[written[index]] for index in sorted(written)))]
    known = {id(variable): name for name, variable in session.agent.variables().items()}
    names = [f"result {index}" for index in range(len(results))]
    names += [known.get(id(arguments[at]), f"parameter {at}") for _, at in sorted(written.items())]
    calls, seconds = _time(program)
    arrays: dict[str, Any] = {f"input_{index}": value for index, value in enumerate(inputs)}
    arrays |= {f"output_{index}": value for index, value in enumerate(outputs)}
    np.savez_compressed(
        path.with_suffix(".npz"),
        names=names,
        written=np.array([*written.items()], np.int64),
        tolerance=_TOLERANCES[session.config.precision],
        calls=calls,
        seconds=seconds,
        **arrays,
    )
