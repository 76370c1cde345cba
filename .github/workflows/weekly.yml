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
          - debian-image.sh
          - edited-observations.sh
          - explore-faults.py planted
          - explore-speed.py
          - faulty-cgroups.py
          - faulty-kernels.sh
          - fragments.py bpf
          - fragments.py containers
          - large-run.py
          - library-from-git.sh
          - nested-kvm.py --here
          - planted-bugs.py
          - reach.py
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
          sudo apt-get install -y -qq bc bison bpftrace createrepo-c fakechroot fakeroot fdisk flex gdb libelf-dev mmdebstrap \
            pahole python3-yaml qemu-utils rpm runc squid time zstd
          pipx install drgn
          .github/scripts/kvm.sh
      - name: Build the rig
        run: |
          cargo build --locked --bin peakrig
          echo "$PWD/target/debug" >> "$GITHUB_PATH"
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
      - name: Build the kernel with the planted faults
        if: startsWith(matrix.script, 'explore-faults.py')
        run: |
          patches=(images/faults/{cgroup,sequences}/*.patch)
          peakrig kernels build debian:7.3 --config images/config/cgroups.config "${patches[@]/#/--patch=}" --out planted
      - name: Run the proof
        run: scripts/${{ matrix.script }}
