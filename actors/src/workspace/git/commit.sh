# shellcheck shell=sh disable=SC2154
# Makes the commit of $tree, on no branch. Prints it, the trees of what is staged before and after
# it, and its parent.
parent=$(head_commit)
own_tree=$(tree_of_work "$parent")
[ "$own_tree" = "$tree" ] || stop 4 "HEAD has moved"
committed=$(tree_of "$parent")
[ "$tree" != "$committed" ] || exit 0
cp "$(git rev-parse --git-path index)" "$scratch/staged.index" 2> /dev/null || true
staged_before=$(GIT_INDEX_FILE=$scratch/staged.index git write-tree)
staged_after=$staged_before
if [ -z "$branch" ]; then
  staged_after=$(tree_with_changes "$staged_before" "$committed" "$tree") ||
    stop 1 "its work conflicts with what you have staged; commit or unstage that first"
fi
sign=--no-gpg-sign
if [ "$(git config --type=bool commit.gpgsign || true)" = true ]; then sign=--gpg-sign; fi
commit=$(git commit-tree "$sign" -F "$scratch/message" ${parent:+-p "$parent"} "$tree")
sync_objects
echo "$commit $staged_before $staged_after $parent"
