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
  PEAKRIG_CACHE: ${{ github.workspace }}/.peakrig-cache
  PEAKRIG_CACHE_LIMIT: 3G
  # Optional. Without it, Ubuntu's runners fetch from Debian's snapshot archive, which is slower.
  PEAKRIG_MIRROR: ${{ vars.DEBIAN_MIRROR }}

jobs:
  pins:
    runs-on: ubuntu-latest
    outputs:
      shards: ${{ steps.shards.outputs.list }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: target
          key: build-${{ hashFiles('Cargo.lock') }}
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
      - uses: actions/upload-artifact@v4
        with:
          name: tonight
          path: tonight.tar
          retention-days: 1

  shard:
    needs: pins
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: ${{ fromJSON(needs.pins.outputs.shards) }}
    env:
      SHARD: ${{ matrix.shard }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: tonight
      - name: Take tonight's rig and pins
        run: tar -xf tonight.tar
      - uses: actions/cache@v4
        with:
          path: .peakrig-cache
          key: guests-${{ matrix.shard }}-${{ hashFiles('images/**', 'guest/**') }}
          restore-keys: guests-${{ matrix.shard }}-
      - name: Run this shard
        # Drift and errors are judged once, after the merge.
        run: |
          tonight/peakrig run --profile nightly --profile latest --shard "$SHARD/$SHARDS" --out "shards/$SHARD" ||
            test -f "shards/$SHARD/run.json"
      - uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: shards
          retention-days: 3

  report:
    needs: [pins, shard]
    if: ${{ !cancelled() && needs.pins.result == 'success' }}
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: tonight
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          path: shards
          merge-multiple: true
      - uses: actions/cache/restore@v4
        with:
          path: previous
          key: previous-${{ github.run_id }}
          restore-keys: previous-
      - id: triage
        name: Merge, and bisect what is new
        run: |
          tar -xf tonight.tar
          tonight/peakrig merge shards/* --out results > /dev/null || test -f results/run.json
          previous=()
          if [ -f previous/run.json ]; then previous=(--previous previous); fi
          status=0
          tonight/peakrig triage results "${previous[@]}" --bisect --bless || status=$?
          echo "status=$status" >> "$GITHUB_OUTPUT"
          { cat results/summary.md; printf '\n## Pins\n\n'; sed 's/^/    /' tonight/pins.txt; } > results/body.md
          cat results/body.md >> "$GITHUB_STEP_SUMMARY"
          mkdir -p previous
          cp results/run.json previous/
      - uses: actions/cache/save@v4
        with:
          path: previous
          key: previous-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        with:
          name: results
          path: results
      - name: Open or update the pull request
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          git add images/kernels.yaml snapshots
          if git diff --cached --quiet; then exit 0; fi
          git -c user.name='github-actions[bot]' -c user.email='github-actions[bot]@users.noreply.github.com' \
            commit -m 'Take the nightly pins and snapshots'
          git push --force origin HEAD:refs/heads/peakrig-nightly
          if [ -n "$(gh pr list --head peakrig-nightly --state open --json number --jq '.[].number')" ]; then
            gh pr edit peakrig-nightly --body-file results/body.md
          else
            gh pr create --head peakrig-nightly --title 'Take the nightly pins and snapshots' --body-file results/body.md
          fi
      - name: Fail on drift or errors
        env:
          STATUS: ${{ steps.triage.outputs.status }}
        run: exit "$STATUS"
