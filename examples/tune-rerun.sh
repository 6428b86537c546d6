#!/usr/bin/env bash
# The tuning loop by hand: record, sweep, optimize, rerun. `nccltune tune` does
# this in fewer launches, and also searches channel counts and validates.
#
#   tune-rerun.sh FOLDER 'JOB COMMAND' 'ALL-REDUCE BENCHMARK COMMAND'
#   tune-rerun.sh out 'torchrun --nproc-per-node 8 train.py' 'all_reduce_perf -g 8'
#   tune-rerun.sh out 'nccl-sim -g 8 --job' 'nccl-sim -g 8'      (simulated)
set -euo pipefail
out=${1:?name a new folder}
read -ra job <<<"${2:?give the command of the job}"
read -ra benchmark <<<"${3:?give the command of the benchmark}"
mkdir "$out" "$out/sweep"

# 1. Record which sizes the job sends.
nccltune run --config /dev/null --record "$out/before" -- "${job[@]}"
nccltune workload "$out/before"

# 2. Sweep. Each pair is forced through the plugin, and the repeats take turns.
#    Where NCCL does not offer a pair, its runs are only more of the default.
echo file,collective,algorithm,protocol >"$out/sweep/manifest.csv"
for run in 1 2 3 4 5; do
  for pair in default,default {ring,tree},{ll,ll128,simple} nvls,simple; do
    echo "allreduce,0,-1,$pair,-1,-1,-1" >"$out/candidate.conf"
    log=${pair/,/-}-$run.log
    nccltune run --config "$out/candidate.conf" -- "${benchmark[@]}" -b 1K -e 256M -f 2 >"$out/sweep/$log" 2>&1
    echo "$log,allreduce,$pair" >>"$out/sweep/manifest.csv"
  done
done

# 3. Optimize, for this job's sizes.
nccltune import "$out/sweep" >"$out/performance.csv"
nccltune optimize "$out/performance.csv" --workload "$out/before" -o "$out/rules.conf"

# 4. Rerun with the rules, and see which of them fired.
nccltune run --config "$out/rules.conf" --record "$out/after" -- "${job[@]}"
nccltune workload "$out/after"
