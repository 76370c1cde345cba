name: peakrig
description: Boots real Linux kernels in QEMU, and compares what your probes find with their snapshots

inputs:
  matrix:
    description: The matrix file. By default matrix.yaml, or else the built-in matrix
    default: ""
  profile:
    description: The profiles to run, with spaces between them
    default: default
  args:
    description: More arguments for `peakrig run`, split as by a shell but not expanded. Bisection gets those about guests
    default: ""
  out:
    description: The folder for the page, JUnit and the stored run
    default: peakrig-results
  artifact:
    description: The name under which those files are uploaded. Empty uploads nothing
    default: peakrig-results
  mirror:
    description: A Debian mirror. Without one, files come from Debian's snapshot archive, which is slower
    default: ""
  update:
    description: Whether to move the pins to the newest releases first
    default: "false"
  pull-request:
    description: Whether to bisect what has changed, and propose the pins and snapshots in a pull request
    default: "false"
  token:
    description: The token that pushes the branch and opens that pull request
    default: ${{ github.token }}
  explore:
    description: Arguments for `peakrig explore`, such as `6.12 7.3 --time 10m`. If given, it runs too, and a finding fails the job
    default: ""
  binary:
    description: A peakrig to use. By default the action builds its own, and caches it
    default: ""

outputs:
  status:
    description: The exit status of `peakrig run`
    value: ${{ steps.run.outputs.status }}

