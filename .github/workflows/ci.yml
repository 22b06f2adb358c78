name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: test, script: .ci/run }
          - { name: lowest, script: scripts/test-lowest }
    runs-on: ubuntu-24.04
    # Debian, because scripts/test installs Chromium with apt, and Ubuntu ships it only as a snap.
    container: rust:1-bookworm
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install Python
        run: |
          apt-get update
          apt-get install -y python3-dev python3-pip python3-venv
          rustup component add clippy rustfmt
      - name: Keep the Rust build and the models
        uses: actions/cache@v4
        with:
          path: |
            ~/.cache/lance-mmkg
            ~/.cache/huggingface
          key: ci-${{ matrix.name }}-${{ hashFiles('Cargo.lock', 'Cargo.toml') }}
          restore-keys: ci-${{ matrix.name }}-
      - run: CARGO_TARGET_DIR=~/.cache/lance-mmkg/target ${{ matrix.script }}
