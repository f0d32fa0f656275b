# shellcheck shell=sh disable=SC2154
# Makes a new checkout's files those of $commit. Ignored files stay.
git rev-parse -q --verify --end-of-options "$commit^{commit}" > /dev/null ||
  stop 1 "the repository has no commit $commit; fetch it, or name another"
git reset -q --hard
git clean -q -f -d
git -c advice.detachedHead=false checkout -q -f "$commit" --
git submodule -q update --recursive --no-fetch --force
