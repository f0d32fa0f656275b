name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: write
jobs:
  release:
    # The oldest system that the binary is to run on.
    runs-on: ubuntu-22.04
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install stable --profile minimal
      - run: .ci/package
      - run: gh release create "$GITHUB_REF_NAME" target/dist/* --notes-file CHANGELOG.md
        env:
          GH_TOKEN: ${{ github.token }}
