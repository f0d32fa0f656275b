# shellcheck shell=sh disable=SC2154
# On a worker: commits the files that the parent has sent, and notes that commit in $scratch/base.
# One sync of the whole disk is quicker than one for each object.
git -c core.fsync=none add -A -f
git -c user.name=Selvedge -c user.email=selvedge@localhost \
  commit -q --no-gpg-sign --allow-empty -m "Files as they were sent"
git rev-parse HEAD > "$scratch/base.new"
sync -f .
mv "$scratch/base.new" "$scratch/base"
sync "$scratch"
