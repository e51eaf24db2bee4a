#!/usr/bin/env bash
# celerity_losses.sh CZE LOSSES
# `cze timeline` names the loss that each program was made to have.
# shellcheck source=tests/scripts/common.sh
source "$(dirname "$0")/common.sh"

for loss in copies allocations "host tasks"; do
  CZE_TRACE=$scratch/${loss#host } "$2" "${loss#host }"
  summary=$("$1" timeline "$scratch/${loss#host }".*.jsonl)
  echo "$summary"
  expect "${summary##*$'\n'}" "The largest loss is $loss"
done
