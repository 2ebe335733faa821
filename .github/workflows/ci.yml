name: CI
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    container:
      image: debian:12
      # LeakSanitizer traces its own threads, and TSan switches address randomisation off.
      options: --cap-add=SYS_PTRACE --security-opt=seccomp=unconfined
    steps:
      - name: Install Git, so that the checkout is a repository
        run: |
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends git ca-certificates
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
      - run: .ci/run
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: audit
          path: |
            build/audit
            build/findings
