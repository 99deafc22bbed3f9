name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version: "1.26"
          check-latest: true
          cache: false
      - uses: actions/cache@v4
        with:
          path: ${{ runner.temp }}/cache
          key: tools-${{ hashFiles('tools/*/go.*', 'tools/install.sh') }}
          restore-keys: tools-
      - name: make test
        run: sudo env "PATH=$PATH" "KERF_CACHE=$RUNNER_TEMP/cache" .ci/run
      - name: Let the cache action read root's files
        run: sudo chown -R "$USER" "$RUNNER_TEMP/cache"
