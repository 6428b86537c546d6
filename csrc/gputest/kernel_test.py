#!/usr/bin/env python3
"""Confirms or refutes, on a GPU, each thing that the stand-in assumes about NCCL's kernel.

It runs small jobs of two ranks on one GPU, over loopback, and reads NCCL's raw timestamps.
One rank is late for one all-reduce, so the operation that seems to take long shows whose
timestamps it was given. Under nccl-nogpu it must confirm everything: `make test-nccl` holds that.
On a GPU it takes NCCL 2.27 or later, and CUDA's runtime, from the PyTorch that this Python has.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable

LATE_MS = 400
TIMEOUT_SECONDS = 60
ELEMENT_BYTES = 4
# NCCL connects at first use, which would make the ranks wait for each other on the host instead.
WARM_UP = "ar:8 sync"
LATE = f"sync @1{{ sleep:{LATE_MS} }}"
# A miscount can hold up ncclCommDestroy, so these jobs end without it.
LEAVE = "sync sleep:200 exit"


@dataclass
class Stamps:
    """What a job's rank 0 was told: for each size of all-reduce, the times on each channel."""

    succeeded: bool
    version: int = 0
    starts: dict[int, dict[int, int]] = field(default_factory=dict)
    ends: dict[int, dict[int, int]] = field(default_factory=dict)

    def span(self, size: int) -> tuple[int, int]:
        return min(self.starts[size].values()), max(self.ends[size].values())

    def long_ones(self) -> list[int]:
        """The sizes that seem to have waited for the late rank."""
        spans = {size: self.span(size) for size in self.ends if size in self.starts and size > 8}
        return sorted(size for size, (start, end) in spans.items() if end - start > LATE_MS * 1e6 / 2)

    def miscounts(self) -> bool:
        return self.version < 23203


