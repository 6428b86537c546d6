#!/usr/bin/env bash
# `make demo`: the whole tuning loop on a simulated cluster, with no GPU.
set -euo pipefail
build=$(cd "${1:-build}" && pwd)
export PATH=$build:$PATH
plan=$(cd "$(dirname "$0")" && pwd)/simulated.toml
rm -rf "$build/demo"
mkdir "$build/demo"
cd "$build/demo"

echo "This tunes a SIMULATED cluster of 2 nodes x 8 GPUs. The plugin is the real one; the times are not."
echo
echo "\$ nccltune tune examples/simulated.toml"
nccltune tune "$plan" --dir .
echo
echo "\$ nccltune explain rules.toml --collective allreduce --bytes 64MiB --nodes 2 --ranks 16"
nccltune explain rules.toml --collective allreduce --bytes 64MiB --nodes 2 --ranks 16
echo
echo "The curves are in $build/demo/report.html"
