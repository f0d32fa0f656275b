# shellcheck shell=sh disable=SC2154,SC2164
# Makes the worktree's files those of $commit with $scratch/patch applied. The arguments are paths that it must not touch.
git read-tree "$commit"
git update-index -q --refresh || true
git read-tree -u --reset --no-recurse-submodules "$commit"

# The patch is of the files' own bytes, so the rest is done in a repository that converts nothing.
git init -q --bare --template= --object-format="$(git rev-parse --show-object-format)" "$scratch/raw"
mkdir -p "$scratch/raw/info"
echo '* -text -filter -ident -working-tree-encoding' > "$scratch/raw/info/attributes"
export GIT_DIR="$scratch/raw" GIT_WORK_TREE="$folder"
git config core.bare false
git read-tree "$commit"
git add -u :/
before=$(git write-tree)

# git refuses a patch that reaches outside, through a link or into .git, and this tries it on an index first.
cp "$GIT_INDEX_FILE" "$scratch/patched"
after=$(cd "$folder" && GIT_INDEX_FILE=$scratch/patched && git apply --cached --whitespace=nowarn "$scratch/patch" && git write-tree)
if [ $# -gt 0 ] && ! git --literal-pathspecs diff --quiet --no-ext-diff "$before" "$after" -- "$@"; then
  echo "they touch a protected path" >&2
  exit 1
fi
git read-tree -u --reset --no-recurse-submodules "$after"
sync -f .
