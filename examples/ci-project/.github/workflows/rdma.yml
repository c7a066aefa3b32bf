# SPDX-License-Identifier: GPL-2.0-or-later
name: RDMA tests
on: [push, pull_request]

permissions:
  contents: read

env:
  # Replace these with where you keep rxe-flush, and a tag or branch there.
  RXE_FLUSH_URL: https://git.example.org/YOUR-COPY-OF/rxe-flush.git
  RXE_FLUSH_REF: v0.1.0
  CACHED: |
    ~/.cache/rxe-flush/rxe-flush-cache
    ~/.cache/rxe-flush/store

jobs:
  test:
    runs-on: ubuntu-latest
    container: debian:13
    timeout-minutes: 30
    steps:
      # Without zstd here, the cache would be sought in another format than
      # the one it is saved in.
      - name: Prepare the container
        run: apt-get update && apt-get install --yes ca-certificates git zstd
      - uses: actions/checkout@v7
      - name: Fetch rxe-flush
        id: fetch
        run: |
          git clone --depth 1 --branch "$RXE_FLUSH_REF" "$RXE_FLUSH_URL" ~/rxe-flush
          echo "commit=$(git -C ~/rxe-flush rev-parse HEAD)" >> "$GITHUB_OUTPUT"
      - uses: actions/cache/restore@v6
        id: cache
        with:
          path: ${{ env.CACHED }}
          key: rxe-flush-debian-13-${{ steps.fetch.outputs.commit }}
      - name: Build QEMU and the guest
        run: ~/rxe-flush/rxe-flush build
      - uses: actions/cache/save@v6
        if: steps.cache.outputs.cache-hit != 'true'
        with:
          path: ${{ env.CACHED }}
          key: ${{ steps.cache.outputs.cache-primary-key }}
      - name: Test
        run: ~/rxe-flush/rxe-flush run --nodes 2 --share . --timeout 10m -- ./test.sh
