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
  debian:5.10:
    release: 5.10.0-46-cloud-amd64
    version: 5.10.262-1
    source: debian:5.10.262-1
    packages:
    - archive: debian-security
      path: pool/updates/main/l/linux-signed-amd64/linux-image-5.10.0-46-cloud-amd64_5.10.262-1_amd64.deb
      sha256: 18d94781d1b3052e21967ac2262239e5f14fbf511d6c3e110629d7aa35340760
      size: 21521796
      seen: 20260912T152708Z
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
  debian:6.12-generic:
    release: 6.12.122+deb13-amd64
    version: 6.12.122-1
    source: debian:6.12.122-1-generic
    packages:
    - archive: debian-security
      path: pool/updates/main/l/linux-signed-amd64/linux-image-6.12.122+deb13-amd64_6.12.122-1_amd64.deb
      sha256: 0a8bcdd2e6177a15a3226a1e0e51b9b2d1d7b8f7a4c803fbcf934534f94350f1
      size: 108794644
      seen: 20261224T035800Z
  debian:6.16:
    release: 6.16.12+deb13-cloud-amd64
    version: 6.16.12-1~bpo13+1
    source: debian:6.16.12-1~bpo13+1
    packages:
    - archive: debian
      path: pool/main/l/linux-signed-amd64/linux-image-6.16.12+deb13-cloud-amd64_6.16.12-1~bpo13+1_amd64.deb
      sha256: b56d926c1dc9bbdf151794753df57bd427af2398a033999016dcbbd211e8e461
      size: 51193584
      seen: 20261224T081343Z
  debian:6.18:
    release: 6.18.15+deb13-cloud-amd64
    version: 6.18.15-1~bpo13+1
    source: debian:6.18.15-1~bpo13+1
    packages:
    - archive: debian
      path: pool/main/l/linux-signed-amd64/linux-image-6.18.15+deb13-cloud-amd64_6.18.15-1~bpo13+1_amd64.deb
      sha256: 5a507681ea8c978d02265a7fec2f02c9588fb48b54b7f71edc1059e86007f3ec
      size: 49146196
      seen: 20261224T081343Z
  debian:6.19:
    release: 6.19.14+deb13-cloud-amd64
    version: 6.19.14-1~bpo13+1
    source: debian:6.19.14-1~bpo13+1
    packages:
    - archive: debian
      path: pool/main/l/linux-signed-amd64/linux-binary-6.19.14+deb13-cloud-amd64_6.19.14-1~bpo13+1_amd64.deb
      sha256: 2c7b515d7846cc4ff80943dde6c22e323214b54bfc3e73e02c470034d953193a
      size: 13030208
      seen: 20261224T081343Z
    missing:
    - linux-modules-6.19.14+deb13-cloud-amd64
    - linux-base-6.19.14+deb13-cloud-amd64
  debian:7.0:
    release: 7.0.13+deb13-cloud-amd64
    version: 7.0.13-1~bpo13+1
    source: debian:7.0.13-1~bpo13+1
    packages:
    - archive: debian
      path: pool/main/l/linux-signed-amd64/linux-binary-7.0.13+deb13-cloud-amd64_7.0.13-1~bpo13+1_amd64.deb
      sha256: 7e2f91866f9d857e5b08fcd915491b4cff79fbe51cdcb081b42658612074a552
      size: 13149508
      seen: 20261224T081343Z
    missing:
    - linux-modules-7.0.13+deb13-cloud-amd64
    - linux-base-7.0.13+deb13-cloud-amd64
  debian:7.1:
    release: 7.1.13+deb13-cloud-amd64
    version: 7.1.13-1~bpo13+1
    source: debian:7.1.13-1~bpo13+1
    packages:
    - archive: debian
      path: pool/main/l/linux-signed-amd64/linux-binary-7.1.13+deb13-cloud-amd64_7.1.13-1~bpo13+1_amd64.deb
      sha256: 2feb3588cd790e0fd7f4c425b8ede990b34f80f70703aeb3a6b3c21207e59785
      size: 13297444
      seen: 20261224T081343Z
    missing:
    - linux-modules-7.1.13+deb13-cloud-amd64
    - linux-base-7.1.13+deb13-cloud-amd64
  debian:7.2:
    release: 7.2.13+deb14-cloud-amd64
    version: 7.2.13-1
    source: debian:7.2.13-1
    packages:
    - archive: debian
      path: pool/main/l/linux-signed-amd64/linux-binary-7.2.13+deb14-cloud-amd64_7.2.13-1_amd64.deb
      sha256: 03e41f1c34c16583462f029e81944a85ebcdb78098c258dedfa1cfdd680a27f8
      size: 13717736
      seen: 20261030T140801Z
    - archive: debian
      path: pool/main/l/linux/linux-modules-7.2.13+deb14-cloud-amd64_7.2.13-1_amd64.deb
      sha256: 97d79546041e3fdfb44dccff180938894d1bf8eb298f091f88539c1b37080bef
      size: 23451956
      seen: 20261030T140801Z
    - archive: debian
      path: pool/main/l/linux/linux-base-7.2.13+deb14-cloud-amd64_7.2.13-1_amd64.deb
      sha256: c41b217e1a4e321f5eff028e965ea25f5da8a74cd3683ca7f4bacedc59e0ecc5
      size: 417436
      seen: 20261030T140801Z
  debian:7.3:
    release: 7.3.8+deb13-cloud-amd64
    version: 7.3.8-1~bpo13+1
    source: debian:7.3.8-1~bpo13+1
    packages:
    - archive: debian
      path: pool/main/l/linux/linux-binary-unsigned-7.3.8+deb13-cloud-amd64_7.3.8-1~bpo13+1_amd64.deb
      sha256: 717027db5e7ce496b3ccd2eb8f88a63579cc61b7f966fc302d0b8d857942cce3
      size: 13685496
      seen: 20261224T081343Z
    - archive: debian
      path: pool/main/l/linux/linux-modules-7.3.8+deb13-cloud-amd64_7.3.8-1~bpo13+1_amd64.deb
      sha256: f2d943f38de6fb565e829e8c58df78b979ef298603ac72a1bdcb9c76c4642916
      size: 22975044
      seen: 20261224T081343Z
    - archive: debian
      path: pool/main/l/linux/linux-base-7.3.8+deb13-cloud-amd64_7.3.8-1~bpo13+1_amd64.deb
      sha256: f854cde453ee1a011a3d50ecea0db2e85de69b47ff407842d9cd23cf439898d2
      size: 1134816
      seen: 20261224T081343Z
  debian:7.3-arm64:
    release: 7.3.8+deb13-cloud-arm64
    version: 7.3.8-1~bpo13+1
    source: debian:7.3.8-1~bpo13+1-arm64
    packages:
    - archive: debian
      path: pool/main/l/linux-signed-arm64/linux-binary-7.3.8+deb13-cloud-arm64_7.3.8-1~bpo13+1_arm64.deb
      sha256: 848069685292b04fad901740cbbe6d59c64d11c8725d457be1b6d875e027a983
      size: 10567660
      seen: 20261226T081018Z
    - archive: debian
      path: pool/main/l/linux/linux-modules-7.3.8+deb13-cloud-arm64_7.3.8-1~bpo13+1_arm64.deb
      sha256: 1ea0691530ab7bd976e55fd9d48da2ba5af683e3a5b8e4ff5a35ba1db1ea85be
      size: 18013464
      seen: 20261226T081018Z
    - archive: debian
      path: pool/main/l/linux/linux-base-7.3.8+deb13-cloud-arm64_7.3.8-1~bpo13+1_arm64.deb
      sha256: b0e99352383ba124f46c752bb26234fd2b4847aa7eabac8285be9f72259a6216
      size: 2436876
      seen: 20261226T081018Z
  debian:7.3-arm64-16k:
    release: 7.3.8+deb13-arm64-16k
    version: 7.3.8-1~bpo13+1
    source: debian:7.3.8-1~bpo13+1-arm64-16k
    packages:
    - archive: debian
      path: pool/main/l/linux-signed-arm64/linux-binary-7.3.8+deb13-arm64-16k_7.3.8-1~bpo13+1_arm64.deb
      sha256: c8868e74263b25f5ed7ee52131a5c83dc144bd6a67e9fd51959fa5b53da651b4
      size: 12250628
      seen: 20261226T081018Z
    - archive: debian
      path: pool/main/l/linux/linux-modules-7.3.8+deb13-arm64-16k_7.3.8-1~bpo13+1_arm64.deb
      sha256: ab49b74cd19e82d16ca74f6d7e06235d8ca517dbac5caa7efd2b3b9c83feb6c8
      size: 84951824
      seen: 20261226T081018Z
    - archive: debian
      path: pool/main/l/linux/linux-base-7.3.8+deb13-arm64-16k_7.3.8-1~bpo13+1_arm64.deb
      sha256: a0330572d0fa1bca2c048abaa60ac3bb933cc9a91a08ab4603f1966244ab801a
      size: 4831272
      seen: 20261226T081018Z
