#!/usr/bin/env bash
# Usage: benchmarks/ablations.sh CASES OUTPUT [FLAG ...]
#
# Fills CASES/image under CASES/mask with four ablations, and with a second seed of the full method,
# and scores each against CASES/truth. All runs share one periodicity proposal.
# Additional flags are passed to the proposal and to every fit.
set -euo pipefail
cases=$1 output=$2 configs=$(dirname "$0")/../configs
shift 2
run_npp_jax() { "${PYTHON:-python}" -m npp_jax.main --mask="$cases/mask" "$@"; }

run_npp_jax --task=detect --invert_mask --preset=paper --image="$cases/image" --output="$output/periodicities" "$@"
runs=(full:0 pixel_only:0 no_periodicity:0 top1:0 full:1)
for run in "${runs[@]}"; do
  run_npp_jax --flagfile="$configs/ablations/${run%:*}.flags" --seed="${run#*:}" --image="$cases/image" \
    --displacements="$output/periodicities" --checkpoints="$output/checkpoints" --output="$output/${run/:/.}" "$@"
done
for run in "${runs[@]}"; do
  run_npp_jax --task=evaluate --metrics=psnr,ssim,rmse,lpips --image="$output/${run/:/.}" --truth="$cases/truth" \
    --output="$output/${run/:/.}.csv"
done
