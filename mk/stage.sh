#!/usr/bin/env bash
# Lays out an installation: stage.sh BUILD_FOLDER NCCLTUNE_THAT_RUNS_HERE PREFIX
set -euo pipefail
build=$1 native=$2 prefix=$3
doc=$prefix/share/doc/nccltune

# install replaces a file rather than writing into it, so a running job keeps its library.
install -D -m 755 -t "$prefix/bin" "$build/nccltune"
install -D -m 755 -t "$prefix/lib" "$build/libnccl-tuner.so" "$build/libnccl-tuner-none.so"
install -D -m 755 -t "$prefix/libexec/nccltune" "$build/nccltune-host" "$build/nccl-sim" \
  "$build/nccltune-bench" "$build/libnccltune-switch.so"

"$native" completion bash | install -D -m 644 /dev/stdin "$prefix/share/bash-completion/completions/nccltune"
"$native" completion zsh | install -D -m 644 /dev/stdin "$prefix/share/zsh/site-functions/_nccltune"
"$native" completion fish | install -D -m 644 /dev/stdin "$prefix/share/fish/vendor_completions.d/nccltune.fish"

install -D -m 644 -t "$doc" README.md LICENSE
cp -R docs examples "$doc"

# The programs hold their dependencies' code, so their licences come along.
{
  echo "Go $("${GO:-go}" env GOROOT)"
  "${GO:-go}" list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/... | sort -u
} | while read -r module folder; do
  for licence in "$folder"/{LICENSE,LICENCE,COPYING,NOTICE}*; do
    if [[ -f $licence ]]; then
      printf '==> %s <==\n\n%s\n\n' "$module" "$(<"$licence")"
    fi
  done
done >"$doc/THIRD_PARTY_LICENSES"
