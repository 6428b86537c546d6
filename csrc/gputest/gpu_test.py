#!/usr/bin/env python3
"""Checks the built library inside real PyTorch jobs: `make test-gpu`.

It needs PyTorch with CUDA and one GPU or more, and nothing else: copy this file
and the build folder to the machine. With one GPU the two ranks share it, each
under its own NCCL_HOSTID, and talk over loopback. That proves loading,
selection and sums; its timings say nothing about a cluster.
"""

from __future__ import annotations

import argparse
import csv
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

RANKS = 2
MIB = 1 << 20
SIZES = (4096, MIB, 16 * MIB)
REPEATS = 8
TIMEOUT_SECONDS = 180


def work(rank: int, store: str) -> None:
    """One rank: all-reduces each size, and checks every element."""
    import torch
    import torch.distributed as dist

    torch.cuda.set_device(rank % torch.cuda.device_count())
    dist.init_process_group("nccl", init_method=f"file://{store}", rank=rank, world_size=RANKS)
    for size in SIZES:
        pattern = (torch.arange(size // 4, device="cuda") % 251).float()
        for _ in range(REPEATS):
            data = pattern * (rank + 1)
            dist.all_reduce(data)
            if not torch.equal(data, pattern * sum(range(1, RANKS + 1))):
                sys.exit(f"rank {rank}: wrong sum at {size} bytes")
    torch.cuda.synchronize()
    dist.destroy_process_group()


@dataclass
class Job:
    """What a finished job left behind."""

    succeeded: bool
    logs: list[str]

    def choice(self, size: int) -> tuple[str, str, int]:
        """The algorithm, protocol and channel count that rank 0 logged."""
        line = rf"AllReduce: {size} Bytes -> Algo (\w+) proto (\w+) channel\S*=\{{(\d+)\.\.(\d+)\}}"
        found = re.search(line, self.logs[0])
        if not found:
            raise AssertionError(f"no TUNING line for {size} bytes; the test needs NCCL 2.24 or later")
        return found[1], found[2], int(found[4]) - int(found[3]) + 1


@dataclass
class Machine:
    """Where the jobs run."""

    build: Path
    gpus: int

    def environment(self, rank: int) -> dict[str, str]:
        env = {k: v for k, v in os.environ.items() if not k.startswith(("NCCL_TUNER", "NCCL_ALGO", "NCCL_PROTO"))}
        env.update(NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1", NCCL_MNNVL_ENABLE="0")
        if self.gpus < RANKS:
            env["NCCL_HOSTID"] = f"nccltune-rank-{rank}"
        return env

    def launch(self, folder: Path, extra: dict[str, str]) -> bool:
        """Runs the ranks to their end; one rank's failure ends the others."""
        ranks = [
            subprocess.Popen(
                [sys.executable, __file__, "--rank", str(rank), "--store", str(folder / "store")],
                env={**self.environment(rank), **{k: v.replace("{rank}", str(rank)) for k, v in extra.items()}},
            )
            for rank in range(RANKS)
        ]
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            statuses = [process.poll() for process in ranks]
            if any(statuses) or None not in statuses:
                break
            time.sleep(0.1)
        for process in ranks:
            process.kill()
        return [process.wait() for process in ranks] == [0] * RANKS

    def run(self, rules: str | None, **extra: str) -> Job:
        """Runs a job with these rules, or with no plugin at all."""
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            extra.update(NCCL_DEBUG="INFO", NCCL_DEBUG_SUBSYS="INIT,TUNING", NCCL_DEBUG_FILE=f"{name}/{{rank}}.log")
            if rules is not None:
                (folder / "rules").write_text(rules)
                extra.update(
                    NCCL_TUNER_PLUGIN="libnccl-tuner.so",
                    NCCL_TUNER_CONFIG_FILE=str(folder / "rules"),
                    LD_LIBRARY_PATH=os.pathsep.join(filter(None, [str(self.build), os.environ.get("LD_LIBRARY_PATH")])),
                )
            succeeded = self.launch(folder, extra)
            return Job(succeeded, [path.read_text(errors="replace") for path in sorted(folder.glob("*.log"))])


def expect(condition: bool, what: str) -> None:
    if not condition:
        raise AssertionError(f"expected {what}")


def rules_fire_and_nothing_else_changes(machine: Machine) -> None:
    alone = machine.run(None)
    expect(alone.succeeded, "the job to work with no plugin")
    protocol = "SIMPLE" if alone.choice(MIB)[1] == "LL" else "LL"
    tuned = machine.run(f"allreduce,{MIB},{MIB},tree,{protocol},1,-1,-1\n")
    expect(tuned.succeeded, "right sums under the rule")
    expect(sum("loaded: 1 rule" in log for log in tuned.logs) == RANKS, "the plugin's INFO line on every rank")
    expect(tuned.choice(MIB) == ("TREE", protocol, 1), f"the rule to fire, but {tuned.choice(MIB)} ran")
    for size in set(SIZES) - {MIB}:
        expect(tuned.choice(size) == alone.choice(size), f"no change at {size} bytes")


def a_faulty_config_stops_only_a_strict_job(machine: Machine) -> None:
    faulty = "allreduce,0,-1,rign,simple,-1,-1,-1\n"
    expect(machine.run(faulty).succeeded, "the job to survive")
    strict = machine.run(faulty, NCCL_TUNER_STRICT="1")
    expect(not strict.succeeded and any("unknown algorithm" in log for log in strict.logs), "a refusal with its reason")


def read_rows(folder: Path, prefix: str) -> list[dict[str, str]]:
    paths = sorted(folder.glob(f"{prefix}_*.csv"))
    return [row for path in paths for row in csv.DictReader(path.read_text().splitlines())]


def calls_and_timings_are_recorded(machine: Machine) -> None:
    with tempfile.TemporaryDirectory() as name:
        job = machine.run(
            f"allreduce,{MIB},{MIB},tree,simple,1,-1,-1\n",
            NCCL_PROFILER_PLUGIN="libnccl-tuner.so",
            NCCL_TUNER_LOG_DIR=name,
            NCCL_ALLGATHERV_ENABLE="0",
            NCCL_WIN_ENABLE="0",  # or NCCL 2.29.3 asks twice for each call
            BATCH_SIZE="1",
            SEQUENCE_LENGTH="2",
            SU_ALGO="NCCL",
        )
        calls, timings, listed = (read_rows(Path(name), prefix) for prefix in ("calls", "timings", "comm"))
    expect(job.succeeded, "right sums while recording")
    expect(bool(timings), "timings; they need NCCL 2.27 or later")
    expect(all(row["dropped"] == "0" for row in calls + timings), "no dropped row")
    for size in SIZES:
        asked = [row for row in calls if row["bytes"] == str(size)]
        ran = [row for row in timings if row["bytes"] == str(size)]
        counts = (len(asked), len(ran), sum(row["Communication"] == str(size) for row in listed))
        expect(counts == (REPEATS * RANKS,) * 3, f"every call of {size} bytes in each file, not {counts}")
        expect({row["rule"] for row in asked} == {"1" if size == MIB else "0"}, "the rule that fired")
        settings = {(row["algorithm"].upper(), row["protocol"].upper(), int(row["channels"])) for row in ran}
        expect(settings == {job.choice(size)}, f"what NCCL logged, {job.choice(size)}, not {settings}")
        expect(len({(row["comm"], row["seq"]) for row in ran}) == REPEATS, "the same numbers on every rank")
        expect(all(0 < float(row["gpu_time_us"] or 0) < TIMEOUT_SECONDS * 1e6 for row in ran), "GPU times")
    expect(all(row["untimed"] == "" for row in timings), "no time withheld")


def the_job_tunes_itself(machine: Machine) -> None:
    with tempfile.TemporaryDirectory() as folder:
        job = [sys.executable, __file__, "--job"]
        command = [str(machine.build / "nccltune"), "tune", "--job-sweep", "--json", "--dir", folder, "--", *job]
        tuning = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
        expect(tuning.returncode == 0, "the loop to finish, with right sums in every run")
        sizes = [size for group in json.loads(tuning.stdout)["groups"] for size in group["sizes"]]
        compared = {size["bytes"] for size in sizes if size["default"] and size["best"]}
        expect(compared >= set(SIZES), f"a candidate and the default at every size, but got {sorted(compared)}")


def the_built_in_benchmark_works(machine: Machine) -> None:
    """With one GPU, a shell stands in for a launcher of two nodes."""
    flags = ["--shapes", f"1x{RANKS}"]
    if machine.gpus < RANKS:
        ranks = 'for r in 0 1; do RANK=$r LOCAL_RANK=0 NCCL_HOSTID=node$r "$@" & done; wait'
        flags = ["--shapes", "2x1", "--launcher", shlex.join(["sh", "-c", ranks, "sh"])]
    env = machine.environment(0)
    env.pop("NCCL_HOSTID", None)

    def nccltune(*args: str) -> str:
        with tempfile.TemporaryDirectory() as folder:
            command = [str(machine.build / "nccltune"), *args, *flags, "--json", "--dir", folder]
            done = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=False)
        expect(done.returncode == 0, f"{' '.join(args)} to succeed, with right results")
        return done.stdout

    sizes = ["--sizes", "4KiB-16MiB", "--factor", "64"]
    for variant in ([], ["--graphs", "--datatype", "bfloat16"]):
        tables = json.loads(nccltune("bench", "--collectives", "all", "--calls", "3", *sizes, *variant))["tables"]
        expect([len(table["rows"]) for table in tables] == [len(SIZES)] * 7, "every size of seven collectives")
        expect(all(row["in_place"]["time_us"] > 0 for table in tables for row in table["rows"]), "times")
    tuned = json.loads(nccltune("tune", "--sizes", "1MiB-4MiB", "--factor", "4"))
    expect(any(size["best"] for group in tuned["groups"] for size in group["sizes"]), "a candidate that ran")


CHECKS: list[Callable[[Machine], None]] = [
    rules_fire_and_nothing_else_changes,
    a_faulty_config_stops_only_a_strict_job,
    calls_and_timings_are_recorded,
    the_job_tunes_itself,
    the_built_in_benchmark_works,
]


def count_gpus() -> int:
    try:
        import torch
    except ImportError:
        return 0
    return int(torch.cuda.device_count())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"), help="the folder that holds libnccl-tuner.so")
    parser.add_argument("--rank", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--job", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--store", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.rank is not None:
        work(args.rank, args.store)
        return 0
    machine = Machine(args.build.resolve(), count_gpus())
    if machine.gpus == 0:
        print("this test needs PyTorch with CUDA and a GPU, and found none", file=sys.stderr)
        return 2
    if args.job:  # under the variables of whoever started it
        with tempfile.TemporaryDirectory() as folder:
            inherited = {k: v for k, v in os.environ.items() if k.startswith("NCCL_TUNER")}
            return 0 if machine.launch(Path(folder), inherited) else 1
    failed = 0
    for check in CHECKS:
        try:
            check(machine)
            print("ok  ", check.__name__)
        except AssertionError as failure:
            failed += 1
            print("FAIL", check.__name__, failure)
    print(f"{len(CHECKS) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