@dataclass
class Rig:
    """Runs the job client under the raw profiler."""

    folder: Path
    variables: dict[str, str]

    def run(self, steps: str, timeout: int = TIMEOUT_SECONDS, **variables: str) -> Stamps:
        env = {k: v for k, v in os.environ.items() if not k.startswith(("NCCL_TUNER", "NCCL_ALGO", "NCCL_PROTO"))}
        env.update(NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1", NCCL_MNNVL_ENABLE="0", NCCL_ALLGATHERV_ENABLE="1")
        env.update(NCCL_PROFILER_PLUGIN="libnccl-profiler-stamps.so")  # NCCL 2.27.3 takes no path
        env.update(NCCL_ALGO="Ring", NCCL_PROTO="Simple", NCCL_MAX_NCHANNELS="1")
        env.update(self.variables)
        env["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, [env.get("LD_LIBRARY_PATH"), str(self.folder)]))
        env.update(variables)
        command = [str(self.folder / "job"), "2", "1", *steps.split()]
        try:
            job = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, timeout=timeout, check=False)
        except subprocess.TimeoutExpired:
            return Stamps(succeeded=False)
        stamps = Stamps(succeeded=job.returncode == 0)
        for line in job.stdout.splitlines():
            word, *numbers = line.split() or [""]
            if word == "version":
                stamps.version = int(numbers[0])
            elif word in ("start", "end"):
                elements, channel, ns = map(int, numbers)
                times = stamps.starts if word == "start" else stamps.ends
                times.setdefault(elements * ELEMENT_BYTES, {})[channel] = ns
        return stamps


def expect(what: str, got: object, want: object) -> None:
    if got != want:
        raise AssertionError(f"{what} was {got}, and on the stand-in is {want}")


def results_are_those_of_the_stand_in(rig: Rig) -> None:
    steps = "check ar:4096 ag:4096 rs:4096 bc:4096:1 rd:4096:1 ring:4096 a2a:4096 [ bc:4096:0 bc:4096:1 ] sync exit"
    expect("success", rig.run(steps, NCCL_PROFILER_PLUGIN="none").succeeded, True)


def a_time_includes_the_wait_for_a_late_rank(rig: Rig) -> None:
    stamps = rig.run(f"{WARM_UP} ar:100 {LATE} ar:200 ar:300 {LEAVE}")
    expect("the long operation", stamps.long_ones(), [200])


def a_communicators_kernels_never_overlap(rig: Rig) -> None:
    sizes = range(100, 2100, 100)
    stamps = rig.run(" ".join([WARM_UP, *(f"ar:{size}" for size in sizes), LEAVE]))
    edges = [edge for size in sizes for edge in stamps.span(size)]
    expect("whether starts and ends were in order", edges == sorted(edges), True)


def the_works_of_a_batch_share_start_and_end(rig: Rig) -> None:
    stamps = rig.run(f"{WARM_UP} {LATE} [ ar:100 ar:200 ] ar:300 {LEAVE}")
    expect("the long operations", stamps.long_ones(), [100, 200])


def the_channels_of_a_kernel_run_at_once(rig: Rig) -> None:
    first, second = 1 << 20, (1 << 20) + 4096
    group = f"[ ar:{first} ar:{second} ]"
    stamps = rig.run(f"{group} {LATE} {group} {LEAVE}", NCCL_MIN_NCHANNELS="4", NCCL_MAX_NCHANNELS="4")
    expect("whether the calls had the same channels", set(stamps.ends[first]) == set(stamps.ends[second]), False)
    expect("the long operations", stamps.long_ones(), [first, second])


def a_channel_counts_a_send_to_oneself(rig: Rig) -> None:
    stamps = rig.run(f"{WARM_UP} a2a:64 {LATE} ar:100 ar:200 ar:300 {LEAVE}")
    expect("the long operation", stamps.long_ones(), [200] if stamps.miscounts() else [100])


def a_channel_counts_every_replay(rig: Rig) -> None:
    stamps = rig.run(f"{WARM_UP} {{ ar:4 }} ar:8 replay {LATE} ar:100 ar:200 ar:300 {LEAVE}")
    expect("the long operation", stamps.long_ones(), [200] if stamps.miscounts() else [100])


def a_channel_counts_works_that_are_not_profiled(rig: Rig) -> None:
    # Enough follow for the host to get past the slots that were skipped.
    after = " ".join(f"ar:{size}" for size in range(100, 500, 100))
    stamps = rig.run(f"{WARM_UP} bc:64:0 {LATE} {after} x64{{ ar:8 }} {LEAVE}")
    # Of a single broadcast, only 2.32.3's host loses count.
    expect("the long operation", stamps.long_ones()[:1], [100] if stamps.miscounts() else [200])


def a_channel_stamps_only_profiled_works(rig: Rig) -> None:
    stamps = rig.run(f"{WARM_UP} [ bc:64:0 bc:64:1 ] ar:100 {LEAVE}")
    expect("whether the operation after the broadcasts got a time", 100 in stamps.ends, stamps.version < 22902)


def an_abort_ends_a_kernel_that_waits(rig: Rig) -> None:
    stamps = rig.run(f"{WARM_UP} @0{{ ar:100 }} sleep:{LATE_MS} abort")
    expect("success", stamps.succeeded, True)
    expect("whether the kernel was seen to start", 100 in stamps.starts, True)


def ranks_that_launch_different_things_fail(rig: Rig) -> None:
    stamps = rig.run("env:1:NCCL_PROTO=LL check ar:4096 sync exit", timeout=20)
    expect("success", stamps.succeeded, False)


ASSUMPTIONS: list[Callable[[Rig], None]] = [
    results_are_those_of_the_stand_in,
    a_time_includes_the_wait_for_a_late_rank,
    a_communicators_kernels_never_overlap,
    the_works_of_a_batch_share_start_and_end,
    the_channels_of_a_kernel_run_at_once,
    a_channel_counts_a_send_to_oneself,
    a_channel_counts_every_replay,
    a_channel_counts_works_that_are_not_profiled,
    a_channel_stamps_only_profiled_works,
    an_abort_ends_a_kernel_that_waits,
    ranks_that_launch_different_things_fail,
]


def libraries_of_pytorch() -> dict[str, str]:
    """The variables that lead the job client to the NCCL and the CUDA runtime that PyTorch loads."""
    script = "import torch; print(open('/proc/self/maps').read())"
    maps = subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True, check=False).stdout
    paths = [Path(line.split(maxsplit=5)[5]) for line in maps.splitlines() if "/" in line]
    nccl = [path for path in paths if path.name.startswith("libnccl.so")]
    cudart = [path for path in paths if path.name.startswith("libcudart")]
    if not nccl or not cudart:
        sys.exit("this test needs a PyTorch with CUDA that links libnccl and libcudart dynamically")
    search = os.pathsep.join(filter(None, [str(nccl[0].parent), os.environ.get("LD_LIBRARY_PATH")]))
    return {"LD_LIBRARY_PATH": search, "JOB_CUDART": str(cudart[0])}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"), help="the folder that holds nogpu/job")
    args = parser.parse_args()
    simulated = "NOGPU_RUN" in os.environ
    rig = Rig(args.build.resolve() / "nogpu", {} if simulated else libraries_of_pytorch())
    print("NCCL", rig.run("ar:8").version, "on the stand-in: SIMULATED" if simulated else "on a GPU")
    refuted = 0
    for assumption in ASSUMPTIONS:
        try:
            assumption(rig)
            print("confirmed", assumption.__name__, flush=True)
        except (AssertionError, KeyError) as failure:
            refuted += 1
            reason = f"no timestamps for {failure} bytes" if isinstance(failure, KeyError) else failure
            print(f"REFUTED   {assumption.__name__}: {reason}", flush=True)
    print(f"{len(ASSUMPTIONS) - refuted} passed, {refuted} failed")
    return 1 if refuted else 0


if __name__ == "__main__":
    sys.exit(main())
