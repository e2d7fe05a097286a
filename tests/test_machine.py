"""The machine's limits, other systems, and the cache of compiled programs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from kit import ROOT

from beliefrl import UsageError
from beliefrl.system import compile_cache, console, files, machine


@pytest.mark.parametrize(
    "contents, cores",
    [
        ({"cpu.max": "150000 100000"}, 2),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu/cpu.cfs_quota_us": "300", "cpu/cpu.cfs_period_us": "100"}, 3),
        ({"slice/cpu.max": "400 100", "slice/job/cpu.max": "max 100"}, 4),
        ({"cpu/task/cpu.cfs_quota_us": "500", "cpu/task/cpu.cfs_period_us": "100"}, 5),
    ],
)
def test_a_containers_cpu_quota_is_respected(contents, cores, tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "_CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(machine, "_OWN_GROUPS", tmp_path / "own")
    for name, text in (contents | {"own": "0::/slice/job\n3:cpu,cpuacct:/task\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert machine.core_count() == cores
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert machine.core_count() == 1


@pytest.mark.parametrize("status, usable", [(0, ["0"]), (1, [])])
def test_a_gpu_counts_only_if_tensorflow_finds_it(status, usable, monkeypatch):
    monkeypatch.setattr(machine, "gpus", lambda: {"0": 10**9})
    monkeypatch.setattr(machine, "_FINDS_A_GPU", f"raise SystemExit({status})")
    monkeypatch.setattr(machine, "_tensorflow_has_a_gpu", machine._tensorflow_has_a_gpu.__wrapped__)
    assert machine.usable_gpus() == usable


def test_what_sits_on_a_gpu_is_checked_against_that_gpu(monkeypatch):
    monkeypatch.setattr(subprocess, "check_output", lambda *_, **__: "0, GPU-a, 80000\n1, GPU-b, 100\n")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,0")
    machine.require_memory(2 * 10**8, "Replay", "")
    with pytest.raises(UsageError, match=r"0\.1 GB is free on the GPU"):
        machine.require_memory(2 * 10**8, "Replay", "", on_gpu=True)


def test_a_file_is_replaced_once_its_reader_lets_go(tmp_path, monkeypatch):
    refusals, replace = [PermissionError()] * 2, os.replace

    def as_on_windows(*paths):
        if refusals:
            raise refusals.pop()
        replace(*paths)

    monkeypatch.setattr(os, "replace", as_on_windows)
    files.write_json(tmp_path / "a.json", 1)
    assert os.listdir(tmp_path) == ["a.json"] and not refusals


def test_commands_can_be_pasted_on_windows(monkeypatch):
    monkeypatch.setattr("sys.platform", "win32")
    assert console.command("eval", r"C:\my runs", '{"a":1}').endswith(r'eval "C:\my runs" {\"a\":1}')


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(compile_cache, "_opened", [])
    monkeypatch.setenv("BELIEFRL_CACHE", str(tmp_path))
    monkeypatch.setenv("TF_XLA_FLAGS", "")
    return compile_cache._opened


def test_the_cache_drops_damaged_programs_and_the_oldest(cache, monkeypatch):
    compile_cache.open_cache()
    (folder,) = cache
    assert str(folder) in os.environ["TF_XLA_FLAGS"] and folder.stat().st_mode & 0o077 == 0
    for age, name in enumerate(["sound", "damaged", "old"]):
        (folder / f"{name}.pb").write_bytes(b"program")
        os.utime(folder / f"{name}.pb", (100 - age, 100 - age))
    compile_cache.seal()
    (folder / "damaged.pb").write_bytes(b"pogrom!")
    (folder / "killed.pb.1.tmp").write_bytes(b"prog")
    os.utime(folder / "killed.pb.1.tmp", (100, 100))
    monkeypatch.setattr(compile_cache, "MOST_BYTES", 15)
    compile_cache.open_cache()
    assert sorted(os.listdir(folder)) == ["sound.crc", "sound.pb"]


def test_a_cache_that_others_can_write_or_that_is_off_is_not_used(cache, tmp_path, monkeypatch):
    (tmp_path / "xla").mkdir()
    (tmp_path / "xla").chmod(0o777)
    compile_cache.open_cache()
    monkeypatch.setenv("BELIEFRL_CACHE", "off")
    compile_cache.open_cache()
    assert not cache and not os.environ["TF_XLA_FLAGS"] and not os.path.exists("off")


def test_a_cache_without_room_for_a_program_is_not_used(cache):
    resource = pytest.importorskip("resource")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, usual[1]))
    try:
        compile_cache.open_cache()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert not cache and not os.environ["TF_XLA_FLAGS"]


TRAINS = """
import os, pathlib, resource, sys
import beliefrl
from beliefrl.system import compile_cache, startup
startup.import_tensorflow()
if "vanishes" in sys.argv:  # Like a full disk, this leaves no place for a program.
    compile_cache._opened[0].rmdir()
    compile_cache._opened[0].touch()
options = dict(steps=16, n_envs=2, t_max=4, hidden=[4], eval_every=0, final_episodes=1, quiet=True)
for flags in sys.argv[2:]:
    os.environ["XLA_FLAGS"] = flags
    print(beliefrl.train("a3c", "CartPole-v1", **options).steps)
"""


def trains_with_cache(folder, *words):
    environment = os.environ | {"BELIEFRL_CACHE": folder, "TF_XLA_FLAGS": "", "PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, "-c", TRAINS, *words], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.slow
def test_a_program_is_kept_under_its_flags_in_a_folder_of_any_name():
    folder, counts = 'a\\b "c', []
    for flags in ("", "", "--xla_cpu_enable_fast_math=true"):
        trains_with_cache(folder, "stays", flags)
        counts.append(len(list(Path(folder).rglob("*.pb"))))
    assert 0 < counts[0] == counts[1] == counts[2] / 2


@pytest.mark.slow
def test_a_run_goes_on_when_its_program_cannot_be_saved():
    done = trains_with_cache("cache", "vanishes", "")
    assert done.stdout.split() == ["16"] and "could not be saved in the cache" in done.stderr
