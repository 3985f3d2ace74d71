"""Threads, their placement and their priority."""

import ctypes
import os
import re
import resource
from pathlib import Path

import pytest

TWO_NODES = {"HWLOC_SYNTHETIC": "package:2 numa:1 core:3 pu:2"}
PR_CAPBSET_DROP, CAP_IPC_LOCK, CAP_SYS_NICE = 24, 14, 23


@pytest.fixture
def write(tandem, moe_model):
    def run(*flags, **options):
        result = tandem("run", "-m", moe_model, "-p", "a prompt " * 20, "-n", 20, "-s", 1, *flags, **options)
        assert result.returncode == 0, result.stderr
        return result

    return run


def give_up_permissions():
    for capability in (CAP_IPC_LOCK, CAP_SYS_NICE):
        ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, capability, 0, 0, 0)
    for limit in (resource.RLIMIT_MEMLOCK, resource.RLIMIT_NICE):
        resource.setrlimit(limit, (0, 0))


@pytest.mark.parametrize(
    ("flags", "placement"),
    [
        ((), "12 threads)"),
        (("--numa", "distribute"), "12 threads on 2 NUMA nodes)"),
        (("--numa", "numactl"), "12 threads on 2 NUMA nodes)"),
        (("--numa", "isolate"), "6 threads)"),
    ],
)
def test_numa_places_threads_and_leaves_the_text_alone(write, flags, placement):
    result = write("-t", 0, *flags, env=TWO_NODES)
    assert placement in result.stderr
    assert "warning" not in result.stderr
    assert result.stdout == write().stdout


def test_numa_on_one_node_is_noted(write):
    assert "--numa is not needed" in write("--numa", "distribute", env={"HWLOC_SYNTHETIC": "core:2 pu:1"}).stderr


def test_the_default_follows_the_affinity(write):
    one = {min(os.sched_getaffinity(0))}
    assert "1 thread)" in write(preexec_fn=lambda: os.sched_setaffinity(0, one)).stderr


def test_missing_permissions_are_warnings(write):
    result = write("--prio", 3, "--mlock", preexec_fn=give_up_permissions)
    assert re.search(r"--prio 3 has no effect .*CAP_SYS_NICE", result.stderr)
    assert re.search(r"--mlock: cannot lock [\d.]+ \w+ of weights .*ulimit -l", result.stderr)
    assert result.stdout == write().stdout


def test_a_low_priority_reaches_every_thread_and_weights_are_locked(serve, dense_model):
    if os.getpriority(os.PRIO_PROCESS, 0) > 5:
        pytest.skip("the tests already run at a lower priority")
    folder = Path(f"/proc/{serve(dense_model, '--prio', -1, '--mlock').process.pid}")
    assert {os.getpriority(os.PRIO_PROCESS, int(task.name)) for task in (folder / "task").iterdir()} == {5}
    locked = int(re.search(r"VmLck:\s*(\d+)", (folder / "status").read_text())[1]) * 1024
    assert 0.7 < locked / dense_model.stat().st_size < 1
