#!/usr/bin/env bash
# Stands for `torchrun --nproc-per-node 2 train.py` in `make stand-in`: two ranks that make the
# NCCL calls of 20 steps, and compute nothing.
set -euo pipefail
build=$(dirname "$(command -v nccl-nogpu)")
exec "$build/nogpu/job" 1 2 'x20{' ag:16777216 'x12{' ar:2097152 '}' rs:16777216 ar:4096 sync sleep:1 '}'
