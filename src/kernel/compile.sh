#!/usr/bin/env bash
# Compiles copy.cl into copy.spv, or with --check only compares. The first argument is the folder with clang and
# llvm-spirv of DPC++ 2025.3.2; other versions give other bytes.
set -euo pipefail
compilers=$1
cd "$(dirname "$0")"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$compilers/clang" -cc1 -triple spir64-unknown-unknown -cl-std=CL1.2 -finclude-default-header -fdeclare-opencl-builtins \
  -O2 -Wall -Werror -emit-llvm-bc -o "$scratch/copy.bc" copy.cl
# Version 1.0 with no extensions is what every driver takes.
"$compilers/llvm-spirv" --spirv-max-version=1.0 "$scratch/copy.bc" -o "$scratch/copy.spv"
if [[ ${2:-} != --check ]]; then
  cp "$scratch/copy.spv" copy.spv
elif ! cmp "$scratch/copy.spv" copy.spv; then
  echo "copy.spv does not match copy.cl; run ./dev kernel" >&2
  exit 1
fi
