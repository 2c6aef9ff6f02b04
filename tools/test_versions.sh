#!/usr/bin/env bash
# Run the tests on the oldest and newest dependencies, and on scikit-learn 1.10. Needs uv.
# Usage: tools/test_versions.sh [3.11-lowest 3.13-lowest 3.11-newest 3.13-newest 3.13-next]
set -euo pipefail
cd "$(dirname "$0")/.."
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

failed=""
for name in ${@:-3.11-lowest 3.13-lowest 3.11-newest 3.13-newest 3.13-next}; do
  python="$folder/$name/bin/python"
  install=(uv pip install --quiet --compile-bytecode --python "$python")
  uv venv --quiet --python "${name%-*}" "$folder/$name"
  if [[ $name == *-lowest ]]; then
    uv pip compile --quiet --python "$python" --resolution lowest-direct --only-binary :all: \
      --no-deps pyproject.toml > "$folder/lowest.txt"
    # Later releases of these warn or fail inside the oldest matplotlib and scikit-learn.
    printf '%s\n' "polars<1.30" "pyparsing<3.3" "pytest<9" >> "$folder/lowest.txt"
    install+=(--constraint "$folder/lowest.txt")
  fi
  "${install[@]}" -e ".[test]"
  # imbalanced-learn's helper package caps scikit-learn below 1.10, which it works with all the same.
  [[ $name != *-next ]] || "${install[@]}" "scikit-learn>=1.10,<1.11"
  echo "== $name"
  uv pip freeze --quiet --python "$python" | grep -E '^(numba|numpy|pandas|scikit-learn|scipy)=='
  export NUMBA_CACHE_DIR="$folder/$name/numba"
  "$python" -m pytest -q -n 2 || failed+=" $name"
  if [[ $name == *-lowest ]]; then
    # skrisk's own reading of tables must hold for a new polars beside an old scikit-learn.
    uv pip install --quiet --python "$python" --upgrade-package polars polars
    "$python" -m pytest -q -n 2 tests/data/test_real_tables.py -k polars || failed+=" $name-polars"
  fi
done
[[ -z $failed ]] || { echo "Failed:$failed"; exit 1; }
