#!/usr/bin/env bash
# Fails if a file needs a newer glibc: glibc-floor.sh VERSION FILE...
set -euo pipefail
floor=$1
shift
for file in "$@"; do
  needs=$(readelf --version-info "$file" | grep -o 'GLIBC_[0-9.]*' | cut -d_ -f2 | sort -V | tail -n 1)
  if [[ $(printf '%s\n' "$needs" "$floor" | sort -V | tail -n 1) != "$floor" ]]; then
    echo "$file needs glibc $needs, which is newer than $floor" >&2
    exit 1
  fi
  echo "$file needs glibc $needs"
done
