# The proofs that take too long for `cargo test`. Each script says at its top what it shows.
name: weekly

on:
  schedule:
    - cron: "43 5 * * 6"
  workflow_dispatch:

permissions:
  contents: read

concurrency: weekly

jobs:
  proof:
    name: ${{ matrix.script }}
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        script:
          - action.py
          - arm64.py pages
          - arm64.py host dist/*-aarch64-linux.tar.gz
          - bisect-commits.sh linux
          - edited-observations.sh
          - faulty-cgroups.py
          - faulty-kernels.sh
          - large-run.py
          - library-from-git.sh
          - nested-kvm.py --here
          - real-faults.py
          - reproducers.py
          - rpm-kernels.py
          - slow-archive.py
          - soak.py arm64
          - soak.py families
          - soak.py starts
          - soak.py verdicts
          - sweep.py
    env:
      # slow-archive.py and `arm64.py host` need it, since they pass packages on from a Debian mirror.
      PEAKRIG_MIRROR: ${{ secrets.DEBIAN_MIRROR || vars.DEBIAN_MIRROR }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Install what kernel builds and the scripts need
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq bc bison createrepo-c flex gdb libelf-dev python3-yaml rpm squid time zstd
          .github/scripts/kvm.sh
      - name: Build the rig
        run: cargo build --locked --bin peakrig
      - name: Install actionlint
        if: matrix.script == 'action.py'
        run: |
          "$CONDA/bin/conda" create -q -y -p "$RUNNER_TEMP/lint" --override-channels -c conda-forge actionlint
          echo "$RUNNER_TEMP/lint/bin" >> "$GITHUB_PATH"
      - name: Pack the rig for arm64
        if: startsWith(matrix.script, 'arm64.py host')
        run: cargo xtask dist --out dist --arch arm64
      - name: Fetch the release that the faulty patches are written for
        if: startsWith(matrix.script, 'bisect-commits.sh')
        run: |
          git clone -q --depth 1 --branch v7.3 https://git.kernel.org/pub/scm/linux/kernel/git/torvalds/linux.git
          rm -rf linux/.git
      - name: Run the proof
        run: scripts/${{ matrix.script }}
