name: Prune the fuzzing corpus
on:
  schedule:
    - cron: '17 6 * * *'
  workflow_dispatch:
permissions: read-all
jobs:
  fuzz:
    uses: ./.github/workflows/clusterfuzzlite.yml
    with:
      mode: prune
      seconds: 600
      sanitizers: '["address"]'
