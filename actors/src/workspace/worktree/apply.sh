# shellcheck shell=sh disable=SC2154,SC2164
# Makes the worktree's files those of $commit with $scratch/patch applied. The arguments are paths that it must not touch.
# git refuses a patch that reaches outside, through a link or into .git, and this tries it on an index first.
git read-tree "$commit"
(cd "$folder" && git apply --cached --whitespace=nowarn "$scratch/patch")
tree=$(git write-tree)
if [ $# -gt 0 ] && ! git --literal-pathspecs diff --quiet --no-ext-diff "$commit" "$tree" -- "$@"; then
  echo "they touch a protected path" >&2
  exit 1
fi
git read-tree "$commit"
git update-index -q --refresh || true
git read-tree -u --reset --no-recurse-submodules "$tree"
sync -f .
