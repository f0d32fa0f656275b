# shellcheck shell=sh disable=SC2154
# For a git worktree of format 1 or 2: writes the files that differ between the commits $base and
# $tip to $scratch/before and $scratch/after. With no $tip, the worktree's own files stand for it.
export GIT_INDEX_FILE="$scratch/index"
write_out() {
  git -c core.sparseCheckout=false read-tree "$1"
  git diff --no-ext-diff --no-renames --ignore-submodules --name-only -z --diff-filter="$2" "$base" ${tip:+"$tip"} |
    git checkout-index -f -z --stdin --prefix="$scratch/$3/"
}
mkdir "$scratch/before" "$scratch/after"
write_out "$base" a before
if [ -n "$tip" ]; then write_out "$tip" d after; else git ls-files -z; fi
