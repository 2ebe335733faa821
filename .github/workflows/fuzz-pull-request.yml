name: Fuzz a pull request
on:
  pull_request:
permissions: read-all
jobs:
  fuzz:
    uses: ./.github/workflows/clusterfuzzlite.yml
    with:
      mode: code-change
      seconds: 600
