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
  working-directory:
    description: Where the commands start. An action cannot see `defaults.run`
    default: .

runs:
  using: composite
  steps:
    - name: Check the runner's Python
      shell: bash
      run: |
        if ! "$GITHUB_ACTION_PATH/rxe-flush" --version; then
            echo "::error::rxe-flush needs Python 3.11 or later." \
                "Put actions/setup-python before this step."
            exit 1
        fi
    - name: Open KVM to the job
      shell: bash
      run: |
        if [ ! -e /dev/kvm ] || [ -w /dev/kvm ]; then
            exit 0
        fi
        # GitHub discards its own runners. Any other is not ours to change.
        if [ "${RUNNER_ENVIRONMENT-}" = github-hosted ]; then
            echo 'KERNEL=="kvm", MODE="0666"' |
                sudo -n tee /etc/udev/rules.d/99-rxe-flush.rules > /dev/null &&
                sudo -n udevadm control --reload &&
                sudo -n udevadm trigger --settle --name-match=kvm || true
        fi
        if [ ! -w /dev/kvm ]; then
            echo "::notice::/dev/kvm is closed to this job, so guests will be" \
                "emulated, which is slower. To open it, add the runner's" \
                "user to the group that owns it."
        fi
    - name: Name this version of rxe-flush
      id: version
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        hash=$(find . -name '.?*' -prune -o -path ./tests -prune -o -type f \
            -not -name '*.pyc' -print0 | sort -z | xargs -0 sha256sum | sha256sum)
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
        # Debian's container knows a mirror, and its root needs no namespaces.
        if grep -q '^ok *mirror' <<< "$report" &&
                grep -q '^ok *namespaces' <<< "$report"; then
            "$GITHUB_ACTION_PATH/rxe-flush" package --output "$dist"
        else
            printf 'Building in a container, since:\n%s\n' "$report"
            docker run --rm --env RXE_FLUSH_MIRROR \
                --volume "$GITHUB_ACTION_PATH:/source:ro" \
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
      working-directory: ${{ inputs.working-directory }}
      env:
        RXF_RUN: ${{ inputs.run }}
        RXF_NODES: ${{ inputs.nodes }}
        RXF_OPTIONS: ${{ inputs.options }}
      run: |
        # The prefix keeps these variables from hiding any of the job's.
        RXF_HOME=$RUNNER_TEMP/rxe-flush
        if [ ! -d "$RXF_HOME" ]; then
            mkdir "$RXF_HOME"
            tar -xf "$RUNNER_TEMP"/rxe-flush-dist/*.tar.xz -C "$RXF_HOME" \
                --strip-components=1
            echo "$RXF_HOME" >> "$GITHUB_PATH"
        fi
        # A guest has its own user, folder and name.
        RXF_WORDS=$(compgen -e | sed -E -e 's/^/--env=/' \
            -e '/=(RXF_.*|USER|LOGNAME|PWD|OLDPWD|SHLVL|HOSTNAME|_)$/d'
            xargs -r printf '%s\n' <<< "$RXF_OPTIONS")
        mapfile -t RXF_WORDS <<< "$RXF_WORDS"
        # $GITHUB_STEP_SUMMARY and its like are files in $RUNNER_TEMP.
        "$RXF_HOME/rxe-flush" run --root / --nodes "$RXF_NODES" --on 0 \
            --share "$GITHUB_WORKSPACE" --share "$RUNNER_TEMP" \
            "${RXF_WORDS[@]}" -- bash -eo pipefail -c "$RXF_RUN"
