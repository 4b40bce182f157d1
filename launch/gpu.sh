#!/usr/bin/env bash
# Usage: launch/gpu.sh CASES OUTPUT [FLAG ...]
#
# On a machine with an NVIDIA GPU: runs the tests, fills CASES/image under CASES/mask with both
# presets, and scores each against CASES/truth. Additional flags are passed to every fill.
# PYTHON is an interpreter with the package installed; by default, one is created under OUTPUT.
set -euo pipefail
if (($# < 2)); then
  sed -n '2,6s/^# \?//p' "$0" >&2
  exit 2
fi
cases=$1 output=$2 root=$(cd "$(dirname "$0")/.." && pwd)
shift 2
for subdirectory in image mask truth; do
  [[ -d $cases/$subdirectory ]] || { echo "error: $cases/$subdirectory is not a directory" >&2 && exit 1; }
done
scoring_flags=()
for flag in "$@"; do
  [[ $flag != --weights=* ]] || scoring_flags+=("$flag")
done
mkdir -p "$output"

if [[ -z ${PYTHON:-} ]]; then
  "python$(<"$root/.python-version")" -m venv "$output/environment"
  PYTHON=$output/environment/bin/python
  "$PYTHON" -m pip install --quiet --editable "${root}[cuda,dev]"
fi
# Without a GPU, JAX then fails instead of falling back to the CPU.
export JAX_PLATFORMS=${JAX_PLATFORMS:-cuda}
export XLA_PYTHON_CLIENT_PREALLOCATE=false # Some tests start a second process.
summary=$output/summary.txt
"$PYTHON" -c 'import jax; print("JAX", jax.__version__, "on", jax.devices()[0].device_kind)' |
  tee "$summary" || { echo "error: JAX finds no $JAX_PLATFORMS device" >&2 && exit 1; }
run_npp_jax() { "$PYTHON" -m npp_jax.main --mask="$cases/mask" "$@"; }

# A test failure sets the exit status but does not prevent the measurements.
status=0
"$PYTHON" -m pytest --quiet "$root/tests" "$root/npp_jax" >"$output/tests.txt" || status=$?
tail -n 1 "$output/tests.txt" | tee -a "$summary"

for preset in fast paper; do
  # The first run includes compilation and downloads; the second measures the steady state.
  for run in first second; do
    TIMEFORMAT="$preset, $run run of the directory: %1R s"
    { time run_npp_jax --preset=$preset --image="$cases/image" --output="$output/$preset" "$@" \
      >"$output/$preset.txt" 2>&3; } 3>&2 2>&1 | tee -a "$summary"
  done
  echo "$preset: $(wc -l <"$output/$preset.txt") images" | tee -a "$summary"
  run_npp_jax --task=evaluate --image="$output/$preset" --truth="$cases/truth" \
    --output="$output/$preset.csv" "${scoring_flags[@]}" | tee -a "$summary"
done
exit $status
