# shellcheck shell=sh disable=SC2154,SC2030,SC2031
# Goes before each script, which runs at the top of a repository. $scratch is a folder for its files.
set -eu
export GIT_OPTIONAL_LOCKS=0 GIT_LITERAL_PATHSPECS=1
unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE

# None of these may leave a process or a loose end in the repository, and all that they write is synced.
git() {
  command git -c core.fsmonitor=false -c core.hooksPath=/dev/null -c core.splitIndex=false -c gc.auto=0 \
    -c core.fsync=all -c core.fsyncMethod=batch -c core.safecrlf=false -c apply.whitespace=nowarn "$@"
}

# Exits with one of the statuses that `GitError` knows.
stop() {
  printf '%s\n' "$2" >&2
  exit "$1"
}

head_commit() {
  git rev-parse -q --verify HEAD || true
}

# The tree of a commit, or the empty one.
tree_of() {
  if [ -n "$1" ]; then git rev-parse "$1^{tree}"; else git mktree < /dev/null; fi
}

# Has the repository whose git folder is $1 take each file's bytes as they are.
convert_nothing() {
  mkdir -p "$1/info"
  echo '* -text -filter -ident -working-tree-encoding !diff' > "$1/info/attributes"
}

# For an index that is thrown away, and so needs neither a checksum nor a sync. Objects are still synced.
on_own_index() {
  git -c core.sparseCheckout=false -c index.skipHash=true -c core.fsync=objects "$@"
}

# Prints the tree $1, with the work's files as they are in $scratch/$2. They pass the repository's filters.
tree_with() (
  set -e
  GIT_DIR=$(git rev-parse --absolute-git-dir)
  export GIT_DIR GIT_WORK_TREE="$scratch/$2" GIT_INDEX_FILE="$scratch/work.index"
  cd "$GIT_WORK_TREE"
  # Reading a large tree is the slow part, and the index often has it from the call before.
  [ "$(cat "$scratch/work.tree" 2> /dev/null)" = "$1" ] || on_own_index read-tree "$1"
  on_own_index update-index --force-remove -z --stdin < "$scratch/paths"
  on_own_index update-index --add --replace -z --stdin < "$scratch/$2.paths"
  on_own_index write-tree > "$scratch/work.tree"
  cat "$scratch/work.tree"
)

# Prints the tree $1, with the changes that the trees $2 and $3 have both made to it.
tree_with_common_changes() (
  export GIT_INDEX_FILE="$scratch/common.index" LC_ALL=C
  git diff-tree -r --no-renames "$1" "$2" > "$scratch/changes" || exit
  git diff-tree -r --no-renames "$1" "$3" >> "$scratch/changes" || exit
  sort "$scratch/changes" | uniq -d > "$scratch/common"
  if [ ! -s "$scratch/common" ]; then echo "$1" && return; fi
  on_own_index read-tree "$1" || exit
  # Each line has both modes, both objects, a letter and the path. The index wants the new mode and object.
  sed -E 's/^:[0-7]+ ([0-7]+) [0-9a-f]+ ([0-9a-f]+) [A-Z]/\1 \2/' "$scratch/common" |
    on_own_index update-index --index-info || exit
  on_own_index write-tree
)

# Prints the tree $1, with the changes from the tree $2 to the tree $3. It fails if they conflict.
tree_with_changes() (
  # A patch cannot remove a file that is gone already.
  base=$(tree_with_common_changes "$2" "$1" "$3") || exit
  # Where both sides add a file, git reads and writes it in the work tree, even with --cached.
  GIT_DIR=$(git rev-parse --absolute-git-dir) || exit
  GIT_WORK_TREE=$(mktemp -d "$scratch/empty.XXXXXX") || exit
  export GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE="$scratch/merged.index"
  cd "$GIT_WORK_TREE" || exit
  git -c core.sparseCheckout=false read-tree "$1" || exit
  git diff-tree -r -p --binary --full-index --no-renames "$base" "$3" > "$scratch/patch" || exit
  if [ -s "$scratch/patch" ]; then git apply --cached --3way --quiet "$scratch/patch" >&2 || exit; fi
  git write-tree
)

# Prints the tree of the commit $1, with the work and without the user's unfinished changes.
tree_of_work() {
  committed=$(tree_of "$1")
  before=$(tree_with "$committed" before)
  after=$(tree_with "$before" after)
  if [ "$after" = "$committed" ]; then echo "$committed" && return; fi
  tree_with_changes "$committed" "$before" "$after" ||
    stop 1 "its work builds on changes that you have not committed, or is in a submodule. Commit yours first, or merge without a commit"
}

# An object's name is on disk before a ref leads to it.
sync_objects() {
  objects=$(git rev-parse --git-path objects)
  find "$objects" -maxdepth 1 -type d -exec sync {} +
}

# git syncs a ref's file, but not the folders in which it has renamed or removed that.
sync_refs() {
  common=$(git rev-parse --git-common-dir)
  sync "$common" "$(git rev-parse --git-dir)"
  find "$common/refs" "$common/reftable" -type d -exec sync {} + 2> /dev/null || true
}

# Sets the ref $1, which is ours alone, to the commit $2. With none, it removes the ref.
set_own_ref() {
  # Only an earlier attempt of ours can have left it.
  rm -f "$(git rev-parse --git-path "$1.lock")" 2> /dev/null || true
  if [ -n "$2" ]; then git update-ref "$1" "$2"; else git update-ref -d "$1"; fi
  sync_refs
}

# Runs one of the user's hooks, if they have it.
hook() {
  name=$1
  shift
  (unset GIT_LITERAL_PATHSPECS GIT_OPTIONAL_LOCKS; GIT_EDITOR=: command git hook run --ignore-missing "$name" -- "$@")
}
