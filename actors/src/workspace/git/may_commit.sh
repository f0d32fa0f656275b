# shellcheck shell=sh disable=SC2154
# Fails if no commit can be made now, on the present branch or else on the new $branch.
git var GIT_AUTHOR_IDENT > /dev/null 2>&1 ||
  stop 1 "git does not know who you are; set user.name and user.email with git config"
if [ -n "$branch" ]; then
  git check-ref-format "refs/heads/$branch" || stop 1 "$branch cannot be the name of a branch"
  ! git rev-parse -q --verify "refs/heads/$branch" > /dev/null ||
    stop 1 "there is a branch $branch already; choose another name"
  exit 0
fi
for unfinished in MERGE_HEAD CHERRY_PICK_HEAD REVERT_HEAD rebase-merge rebase-apply; do
  [ ! -e "$(git rev-parse --git-path "$unfinished")" ] ||
    stop 1 "you are in the middle of a merge, a rebase or the like; finish that first"
done
[ -z "$(git ls-files --unmerged)" ] || stop 1 "your index has conflicts; resolve those first"
