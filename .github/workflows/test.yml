# This workflow has never run. It has only been checked with actionlint.
name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: .ci/run

  native:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"

      # The Windows runner has no GPU, and its own OpenGL is version 1.1.
      - if: runner.os == 'Windows'
        id: msys2
        uses: msys2/setup-msys2@v2
        with:
          msystem: UCRT64
          install: mingw-w64-ucrt-x86_64-mesa
      - if: runner.os == 'Windows'
        name: Use Mesa's software driver
        env:
          MSYS2: ${{ steps.msys2.outputs.msys2-location }}
        run: |
          printf '%s\n' "GLCONTEXT_WIN_LIBGL=$MSYS2/ucrt64/bin/opengl32.dll" \
            GALLIUM_DRIVER=llvmpipe >> "$GITHUB_ENV"

      - run: pip install -e ".[test,check]"
      - run: mypy
      - run: texelflow backends
      # It fails where webgl cannot start, so the tests below cannot all be skipped unnoticed.
      - run: texelflow conformance --backend cpu --backend webgl
      # With CI set, a missing tool fails its tests. Here glslangValidator is missing, and macOS has
      # no compute shaders.
      - if: ${{ !cancelled() }}
        run: CI='' pytest
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: failures-${{ matrix.os }}
          path: texelflow-failures
          if-no-files-found: ignore
