# shellcheck shell=sh disable=SC2154
# Moves HEAD's branch from the commit $old to $new, either of which may be empty, and the index from
# the tree $staged_old to $staged_new. Running it again finishes a run that was cut short, or else
# takes back what that run had staged.
index=$(git rev-parse --git-path index)
branch=$(git symbolic-ref -q HEAD || echo HEAD)

is_git_running() {
  for process in /proc/[0-9]*; do
    if [ "$(cat "$process/comm" 2> /dev/null)" = git ] && [ "$(readlink "$process/cwd")" = "$PWD" ]; then return 0; fi
  done
  return 1
}

# git removes its locks when it is stopped, but a power cut leaves them. If no git is at work here
# when a run is taken up again, the lock $1 is the earlier run's. Other jobs' gits are soon done.
remove_stale_lock() {
  for pause in 0.05 0.1 0.2 0.5 1 2 5; do
    [ -f "$1" ] || return 0
    if is_git_running; then sleep "$pause"; else rm -f "$1"; fi
  done
}

# Stages the paths in the file $2 as the tree $1 has them. An editor's own git takes the index for
# a moment, now and then.
stage() {
  [ -s "$2" ] || return 0
  for pause in 0.05 0.2 0.5 2 none; do
    git reset -q "$1" --pathspec-from-file="$2" --pathspec-file-nul 2> "$scratch/errors" && return
    [ "$pause" = none ] || sleep "$pause"
  done
  stop 1 "$(cat "$scratch/errors")"
}

paths_between() {
  git diff-tree -r -z --name-only --no-renames "$1" "$2"
}

paths_not_staged_as() {
  git diff-index --cached -z --name-only --ita-invisible-in-index "$1"
}

# Whether the index has the commit's paths as the tree $1 has them.
is_staged_as() {
  paths_not_staged_as "$1" | sort -z > "$scratch/differing"
  [ -z "$(comm -z -12 "$scratch/paths" "$scratch/differing" | tr -d '\0')" ]
}

# Brings the commit's paths in the index from the tree $1 to the tree $2. It leaves those that
# someone has staged in another way, or has committed since the commit $3.
restage() {
  paths_not_staged_as "$1" > "$scratch/theirs"
  paths_between "$(tree_of "$3")" "$(tree_of "$(head_commit)")" >> "$scratch/theirs"
  sort -z "$scratch/theirs" | comm -z -23 "$scratch/paths" - > "$scratch/ours"
  stage "$2" "$scratch/ours"
}

# Someone else has come first, as $1 says.
give_way() {
  [ -z "$may_have_staged" ] || restage "$staged_new" "$staged_old" "$old"
  stop 4 "$1"
}

paths_between "$staged_old" "$staged_new" > "$scratch/paths"
sort -z -o "$scratch/paths" "$scratch/paths"
may_have_staged=$is_resumed

if [ -n "$is_resumed" ]; then
  remove_stale_lock "$index.lock"
  remove_stale_lock "$(git rev-parse --git-path HEAD.lock)"
  remove_stale_lock "$(git rev-parse --git-path "$branch.lock")"
  if git merge-base --is-ancestor "$new" HEAD 2> /dev/null; then
    restage "$staged_old" "$staged_new" "$new"
    sync_refs
    exit 0
  fi
fi

head=$(head_commit)
[ "$head" != "$new" ] || exit 0
[ "$head" = "$old" ] || give_way "HEAD has moved"
is_staged_as "$staged_old" || is_staged_as "$staged_new" || give_way "the index has changed"

stage "$staged_new" "$scratch/paths"
may_have_staged=yes
if [ -n "$new" ]; then
  set -- -m "commit: $(git log -1 --no-show-signature --format=%s "$new")" HEAD "$new" "$old"
else
  set -- -d HEAD "$old"
fi
if ! git -c core.filesRefLockTimeout=3000 update-ref "$@"; then
  [ "$(head_commit)" = "$old" ] || give_way "HEAD has moved"
  stage "$staged_old" "$scratch/paths"
  exit 1
fi
sync_refs
