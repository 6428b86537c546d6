#!/usr/bin/env bash
# Installs nccltune in each way that a user can, and does its main job with it.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset NCCLTUNE_HOME

# Rules from measurements, and then the installed library loading them.
main_job() (
  prefix=$1
  cd "$(mktemp -d -p "$scratch")"
  PATH=$prefix/bin:$PATH
  nccltune optimize "$prefix/share/doc/nccltune/examples/sweep" -o rules.conf >/dev/null
  grep -q '^allreduce,' rules.conf
  nccltune doctor --config rules.conf | tee doctor.txt
  grep -qF "$prefix/lib/libnccl-tuner.so" doctor.txt
  NCCL_DEBUG=INFO nccltune run --config rules.conf -- "$prefix/libexec/nccltune/nccl-sim" -g 8 >job.txt
  grep -F "TUNER/$(nccltune version | sed 's/ /: /') loaded" job.txt
  test -s "$prefix/share/bash-completion/completions/nccltune"
)

echo "== from the tarball"
make -s dist
(cd dist && sha256sum --check SHA256SUMS)
tar -C "$scratch" -xzf dist/nccltune-*-linux-"$(uname -m)".tar.gz
main_job "$scratch"/nccltune-*

echo "== from the checkout, which the tarballs' builds must not shadow"
build/nccltune doctor --config examples/rules.conf -- env | grep -F "$checkout/build/libnccl-tuner.so loads"

echo "== from a git URL"
git clone -q "file://$checkout" "$scratch/a clone"
make -s -C "$scratch/a clone" install PREFIX="$scratch/a prefix"
rm -rf "$scratch/a clone"
main_job "$scratch/a prefix"

echo "== the analyzer alone, for a laptop"
CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go build -trimpath -gcflags="all=-N -l -dwarf=false" -o "$scratch/laptop" ./cmd/nccltune
