name: Fuzz nightly
on:
  schedule:
    - cron: '17 1 * * *'
  workflow_dispatch:
permissions: read-all
jobs:
  fuzz:
    uses: ./.github/workflows/clusterfuzzlite.yml
    with:
      mode: batch
      seconds: 7200
