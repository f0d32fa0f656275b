# shellcheck shell=sh
# Prints the branch, the first changed files and the latest commits, for the model.

# An index of this size has about 10,000 files. Looking at them all would hold up the first request.
max_index_bytes=1000000
index_bytes=$(stat -c %s "$(git rev-parse --git-path index)" 2> /dev/null)
if [ "${index_bytes:-0}" -le "$max_index_bytes" ]; then
  git --no-optional-locks -c core.fsmonitor=false status --short --branch | head -n 30
else
  echo "## $(git branch --show-current); run git status to see what is not committed"
fi
git log -n 3 --format='commit %h %s' | cut -c 1-100