runs:
  using: composite
  steps:
    - id: setup
      name: Set up
      shell: bash
      env:
        ARTIFACT: ${{ inputs.artifact }}
        BINARY: ${{ inputs.binary }}
        MATRIX: ${{ inputs.matrix }}
        MIRROR: ${{ inputs.mirror }}
        SELECTION: ${{ inputs.matrix }} ${{ inputs.profile }} ${{ inputs.args }}
      run: |
        home=$RUNNER_TEMP/peakrig
        mkdir -p "$home/bin"
        echo "$home/bin" >> "$GITHUB_PATH"
        echo "PEAKRIG_CACHE=$home/cache" >> "$GITHUB_ENV"
        if [ -n "$MIRROR" ]; then echo "PEAKRIG_MIRROR=$MIRROR" >> "$GITHUB_ENV"; fi
        echo "selection=$(sha256sum <<< "$SELECTION" | cut -c-12)" >> "$GITHUB_OUTPUT"
        echo "folder=$(dirname -- "${MATRIX:-.}")" >> "$GITHUB_OUTPUT"
        # GitHub refuses these characters in an artifact's name, and a kernel's source has some of them.
        echo "artifact=$(printf %s "$ARTIFACT" | tr '":<>|*?/\\\r\n' -)" >> "$GITHUB_OUTPUT"
        if [ -n "$BINARY" ]; then
          ln -sf "$(realpath -e -- "$BINARY")" "$home/bin/peakrig"
        else
          # hashFiles() sees only the workspace. The system is in the key for its C library.
          cd "$GITHUB_ACTION_PATH"
          compiler=$(rustc --version | cut -d' ' -f2)
          sources=$(find .cargo Cargo.* checks guest images matrix.yaml snapshots xtask /etc/os-release -xtype f -print0 |
            LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum | cut -c-32)
          echo "build=peakrig-build-rust-$compiler-$sources" >> "$GITHUB_OUTPUT"
        fi
        "$GITHUB_ACTION_PATH/.github/scripts/kvm.sh"

    - id: built
      if: inputs.binary == ''
      uses: actions/cache/restore@v6
      with:
        path: ${{ runner.temp }}/peakrig/bin
        key: ${{ steps.setup.outputs.build }}
    - name: Build peakrig
      if: inputs.binary == '' && steps.built.outputs.cache-hit != 'true'
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        env -u RUSTFLAGS -u CARGO_BUILD_TARGET \
          cargo build --locked --package peakrig --bin peakrig --target-dir "$RUNNER_TEMP/peakrig/target"
        install "$RUNNER_TEMP/peakrig/target/debug/peakrig" "$RUNNER_TEMP/peakrig/bin/peakrig"
    - if: inputs.binary == '' && steps.built.outputs.cache-hit != 'true'
      uses: actions/cache/save@v6
      with:
        path: ${{ runner.temp }}/peakrig/bin
        key: ${{ steps.setup.outputs.build }}

    # Saved states are large, fit only the CPU that made them, and hold keys. They stay out.
    - id: fetched
      uses: actions/cache/restore@v6
      with:
        path: |
          ${{ runner.temp }}/peakrig/cache/kernels
          ${{ runner.temp }}/peakrig/cache/packages
        key: peakrig-files-${{ steps.setup.outputs.selection }}
        restore-keys: peakrig-files-${{ steps.setup.outputs.selection }}-
    - if: inputs.pull-request == 'true'
      uses: actions/cache/restore@v6
      with:
        path: ${{ runner.temp }}/peakrig/previous
        key: peakrig-run-${{ steps.setup.outputs.selection }}
        restore-keys: peakrig-run-${{ steps.setup.outputs.selection }}-

    - id: run
      name: Run
      shell: bash
      env:
        MATRIX: ${{ inputs.matrix }}
        PROFILES: ${{ inputs.profile }}
        ARGS: ${{ inputs.args }}
        OUT: ${{ inputs.out }}
        UPDATE: ${{ inputs.update }}
        TRIAGE: ${{ inputs.pull-request }}
      run: |
        home=$RUNNER_TEMP/peakrig
        if [ -n "$MATRIX" ]; then export PEAKRIG_MATRIX=$MATRIX; fi
        rm -f -- "$home/pins.txt"
        if [ "$UPDATE" = true ]; then peakrig kernels update | tee "$home/pins.txt"; fi

        xargs -r printf -- '--profile=%s\0' <<< "$PROFILES" > "$home/arguments"
        xargs -r printf '%s\0' <<< "$ARGS" >> "$home/arguments"
        mapfile -d '' arguments < "$home/arguments"
        stamp() { stat -c '%i %y' -- "$OUT/run.json" 2> /dev/null || true; }
        earlier=$(stamp)
        # Drift fails the last step, after the results are out.
        status=0
        peakrig run --out="$OUT" "${arguments[@]}" || status=$?
        echo "status=$status" >> "$GITHUB_OUTPUT"
        if [ "$(stamp)" = "$earlier" ]; then exit $((status ? status : 4)); fi
        echo "stored=true" >> "$GITHUB_OUTPUT"

        if [ "$TRIAGE" = true ]; then
          "$GITHUB_ACTION_PATH/.github/scripts/triage-args.sh" "${arguments[@]}" > "$home/arguments"
          mapfile -d '' arguments < "$home/arguments"
          if [ -f "$home/previous/run.json" ]; then arguments+=(--previous "$home/previous"); fi
          peakrig triage "${arguments[@]}" --bisect --bless -- "$OUT" || [ $? = "$status" ]
          install -D -t "$home/previous" -- "$OUT/run.json"
        fi
        "$GITHUB_ACTION_PATH/.github/scripts/body.sh" "$OUT" "$home/pins.txt" | tee "$home/body.md" >> "$GITHUB_STEP_SUMMARY"

    - id: stage
      name: Gather the results
      if: ${{ !cancelled() && steps.run.outputs.stored == 'true' && inputs.artifact != '' }}
      shell: bash
      env:
        OUT: ${{ inputs.out }}
      run: |
        "$GITHUB_ACTION_PATH/.github/scripts/stage.sh" "$OUT" "$RUNNER_TEMP/peakrig/upload"
    - if: ${{ !cancelled() && steps.stage.outcome == 'success' }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ steps.setup.outputs.artifact }}
        path: ${{ runner.temp }}/peakrig/upload
        include-hidden-files: true
        overwrite: true

    - id: explore
      name: Explore
      if: inputs.explore != ''
      shell: bash
      env:
        MATRIX: ${{ inputs.matrix }}
        ARGS: ${{ inputs.explore }}
      run: |
        home=$RUNNER_TEMP/peakrig
        if [ -n "$MATRIX" ]; then export PEAKRIG_MATRIX=$MATRIX; fi
        xargs -r printf '%s\0' <<< "$ARGS" > "$home/arguments"
        mapfile -d '' arguments < "$home/arguments"
        status=0
        peakrig explore --out="$home/found" "${arguments[@]}" > "$home/found.txt" || status=$?
        echo "status=$status" >> "$GITHUB_OUTPUT"
        { printf '\n## Explore\n\n'; sed 's/^/    /' "$home/found.txt"; } | tee -a "$GITHUB_STEP_SUMMARY"
    - if: inputs.explore != '' && inputs.artifact != ''
      uses: actions/upload-artifact@v7
      with:
        name: ${{ steps.setup.outputs.artifact }}-found
        path: ${{ runner.temp }}/peakrig/found
        if-no-files-found: ignore
        overwrite: true

    # Also after a failure, so that a slow archive is not asked for the same files again.
    - id: trim
      name: Trim the cache
      if: ${{ !cancelled() && steps.fetched.outcome == 'success' }}
      shell: bash
      run: |
        cd "$RUNNER_TEMP/peakrig"
        mkdir -p cache/kernels cache/packages
        rm -rf cache/states cache/images cache/downloads
        peakrig clean --limit 2G
        echo "contents=$(find cache/kernels cache/packages -maxdepth 1 | LC_ALL=C sort | sha256sum | cut -c-32)" >> "$GITHUB_OUTPUT"
    - if: ${{ !cancelled() && steps.trim.outcome == 'success' && !endsWith(steps.fetched.outputs.cache-matched-key, steps.trim.outputs.contents) }}
      uses: actions/cache/save@v6
      with:
        path: |
          ${{ runner.temp }}/peakrig/cache/kernels
          ${{ runner.temp }}/peakrig/cache/packages
        key: peakrig-files-${{ steps.setup.outputs.selection }}-${{ steps.trim.outputs.contents }}
    - if: inputs.pull-request == 'true'
      uses: actions/cache/save@v6
      with:
        path: ${{ runner.temp }}/peakrig/previous
        key: peakrig-run-${{ steps.setup.outputs.selection }}-${{ github.run_id }}-${{ github.run_attempt }}

    - name: Open or update the pull request
      if: inputs.pull-request == 'true'
      shell: bash
      env:
        DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
        FOLDER: ${{ steps.setup.outputs.folder }}
        GH_TOKEN: ${{ inputs.token }}
      run: |
        "$GITHUB_ACTION_PATH/.github/scripts/pull-request.sh" "$FOLDER" "$RUNNER_TEMP/peakrig/body.md"

    - name: Fail on drift, findings or errors
      shell: bash
      env:
        STATUS: ${{ steps.run.outputs.status }}
        EXPLORED: ${{ steps.explore.outputs.status }}
      run: |
        exit $((STATUS ? STATUS : ${EXPLORED:-0}))
