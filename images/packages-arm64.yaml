# Written by `peakrig kernels update`.
version: 1
suite: trixie
sets:
  cross-gcc:
    wanted:
    - gcc-14-x86-64-linux-gnu
    - cpp-14-x86-64-linux-gnu
    - binutils-x86-64-linux-gnu
    - libc6-dev-amd64-cross
    - linux-libc-dev-amd64-cross
    libraries:
    - libasan8-amd64-cross
    - libatomic1-amd64-cross
    - libc6
    - libc6-amd64-cross
    - libcc1-0
    - libgcc-14-dev-amd64-cross
    - libgcc-s1
    - libgcc-s1-amd64-cross
    - libgmp10
    - libgomp1-amd64-cross
    - libhwasan0-amd64-cross
    - libisl23
    - libitm1-amd64-cross
    - libjansson4
    - liblsan0-amd64-cross
    - libmpc3
    - libmpfr6
    - libquadmath0-amd64-cross
    - libsframe1
    - libstdc++6
    - libstdc++6-amd64-cross
    - libtsan2-amd64-cross
    - libubsan1-amd64-cross
    - libzstd1
    - zlib1g
  fuse-overlayfs:
    wanted:
    - fuse-overlayfs
    libraries:
    - libc6
    - libfuse3-4
    - libgcc-s1
  guest:
    wanted:
    - busybox-static
    - dropbear-bin
    - openssh-sftp-server
    libraries:
    - libc6
    - libcrypt1
    - libgcc-s1
    - libgmp10
    - libtomcrypt1
    - libtommath1
    - zlib1g
  kmod:
    wanted:
    - kmod
    libraries:
    - libc6
    - libgcc-s1
    - libkmod2
    - libssl3t64
    - libzstd1
    - zlib1g
  mke2fs:
    wanted:
    - e2fsprogs
    libraries:
    - libblkid1
    - libc6
    - libcom-err2
    - libext2fs2t64
    - libgcc-s1
    - libss2
    - libuuid1
  openssh:
    wanted:
    - openssh-client
    libraries:
    - libbsd0
    - libc6
    - libcap2
    - libcbor0.10
    - libcom-err2
    - libedit2
    - libfido2-1
    - libgcc-s1
    - libgssapi-krb5-2
    - libk5crypto3
    - libkeyutils1
    - libkrb5-3
    - libkrb5support0
    - libmd0
    - libpcre2-8-0
    - libselinux1
    - libssl3t64
    - libtinfo6
    - libudev1
    - libzstd1
    - zlib1g
  qemu:
    wanted:
    - qemu-system-x86
    - qemu-system-data
    - seabios
    libraries:
    - libaio1t64
    - libatomic1
    - libblkid1
    - libbpf1
    - libc6
    - libcap2
    - libcapstone5
    - libdaxctl1
    - libdb5.3t64
    - libelf1t64
    - libexecs1
    - libfdt1
    - libffi8
    - libfuse3-4
    - libgcc-s1
    - libglib2.0-0t64
    - libgmp10
    - libgnutls30t64
    - libhogweed6t64
    - libibverbs1
    - libidn2-0
    - libjpeg62-turbo
    - libkmod2
    - libmount1
    - libndctl6
    - libnettle8t64
    - libnl-3-200
    - libnl-route-3-200
    - libnuma1
    - libp11-kit0
    - libpcre2-8-0
    - libpixman-1-0
    - libpmem1
    - libpng16-16t64
    - librdmacm1t64
    - libsasl2-2
    - libsasl2-modules-db
    - libseccomp2
    - libselinux1
    - libslirp0
    - libssl3t64
    - libtasn1-6
    - libudev1
    - libunistring5
    - liburing2
    - libuuid1
    - libvdeplug2t64
    - libzstd1
    - zlib1g
  qemu-arm64:
    wanted:
    - qemu-system-arm
    libraries:
    - libaio1t64
    - libatomic1
    - libblkid1
    - libbpf1
    - libc6
    - libcap2
    - libcapstone5
    - libdaxctl1
    - libdb5.3t64
    - libelf1t64
    - libexecs1
    - libfdt1
    - libffi8
    - libfuse3-4
    - libgcc-s1
    - libglib2.0-0t64
    - libgmp10
    - libgnutls30t64
    - libhogweed6t64
    - libibverbs1
    - libidn2-0
    - libjpeg62-turbo
    - libkmod2
    - libmount1
    - libndctl6
    - libnettle8t64
    - libnl-3-200
    - libnl-route-3-200
    - libnuma1
    - libp11-kit0
    - libpcre2-8-0
    - libpixman-1-0
    - libpmem1
    - libpng16-16t64
    - librdmacm1t64
    - libsasl2-2
    - libsasl2-modules-db
    - libseccomp2
    - libselinux1
    - libslirp0
    - libssl3t64
    - libtasn1-6
    - libudev1
    - libunistring5
    - liburing2
    - libuuid1
    - libvdeplug2t64
    - libzstd1
    - zlib1g
  qemu-img:
    wanted:
    - qemu-utils
    libraries:
    - libaio1t64
    - libatomic1
    - libblkid1
    - libc6
    - libffi8
    - libfuse3-4
    - libgcc-s1
    - libglib2.0-0t64
    - libgmp10
    - libgnutls30t64
    - libhogweed6t64
    - libidn2-0
    - libmount1
    - libnettle8t64
    - libnuma1
    - libp11-kit0
    - libpcre2-8-0
    - libselinux1
    - libtasn1-6
    - libunistring5
    - liburing2
    - libzstd1
    - zlib1g
  registry:
    wanted:
    - docker-registry
    libraries:
    - libc6
    - libgcc-s1
  rpm-keys:
    wanted:
    - distribution-gpg-keys
    libraries: []
  runc:
    wanted:
    - runc
    libraries:
    - libc6
    - libgcc-s1
    - libseccomp2
  rust:
    wanted:
    - rustc-web
    - cargo-web
    libraries:
    - libbrotli1
    - libbsd0
    - libc6
    - libcom-err2
    - libcurl4t64
    - libdb5.3t64
    - libedit2
    - libffi8
    - libgcc-s1
    - libgit2-1.9
    - libgmp10
    - libgnutls30t64
    - libgssapi-krb5-2
    - libhogweed6t64
    - libhttp-parser2.9
    - libidn2-0
    - libk5crypto3
    - libkeyutils1
    - libkrb5-3
    - libkrb5support0
    - libldap2
    - libllvm22
    - liblzma5
    - libmbedcrypto16
    - libmbedtls21
    - libmbedx509-7
    - libmd0
    - libnettle8t64
    - libnghttp2-14
    - libnghttp3-9
    - libp11-kit0
    - libpcre2-8-0
    - libpsl5t64
    - librtmp1
    - libsasl2-2
    - libsasl2-modules-db
    - libsqlite3-0
    - libssh2-1t64
    - libssl3t64
    - libstd-rust-web-1.96
    - libstd-rust-web-dev
    - libstdc++6
    - libtasn1-6
    - libtinfo6
    - libunistring5
    - libxml2
    - libz3-4
    - libzstd1
    - zlib1g
  signatures:
    wanted:
    - sqop
    - debian-archive-keyring
    libraries:
    - libbz2-1.0
    - libc6
    - libgcc-s1
    - libgmp10
    - libhogweed6t64
    - libnettle8t64
    - libsqlite3-0
  skopeo:
    wanted:
    - skopeo
    libraries:
    - libassuan9
    - libc6
    - libgcc-s1
    - libgpg-error0
    - libgpgme11t64
    - libsqlite3-0
  systemd:
    wanted:
    - systemd
    - systemd-container
    - dbus-daemon
    - dbus-system-bus-common
    - dbus-session-bus-common
    libraries:
    - libacl1
    - libapparmor1
    - libaudit-common
    - libaudit1
    - libblkid1
    - libbrotli1
    - libbz2-1.0
    - libc6
    - libcap-ng0
    - libcap2
    - libcom-err2
    - libcrypt1
    - libcurl4t64
    - libdb5.3t64
    - libdbus-1-3
    - libexpat1
    - libfdisk1
    - libffi8
    - libgcc-s1
    - libgmp10
    - libgnutls30t64
    - libgssapi-krb5-2
    - libhogweed6t64
    - libidn2-0
    - libk5crypto3
    - libkeyutils1
    - libkrb5-3
    - libkrb5support0
    - libldap2
    - liblzma5
    - libmount1
    - libnettle8t64
    - libnghttp2-14
    - libnghttp3-9
    - libp11-kit0
    - libpam0g
    - libpcre2-8-0
    - libpsl5t64
    - librtmp1
    - libsasl2-2
    - libsasl2-modules-db
    - libseccomp2
    - libselinux1
    - libssh2-1t64
    - libssl3t64
    - libsystemd-shared
    - libsystemd0
    - libtasn1-6
    - libunistring5
    - libuuid1
    - libzstd1
    - zlib1g
  systemd-boot:
    wanted:
    - systemd-boot-efi
    libraries: []
  uefi:
    wanted:
    - ovmf
    libraries: []
  uefi-arm64:
    wanted:
    - qemu-efi-aarch64
    libraries: []
  virtiofsd:
    wanted:
    - virtiofsd
    libraries:
    - libc6
    - libcap-ng0
    - libgcc-s1
    - libseccomp2
