#!/usr/bin/env bash
# `make stand-in`: a shell in which stock NCCL sees simulated GPUs.
#   stand-in.sh BUILD_FOLDER NCCL_PREFIX MACHINE
set -euo pipefail
build=$(realpath "$1") nccl=$2 machine=$3
if [[ -f $machine ]]; then
  machine=$(realpath "$machine")
fi

mkdir -p "$build/stand-in"
cp -R examples "$build/stand-in"
cd "$build/stand-in"
echo "This shell runs $(basename "$nccl") on SIMULATED GPUs, in $PWD. Leave it with exit."
export PATH=$build:$PATH PS1='stand-in\$ '
exec nccl-nogpu --nccl "$nccl" --machine "$machine" -- bash --norc
