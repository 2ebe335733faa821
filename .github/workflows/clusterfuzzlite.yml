# The steps that the fuzz-*.yml workflows share. Corpora are kept as workflow artifacts.
name: ClusterFuzzLite
on:
  workflow_call:
    inputs:
      mode:
        type: string
        required: true
      seconds:
        type: number
        required: true
      sanitizers:
        type: string
        default: '["address", "undefined"]'
jobs:
  run:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        sanitizer: ${{ fromJSON(inputs.sanitizers) }}
    steps:
      - uses: google/clusterfuzzlite/actions/build_fuzzers@v1
        with:
          language: c
          sanitizer: ${{ matrix.sanitizer }}
          github-token: ${{ secrets.GITHUB_TOKEN }}
      - uses: google/clusterfuzzlite/actions/run_fuzzers@v1
        with:
          language: c
          sanitizer: ${{ matrix.sanitizer }}
          github-token: ${{ secrets.GITHUB_TOKEN }}
          mode: ${{ inputs.mode }}
          fuzz-seconds: ${{ inputs.seconds }}
