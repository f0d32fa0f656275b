# shellcheck shell=sh disable=SC2154
# Moves HEAD's branch from the commit $old to $new, either of which may be empty, and the index from
# the tree $staged_old to $staged_new. Running it again finishes a run that was cut short.
index=$(git rev-parse --git-path index)
branch=$(git symbolic-ref -q HEAD || echo HEAD)

is_git_running() {
  for process in /proc/[0-9]*; do
    if [ "$(cat "$process/comm" 2> /dev/null)" = git ] && [ "$(readlink "$process/cwd")" = "$PWD" ]; then return 0; fi
  done
  return 1
}

# git removes its locks when it is stopped, but a power cut leaves them. If no git is at work here
# when a run is taken up again, a lock is the earlier run's.
for lock in "$index.lock" "$(git rev-parse --git-path HEAD.lock)" "$(git rev-parse --git-path "$branch.lock")"; do
  if [ -n "$is_resumed" ] && [ -f "$lock" ] && ! is_git_running; then rm -f "$lock"; fi
done

# An editor's own git takes the index for a moment, now and then.
stage() {
  for pause in 0.05 0.2 0.5 2 none; do
    git reset -q "$1" --pathspec-from-file="$scratch/paths" --pathspec-file-nul 2> "$scratch/errors" && return
    [ "$pause" = none ] || sleep "$pause"
  done
  stop 1 "$(cat "$scratch/errors")"
}

# Whether the index has the commit's paths as the tree $1 has them.
is_staged_as() {
  git diff-index --cached -z --name-only --ita-invisible-in-index "$1" | sort -z > "$scratch/differing"
  [ -z "$(sort -z "$scratch/paths" | comm -z -12 - "$scratch/differing" | tr -d '\0')" ]
}

head=$(head_commit)
if [ "$head" != "$old" ]; then
  if [ "$head" = "$new" ] || { [ -n "$is_resumed" ] && git merge-base --is-ancestor "$new" HEAD; }; then exit 0; fi
  stop 4 "HEAD has moved"
fi
git diff-tree -r -z --name-only --no-renames "$staged_old" "$staged_new" > "$scratch/paths"
is_staged_as "$staged_old" || is_staged_as "$staged_new" || stop 4 "the index has changed"
[ ! -s "$scratch/paths" ] || stage "$staged_new"
if [ -n "$new" ]; then
  set -- -m "commit: $(git log -1 --no-show-signature --format=%s "$new")" HEAD "$new" "$old"
else
  set -- -d HEAD "$old"
fi
if ! git -c core.filesRefLockTimeout=3000 update-ref "$@"; then
  [ ! -s "$scratch/paths" ] || stage "$staged_old"
  exit 1
fi
sync_refs
