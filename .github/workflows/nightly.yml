name: nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: nightly

env:
  SHARDS: 3
  # Optional. Without it, Ubuntu's runners fetch from Debian's snapshot archive, which is slower.
  PEAKRIG_MIRROR: ${{ secrets.DEBIAN_MIRROR || vars.DEBIAN_MIRROR }}

jobs:
  pins:
    runs-on: ubuntu-latest
    outputs:
      shards: ${{ steps.shards.outputs.list }}
    steps:
      - uses: actions/checkout@v7
      - id: compiler
        name: Name the compiler
        run: echo "version=$(rustc --version | cut -d' ' -f2)-$ImageOS" >> "$GITHUB_OUTPUT"
      - uses: actions/cache@v6
        with:
          path: |
            target
            ~/.cargo/registry
          key: build-${{ steps.compiler.outputs.version }}-${{ hashFiles('Cargo.lock', 'Cargo.toml', 'xtask/**/Cargo.toml') }}
      - name: Build the rig
        run: |
          cargo build --locked --bin peakrig
          mkdir -p tonight
          cp target/debug/peakrig tonight/
      - name: Move the pins to the newest releases
        run: |
          tonight/peakrig kernels update > tonight/pins.txt
          cat tonight/pins.txt
          tar -cf tonight.tar tonight images/kernels.yaml
      - id: shards
        name: Number the shards
        run: echo "list=[$(seq -s, "$SHARDS")]" >> "$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@v7
        with:
          name: tonight
          path: tonight.tar
          overwrite: true
          retention-days: 1

  shard:
    needs: pins
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: ${{ fromJSON(needs.pins.outputs.shards) }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with:
          name: tonight
      - name: Take tonight's rig and pins
        run: tar -xf tonight.tar
      - name: Run this shard
        uses: ./
        # Drift, errors and missing cells are judged once, after the merge.
        continue-on-error: true
        with:
          binary: tonight/peakrig
          profile: nightly nightly-arm64 latest
          args: --shard ${{ matrix.shard }}/${{ env.SHARDS }}
          artifact: shard-${{ matrix.shard }}

  # Apart from the shards, so that an outage of a distribution's archive does not fail their report.
  distributions:
    needs: pins
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with:
          name: tonight
      - name: Take tonight's rig and pins
        run: tar -xf tonight.tar
      - name: Run the distributions' present kernels
        uses: ./
        with:
          binary: tonight/peakrig
          profile: distributions
          artifact: distributions

  explore:
    needs: pins
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        kernels: ["7.2 7.3", "7.3 latest", latest]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with:
          name: tonight
      # What earlier nights have found is not reported again.
      - uses: actions/cache/restore@v6
        with:
          path: known
          key: known-${{ strategy.job-index }}-${{ github.run_id }}
          restore-keys: known-${{ strategy.job-index }}-
      - name: Explore
        env:
          KERNELS: ${{ matrix.kernels }}
          SEED: ${{ github.run_id }}${{ strategy.job-index }}
        run: |
          tar -xf tonight.tar
          .github/scripts/kvm.sh
          mkdir -p known
          read -ra kernels <<< "$KERNELS"
          status=0
          tonight/peakrig explore "${kernels[@]}" --time 20m --seed "$SEED" --known known --out found > found.txt || status=$?
          sed 's/^/    /' found.txt | tee -a "$GITHUB_STEP_SUMMARY"
          find found -maxdepth 1 -name '*.checks' -printf '%f\0' | xargs -0r -I{} cp found/{} "known/$SEED-{}"
          exit "$status"
      - if: ${{ !cancelled() }}
        uses: actions/cache/save@v6
        with:
          path: known
          key: known-${{ strategy.job-index }}-${{ github.run_id }}-${{ github.run_attempt }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: found-${{ strategy.job-index }}
          path: found
          if-no-files-found: ignore
          overwrite: true

  report:
    needs: [pins, shard]
    if: ${{ !cancelled() && needs.pins.result == 'success' }}
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with:
          name: tonight
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          path: shards
      - uses: actions/cache/restore@v6
        with:
          path: previous
          key: previous-${{ github.run_id }}
          restore-keys: previous-
      - id: triage
        name: Merge, and bisect what is new
        run: |
          tar -xf tonight.tar
          .github/scripts/kvm.sh
          # A lone artifact is unpacked without a folder of its own.
          mapfile -t shards < <(find shards -maxdepth 2 -name run.json -printf '%h\n')
          tonight/peakrig merge "${shards[@]}" --out results > /dev/null || test -f results/run.json
          previous=()
          if [ -f previous/run.json ]; then previous=(--previous previous); fi
          status=0
          tonight/peakrig triage results "${previous[@]}" --bisect --bless || status=$?
          echo "status=$status" >> "$GITHUB_OUTPUT"
          .github/scripts/body.sh results tonight/pins.txt > results/body.md
          cat results/body.md >> "$GITHUB_STEP_SUMMARY"
          mkdir -p previous
          cp results/run.json previous/
      - uses: actions/cache/save@v6
        with:
          path: previous
          key: previous-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v7
        with:
          name: results
          path: results
          overwrite: true
      - name: Open or update the pull request
        env:
          DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
          GH_TOKEN: ${{ github.token }}
        run: .github/scripts/pull-request.sh . results/body.md
      - name: Fail on drift or errors
        env:
          STATUS: ${{ steps.triage.outputs.status }}
        run: exit "$STATUS"
