# SPDX-License-Identifier: GPL-2.0-or-later
name: rxe-flush
description: Run what the runner has built, in guests that have an RDMA NIC

inputs:
  run:
    description: The shell commands. They run on node0, and reach others by ssh
    required: true
  nodes:
    description: The number of guests
    default: "2"
  options:
    description: Other options of `rxe-flush run`, as a shell would split them
    default: --timeout 20m

runs:
  using: composite
  steps:
    - name: Name this version of rxe-flush
      id: version
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        hash=$(find rxe-flush examples hw include linux-driver patches scripts \
            -type f -not -name '*.pyc' | sort | xargs sha256sum | sha256sum)
        echo "key=rxe-flush-${hash%% *}" >> "$GITHUB_OUTPUT"
    - uses: actions/cache/restore@v6
      id: cache
      with:
        path: ${{ runner.temp }}/rxe-flush-dist
        key: ${{ steps.version.outputs.key }}
    - name: Build the archive
      if: steps.cache.outputs.cache-hit != 'true'
      shell: bash
      run: |
        dist=$RUNNER_TEMP/rxe-flush-dist
        mkdir -p "$dist"
        report=$("$GITHUB_ACTION_PATH/rxe-flush" doctor || true)
        # The guest comes from Debian, whose own container knows a mirror.
        if grep -q '^ok *mirror' <<< "$report"; then
            "$GITHUB_ACTION_PATH/rxe-flush" package --output "$dist"
        else
            docker run --rm --volume "$GITHUB_ACTION_PATH:/source:ro" \
                --volume "$dist:/dist" debian:13 \
                /source/rxe-flush package --output /dist
        fi
    - uses: actions/cache/save@v6
      if: steps.cache.outputs.cache-hit != 'true'
      with:
        path: ${{ runner.temp }}/rxe-flush-dist
        key: ${{ steps.version.outputs.key }}
    - name: Run in the guests
      shell: bash
      env:
        RUN: ${{ inputs.run }}
        NODES: ${{ inputs.nodes }}
        OPTIONS: ${{ inputs.options }}
      run: |
        home=$RUNNER_TEMP/rxe-flush
        if [ ! -d "$home" ]; then
            mkdir "$home"
            tar -xf "$RUNNER_TEMP"/rxe-flush-dist/*.tar.xz -C "$home" \
                --strip-components=1
            echo "$home" >> "$GITHUB_PATH"
        fi
        words=$(xargs -r printf '%s\n' <<< "$OPTIONS")
        mapfile -t options < <(printf %s "$words")
        "$home/rxe-flush" run --root / --nodes "$NODES" --on 0 \
            "${options[@]}" -- bash -eo pipefail -c "$RUN"
