# Written by `peakrig kernels update`.
version: 1
suites:
- bullseye
- bullseye-security
- bookworm
- bookworm-security
- bookworm-backports
- trixie
- trixie-security
- trixie-backports
- forky
- forky-security
- forky-backports
- sid
- experimental
kernels:
  debian:6.1:
    release: 6.1.0-59-cloud-amd64
    version: 6.1.195-1
    source: debian:6.1.195-1
    packages:
    - archive: debian-security
      path: pool/updates/main/l/linux-signed-amd64/linux-image-6.1.0-59-cloud-amd64_6.1.195-1_amd64.deb
      sha256: 6bf5159b68a915ba02cfac2bc637a3ebc80dc68a37c4da92cb2e6cdad801f08f
      size: 26883324
      seen: 20261224T035759Z
  debian:6.12:
    release: 6.12.122+deb13-cloud-amd64
    version: 6.12.122-1
    source: debian:6.12.122-1
    packages:
    - archive: debian-security
      path: pool/updates/main/l/linux-signed-amd64/linux-image-6.12.122+deb13-cloud-amd64_6.12.122-1_amd64.deb
      sha256: 6eb2c0723f3f45efc42ffdc17b030d323927eeead36f9fde107d7b640fa3a27c
      size: 34824704
      seen: 20261224T035800Z
