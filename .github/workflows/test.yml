name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        # Python 3.11 gets the oldest supported JAX, and later versions get the newest.
        include:
          - { os: ubuntu-latest, python: "3.11", cxx: g++ }
          - { os: ubuntu-latest, python: "3.12", cxx: clang++ }
          - { os: ubuntu-24.04-arm, python: "3.12", cxx: g++ }
          - { os: macos-latest, python: "3.12", cxx: clang++ }
    runs-on: ${{ matrix.os }}
    env:
      CXX: ${{ matrix.cxx }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: make test

  # Windows has only the xla engine, and so runs tests that do not ask for the fused one.
  windows:
    runs-on: windows-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install ".[dev]"
      - run: >-
          pytest -q -n 2 -m "not slow" -k "not fused" -W "ignore:The slower xla engine"
          tests/_base tests/connectome tests/readers tests/monitors tests/fitting
          tests/conformance/test_tvb.py tests/conformance/test_dde.py

  manual-and-package:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: make lint docs test-docs notebooks test-package
