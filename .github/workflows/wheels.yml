name: Wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    name: ${{ matrix.platform }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        include:
          - { platform: linux-x86_64, runner: ubuntu-24.04 }
          - { platform: linux-aarch64, runner: ubuntu-24.04-arm }
          - { platform: macos-arm64, runner: macos-15 }
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"

      # scripts/protoc runs the protoc of grpcio-tools, so the build's Python needs that package.
      - name: Install protoc
        if: runner.os == 'macOS'
        run: python3 -m pip install grpcio-tools
      - name: Build one abi3 wheel for Python 3.11 and later
        uses: PyO3/maturin-action@v1
        with:
          args: --release --out dist --interpreter python3.11
          manylinux: "2_28"
          before-script-linux: |
            dnf install -y openssl-devel pkgconf-pkg-config
            python3.11 -m venv /tmp/build
            source /tmp/build/bin/activate
            python3 -m pip install grpcio-tools

      - name: Install the wheel and run a query
        working-directory: dist
        run: |
          python3 -m pip install ./*.whl
          python3 - <<'PYTHON'
          from lance_mmkg import MediaGraph

          graph = MediaGraph.create("smoke", embedding_dim=2)
          graph.append(entities=[{"id": "1", "type": "PERSON", "name": "Ada"}])
          assert graph.query("MATCH (p:Person) RETURN p.name")[0].to_pylist() == ["Ada"]
          PYTHON
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.platform }}
          path: dist/*.whl
          if-no-files-found: error
