"""Runs kept programs on JAX's default device, compares the results with TensorFlow's, and times them.

It needs only JAX and the folder that it was copied to: `python run_with_jax.py [CASE ...]`.
"""

import argparse
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax._src.interpreters import mlir
from jax._src.lib import xla_client
from jax.extend.backend import get_compile_options


def _compiled(program: str) -> Callable[[list[Any]], list[Any]]:
    device, options = jax.devices()[0], get_compile_options(num_replicas=1, num_partitions=1)
    with mlir.make_ir_context():
        module = mlir.ir.Module.parse(program)
        executable = device.client.compile_and_load(module, xla_client.DeviceList((device,)), options)
    return executable.execute


def _numbered(saved: Any, prefix: str) -> list[np.ndarray]:
    return [saved[f"{prefix}_{index}"] for index in range(sum(name.startswith(prefix) for name in saved))]


def _on_device(arrays: Sequence[np.ndarray]) -> list[Any]:
    # A program writes over its variables, so they may not share memory with NumPy.
    return jax.block_until_ready([jax.numpy.array(array) for array in arrays])


def _difference(found: np.ndarray, expected: np.ndarray) -> float:
    """The largest, as a share of the largest value if that is above 1. Integers and flags must be equal."""
    if found.shape != expected.shape or found.dtype != expected.dtype:
        return np.inf
    differs = (found != expected) & ~((found != found) & (expected != expected))
    if not differs.any():
        return 0.0
    if expected.dtype.kind != "f" or not np.isfinite([found[differs], expected[differs]]).all():
        return np.inf
    largest = np.abs(expected[np.isfinite(expected)]).max()
    return float(np.abs(found[differs] - expected[differs]).max() / max(largest, 1.0))


def _seconds(call: Callable[[list[Any]], list[Any]], inputs: list[Any], written: Any, calls: int) -> float:
    """Of one call. Each goes on from the last one's variables, as TensorFlow's did."""

    def advance() -> None:
        outputs = call(inputs)
        for output, parameter in written:
            inputs[parameter] = outputs[output]
        outputs[0].block_until_ready()

    advance()
    started = time.perf_counter()
    for _ in range(calls):
        advance()
    return (time.perf_counter() - started) / calls


def check(path: Path) -> bool:
    """Prints a row of the table."""
    program, saved = path.with_suffix(".mlir").read_text(), np.load(path)
    inputs, expected = _numbered(saved, "input"), _numbered(saved, "output")
    call = exact = _compiled(program)
    if jax.default_backend() != "cpu":  # A GPU rounds the factors of products to 10 bits, unless told not to.
        exact = _compiled(re.sub(r"\bDEFAULT\b", "HIGHEST", program))
    found = exact(_on_device(inputs))
    differences = [_difference(np.asarray(x), y) for x, y in zip(found, expected, strict=True)]
    worst, tolerance = int(np.argmax(differences)), float(saved["tolerance"])
    seconds = _seconds(call, _on_device(inputs), saved["written"].tolist(), int(saved["calls"]))
    agrees = differences[worst] <= tolerance
    cells = [
        path.stem,
        f"{differences[worst]:.1e} in {saved['names'][worst]}" if differences[worst] else "0",
        "agrees" if agrees else f"FAILS: above {tolerance:g}",
        f"{1000 * float(saved['seconds']):,.2f}",
        f"{1000 * seconds:,.2f}",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return agrees


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="default: all that were kept")
    folder, paths = Path(__file__).parent, list[Path]()
    for case in parser.parse_args().cases or ["*"]:
        if not (found := sorted(folder.glob(f"{case}.*.npz"))):
            parser.error(f"{folder} has no {case}.*.npz. Make it with --run --keep.")
        paths += found
    jax.config.update("jax_enable_x64", True)
    print(f"\nJAX {jax.__version__} on {jax.devices()[0].device_kind}, against TensorFlow on a CPU\n")
    print("| program | largest difference | verdict | TensorFlow, ms | JAX, ms |")
    print("| --- | --- | --- | --- | --- |", flush=True)
    return int(sum(not check(path) for path in paths) > 0)


if __name__ == "__main__":
    raise SystemExit(main())
