# shellcheck shell=sh disable=SC2154
# Applies $scratch/patch, which a worker has sent. The arguments are paths from $subfolder that it
# must not touch. $raw outlasts a crash, so running this again gives the same files.

# The patch is of the files' own bytes, so this is done in a repository that converts nothing.
export GIT_DIR="$raw" GIT_WORK_TREE="$PWD" GIT_INDEX_FILE="$scratch/index"
if [ ! -s "$raw/before" ]; then
  find "$raw" -mindepth 1 -delete
  git init -q --template=
  convert_nothing "$raw"
  # By name, since `git add` would take a nested repository for a submodule.
  find . -name .git -prune -o \( -type f -o -type l \) -printf '%P\0' | git update-index --add -z --stdin
  git write-tree > "$raw/before.new"
  sync -f "$raw"
  mv "$raw/before.new" "$raw/before"
  sync "$raw"
fi
before=$(cat "$raw/before")

# git refuses a patch that reaches outside, through a link or into .git, and this tries it on an index first.
git read-tree "$before"
after=$(cp "$GIT_INDEX_FILE" "$scratch/patched" && export GIT_INDEX_FILE="$scratch/patched" &&
  git apply --cached "$scratch/patch" && git write-tree)
if [ $# -gt 0 ] && ! git -C "./$subfolder" diff --quiet --no-ext-diff "$before" "$after" -- "$@"; then
  stop 1 "they touch a protected path"
fi
git update-index -q --refresh > /dev/null || true
git read-tree -u --reset --no-recurse-submodules "$after"
sync -f .
