# SPDX-License-Identifier: GPL-2.0-or-later
name: RDMA tests
on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v7
      - run: |
          sudo apt-get update
          sudo apt-get install --yes ibverbs-providers librdmacm-dev
      - run: cmake -B build && cmake --build build
      # Replace OWNER with whoever keeps your copy of rxe-flush.
      - uses: OWNER/rxe-flush@main
        with:
          nodes: 2
          run: ctest --test-dir build --verbose
