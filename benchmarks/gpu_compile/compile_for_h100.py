"""Compiles a StableHLO file for an H100, with no GPU present, and writes the optimized HLO.

It runs in JAX's virtual environment: `python compile_for_h100.py PROGRAM.mlir OPTIMIZED.hlo`.
"""

import importlib
import os
import sys
from pathlib import Path

# What XLA would otherwise ask of the card: an H100 SXM with 80 GB.
_CARD = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "registers_per_block_limit": 2**16,
    "registers_per_core_limit": 2**16,
    "shared_memory_per_block": 48 * 1024,
    "shared_memory_per_block_optin": 227 * 1024,
    "shared_memory_per_core": 228 * 1024,
    "l2_cache_size": 50 * 2**20,
    "device_memory_size": 84_942_979_072,
    "memory_bandwidth": 3_352_320_000_000,
    "cuda_compute_capability": "{ major: 9 }",
}


def _target() -> str:
    card = " ".join(f"{name}: {value}" for name, value in _CARD.items())
    return f'platform_name: "CUDA" dnn_version_info {{ major: 9 }} gpu_device_info {{ {card} }}'


def _configure() -> None:
    """JAX reads these when it is imported."""
    (toolkit,) = importlib.import_module("nvidia.cuda_nvcc").__path__
    flags = [
        os.environ.get("XLA_FLAGS", ""),
        f"--xla_gpu_cuda_data_dir={toolkit}",
        "--xla_gpu_autotune_level=0",  # It would time kernels on the card.
        "--xla_gpu_enable_cub_radix_sort=false",  # It would ask the card for the size of its scratch space.
    ]
    os.environ.update(XLA_FLAGS=" ".join(flags), JAX_PLATFORMS="cpu", JAX_ENABLE_X64="1")


def optimized(program: str) -> str:
    _configure()
    import jax
    from jax._src.interpreters import mlir
    from jax._src.lib import xla_client
    from jax.experimental.topologies import get_topology_desc
    from jax.extend.backend import get_compile_options

    jax.devices()  # This loads the CUDA plugin.
    cards = tuple(get_topology_desc(platform="cuda", topology="1x1x1", target_config=_target()).devices)
    options = get_compile_options(num_replicas=1, num_partitions=1)
    with mlir.make_ir_context():
        compiled = cards[0].client.compile(
            mlir.ir.Module.parse(program), xla_client.DeviceList(cards), options
        )
    return compiled.hlo_modules()[0].to_string()


if __name__ == "__main__":
    source, target = map(Path, sys.argv[1:])
    target.write_text(optimized(source.read_text()))
