#!/usr/bin/env bash
# celerity_faults.sh PROGRAMS
# Under default settings, a transpose is right whatever is wrong with a link or with one method.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"

programs=$1
transpose() { ZE_EMULATOR_FAULTS=$1 XDG_CACHE_HOME=$scratch/$1 CELERITY_LOG_LEVEL=debug "$programs" transpose 200 4 2>&1 || true; }

for fault in peer={one-way,refuse,unmappable,silent,compressed,lose,hang} peer=garble-{one-way,push,large,kernel,huge}; do
  expect "$(transpose "$fault")" "The result is right" "Copies go through celerity-ze" "probing the link"
  again=$(transpose "$fault")
  expect "$again" "The result is right" "are not peers"
  [[ $again != *"probing the link"* ]] || fail "the second run probed the link under $fault"
done

for fault in garble={compute:{plain,region,kernel},copy:{plain,region}}:{within,to-host,from-host,host-to-host}; do
  expect "$(transpose "$fault")" "The result is right" "Copies go through celerity-ze"
done

# Celerity's own backend sends no copy between two places on the host to a GPU.
nothing_safe=garble=compute:plain:host-to-host,garble=copy:plain:host-to-host
expect "$(transpose $nothing_safe)" "The result is right" "so the generic backend is used"
ulimit -c 0
expect "$(CZE_BACKEND=require transpose $nothing_safe)" "CZE_BACKEND=require" "wrong bytes"
