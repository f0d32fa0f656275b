# shellcheck shell=sh disable=SC2154
# Prints the work as a patch of the files' own bytes, which `git apply` takes.
git init -q --bare --template= "$scratch/raw"
convert_nothing "$scratch/raw"
cd "$scratch/raw" || exit
git config core.bare false
git config core.worktree "$scratch/before"
export GIT_DIR="$scratch/raw"
before=$(tree_with "$(tree_of "")" before)
after=$(tree_with "$before" after)
git diff-tree -r -p --binary --full-index --no-renames "$before" "$after"
