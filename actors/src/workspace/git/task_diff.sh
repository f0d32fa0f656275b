# shellcheck shell=sh disable=SC2154
# On a worker: writes what the task has changed to $scratch/patch. The index starts from the base, so
# that only the files count, whatever the agent has staged or committed.
export GIT_INDEX_FILE="$scratch/index"
base=$(cat "$scratch/base")
rm -f "$scratch/index.lock"
git read-tree "$base"
git add -A
git diff-index --cached --binary --no-ext-diff --no-textconv "$base" > "$scratch/patch"
