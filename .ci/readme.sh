#!/usr/bin/env bash
# Runs every line of the README's shell blocks. What a cluster would provide is stood in for:
# nccl-nogpu for a GPU node, nccl-sim for nccl-tests and the job, the corpus for its logs, traces and dumps.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
corpus=$(realpath "${NCCLTUNE_CORPUS:-../shared/data}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

mkdir -p "$scratch/bin" "$scratch/nccl-tests/build"
ln -s "$checkout/build/nccl-sim" "$scratch/nccl-tests/build/all_reduce_perf"
ln -s "$checkout/build/nccl-sim" "$scratch/nccl-tests/build/all_gather_perf"
ln -s "$checkout/build/nccl-sim" "$scratch/nccl-tests/build/reduce_scatter_perf"
ln -s "$checkout/examples" "$scratch/examples"
cp -RL --no-preserve=mode "$corpus/traces/v100-dlrm-8rank" "$scratch/traces"
cp -RL --no-preserve=mode "$corpus/published/nsys-2gpu-before" "$scratch/before"
cp -RL --no-preserve=mode "$corpus/published/nsys-2gpu-after" "$scratch/after"
cp -RL --no-preserve=mode "$corpus/ranks/fr_gloo_missing/pickle" "$scratch/dumps"
cp -L --no-preserve=mode "$corpus/health/init/ib_healthy_2x8.log" "$scratch/job.log"
printf '#!/bin/sh\nexec "%s" --job -g 8 --steps 5\n' "$checkout/build/nccl-sim" >"$scratch/bin/torchrun"
chmod +x "$scratch/bin/torchrun"
nccl=${XDG_CACHE_HOME:-$HOME/.cache}/nccltune/nccl-2.32.3
on_gpus=("$checkout/build/nccl-nogpu" --nccl "$nccl" --machine examples/stand-in/two-gpus.toml --)
export PREFIX=$scratch/installed PATH=$scratch/bin:$scratch/installed/bin:$PATH

# shellcheck disable=SC2016 # the backquotes are Markdown's
sed -n '/^```sh$/,/^```$/{/^```/d;p}' README.md | while IFS= read -r line; do
  echo "\$ $line"
  case $line in
    "make test"*) ;; # .ci/run has just run it
    make*) bash -c "$line" </dev/null >/dev/null ;;
    "nccltune tune" | "nccltune diagnose") (cd "$scratch" && "${on_gpus[@]}" bash -c "$line" </dev/null >/dev/null) ;;
    *) (cd "$scratch" && bash -c "$line" </dev/null >/dev/null) ;;
  esac
done