packages:
  binutils-x86-64-linux-gnu:
    archive: debian
    path: pool/main/b/binutils/binutils-x86-64-linux-gnu_2.44-3_arm64.deb
    sha256: af80fafe2d2f855736799d403c8668b2272ae479ccc83ed469e98877e44c2b0b
    size: 1482548
    seen: 20261121T151544Z
  busybox-static:
    archive: debian
    path: pool/main/b/busybox/busybox-static_1.37.0-6+b9_arm64.deb
    sha256: c833be48abfa16bc19c4966ec93e289ff1ce5d2f1476cad3a57bd105378cd15c
    size: 847552
    seen: 20261121T151544Z
  cargo-web:
    archive: debian
    path: pool/main/r/rustc-web/cargo-web_1.96.0+dfsg1-1~deb13u1+b1_arm64.deb
    sha256: 5b5a3438bd86423fd43777c144f0c4f3793090dc472542ccb60602f05d209022
    size: 6596504
    seen: 20261121T151544Z
  cpp-14-x86-64-linux-gnu:
    archive: debian
    path: pool/main/g/gcc-14-cross/cpp-14-x86-64-linux-gnu_14.2.0-19cross1_arm64.deb
    sha256: ec8d17b095df075a16c80a15979c196c315af8f88ba0b3231c44b45135b6c444
    size: 10370992
    seen: 20261121T151544Z
  dbus-daemon:
    archive: debian
    path: pool/main/d/dbus/dbus-daemon_1.16.2-2_arm64.deb
    sha256: 74650cdf706f6a782f9bb486237c210454a39ebf840e3260492e557013931739
    size: 151508
    seen: 20261121T151544Z
  dbus-session-bus-common:
    archive: debian
    path: pool/main/d/dbus/dbus-session-bus-common_1.16.2-2_all.deb
    sha256: 98bd27836c7170839ed9c84b00daad9ed7155bd3d42e3f0ec3faf497aafa5f5f
    size: 52264
    seen: 20261121T151544Z
  dbus-system-bus-common:
    archive: debian
    path: pool/main/d/dbus/dbus-system-bus-common_1.16.2-2_all.deb
    sha256: 262e9ec8aae4e38bfa341648f9498b29280a81458601e1c265a36a24771d120a
    size: 53540
    seen: 20261121T151544Z
  debian-archive-keyring:
    archive: debian
    path: pool/main/d/debian-archive-keyring/debian-archive-keyring_2025.1_all.deb
    sha256: 9ea7778e443144ca490668737a8ab22dd3e748bb99e805e22ec055abeb3c7fac
    size: 179244
    seen: 20261121T151544Z
  distribution-gpg-keys:
    archive: debian
    path: pool/main/d/distribution-gpg-keys/distribution-gpg-keys_1.119+ds-1~deb13u1_all.deb
    sha256: 768f24cc1e64501de00b0fcfd1c43645042ea16abba489462cdc3ff061b4f21c
    size: 619124
    seen: 20261121T151544Z
  docker-registry:
    archive: debian
    path: pool/main/d/docker-registry/docker-registry_2.8.3+ds1-2+b8_arm64.deb
    sha256: d5a77cb5b745e3f722f6fafe2191e7330e4106c954b55f0761c164fc7ab45eff
    size: 4733628
    seen: 20261121T151544Z
  dropbear-bin:
    archive: debian
    path: pool/main/d/dropbear/dropbear-bin_2025.89-1~deb13u1_arm64.deb
    sha256: 1cfab9f1d5dbf89a8ad790cafe5585a8e08a7c0e0ce098c7a89f957a6428976e
    size: 174696
    seen: 20261121T151544Z
  e2fsprogs:
    archive: debian
    path: pool/main/e/e2fsprogs/e2fsprogs_1.47.2-3+b12_arm64.deb
    sha256: ebd315c483853fafe877e39c1f49bf725834d7af7249a98b727f2ef4fe01a5c4
    size: 565128
    seen: 20261121T151544Z
  fuse-overlayfs:
    archive: debian
    path: pool/main/f/fuse-overlayfs/fuse-overlayfs_1.14-1+b1_arm64.deb
    sha256: 177d4f0c6493e8240983757b7b9b7a48fb76ec3797c286a1080d02e59c0f3daf
    size: 40904
    seen: 20261121T151544Z
  gcc-14-x86-64-linux-gnu:
    archive: debian
    path: pool/main/g/gcc-14-cross/gcc-14-x86-64-linux-gnu_14.2.0-19cross1_arm64.deb
    sha256: 157932608aa10a3f26cf13e2e6ffcd6744d5bfa5a8d8feb5bac75875db41df96
    size: 19989664
    seen: 20261121T151544Z
  kmod:
    archive: debian
    path: pool/main/k/kmod/kmod_34.2-2_arm64.deb
    sha256: fd7300fcb8b93cc5f77aa439ee539ceb8050f5cf1d22d86e85179d04f7de5b6f
    size: 90272
    seen: 20261121T151544Z
  libacl1:
    archive: debian
    path: pool/main/a/acl/libacl1_2.3.2-2+b1_arm64.deb
    sha256: 10b2399169e42e6d8db55944116cb2ed61caab997cf700acb83de0b0668e5721
    size: 32216
    seen: 20261121T151544Z
  libaio1t64:
    archive: debian
    path: pool/main/liba/libaio/libaio1t64_0.3.113-8+b1_arm64.deb
    sha256: 733b961bd2b6f1b644f14681ee57ce353e2854e21e49e445e3ae250e585c7301
    size: 15040
    seen: 20261121T151544Z
  libapparmor1:
    archive: debian
    path: pool/main/a/apparmor/libapparmor1_4.1.0-1_arm64.deb
    sha256: 6e5ec85de21bd5f489327e6d2c85c2825e82ff6f4581dc936704d022a1f164af
    size: 42936
    seen: 20261121T151544Z
  libasan8-amd64-cross:
    archive: debian
    path: pool/main/g/gcc-14-cross/libasan8-amd64-cross_14.2.0-19cross1_all.deb
    sha256: f46a3a80eccc9a68d43b0c567abe7173bfc07e15bee05db7276606cbcc297c75
    size: 2712692
    seen: 20261121T151544Z
  libassuan9:
    archive: debian
    path: pool/main/liba/libassuan/libassuan9_3.0.2-2_arm64.deb
    sha256: a4c36f4cbc7c09064fa944bf4f5d704ed6e2290b12d07a4d766a5d415b7c120d
    size: 59112
    seen: 20261121T151544Z
  libatomic1:
    archive: debian
    path: pool/main/g/gcc-14/libatomic1_14.2.0-19_arm64.deb
    sha256: 7ccff90234484bf21ae5ecb79d25b6a84b2f4038f65dd139085b2e3a937cd8dc
    size: 10128
    seen: 20261121T151544Z
  libatomic1-amd64-cross:
    archive: debian
    path: pool/main/g/gcc-14-cross/libatomic1-amd64-cross_14.2.0-19cross1_all.deb
    sha256: 311d62ad8116bd732e0ef9eed553e4d214452dd77aef9f1fb3b75d64759ab667
    size: 8972
    seen: 20261121T151544Z
  libaudit-common:
    archive: debian
    path: pool/main/a/audit/libaudit-common_4.0.2-2+deb13u1_all.deb
    sha256: b9d32e5ff04fd747aacb7d6b3ebbbbf734ddefb2f1695f0b1b2a4b5e51b1052e
    size: 12812
    seen: 20261121T151544Z
  libaudit1:
    archive: debian
    path: pool/main/a/audit/libaudit1_4.0.2-2+deb13u1_arm64.deb
    sha256: 3472a1d77e36832ea0bb6509153c721ffc46a96aa0bc25073e7b95571df16196
    size: 56900
    seen: 20261121T151544Z
  libblkid1:
    archive: debian
    path: pool/main/u/util-linux/libblkid1_2.41.5-0+deb13u1_arm64.deb
    sha256: d7d122b4c7a0a8ae6135a1687c9c4ce80a88f9e498c01998f634dd32caab9016
    size: 166472
    seen: 20261121T151544Z
  libbpf1:
    archive: debian
    path: pool/main/libb/libbpf/libbpf1_1.5.0-3_arm64.deb
    sha256: 1ca7f600fb8e723a41d6b8220370a6e441f91a1ac513cd59cfeaf4eb2f5136ec
    size: 158596
    seen: 20261121T151544Z
  libbrotli1:
    archive: debian
    path: pool/main/b/brotli/libbrotli1_1.1.0-2+deb13u1_arm64.deb
    sha256: a8caceeddd3a407888234ef488e0a773299e05fac703c8695166a0a9bc86587f
    size: 293896
    seen: 20261121T151544Z
  libbsd0:
    archive: debian
    path: pool/main/libb/libbsd/libbsd0_0.12.2-2_arm64.deb
    sha256: 6827c1b3ad8dcbf3478803f9150359433e3376a3bde01c4503888a22eb3924e3
    size: 128944
    seen: 20261121T151544Z
  libbz2-1.0:
    archive: debian
    path: pool/main/b/bzip2/libbz2-1.0_1.0.8-6_arm64.deb
    sha256: 3537fe4fc577a60c8a9568873cd577db7ebc135eb8bb1825f18caf8972d9d2f2
    size: 37772
    seen: 20261121T151544Z
  libc6:
    archive: debian
    path: pool/main/g/glibc/libc6_2.41-12+deb13u5_arm64.deb
    sha256: 0966fc3da1a26cc57647c68b5736f791b6e7eb498173a7993f63b6c89b4ed4f5
    size: 2488872
    seen: 20261121T151544Z
  libc6-amd64-cross:
    archive: debian
    path: pool/main/c/cross-toolchain-base/libc6-amd64-cross_2.41-11cross1_all.deb
    sha256: b0e7cce4eb4029b5f23a67c439f0e13b5b8418be949390fd22ebc67e30a659aa
    size: 1560032
    seen: 20261121T151544Z
  libc6-dev-amd64-cross:
    archive: debian
    path: pool/main/c/cross-toolchain-base/libc6-dev-amd64-cross_2.41-11cross1_all.deb
    sha256: 54ef8425cbc7c45888981e6ef23529df4d056688a6c71a415fcc95a404522b9f
    size: 1991624
    seen: 20261121T151544Z
  libcap-ng0:
    archive: debian
    path: pool/main/libc/libcap-ng/libcap-ng0_0.8.5-4+b1_arm64.deb
    sha256: eb6da83296e4710a8600c1426692ed9b9eadcab7ebd36dbabc2a562b5c1ab691
    size: 17032
    seen: 20261121T151544Z
  libcap2:
    archive: debian
    path: pool/main/libc/libcap2/libcap2_2.75-10+deb13u1+b3_arm64.deb
    sha256: 863aa5b9cdf6f80010b48982d4639126b09a89eeef2c0c5c7be226297c811581
    size: 28568
    seen: 20261121T151544Z
  libcapstone5:
    archive: debian
    path: pool/main/c/capstone/libcapstone5_5.0.7-1~deb13u1_arm64.deb
    sha256: de12f48b02fdbfe33793fd5c47cf97f413e934fe0b303fa162c388958a3c6f36
    size: 722660
    seen: 20261121T151544Z
  libcbor0.10:
    archive: debian
    path: pool/main/libc/libcbor/libcbor0.10_0.10.2-2_arm64.deb
    sha256: 5e129095192ff766884e5ed13260644e510d20ed6b4facc47809bf2cb630117d
    size: 27372
    seen: 20261121T151544Z
  libcc1-0:
    archive: debian
    path: pool/main/g/gcc-14/libcc1-0_14.2.0-19_arm64.deb
    sha256: f5e390b5fd65432b820afa403a61ab4d6286948fc07ca3aacb4d230a81f5c9a5
    size: 42164
    seen: 20261121T151544Z
  libcom-err2:
    archive: debian
    path: pool/main/e/e2fsprogs/libcom-err2_1.47.2-3+b12_arm64.deb
    sha256: 1acba7e14a17a3f4b8008454e1a75840a5cdff4259d3c1d369092d82089ea0d8
    size: 24932
    seen: 20261121T151544Z
  libcrypt1:
    archive: debian
    path: pool/main/libx/libxcrypt/libcrypt1_4.4.38-1_arm64.deb
    sha256: b9aaa808aa3812b3de3e54eb5dfb16762c1779db032604abef2354c02fdc29b8
    size: 91760
    seen: 20261121T151544Z
  libcurl4t64:
    archive: debian
    path: pool/main/c/curl/libcurl4t64_8.14.1-2+deb13u7_arm64.deb
    sha256: 264718feb6d2466fff82da4dd783a1f221ae73031fbda7a9e398cc5861fd2303
    size: 361184
    seen: 20261121T151544Z
  libdaxctl1:
    archive: debian
    path: pool/main/n/ndctl/libdaxctl1_81-1_arm64.deb
    sha256: 9973ae7ade146965a32d131646894d7cdd0eec36449bd18c01b4deb4f2d46afc
    size: 20580
    seen: 20261121T151544Z
  libdb5.3t64:
    archive: debian
    path: pool/main/d/db5.3/libdb5.3t64_5.3.28+dfsg2-9_arm64.deb
    sha256: bfef56508d69fd3f940668f6abd0a466a362cabf63c4cc1c787cc58d28f6e92f
    size: 629132
    seen: 20261121T151544Z
  libdbus-1-3:
    archive: debian
    path: pool/main/d/dbus/libdbus-1-3_1.16.2-2_arm64.deb
    sha256: ca6bb5f2047ad58d274cb7d14216035a07d8e5aae6f6a0122c4f6293c9c39515
    size: 169068
    seen: 20261121T151544Z
  libedit2:
    archive: debian
    path: pool/main/libe/libedit/libedit2_3.1-20250104-1_arm64.deb
    sha256: 496c31df89fac9cb7e98102fcc21daf887376dcd9914f6322c86dd5bd4360ff1
    size: 89296
    seen: 20261121T151544Z
  libelf1t64:
    archive: debian
    path: pool/main/e/elfutils/libelf1t64_0.192-4_arm64.deb
    sha256: 815b4265c7d6c89c5bbad456bdeed7af893da6912c9d16cf4c581001927c0e37
    size: 189080
    seen: 20261121T151544Z
  libexecs1:
    archive: debian
    path: pool/main/libe/libexecs/libexecs1_1.4-2+b2_arm64.deb
    sha256: 749229c6aa58a6595db3352c4d3ac3bfbba6991e94a6196bec7d21624d33d88d
    size: 7880
    seen: 20261121T151544Z
  libexpat1:
    archive: debian
    path: pool/main/e/expat/libexpat1_2.9.0-1~deb13u1_arm64.deb
    sha256: d9e1c50fcdad079fe16d77f1578adcc763be1bf7f2da7fa8adca7010b0c84c83
    size: 113920
    seen: 20261121T151544Z
  libext2fs2t64:
    archive: debian
    path: pool/main/e/e2fsprogs/libext2fs2t64_1.47.2-3+b12_arm64.deb
    sha256: 303433a742ff98337ad93e58b7e92cef224a062f4cffcaf5f0e0cb657b732081
    size: 204888
    seen: 20261121T151544Z
  libfdisk1:
    archive: debian
    path: pool/main/u/util-linux/libfdisk1_2.41.5-0+deb13u1_arm64.deb
    sha256: afc6c087dd7983a8cd56994a726fe7b130d6220a143a7e4bf8680acad496b8d0
    size: 202152
    seen: 20261121T151544Z
  libfdt1:
    archive: debian
    path: pool/main/d/device-tree-compiler/libfdt1_1.7.2-2+b1_arm64.deb
    sha256: 43b3435ff8d67a3cbd91f88bdeffcb147f7f5da61fba50cf004505f03025ae1e
    size: 20116
    seen: 20261121T151544Z
  libffi8:
    archive: debian
    path: pool/main/libf/libffi/libffi8_3.4.8-2_arm64.deb
    sha256: d84a783b818f2386627604e64b793eb4ac5bb9ea1ba321a194a1c9c82fe09a01
    size: 21260
    seen: 20261121T151544Z
  libfido2-1:
    archive: debian
    path: pool/main/libf/libfido2/libfido2-1_1.15.0-1+b1_arm64.deb
    sha256: 510f81957f2905c57d3d8681c3ed9bf68a17bfb254d721a578c88edd8158477c
    size: 74348
    seen: 20261121T151544Z
  libfuse3-4:
    archive: debian
    path: pool/main/f/fuse3/libfuse3-4_3.17.2-3_arm64.deb
    sha256: 66793b6b9a559e95a5ff853cbbff337076ef900c4b0d927f57fd986b3b1bea09
    size: 93444
    seen: 20261121T151544Z
  libgcc-14-dev-amd64-cross:
    archive: debian
    path: pool/main/g/gcc-14-cross/libgcc-14-dev-amd64-cross_14.2.0-19cross1_all.deb
    sha256: c6642e5d83ad232573c2a45efb5b407b06eb61af2220eb1c922d0380dd446286
    size: 2664588
    seen: 20261121T151544Z
  libgcc-s1:
    archive: debian
    path: pool/main/g/gcc-14/libgcc-s1_14.2.0-19_arm64.deb
    sha256: 1108bc87879833d6d9a145f22a4a15cddb34e065b4b5f4b97bee586adbac2851
    size: 54104
    seen: 20261121T151544Z
  libgcc-s1-amd64-cross:
    archive: debian
    path: pool/main/g/gcc-14-cross/libgcc-s1-amd64-cross_14.2.0-19cross1_all.deb
    sha256: b319ad73d3233bfe2ac72896a7a921208035c39ea27795377c9522c728846e53
    size: 72772
    seen: 20261121T151544Z
  libgit2-1.9:
    archive: debian
    path: pool/main/libg/libgit2/libgit2-1.9_1.9.0+ds-2+deb13u1_arm64.deb
    sha256: 067cf8d040b279c244ce9c9e4b5aa112e628b643dbccb60caa595d91414c4bdf
    size: 517584
    seen: 20261121T151544Z
  libglib2.0-0t64:
    archive: debian
    path: pool/main/g/glib2.0/libglib2.0-0t64_2.84.4-3~deb13u5_arm64.deb
    sha256: d446f0ea85fb9dc411219ce861e59e5eabe1981c796918771a7d2aa97cc72481
    size: 1428508
    seen: 20261121T151544Z
  libgmp10:
    archive: debian
    path: pool/main/g/gmp/libgmp10_6.3.0+dfsg-3_arm64.deb
    sha256: a27bbc27f119161ea9702c8dd66f54131cdf0d2ca73000f50ea91ef2fdfef0fb
    size: 535088
    seen: 20261121T151544Z
  libgnutls30t64:
    archive: debian
    path: pool/main/g/gnutls28/libgnutls30t64_3.8.9-3+deb13u4_arm64.deb
    sha256: 337ef41ab360015d051d6a07f85f8aa6706b35712e3dea23157eba9c902196e2
    size: 1378804
    seen: 20261121T151544Z
  libgomp1-amd64-cross:
    archive: debian
    path: pool/main/g/gcc-14-cross/libgomp1-amd64-cross_14.2.0-19cross1_all.deb
    sha256: d658031b6cbd8ade56ff30a1aced31acf33d66cbcd272532e2f951e6edf9836a
    size: 129488
    seen: 20261121T151544Z
  libgpg-error0:
    archive: debian
    path: pool/main/libg/libgpg-error/libgpg-error0_1.51-4_arm64.deb
    sha256: f9a8ee3f325360dbbb1c98331c60c7aa454a054a8a4564bc36b3e52fb53e019e
    size: 78544
    seen: 20261121T151544Z
  libgpgme11t64:
    archive: debian
    path: pool/main/g/gpgme1.0/libgpgme11t64_1.24.2-3_arm64.deb
    sha256: af1f36d7c88c0baf4139ba796fad3791cf45ac6c6103bb4194b7b167a94a39d0
    size: 328860
    seen: 20261121T151544Z
  libgssapi-krb5-2:
    archive: debian
    path: pool/main/k/krb5/libgssapi-krb5-2_1.21.3-5+deb13u1_arm64.deb
    sha256: 70803e8f5b9dd0a7167671bdd0b3cd05642384c1fc49e8270d340d85bf6c7d4c
    size: 127624
    seen: 20261121T151544Z
  libhogweed6t64:
    archive: debian
    path: pool/main/n/nettle/libhogweed6t64_3.10.1-1_arm64.deb
    sha256: cb92d5a51c4fd6c7b7cbb62aaa60c7af830d0bea5b410fb1f47ee685e26944d1
    size: 331628
    seen: 20261121T151544Z
  libhttp-parser2.9:
    archive: debian
    path: pool/main/h/http-parser/libhttp-parser2.9_2.9.4-6+b2_arm64.deb
    sha256: b83c393474812e969b6eb8847e2d8a6210f0f5708c21f5e9b94971127f0bdae4
    size: 20212
    seen: 20261121T151544Z
  libhwasan0-amd64-cross:
    archive: debian
    path: pool/main/g/gcc-14-cross/libhwasan0-amd64-cross_14.2.0-19cross1_all.deb
    sha256: b306a43de4609f2713ebaf18c9e0f134e3ca6c5a4c621d8b4c4d408894c5928a
    size: 1484084
    seen: 20261121T151544Z
  libibverbs1:
    archive: debian
    path: pool/main/r/rdma-core/libibverbs1_56.1-1_arm64.deb
    sha256: c3c57dcc2d4bf2ac2d73a4c93da3d0939198ad6f1de80f10b60b9042d33cbe54
    size: 58884
    seen: 20261121T151544Z
  libidn2-0:
    archive: debian
    path: pool/main/libi/libidn2/libidn2-0_2.3.8-2_arm64.deb
    sha256: d2e5cef812f15db1eeb35f0a193158ee102a9e94284036c0e293521f2761d2d7
    size: 107232
    seen: 20261121T151544Z
  libisl23:
    archive: debian
    path: pool/main/i/isl/libisl23_0.27-1_arm64.deb
    sha256: 21c490db3fa5f0a517c55090a199334da6164589772ebd922dff1e569c78515d
    size: 600836
    seen: 20261121T151544Z
  libitm1-amd64-cross:
    archive: debian
    path: pool/main/g/gcc-14-cross/libitm1-amd64-cross_14.2.0-19cross1_all.deb
    sha256: 0fae4a0e466808666564cd628f4afc0074267b131e70787f0680b71d24c138e1
    size: 25372
    seen: 20261121T151544Z
  libjansson4:
    archive: debian
    path: pool/main/j/jansson/libjansson4_2.14-2+b3_arm64.deb
    sha256: 7938472b1ddfa8b0c8f58d5f44406ae7a77a342dbb502a02f6bf292b4f853ab0
    size: 39228
    seen: 20261121T151544Z
  libjpeg62-turbo:
    archive: debian
    path: pool/main/libj/libjpeg-turbo/libjpeg62-turbo_2.1.5-4_arm64.deb
    sha256: e4989073bb0bac8a6ec043c7adb80e1dfe601d8552233da48bb24ab45d1a1d4a
    size: 172784
    seen: 20261121T151544Z
  libk5crypto3:
    archive: debian
    path: pool/main/k/krb5/libk5crypto3_1.21.3-5+deb13u1_arm64.deb
    sha256: 2453e8d4fa3b91b868d5bc10e84a15ad9c7bc4e4cb49379cb1f560bdce50db4a
    size: 81416
    seen: 20261121T151544Z
  libkeyutils1:
    archive: debian
    path: pool/main/k/keyutils/libkeyutils1_1.6.3-6_arm64.deb
    sha256: 5e680f317a6613161986417fb3ed63007c9228343f5ac2348551b103cc7fd7b4
    size: 9716
    seen: 20261121T151544Z
  libkmod2:
    archive: debian
    path: pool/main/k/kmod/libkmod2_34.2-2_arm64.deb
    sha256: 01d2bf4ead7f6da5aca7f1ecc108cbe858a349ca55368742ead758fa7383e10a
    size: 59708
    seen: 20261121T151544Z
  libkrb5-3:
    archive: debian
    path: pool/main/k/krb5/libkrb5-3_1.21.3-5+deb13u1_arm64.deb
    sha256: 1f5c46480abf894f662d894696c8a6c6510c2b20616cd453e88b27b11d3be25d
    size: 308256
    seen: 20261121T151544Z
  libkrb5support0:
    archive: debian
    path: pool/main/k/krb5/libkrb5support0_1.21.3-5+deb13u1_arm64.deb
    sha256: 6381bcb54e58854f9ebac2dfa580c3d6112d01b4ca3f725e7263b9374f79608e
    size: 32508
    seen: 20261121T151544Z
  libldap2:
    archive: debian
    path: pool/main/o/openldap/libldap2_2.6.10+dfsg-1_arm64.deb
    sha256: 38fae6af20d41e4b0a8ea1b96d0b81a7a5551a61595bc866c9af870eadfdf1bd
    size: 179312
    seen: 20261121T151544Z
  libllvm22:
    archive: debian
    path: pool/main/l/llvm-toolchain-22/libllvm22_22.1.8-1~deb13u5_arm64.deb
    sha256: 72d9f9f9a9fa15bb705b4e2a06306fc57b1bd7dead7c1228ee54e5ab0d074992
    size: 26583576
    seen: 20261121T151544Z
  liblsan0-amd64-cross:
    archive: debian
    path: pool/main/g/gcc-14-cross/liblsan0-amd64-cross_14.2.0-19cross1_all.deb
    sha256: 2c08f7a362cd2ba0f22c2dd0d0b010f3069e3e52b0b4105f06bd7b7d3784e823
    size: 1203304
    seen: 20261121T151544Z
  liblzma5:
    archive: debian
    path: pool/main/x/xz-utils/liblzma5_5.8.1-1+deb13u2_arm64.deb
    sha256: 88f3aa499dc30edf01b9209ab40f11e37edfbecef971f84f4721de1874ed4827
    size: 302984
    seen: 20261121T151544Z
  libmbedcrypto16:
    archive: debian
    path: pool/main/m/mbedtls/libmbedcrypto16_3.6.6-0.1~deb13u1_arm64.deb
    sha256: 5b30446d96fac946849bfc74c67c85b0d30c1f760eea0bd08a2ee14956f304c7
    size: 351428
    seen: 20261121T151544Z
  libmbedtls21:
    archive: debian
    path: pool/main/m/mbedtls/libmbedtls21_3.6.6-0.1~deb13u1_arm64.deb
    sha256: 8a7d2124f53a7162f309f5fe7a882b885884e0dd0fb95ba3da7170e4a72005e8
    size: 232280
    seen: 20261121T151544Z
  libmbedx509-7:
    archive: debian
    path: pool/main/m/mbedtls/libmbedx509-7_3.6.6-0.1~deb13u1_arm64.deb
    sha256: e3650fb2652a32e415d2518811b76b57056c07680eef868ba84313997c5b03cf
    size: 153712
    seen: 20261121T151544Z
  libmd0:
    archive: debian
    path: pool/main/libm/libmd/libmd0_1.1.0-2+b1_arm64.deb
    sha256: 772e86842fd3fa1816a0cfee4833a73996aaa550461491543b886b9c8f999052
    size: 33664
    seen: 20261121T151544Z
  libmount1:
    archive: debian
    path: pool/main/u/util-linux/libmount1_2.41.5-0+deb13u1_arm64.deb
    sha256: 14e2d555459f3c0b1442bb49dd2d266ea202a003198c86f65508a1dbfaa18732
    size: 200668
    seen: 20261121T151544Z
  libmpc3:
    archive: debian
    path: pool/main/m/mpclib3/libmpc3_1.3.1-1+b3_arm64.deb
    sha256: d4cfe026a624e51641c80ef2af77387185714f62f3b5c87035e62d9ed8d9eec1
    size: 50480
    seen: 20261121T151544Z
  libmpfr6:
    archive: debian
    path: pool/main/m/mpfr4/libmpfr6_4.2.2-1_arm64.deb
    sha256: 628a4ef58cc6815880f72e9d3953984a379a017e4042bc575f1fcbf3954d79ac
    size: 685000
    seen: 20261121T151544Z
  libndctl6:
    archive: debian
    path: pool/main/n/ndctl/libndctl6_81-1_arm64.deb
    sha256: 6a265b5b9a440ae5094d147acd1c47387736e24d16492d95b9d727727503c137
    size: 57872
    seen: 20261121T151544Z
  libnettle8t64:
    archive: debian
    path: pool/main/n/nettle/libnettle8t64_3.10.1-1_arm64.deb
    sha256: 16107ce5a7b522da021fa8aba42d42af9c5e90ddabfcda3710aff6ea95808ee0
    size: 310548
    seen: 20261121T151544Z
  libnghttp2-14:
    archive: debian
    path: pool/main/n/nghttp2/libnghttp2-14_1.64.0-1.1+deb13u2_arm64.deb
    sha256: 968f022ccb34f89c7ac4df0567b4d916f05f9235ad39fe2cf1ab6a12bacf5d80
    size: 71608
    seen: 20261121T151544Z
  libnghttp3-9:
    archive: debian
    path: pool/main/n/nghttp3/libnghttp3-9_1.8.0-1_arm64.deb
    sha256: 26bfb8d1bead043f57d95663bab02f7611e7078fb7cf71383fa480c4b4c24d81
    size: 63232
    seen: 20261121T151544Z
  libnl-3-200:
    archive: debian
    path: pool/main/libn/libnl3/libnl-3-200_3.7.0-2_arm64.deb
    sha256: 0489548a052d64b1acf7f61b0f08fd2da954b6fd6b9c729a4e740d7d39652d00
    size: 57068
    seen: 20261121T151544Z
  libnl-route-3-200:
    archive: debian
    path: pool/main/libn/libnl3/libnl-route-3-200_3.7.0-2_arm64.deb
    sha256: 86cd5b58c83cd70a834625f112a6c30da249bb842c4ac4daa44fd4c08298b7be
    size: 167324
    seen: 20261121T151544Z
  libnuma1:
    archive: debian
    path: pool/main/n/numactl/libnuma1_2.0.19-1_arm64.deb
    sha256: 23bd0d4ecdc8cb44438791c10aab969bc9eb11a4b635aae573376c4e23994ff5
    size: 21612
    seen: 20261121T151544Z
  libp11-kit0:
    archive: debian
    path: pool/main/p/p11-kit/libp11-kit0_0.25.5-3_arm64.deb
    sha256: 78bfc746e68a5217e845f488f69100ed89d10c8886fbd3ffce937acb6a7d88fb
    size: 409108
    seen: 20261121T151544Z
  libpam0g:
    archive: debian
    path: pool/main/p/pam/libpam0g_1.7.0-5_arm64.deb
    sha256: 2dd0fdc9af8a8a48f0a54581f74005d4d8623baa8aea9ac3d201624c3217b6d3
    size: 68776
    seen: 20261121T151544Z
  libpcre2-8-0:
    archive: debian
    path: pool/main/p/pcre2/libpcre2-8-0_10.46-1~deb13u3_arm64.deb
    sha256: 1a02b7129990690ea095fd35d7ace6853742923d158019e1fb4ef27efd2c51a7
    size: 262648
    seen: 20261121T151544Z
  libpixman-1-0:
    archive: debian
    path: pool/main/p/pixman/libpixman-1-0_0.44.0-3_arm64.deb
    sha256: b502cd8b1ece222f42b44c42c33a300d84152c20089660167b9422ad2ebb6132
    size: 168440
    seen: 20261121T151544Z
  libpmem1:
    archive: debian
    path: pool/main/p/pmdk/libpmem1_1.13.1-1.1+b1_arm64.deb
    sha256: 6fb4d7569f301d279211f0bc53cda7c21324aec7f2b7e4c8ed30928bbeb88384
    size: 47012
    seen: 20261121T151544Z
  libpng16-16t64:
    archive: debian
    path: pool/main/libp/libpng1.6/libpng16-16t64_1.6.48-1+deb13u6_arm64.deb
    sha256: 57177299a638e30032a7191cc32a1b25fe4de7565164d770685d6d7f56771317
    size: 275220
    seen: 20261121T151544Z
  libpsl5t64:
    archive: debian
    path: pool/main/libp/libpsl/libpsl5t64_0.21.2-1.1+b1_arm64.deb
    sha256: 7ea03d8a7d16edce7b1b1e94980c058c0f1fb3c595eb9154b0e8590d0e7f75af
    size: 57076
    seen: 20261121T151544Z
  libquadmath0-amd64-cross:
    archive: debian
    path: pool/main/g/gcc-14-cross/libquadmath0-amd64-cross_14.2.0-19cross1_all.deb
    sha256: daf07a61d4cc3c72107b80a43bbc373da3b73165fc0047bda224bf164746ddcd
    size: 145204
    seen: 20261121T151544Z
  librdmacm1t64:
    archive: debian
    path: pool/main/r/rdma-core/librdmacm1t64_56.1-1_arm64.deb
    sha256: 5e60c3b1ae5f0ac3e68afcf1af6531bd8da6b255f6703de42af5a53f5c3153ad
    size: 67232
    seen: 20261121T151544Z
  librtmp1:
    archive: debian
    path: pool/main/r/rtmpdump/librtmp1_2.4+20151223.gitfa8646d.1-2+b5_arm64.deb
    sha256: 20d52d20c4834158e956ae8e1d42a61d22330062052116d5422daa2d3b1d433b
    size: 56840
    seen: 20261121T151544Z
  libsasl2-2:
    archive: debian
    path: pool/main/c/cyrus-sasl2/libsasl2-2_2.1.28+dfsg1-9_arm64.deb
    sha256: 6431628c62524c8397255c1c4a7c7ef63661b801f3be9a59ad41e7a2e46e6210
    size: 55628
    seen: 20261121T151544Z
  libsasl2-modules-db:
    archive: debian
    path: pool/main/c/cyrus-sasl2/libsasl2-modules-db_2.1.28+dfsg1-9_arm64.deb
    sha256: ed6eb05f8ded71ab16a0369845805b373fc8a71c0e7d33f73fa2fb11e83a1977
    size: 20144
    seen: 20261121T151544Z
  libseccomp2:
    archive: debian
    path: pool/main/libs/libseccomp/libseccomp2_2.6.0-2_arm64.deb
    sha256: 013d0af0444177960d5899f4673e35d492f31edfc40cb8d5a82bb56147ab2e35
    size: 51012
    seen: 20261121T151544Z
  libselinux1:
    archive: debian
    path: pool/main/libs/libselinux/libselinux1_3.8.1-1_arm64.deb
    sha256: fc13da4c7783b8f4361d92ef1045931f298d1b0ac78ed1a85c2232615f49fc6f
    size: 79352
    seen: 20261121T151544Z
  libsframe1:
    archive: debian
    path: pool/main/b/binutils/libsframe1_2.44-3_arm64.deb
    sha256: d4a90764fa79858347aaa3197bc4489404f005d9cdbea9b2ec75a607ea5ff518
    size: 77772
    seen: 20261121T151544Z
  libslirp0:
    archive: debian
    path: pool/main/libs/libslirp/libslirp0_4.8.0-1+deb13u1_arm64.deb
    sha256: e02a43a6d199ff9163da97e5037c132701514144130ca0ac1aaa19254ab1ce3d
    size: 61340
    seen: 20261121T151544Z
  libsqlite3-0:
    archive: debian
    path: pool/main/s/sqlite3/libsqlite3-0_3.46.1-7+deb13u2_arm64.deb
    sha256: 5b09efca71cb7a16d67f5453af3989ae1a84fe6b68c6dd3913de527cb0ca23aa
    size: 854152
    seen: 20261121T151544Z
  libss2:
    archive: debian
    path: pool/main/e/e2fsprogs/libss2_1.47.2-3+b12_arm64.deb
    sha256: 73d1474f43f34e02e7171ac32ca8e84899c1dea61da5b7e42065f8c37376f452
    size: 29368
    seen: 20261121T151544Z
  libssh2-1t64:
    archive: debian
    path: pool/main/libs/libssh2/libssh2-1t64_1.11.1-1+deb13u2_arm64.deb
    sha256: 245565f4ce5493d67a3c54e26bc3d9cf28b1b70eeb912de7cda61af52268017d
    size: 236268
    seen: 20261121T151544Z
  libssl3t64:
    archive: debian
    path: pool/main/o/openssl/libssl3t64_3.5.9-1~deb13u1_arm64.deb
    sha256: 18edc2b123e8e81efcc14ea5502454b4505285aa9d3325c22315e9304acb25ca
    size: 2775368
    seen: 20261121T151544Z
  libstd-rust-web-1.96:
    archive: debian
    path: pool/main/r/rustc-web/libstd-rust-web-1.96_1.96.0+dfsg1-1~deb13u1+b1_arm64.deb
    sha256: 2a868c98376f61b7e253226f9ffdc738ac099c5ed61313928af90b097d398855
    size: 18967728
    seen: 20261121T151544Z
  libstd-rust-web-dev:
    archive: debian
    path: pool/main/r/rustc-web/libstd-rust-web-dev_1.96.0+dfsg1-1~deb13u1+b1_arm64.deb
    sha256: 732ee16043f6917b1e4aaef020449752b68a78853a3b4bd3389a9523142729b9
    size: 34207108
    seen: 20261121T151544Z
  libstdc++6:
    archive: debian
    path: pool/main/g/gcc-14/libstdc++6_14.2.0-19_arm64.deb
    sha256: 6669b0c52a2e7c6af9adfdabce3ff6e286065cdfbc7b85280862b5f799daebee
    size: 637536
    seen: 20261121T151544Z
  libstdc++6-amd64-cross:
    archive: debian
    path: pool/main/g/gcc-14-cross/libstdc++6-amd64-cross_14.2.0-19cross1_all.deb
    sha256: 3f129c30e478ef19694e6b3c796e90796316cc698395de98ecd52b1f91494912
    size: 665452
    seen: 20261121T151544Z
  libsystemd-shared:
    archive: debian
    path: pool/main/s/systemd/libsystemd-shared_257.13-1~deb13u1_arm64.deb
    sha256: b48df445566ff6c39395c9fc571524c9e03803bc2e434d7869fc21e723c64b4d
    size: 1921984
    seen: 20261121T151544Z
  libsystemd0:
    archive: debian
    path: pool/main/s/systemd/libsystemd0_257.13-1~deb13u1_arm64.deb
    sha256: d2f63c408549c29eaefb6f4c948393edce99f45ee8e43c991391bef63fb7d54b
    size: 422500
    seen: 20261121T151544Z
  libtasn1-6:
    archive: debian
    path: pool/main/libt/libtasn1-6/libtasn1-6_4.20.0-2+deb13u1_arm64.deb
    sha256: e421da949cd26245f24c594265d6a01900b5e060e80793f68b977f7bfaa009ef
    size: 47304
    seen: 20261121T151544Z
  libtinfo6:
    archive: debian
    path: pool/main/n/ncurses/libtinfo6_6.5+20250216-2_arm64.deb
    sha256: 2a747f7fff3c2347c357387a7133df997410f07ba1b1df1a1461a97bd7fbc2fc
    size: 341360
    seen: 20261121T151544Z
  libtomcrypt1:
    archive: debian
    path: pool/main/libt/libtomcrypt/libtomcrypt1_1.18.2+dfsg-7+b2_arm64.deb
    sha256: 30c14959f4ae9ba1b41dab47f6d7ca212b7cf45ce340d1a3a52e1fd25a5b643b
    size: 409860
    seen: 20261121T151544Z
  libtommath1:
    archive: debian
    path: pool/main/libt/libtommath/libtommath1_1.3.0-1_arm64.deb
    sha256: 7e53ae5d16d06801b1c0c88e2fcb3b38e08d76aa3855bcbd6abc8e9639cb6945
    size: 64536
    seen: 20261121T151544Z
  libtsan2-amd64-cross:
    archive: debian
    path: pool/main/g/gcc-14-cross/libtsan2-amd64-cross_14.2.0-19cross1_all.deb
    sha256: 893e663c9d5041ec4d6745d87d504bfaf3852b641897144355ad38a1c3239ded
    size: 2448364
    seen: 20261121T151544Z
  libubsan1-amd64-cross:
    archive: debian
    path: pool/main/g/gcc-14-cross/libubsan1-amd64-cross_14.2.0-19cross1_all.deb
    sha256: 5b993bdc6a5f47c35a0814a8c252a6b83b4291755a97fcaa6b31ff00d01347ad
    size: 1073296
    seen: 20261121T151544Z
  libudev1:
    archive: debian
    path: pool/main/s/systemd/libudev1_257.13-1~deb13u1_arm64.deb
    sha256: 459b1c9c17cc3c586e90d13d2a991715d498c6eed6c046cabf321021167bc380
    size: 144536
    seen: 20261121T151544Z
  libunistring5:
    archive: debian
    path: pool/main/libu/libunistring/libunistring5_1.3-2_arm64.deb
    sha256: 4847467a0e47039837895e88f5a99a4a86a3d8266be40c3c896fc7c10d552dc7
    size: 452856
    seen: 20261121T151544Z
  liburing2:
    archive: debian
    path: pool/main/libu/liburing/liburing2_2.9-1_arm64.deb
    sha256: 523dfbe829acf3aeae6df81528426a75995944923fd6bd35f6ccd0332034c713
    size: 26172
    seen: 20261121T151544Z
  libuuid1:
    archive: debian
    path: pool/main/u/util-linux/libuuid1_2.41.5-0+deb13u1_arm64.deb
    sha256: 448ad6b190184dbff24508ef2eda88bd737a5ffc0f9750eb779fcf9885292bea
    size: 37648
    seen: 20261121T151544Z
  libvdeplug2t64:
    archive: debian
    path: pool/main/v/vdeplug4/libvdeplug2t64_4.0.1-5.1+b1_arm64.deb
    sha256: 6651077e2156305d3151d57756b6072086a8ee3dbce405b11063ea9f78cf8768
    size: 28820
    seen: 20261121T151544Z
  libxml2:
    archive: debian
    path: pool/main/libx/libxml2/libxml2_2.12.7+dfsg+really2.9.14-2.1+deb13u3_arm64.deb
    sha256: a66b9c960acef8ed9653223cbd00b155a92ebb758ea13a788c41609246c23bc7
    size: 631428
    seen: 20261121T151544Z
  libz3-4:
    archive: debian
    path: pool/main/z/z3/libz3-4_4.13.3-1_arm64.deb
    sha256: 29a7b924a5a38c9ac4e2a64aa11586a9c54f26b579b18e4f75adf8f7c1106e45
    size: 7506868
    seen: 20261121T151544Z
  libzstd1:
    archive: debian
    path: pool/main/libz/libzstd/libzstd1_1.5.7+dfsg-1_arm64.deb
    sha256: 924540bd59fdbfa77a0604360efdaca54411a43daf11c7e002a3c64791b67448
    size: 266052
    seen: 20261121T151544Z
  linux-libc-dev-amd64-cross:
    archive: debian
    path: pool/main/c/cross-toolchain-base/linux-libc-dev-amd64-cross_6.12.38-1cross1_all.deb
    sha256: da463ddd3ee96b37c33f16da99c47b03b4e514888d3d853e73253ee73bd0d7d8
    size: 2469744
    seen: 20261121T151544Z
  openssh-client:
    archive: debian
    path: pool/main/o/openssh/openssh-client_10.0p1-7+deb13u4_arm64.deb
    sha256: e900c13c9a5267714fc2c2c1f369fe4a667c7dd4031266b1480250320f0bfcfb
    size: 926832
    seen: 20261121T151544Z
  openssh-sftp-server:
    archive: debian
    path: pool/main/o/openssh/openssh-sftp-server_10.0p1-7+deb13u4_arm64.deb
    sha256: c949831340f9af9e70a6dab740fc9cdff6dd0b249bf9d7d640f6486036476e05
    size: 60604
    seen: 20261121T151544Z
  ovmf:
    archive: debian
    path: pool/main/e/edk2/ovmf_2025.02-8+deb13u1_all.deb
    sha256: 78e0d54df11fc77406cb7a0bc9a39e5bca6d1cbe06556b91d9a73491c52decdf
    size: 5779964
    seen: 20261121T151544Z
  qemu-efi-aarch64:
    archive: debian
    path: pool/main/e/edk2/qemu-efi-aarch64_2025.02-8+deb13u1_all.deb
    sha256: a00b2411a79c8aeafd95a7c868ac3cd1aab592f1af9fff965f02d81a625276ed
    size: 5122856
    seen: 20261121T151544Z
  qemu-system-arm:
    archive: debian
    path: pool/main/q/qemu/qemu-system-arm_10.0.13+ds-0+deb13u1_arm64.deb
    sha256: 1e067d6d225d54516678472cd21c98aae9fecfb67ce68b797bba24ade405a664
    size: 9142496
    seen: 20261121T151544Z
  qemu-system-data:
    archive: debian
    path: pool/main/q/qemu/qemu-system-data_10.0.13+ds-0+deb13u1_all.deb
    sha256: a0e03c526cc09d4c2ab20aa19a8c12e916cdc49a170acb16a6563c28f70eafd3
    size: 2144176
    seen: 20261121T151544Z
  qemu-system-x86:
    archive: debian
    path: pool/main/q/qemu/qemu-system-x86_10.0.13+ds-0+deb13u1_arm64.deb
    sha256: 954de27ae8d371ceb54881d685d9fdc0fdee61b41928b1b5b9a63d4be12a9e88
    size: 7217428
    seen: 20261121T151544Z
  qemu-utils:
    archive: debian
    path: pool/main/q/qemu/qemu-utils_10.0.13+ds-0+deb13u1_arm64.deb
    sha256: 9e27319d735bedb023cd0113e97d431deba14af1bb4d8094ed5dcce36f40c886
    size: 1906896
    seen: 20261121T151544Z
  runc:
    archive: debian
    path: pool/main/r/runc/runc_1.1.15+ds1-2+b4_arm64.deb
    sha256: be066fd107eceb72459aef9285299f979d7b0c25f947aec6f9a59eac05be135c
    size: 2763660
    seen: 20261121T151544Z
  rustc-web:
    archive: debian
    path: pool/main/r/rustc-web/rustc-web_1.96.0+dfsg1-1~deb13u1+b1_arm64.deb
    sha256: a22445afea07fc281ca53dd46d27f1ebb0f129afc99dbf6222d09d0172aee145
    size: 4040664
    seen: 20261121T151544Z
  seabios:
    archive: debian
    path: pool/main/s/seabios/seabios_1.16.3-2_all.deb
    sha256: 2b590534250b940f43222eeab9a8f57f337a9d9a73fc412a43ab8cd07a7e56f6
    size: 163272
    seen: 20261121T151544Z
  skopeo:
    archive: debian
    path: pool/main/s/skopeo/skopeo_1.18.0+ds1-1+b5_arm64.deb
    sha256: e11dd691d30ebc4c9af5628bb412dfb58c0c58bfc8ec8f38ee5bcb2c870b38b8
    size: 6452360
    seen: 20261121T151544Z
  sqop:
    archive: debian
    path: pool/main/r/rust-sequoia-sop/sqop_0.37.2-1+b3_arm64.deb
    sha256: 29329602023a82f8e6e0e0e8af2cd70870ade5ef679f8cd840124cd9a96b9e16
    size: 1544936
    seen: 20261121T151544Z
  systemd:
    archive: debian
    path: pool/main/s/systemd/systemd_257.13-1~deb13u1_arm64.deb
    sha256: dcc3ba37f0488ecd513820035b4efc300e198849f5b6437a9bac9c2f307149ab
    size: 2921364
    seen: 20261121T151544Z
  systemd-boot-efi:
    archive: debian
    path: pool/main/s/systemd/systemd-boot-efi_257.13-1~deb13u1_arm64.deb
    sha256: 0e4529d9a72b35c31f34151ef8a0df20f322cfef679f4f5439394e60505b91a2
    size: 126624
    seen: 20261121T151544Z
  systemd-container:
    archive: debian
    path: pool/main/s/systemd/systemd-container_257.13-1~deb13u1_arm64.deb
    sha256: 964370b0fae077827fc48fe51d682a831fd1990c24aa927175f654d31d950598
    size: 622212
    seen: 20261121T151544Z
  virtiofsd:
    archive: debian
    path: pool/main/r/rust-virtiofsd/virtiofsd_1.13.2-1+deb13u1_arm64.deb
    sha256: 0b34710fc9e9f53f15ef8de215f8c724f363bce849534a0b3d9dca8786c296f0
    size: 893980
    seen: 20261121T151544Z
  zlib1g:
    archive: debian
    path: pool/main/z/zlib/zlib1g_1.3.dfsg+really1.3.1-1+deb13u1_arm64.deb
    sha256: 0e41b3d7ad8ad7fcd36dd4d61ca91a70018478fc4af652e044f4be770784ddff
    size: 85028
    seen: 20261121T151544Z
