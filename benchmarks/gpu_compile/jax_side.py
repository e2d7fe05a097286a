"""Installing JAX in a virtual environment of its own, and running the two scripts that need it."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from ..harness import ROOT

_HERE = Path(__file__).parent
_VERSION = "0.10.2"
# Compiling needs the plugin and ptxas, but not the gigabytes of CUDA libraries that they depend on.
_PLUGIN = [f"jax-cuda12-pjrt=={_VERSION}", f"jax-cuda12-plugin=={_VERSION}", "nvidia-cuda-nvcc-cu12"]
_INSTALLS = {
    "gpu_compile": [[f"jax=={_VERSION}"], ["--no-deps", *_PLUGIN]],
    "gpu_run": [[f"jax[cuda12]=={_VERSION}"]],
}


def python(name: str = "gpu_compile") -> Path:
    folder = ROOT / "benchmarks" / ".peers" / name
    interpreter = folder / "bin" / "python"
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        for words in _INSTALLS[name]:
            subprocess.run([interpreter, "-m", "pip", "install", "--quiet", *words], check=True)
        (folder / "installed").touch()
    return interpreter


def _with_our_flags() -> dict[str, str]:
    from beliefrl.training.backend.device import GPU_FLAGS

    return os.environ | {"XLA_FLAGS": GPU_FLAGS}


def compile_for_h100(path: Path) -> str:
    """The optimized HLO, which is also written beside the StableHLO at `path`."""
    target, log = path.with_suffix(".hlo"), path.with_suffix(".log")
    for older in (target, log):
        older.unlink(missing_ok=True)
    command = [python(), "-I", _HERE / "compile_for_h100.py", path, target]
    process = subprocess.run(list(map(str, command)), env=_with_our_flags(), capture_output=True, text=True)
    if process.returncode:
        log.write_text(process.stderr)
        # XLA follows its reason with pages of the program.
        reasons = [line[:300] for line in process.stderr.splitlines() if re.search("[Ee]rror: ", line)]
        reason = "\n".join(reasons[:5]) or process.stderr[-2000:]
        raise RuntimeError(f"XLA ended with status {process.returncode}. --keep keeps {log.name}.\n{reason}")
    return target.read_text()


def run(folder: Path, cases: Sequence[str]) -> bool:
    """Prints a table, and says whether JAX agreed with TensorFlow."""
    script = shutil.copy(_HERE / "run_with_jax.py", folder)
    has_gpu = bool(shutil.which("nvidia-smi"))
    environment = (
        _with_our_flags() | {"JAX_PLATFORMS": "cuda"} if has_gpu else os.environ | {"JAX_PLATFORMS": "cpu"}
    )
    command = [python("gpu_run") if has_gpu else python(), "-I", script, *cases]
    # Even a good run has the plugin's warnings, where there is no driver.
    process = subprocess.run(list(map(str, command)), env=environment, stderr=subprocess.PIPE, text=True)
    if process.returncode:
        print(process.stderr[-2000:], file=sys.stderr)
    return not process.returncode
