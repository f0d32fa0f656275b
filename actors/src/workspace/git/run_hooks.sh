# shellcheck shell=sh disable=SC2154
# In a scratch copy: stages the work alone, and runs the hooks that `git commit` would. Prints the
# tree, and leaves the message as the hooks want it in $scratch/message.
rm -f .git/index.lock
parent=$(head_commit)
tree=$(tree_of_work "$parent")
git read-tree --reset "$tree"
git update-index -q --refresh > /dev/null || true
git stripspace < "$scratch/message" > .git/COMMIT_EDITMSG
export GIT_INDEX_FILE=.git/index
{ hook pre-commit && hook prepare-commit-msg .git/COMMIT_EDITMSG message && hook commit-msg .git/COMMIT_EDITMSG; } >&2 ||
  exit 3
hooked=$(git write-tree)
if [ "$hooked" != "$tree" ]; then
  stop 3 "It changed the files, which no check has then seen:
$(git diff-tree -r -p "$tree" "$hooked")"
fi
git stripspace < .git/COMMIT_EDITMSG > "$scratch/message"
echo "$tree"
