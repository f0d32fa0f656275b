# shellcheck shell=sh disable=SC2154
# On a worker: makes a task's repository. The parent's config and filters are not here, so the patch
# is of the files' own bytes.
git init -q
convert_nothing .git
