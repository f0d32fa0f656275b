# From a task to a branch. Copy this to .github/workflows, and set the variable SELVEDGE_DEB to the
# address of a package that you have built with .ci/package.
name: agent
on:
  workflow_dispatch:
    inputs:
      task:
        description: What the agent is to do
        required: true
permissions:
  contents: write
jobs:
  work:
    runs-on: ubuntu-24.04
    env:
      BRANCH: agent/${{ github.run_id }}
    steps:
      - uses: actions/checkout@v5
        with:
          # The agent's commands must not find the token.
          persist-credentials: false
      - name: Install Selvedge and the project's dependencies
        env:
          PACKAGE: ${{ vars.SELVEDGE_DEB }}
        run: |
          curl -fsSL -o /tmp/selvedge.deb "$PACKAGE"
          sudo apt-get install -y /tmp/selvedge.deb
          npm ci
      - name: Work until the tests pass, and make a branch
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          TASK: ${{ inputs.task }}
        run: |
          git config user.name "$GITHUB_ACTOR"
          git config user.email "$GITHUB_ACTOR@users.noreply.github.com"
          selvedge run --no-daemon --worktree --until "npm test" --max-cost 5 --timeout 1h -- "$TASK"
          selvedge merge --branch "$BRANCH"
          selvedge report . --format markdown >> "$GITHUB_STEP_SUMMARY"
      - name: Push it
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh auth setup-git
          git push origin "$BRANCH"
