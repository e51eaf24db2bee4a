#!/usr/bin/env bash
# host-instructions.sh PREFIX
# Counts the library's host instructions for a repeated copy, from submission to release, with callgrind. The driver's
# own are left out, so the emulator can stand in. The caller's 37 or so are counted too.
# It needs ZE_EMULATOR_OPENCL for the requests that take the kernel.
set -euo pipefail
prefix=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cc -O2 "$(dirname "$0")/../benches/repeated_copy.c" -I"$prefix/include" -L"$prefix/lib" -lcelerity_ze -o "$scratch/repeated_copy"
export CZE_LOADER=$prefix/lib/celerity-ze/libze_emulator.so ZE_EMULATOR_DEVICES=1 CZE_TIMEOUT_MS=600000
export LD_LIBRARY_PATH=$prefix/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

# count REQUEST STRATEGY TIMES: prints the median. Counting is on within counted_copy, and off again within the driver.
count() {
  CZE_STRATEGY=$2 valgrind --quiet --tool=callgrind --callgrind-out-file="$scratch/$1" --dump-after=counted_copy \
    --toggle-collect={counted_copy,nanosleep,'zeCommand*','zeDevice*','zeEvent*','zeKernel*','zeMem*'} \
    "$scratch/repeated_copy" "$1" "$3"
  sed -n 's/^totals: //p' "$scratch/$1".* | sort -n | sed -n "$(($3 / 2 + 1))p"
}

echo "64 bytes within the device:  $(count within region 21)"
echo "64 bytes from pinned memory: $(count upload region 21)"
echo "A column of 16, by kernel:   $(count column kernel 21)"
echo "4,000 boxes, by kernel:      $(count boxes kernel 5)"
