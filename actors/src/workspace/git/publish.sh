# shellcheck shell=sh disable=SC2154
# Makes the work a commit under $ref. Prints the commit that it is made on, and then itself.
export GIT_AUTHOR_NAME=Selvedge GIT_AUTHOR_EMAIL=selvedge@localhost
export GIT_COMMITTER_NAME=Selvedge GIT_COMMITTER_EMAIL=selvedge@localhost
head=$(head_commit)
before=$(tree_with "$(tree_of "$head")" before)
after=$(tree_with "$before" after)
base=$(git commit-tree --no-gpg-sign -m "Files as the agent found them" ${head:+-p "$head"} "$before")
tip=$(git commit-tree --no-gpg-sign -m "Files as the agent left them" -p "$base" "$after")
sync_objects
set_own_ref "$ref" "$tip"
echo "$base $tip"
