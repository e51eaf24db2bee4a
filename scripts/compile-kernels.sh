#!/usr/bin/env bash
# Compiles each kernel's OpenCL C into SPIR-V, or with --check only compares. The first argument is the folder with clang
# and llvm-spirv of DPC++ 2025.3.2; other versions give other bytes.
set -euo pipefail
compilers=$1
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

for kernel in src/kernel/copy crates/cze/src/measure/load; do
  cd "$root/${kernel%/*}"
  name=${kernel##*/}
  "$compilers/clang" -cc1 -triple spir64-unknown-unknown -cl-std=CL1.2 -finclude-default-header -fdeclare-opencl-builtins \
    -O2 -Wall -Werror -emit-llvm-bc -o "$scratch/$name.bc" "$name.cl"
  # Version 1.0 with no extensions is what every driver takes.
  "$compilers/llvm-spirv" --spirv-max-version=1.0 "$scratch/$name.bc" -o "$scratch/$name.spv"
  if [[ ${2:-} != --check ]]; then
    cp "$scratch/$name.spv" "$name.spv"
  elif ! cmp "$scratch/$name.spv" "$name.spv"; then
    echo "$kernel.spv does not match its source; run ./dev kernel" >&2
    exit 1
  fi
done
