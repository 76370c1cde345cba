# Written by `peakrig kernels update`.
version: 1
suite: trixie
sets:
  cross-gcc:
    wanted:
    - gcc-14-aarch64-linux-gnu
    - cpp-14-aarch64-linux-gnu
    - binutils-aarch64-linux-gnu
    - libc6-dev-arm64-cross
    - linux-libc-dev-arm64-cross
    libraries:
    - libasan8-arm64-cross
    - libatomic1-arm64-cross
    - libc6
    - libc6-arm64-cross
    - libcc1-0
    - libgcc-14-dev-arm64-cross
    - libgcc-s1
    - libgcc-s1-arm64-cross
    - libgmp10
    - libgomp1-arm64-cross
    - libhwasan0-arm64-cross
    - libisl23
    - libitm1-arm64-cross
    - libjansson4
    - liblsan0-arm64-cross
    - libmpc3
    - libmpfr6
    - libsframe1
    - libstdc++6
    - libstdc++6-arm64-cross
    - libtsan2-arm64-cross
    - libubsan1-arm64-cross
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
  binutils-aarch64-linux-gnu:
    archive: debian
    path: pool/main/b/binutils/binutils-aarch64-linux-gnu_2.44-3_amd64.deb
    sha256: 6e5a9be38121213dda42189a525db01aad4dc52194b577d7d73d659a5843ce6c
    size: 1686720
    seen: 20261121T151544Z
  busybox-static:
    archive: debian
    path: pool/main/b/busybox/busybox-static_1.37.0-6+b9_amd64.deb
    sha256: 598a3fd92bdafc34cd81196b2952ad36e910e47a4ecf162f8ce5e8e262598e53
    size: 955316
    seen: 20261121T151544Z
  cargo-web:
    archive: debian
    path: pool/main/r/rustc-web/cargo-web_1.96.0+dfsg1-1~deb13u1+b1_amd64.deb
    sha256: 3a1ac0038f9c5cacc36b14363e94d603071896212161b5262165ac77bdfc9d3f
    size: 7644624
    seen: 20261121T151544Z
  cpp-14-aarch64-linux-gnu:
    archive: debian
    path: pool/main/g/gcc-14-cross/cpp-14-aarch64-linux-gnu_14.2.0-19cross1_amd64.deb
    sha256: 6610dda7938376fefcbc3b49c81cd23c82e86411a488e4c9a69c082f2acd714e
    size: 11203104
    seen: 20261121T151544Z
  dbus-daemon:
    archive: debian
    path: pool/main/d/dbus/dbus-daemon_1.16.2-2_amd64.deb
    sha256: c91558cbd019bd5ec3e9fde0084976d5f61977f4ef0a9ed1ff48fe3a129b91d4
    size: 158660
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
    path: pool/main/d/docker-registry/docker-registry_2.8.3+ds1-2+b8_amd64.deb
    sha256: f0577a2581fbf090716d8bd57f14d0b25a25eba6c87c3a8c252ddbf1a6bd0470
    size: 5523248
    seen: 20261121T151544Z
  dropbear-bin:
    archive: debian
    path: pool/main/d/dropbear/dropbear-bin_2025.89-1~deb13u1_amd64.deb
    sha256: 1ddbd76749c7076097fb899eaf55f0a398d6f62799a6000501b32ed7b5d9257b
    size: 188720
    seen: 20261121T151544Z
  e2fsprogs:
    archive: debian
    path: pool/main/e/e2fsprogs/e2fsprogs_1.47.2-3+b12_amd64.deb
    sha256: e9e638eb3e22b5f14d01ce0b28aa512a5a22fcc0e70d1c733444579b67ea236b
    size: 591288
    seen: 20261121T151544Z
  fuse-overlayfs:
    archive: debian
    path: pool/main/f/fuse-overlayfs/fuse-overlayfs_1.14-1+b1_amd64.deb
    sha256: e796f6f3c6b7dbef0df283f0a7c277d60a97db0e50665199dafbd2e3733ccae0
    size: 44880
    seen: 20261121T151544Z
  gcc-14-aarch64-linux-gnu:
    archive: debian
    path: pool/main/g/gcc-14-cross/gcc-14-aarch64-linux-gnu_14.2.0-19cross1_amd64.deb
    sha256: 489acd3a7479d7e55c01e7f3af10176b70a99ec8c2230ba63cacdbcf2e6e0692
    size: 21571468
    seen: 20261121T151544Z
  kmod:
    archive: debian
    path: pool/main/k/kmod/kmod_34.2-2_amd64.deb
    sha256: d56f9311beb17cd15447d11d91fd4de94d23a47d4619e8806b1b807b40c72e53
    size: 95704
    seen: 20261121T151544Z
  libacl1:
    archive: debian
    path: pool/main/a/acl/libacl1_2.3.2-2+b1_amd64.deb
    sha256: 08074f01e384bc07c0c2d79a58cf4a6523f71cf75d1808101c79617656c9a39d
    size: 32860
    seen: 20261121T151544Z
  libaio1t64:
    archive: debian
    path: pool/main/liba/libaio/libaio1t64_0.3.113-8+b1_amd64.deb
    sha256: 490c8a2d116001a5f3b0a6d7a7aabf6a7b629366590dc5c3f75b078e931dd129
    size: 14888
    seen: 20261121T151544Z
  libapparmor1:
    archive: debian
    path: pool/main/a/apparmor/libapparmor1_4.1.0-1_amd64.deb
    sha256: 4158976c77038b93021967f425b4cc505df18c4f5e3f444732399e7ed4af4419
    size: 43688
    seen: 20261121T151544Z
  libasan8-arm64-cross:
    archive: debian
    path: pool/main/g/gcc-14-cross/libasan8-arm64-cross_14.2.0-19cross1_all.deb
    sha256: e223a6c4aa71aa8754abb845cba3de9ae175a213e36a98b67b1aad558ac818be
    size: 435668
    seen: 20261121T151544Z
  libassuan9:
    archive: debian
    path: pool/main/liba/libassuan/libassuan9_3.0.2-2_amd64.deb
    sha256: 9d78ef8f016e7f24b5e20d1ce91939fe0f1f897e5f9059793201e930ded7eb8e
    size: 61520
    seen: 20261121T151544Z
  libatomic1:
    archive: debian
    path: pool/main/g/gcc-14/libatomic1_14.2.0-19_amd64.deb
    sha256: 212b399aae2f7299203d261a57e49372e09565a9a5ea971905f94a3960366c05
    size: 9308
    seen: 20261121T151544Z
  libatomic1-arm64-cross:
    archive: debian
    path: pool/main/g/gcc-14-cross/libatomic1-arm64-cross_14.2.0-19cross1_all.deb
    sha256: 4a8636b3c0ab2b0a568d0b7fc6ab089d5b22f7a3e696fe8784acef594c88dc1c
    size: 10340
    seen: 20261121T151544Z
  libaudit-common:
    archive: debian
    path: pool/main/a/audit/libaudit-common_4.0.2-2+deb13u1_all.deb
    sha256: b9d32e5ff04fd747aacb7d6b3ebbbbf734ddefb2f1695f0b1b2a4b5e51b1052e
    size: 12812
    seen: 20261121T151544Z
  libaudit1:
    archive: debian
    path: pool/main/a/audit/libaudit1_4.0.2-2+deb13u1_amd64.deb
    sha256: 3d1dd3f031a56f01b747e2acc0e14575212580e6fa63d800c44cb0a31f1edfd7
    size: 57680
    seen: 20261121T151544Z
  libblkid1:
    archive: debian
    path: pool/main/u/util-linux/libblkid1_2.41.5-0+deb13u1_amd64.deb
    sha256: 81535f3c2c0efc732965907c8749103a0a26377c761622c9ce39b4c92dcde52f
    size: 171612
    seen: 20261121T151544Z
  libbpf1:
    archive: debian
    path: pool/main/libb/libbpf/libbpf1_1.5.0-3_amd64.deb
    sha256: 04c96ead3024888d80d08c8d08cc8cf4589f4614627acc69519f87ffb5adc1c2
    size: 168832
    seen: 20261121T151544Z
  libbrotli1:
    archive: debian
    path: pool/main/b/brotli/libbrotli1_1.1.0-2+deb13u1_amd64.deb
    sha256: db46824c60fee46aff3cc0be3e5f736bc606cae669b1fb17516a41e8073251a9
    size: 303640
    seen: 20261121T151544Z
  libbsd0:
    archive: debian
    path: pool/main/libb/libbsd/libbsd0_0.12.2-2_amd64.deb
    sha256: e5a85986fa6bec3307ab1bc860736b478b331882bc45e17675a7bdf88eecb43a
    size: 130968
    seen: 20261121T151544Z
  libbz2-1.0:
    archive: debian
    path: pool/main/b/bzip2/libbz2-1.0_1.0.8-6_amd64.deb
    sha256: cba4cda04244b5e481bb15524bc3c983a7d1b6f330013b9b381706a2fcb65310
    size: 37912
    seen: 20261121T151544Z
  libc6:
    archive: debian
    path: pool/main/g/glibc/libc6_2.41-12+deb13u5_amd64.deb
    sha256: b59b0625cd1a791375d40dab23a4d5d3d0641e3d0a773501becdc3725b7f99cf
    size: 2850108
    seen: 20261121T151544Z
  libc6-arm64-cross:
    archive: debian
    path: pool/main/c/cross-toolchain-base/libc6-arm64-cross_2.41-11cross1_all.deb
    sha256: 82cd3a0c6754d36cb5a7acbd9fa64c38080a681608c41165736dc88438acfc71
    size: 1168128
    seen: 20261121T151544Z
  libc6-dev-arm64-cross:
    archive: debian
    path: pool/main/c/cross-toolchain-base/libc6-dev-arm64-cross_2.41-11cross1_all.deb
    sha256: 61e0b87dec4929abc9fb345ef324139498bf23ddbf0b10ca3a743b59c8ddf8bb
    size: 1616752
    seen: 20261121T151544Z
  libcap-ng0:
    archive: debian
    path: pool/main/libc/libcap-ng/libcap-ng0_0.8.5-4+b1_amd64.deb
    sha256: 20a9e4b0619a3eb2566338223bed135dde5a601eaa2f8fdd5f20b94506addcac
    size: 17584
    seen: 20261121T151544Z
  libcap2:
    archive: debian
    path: pool/main/libc/libcap2/libcap2_2.75-10+deb13u1+b3_amd64.deb
    sha256: 89fc4d34fc7a28ad6f0fcd0c561ab253b9dedf6f77f5a000b47c276c8295bf67
    size: 28988
    seen: 20261121T151544Z
  libcapstone5:
    archive: debian
    path: pool/main/c/capstone/libcapstone5_5.0.7-1~deb13u1_amd64.deb
    sha256: 775187a7be26bb0b076d1979a02163b943dbc13eb4adb0efc503223a03c75422
    size: 778216
    seen: 20261121T151544Z
  libcbor0.10:
    archive: debian
    path: pool/main/libc/libcbor/libcbor0.10_0.10.2-2_amd64.deb
    sha256: 2457686e375dcb7567ba01da6638a0711e2a55725d084d65de44dd11bb1f52e2
    size: 28296
    seen: 20261121T151544Z
  libcc1-0:
    archive: debian
    path: pool/main/g/gcc-14/libcc1-0_14.2.0-19_amd64.deb
    sha256: 2d587e3bfba4aec701946b7ba0c1640b97b6d8dd0a34ba1c70ae85261ecedefa
    size: 42796
    seen: 20261121T151544Z
  libcom-err2:
    archive: debian
    path: pool/main/e/e2fsprogs/libcom-err2_1.47.2-3+b12_amd64.deb
    sha256: bd43e020b8fed399db3eebf098111f10fba4c436fff99ccad72cc7e27c9764ec
    size: 25036
    seen: 20261121T151544Z
  libcrypt1:
    archive: debian
    path: pool/main/libx/libxcrypt/libcrypt1_4.4.38-1_amd64.deb
    sha256: 0ebc144d662e3197982d1bf3a7b8b35ca845e54c68811de0328b1f0d7c67585c
    size: 90072
    seen: 20261121T151544Z
  libcurl4t64:
    archive: debian
    path: pool/main/c/curl/libcurl4t64_8.14.1-2+deb13u7_amd64.deb
    sha256: 4f89bd3e7a33bbd8f7422817a8a8e2233c9e194fda9c331e33bf98705f525bfc
    size: 391640
    seen: 20261121T151544Z
  libdaxctl1:
    archive: debian
    path: pool/main/n/ndctl/libdaxctl1_81-1_amd64.deb
    sha256: 6296eb5c976743ba0defb7a061ef081238ca072cf569c6bb96fd3f9095c58a30
    size: 22188
    seen: 20261121T151544Z
  libdb5.3t64:
    archive: debian
    path: pool/main/d/db5.3/libdb5.3t64_5.3.28+dfsg2-9_amd64.deb
    sha256: 18d02510ee78b67e4504ba050176797a200ff24214a7cd318082ab60ad7bf3fc
    size: 703676
    seen: 20261121T151544Z
  libdbus-1-3:
    archive: debian
    path: pool/main/d/dbus/libdbus-1-3_1.16.2-2_amd64.deb
    sha256: bbcb711daff7e104b5f80f9b05475b6142674bfe65518a36a56e96a91068a3f5
    size: 177904
    seen: 20261121T151544Z
  libedit2:
    archive: debian
    path: pool/main/libe/libedit/libedit2_3.1-20250104-1_amd64.deb
    sha256: b002ea172b9c1e34a67bc497c523c67bb74c3f0a4e98113cb083990a1f1d3bfe
    size: 93832
    seen: 20261121T151544Z
  libelf1t64:
    archive: debian
    path: pool/main/e/elfutils/libelf1t64_0.192-4_amd64.deb
    sha256: 94497b7e17b6f574a0605b380d454e20d3f01a9c63b70c2a2263f679d30053e1
    size: 189408
    seen: 20261121T151544Z
  libexecs1:
    archive: debian
    path: pool/main/libe/libexecs/libexecs1_1.4-2+b2_amd64.deb
    sha256: 05b578fead365a81141fe834c3b3b6df89d17a050784a237f736489fbd426105
    size: 7820
    seen: 20261121T151544Z
  libexpat1:
    archive: debian
    path: pool/main/e/expat/libexpat1_2.9.0-1~deb13u1_amd64.deb
    sha256: feff874772cae904ae4d24e917b35664952bec4b4ae9100a4edda5a7fa746832
    size: 125744
    seen: 20261121T151544Z
  libext2fs2t64:
    archive: debian
    path: pool/main/e/e2fsprogs/libext2fs2t64_1.47.2-3+b12_amd64.deb
    sha256: 9f5783fa48239e42260d41846fbc6c8b19c233251063524456096195660eaa09
    size: 212664
    seen: 20261121T151544Z
  libfdisk1:
    archive: debian
    path: pool/main/u/util-linux/libfdisk1_2.41.5-0+deb13u1_amd64.deb
    sha256: 7f96d173cc01787201691f80ca9b335b8c7d6cdcc6fb81011302d4a005ff5089
    size: 214600
    seen: 20261121T151544Z
  libfdt1:
    archive: debian
    path: pool/main/d/device-tree-compiler/libfdt1_1.7.2-2+b1_amd64.deb
    sha256: 8e37034d7864807ae2063efcc82fc79aad59069546212e6e0908ed67f9f7e107
    size: 19996
    seen: 20261121T151544Z
  libffi8:
    archive: debian
    path: pool/main/libf/libffi/libffi8_3.4.8-2_amd64.deb
    sha256: 0ebdc340de33333639c3c63874cd4b15ac2e83dfa1ef3053b7eefaf4919f4f68
    size: 24144
    seen: 20261121T151544Z
  libfido2-1:
    archive: debian
    path: pool/main/libf/libfido2/libfido2-1_1.15.0-1+b1_amd64.deb
    sha256: 094fc0fe20c652be848ab2a8b3793eb03bc4327140ebd232145356352004e6c0
    size: 78728
    seen: 20261121T151544Z
  libfuse3-4:
    archive: debian
    path: pool/main/f/fuse3/libfuse3-4_3.17.2-3_amd64.deb
    sha256: 92e2d521ff872755a13aa69dba7b24025a7dc0f0f5aa708c9a86cd3565f570da
    size: 98748
    seen: 20261121T151544Z
  libgcc-14-dev-arm64-cross:
    archive: debian
    path: pool/main/g/gcc-14-cross/libgcc-14-dev-arm64-cross_14.2.0-19cross1_all.deb
    sha256: 44d31567993f2f138638e3088cc75240d13c7d8a2ebe69032aafd37bc35c7a6f
    size: 2451584
    seen: 20261121T151544Z
  libgcc-s1:
    archive: debian
    path: pool/main/g/gcc-14/libgcc-s1_14.2.0-19_amd64.deb
    sha256: 3c71917b490d1a17aed43196a2787a256ecf060526cdb20216a74bedc061b150
    size: 72772
    seen: 20261121T151544Z
  libgcc-s1-arm64-cross:
    archive: debian
    path: pool/main/g/gcc-14-cross/libgcc-s1-arm64-cross_14.2.0-19cross1_all.deb
    sha256: 272751f04dc1669c6368005ccea3496b28626c720c64c98980f705350f4c6b6b
    size: 54056
    seen: 20261121T151544Z
  libgit2-1.9:
    archive: debian
    path: pool/main/libg/libgit2/libgit2-1.9_1.9.0+ds-2+deb13u1_amd64.deb
    sha256: 2fb4b6503fb8f143a8035077b9de99118326ac2b26565779e71c4648e01e75ee
    size: 555732
    seen: 20261121T151544Z
  libglib2.0-0t64:
    archive: debian
    path: pool/main/g/glib2.0/libglib2.0-0t64_2.84.4-3~deb13u5_amd64.deb
    sha256: e2baf92c57d1db1753e5781a61450d9a01e7833c7bd2dfe87776a6811c11ecc2
    size: 1521120
    seen: 20261121T151544Z
  libgmp10:
    archive: debian
    path: pool/main/g/gmp/libgmp10_6.3.0+dfsg-3_amd64.deb
    sha256: d0d0265eb01770f17afd0f7c8c0622f80479dcfbbe13653a0debeec61464e622
    size: 560220
    seen: 20261121T151544Z
  libgnutls30t64:
    archive: debian
    path: pool/main/g/gnutls28/libgnutls30t64_3.8.9-3+deb13u4_amd64.deb
    sha256: 18a8bdfd91c7e3bcb01719d55a2b56849c7160b34f1f52b1c4fdfdd41bf1352b
    size: 1469024
    seen: 20261121T151544Z
  libgomp1-arm64-cross:
    archive: debian
    path: pool/main/g/gcc-14-cross/libgomp1-arm64-cross_14.2.0-19cross1_all.deb
    sha256: 6ef2c0825f2edd319d333fe6db721e1efa79bd595a5149c9f5a17af04dd40978
    size: 91696
    seen: 20261121T151544Z
  libgpg-error0:
    archive: debian
    path: pool/main/libg/libgpg-error/libgpg-error0_1.51-4_amd64.deb
    sha256: 22b95570fd41c113ef6f5651563b4d748292844baab1278a46eb940c1dec2322
    size: 82108
    seen: 20261121T151544Z
  libgpgme11t64:
    archive: debian
    path: pool/main/g/gpgme1.0/libgpgme11t64_1.24.2-3_amd64.deb
    sha256: 6650203af59ccf73b22cd6904fb179a799cb70d62885b19ae725c0655c04241c
    size: 345612
    seen: 20261121T151544Z
  libgssapi-krb5-2:
    archive: debian
    path: pool/main/k/krb5/libgssapi-krb5-2_1.21.3-5+deb13u1_amd64.deb
    sha256: 30847c1fde4240567d7ed3aeab4f655dd591203758b857e85e824045aae70299
    size: 138356
    seen: 20261121T151544Z
  libhogweed6t64:
    archive: debian
    path: pool/main/n/nettle/libhogweed6t64_3.10.1-1_amd64.deb
    sha256: b059ed155115ac09da295322de48ee1ed58ef5fa45edcc9e12ff0e94636ef25f
    size: 335240
    seen: 20261121T151544Z
  libhttp-parser2.9:
    archive: debian
    path: pool/main/h/http-parser/libhttp-parser2.9_2.9.4-6+b2_amd64.deb
    sha256: eb226fd47bec216a02ca6282ab348a3515d1832c58edf1d71b2b5e7948ef3d03
    size: 21192
    seen: 20261121T151544Z
  libhwasan0-arm64-cross:
    archive: debian
    path: pool/main/g/gcc-14-cross/libhwasan0-arm64-cross_14.2.0-19cross1_all.deb
    sha256: c0a783cec783df2ac0bae56887f3afd43f2f0047daf0aa8e51cb3147c2bcbbac
    size: 255940
    seen: 20261121T151544Z
  libibverbs1:
    archive: debian
    path: pool/main/r/rdma-core/libibverbs1_56.1-1_amd64.deb
    sha256: 4c3b889607586e6328964a5f98e01ef01daa415be24334d743d6654aab4c47a4
    size: 62428
    seen: 20261121T151544Z
  libidn2-0:
    archive: debian
    path: pool/main/libi/libidn2/libidn2-0_2.3.8-2_amd64.deb
    sha256: 90b039bcdc4578f8e1c4935adf8dbb525e36a164deefdbbb8c45bac347d48278
    size: 109096
    seen: 20261121T151544Z
  libisl23:
    archive: debian
    path: pool/main/i/isl/libisl23_0.27-1_amd64.deb
    sha256: ac8518042e81c00de1effb72bba7e88ac4ecd488f7ea8b9e3ebc63159cb53b35
    size: 659152
    seen: 20261121T151544Z
  libitm1-arm64-cross:
    archive: debian
    path: pool/main/g/gcc-14-cross/libitm1-arm64-cross_14.2.0-19cross1_all.deb
    sha256: 61e0bc450632165ef442d0db2902831c878fe24bb89f08e7257e02d4eff92b40
    size: 26044
    seen: 20261121T151544Z
  libjansson4:
    archive: debian
    path: pool/main/j/jansson/libjansson4_2.14-2+b3_amd64.deb
    sha256: 60707a62fe6c1228c3389b12a13ca4efd76defc5532473e547a29e99cf7d2a6e
    size: 39792
    seen: 20261121T151544Z
  libjpeg62-turbo:
    archive: debian
    path: pool/main/libj/libjpeg-turbo/libjpeg62-turbo_2.1.5-4_amd64.deb
    sha256: 5504299ad0e3c0a9ca9f962a68a650a040db52f9f416a109e74df48d55601d3f
    size: 168152
    seen: 20261121T151544Z
  libk5crypto3:
    archive: debian
    path: pool/main/k/krb5/libk5crypto3_1.21.3-5+deb13u1_amd64.deb
    sha256: 7da07ee674b47f1f0be7cc89317c25310086a1f1761217d0f72e6ae2c5a69b84
    size: 81152
    seen: 20261121T151544Z
  libkeyutils1:
    archive: debian
    path: pool/main/k/keyutils/libkeyutils1_1.6.3-6_amd64.deb
    sha256: 0b11ad17be0300b63ad4eeb4c6450fed24d34b7b740f23e5363dcb29ee6d5eba
    size: 9456
    seen: 20261121T151544Z
  libkmod2:
    archive: debian
    path: pool/main/k/kmod/libkmod2_34.2-2_amd64.deb
    sha256: ee6c50ebac79aa9795e8bf9aa01d94c99984d09d22598c66be0f8ba917b62179
    size: 63196
    seen: 20261121T151544Z
  libkrb5-3:
    archive: debian
    path: pool/main/k/krb5/libkrb5-3_1.21.3-5+deb13u1_amd64.deb
    sha256: 47d71d6a7f2e59b9bae5f89602397594805113b95889ad18fa703cd53abafc97
    size: 326056
    seen: 20261121T151544Z
  libkrb5support0:
    archive: debian
    path: pool/main/k/krb5/libkrb5support0_1.21.3-5+deb13u1_amd64.deb
    sha256: 3a0acd8b37955c0e102c756b52c97df2a31f67b96453c35dab70df218d309117
    size: 33124
    seen: 20261121T151544Z
  libldap2:
    archive: debian
    path: pool/main/o/openldap/libldap2_2.6.10+dfsg-1_amd64.deb
    sha256: 60069e4a550ca890113fa89d3001417781b18e146ec5d637d31e368dec9909bd
    size: 193576
    seen: 20261121T151544Z
  libllvm22:
    archive: debian
    path: pool/main/l/llvm-toolchain-22/libllvm22_22.1.8-1~deb13u5_amd64.deb
    sha256: 2b299d0615054df8cf0bd9f99b51bad1c4595ee4fa6cda61c060176f90950566
    size: 29478960
    seen: 20261121T151544Z
  liblsan0-arm64-cross:
    archive: debian
    path: pool/main/g/gcc-14-cross/liblsan0-arm64-cross_14.2.0-19cross1_all.deb
    sha256: 31cb9c474a78ea3233e4ea87badadc33f0c7e48934e39965437091f7f6d5ab78
    size: 201368
    seen: 20261121T151544Z
  liblzma5:
    archive: debian
    path: pool/main/x/xz-utils/liblzma5_5.8.1-1+deb13u2_amd64.deb
    sha256: b38acab30f295bf1066a6632e31cbd0a1980f2924b38040cda131d5dea5384ec
    size: 309696
    seen: 20261121T151544Z
  libmbedcrypto16:
    archive: debian
    path: pool/main/m/mbedtls/libmbedcrypto16_3.6.6-0.1~deb13u1_amd64.deb
    sha256: b38baf2ecaca7b28b3005d34b8108ee9b17681426b20662813995e939aea6dfa
    size: 365220
    seen: 20261121T151544Z
  libmbedtls21:
    archive: debian
    path: pool/main/m/mbedtls/libmbedtls21_3.6.6-0.1~deb13u1_amd64.deb
    sha256: 9e280505afa5f5aa7034e494e7466c82d8e9af2eb3bf2edf46bab0bd7b62e1ac
    size: 245620
    seen: 20261121T151544Z
  libmbedx509-7:
    archive: debian
    path: pool/main/m/mbedtls/libmbedx509-7_3.6.6-0.1~deb13u1_amd64.deb
    sha256: e0b6630efcf9eae2e05172496576bc3235be134a6bbf8da4cf3570fba65f65b8
    size: 154848
    seen: 20261121T151544Z
  libmd0:
    archive: debian
    path: pool/main/libm/libmd/libmd0_1.1.0-2+b1_amd64.deb
    sha256: 7244ec3839b61fac0c1884fe08aaa040f26e8f1f35f1f5d3482eacefd30d1b44
    size: 36272
    seen: 20261121T151544Z
  libmount1:
    archive: debian
    path: pool/main/u/util-linux/libmount1_2.41.5-0+deb13u1_amd64.deb
    sha256: 6d00f45f2e80e078e906e3eedecd3ba6913e39fef49bff361ee583f17f00ec05
    size: 210408
    seen: 20261121T151544Z
  libmpc3:
    archive: debian
    path: pool/main/m/mpclib3/libmpc3_1.3.1-1+b3_amd64.deb
    sha256: 2af0a5c128e03694a41c0b011bd8a958b7297436cdb3a15ddad7866dae8c300b
    size: 52244
    seen: 20261121T151544Z
  libmpfr6:
    archive: debian
    path: pool/main/m/mpfr4/libmpfr6_4.2.2-1_amd64.deb
    sha256: 75dddce11dabc7fc543712c33dc27b7f2ee66a111763eb5eac654d010b42cd92
    size: 729320
    seen: 20261121T151544Z
  libndctl6:
    archive: debian
    path: pool/main/n/ndctl/libndctl6_81-1_amd64.deb
    sha256: fe60a05d42e61cb9f49a90b872aa5ca569363b13459ee0d405243c37a7de7c93
    size: 62312
    seen: 20261121T151544Z
  libnettle8t64:
    archive: debian
    path: pool/main/n/nettle/libnettle8t64_3.10.1-1_amd64.deb
    sha256: 1b03d4a9cd9c8143ba50fe6396f36937e901a317d492d179f4596862c1731cfe
    size: 305436
    seen: 20261121T151544Z
  libnghttp2-14:
    archive: debian
    path: pool/main/n/nghttp2/libnghttp2-14_1.64.0-1.1+deb13u2_amd64.deb
    sha256: a5c10b427f9dc625754a9f323b07f2a76932a10161888e6e040c8f9448c13f05
    size: 75412
    seen: 20261121T151544Z
  libnghttp3-9:
    archive: debian
    path: pool/main/n/nghttp3/libnghttp3-9_1.8.0-1_amd64.deb
    sha256: 388e4c33b72829cbf0d098afdc8539fa5ba7458eddb077f5538fdb4d5538716b
    size: 67656
    seen: 20261121T151544Z
  libnl-3-200:
    archive: debian
    path: pool/main/libn/libnl3/libnl-3-200_3.7.0-2_amd64.deb
    sha256: ce5c153953016be42def7b105f37d55eae07a9608d1dfe6bcb03cc017fc384cb
    size: 59432
    seen: 20261121T151544Z
  libnl-route-3-200:
    archive: debian
    path: pool/main/libn/libnl3/libnl-route-3-200_3.7.0-2_amd64.deb
    sha256: 1c8c95542688996cff8e954583642b10a3bd78b69954f565fda62144c2bc3897
    size: 181704
    seen: 20261121T151544Z
  libnuma1:
    archive: debian
    path: pool/main/n/numactl/libnuma1_2.0.19-1_amd64.deb
    sha256: e578583f73f8208564e5035b18aa729c441fc7ecb389c666923552e123f4d655
    size: 22212
    seen: 20261121T151544Z
  libp11-kit0:
    archive: debian
    path: pool/main/p/p11-kit/libp11-kit0_0.25.5-3_amd64.deb
    sha256: 784bf2063e166c8bc851a32623b74ebd85c499043a9d57c5bbd64fa63447f45a
    size: 425240
    seen: 20261121T151544Z
  libpam0g:
    archive: debian
    path: pool/main/p/pam/libpam0g_1.7.0-5_amd64.deb
    sha256: 4f5bde27d8df2de6ea8990319b42d9974f56a3ba9907ce7296fd0f8964fc9fb1
    size: 69880
    seen: 20261121T151544Z
  libpcre2-8-0:
    archive: debian
    path: pool/main/p/pcre2/libpcre2-8-0_10.46-1~deb13u3_amd64.deb
    sha256: e226f661d918f04daf38cdbc4806b7ed7d6ef95c7eb0ade692fc350e31970040
    size: 299148
    seen: 20261121T151544Z
  libpixman-1-0:
    archive: debian
    path: pool/main/p/pixman/libpixman-1-0_0.44.0-3_amd64.deb
    sha256: 3862c87596f6b4b60fc916395fd69aa10af28a875a8e5c081a8cf30ddd120bd6
    size: 247888
    seen: 20261121T151544Z
  libpmem1:
    archive: debian
    path: pool/main/p/pmdk/libpmem1_1.13.1-1.1+b1_amd64.deb
    sha256: 7d972d6958e915ce602e4b90debc6b4b91a01dfea1fe003d0b013756e7d9d863
    size: 91708
    seen: 20261121T151544Z
  libpng16-16t64:
    archive: debian
    path: pool/main/libp/libpng1.6/libpng16-16t64_1.6.48-1+deb13u6_amd64.deb
    sha256: 0f8034d1c2547760430c81e8d87e5d6acd533a3493c80cf76dbecd0343b6773c
    size: 283368
    seen: 20261121T151544Z
  libpsl5t64:
    archive: debian
    path: pool/main/libp/libpsl/libpsl5t64_0.21.2-1.1+b1_amd64.deb
    sha256: 59d42bb1f9ebc0d1776fe616efb08a7a8568b05982e00f70b03c63863db768ab
    size: 57188
    seen: 20261121T151544Z
  librdmacm1t64:
    archive: debian
    path: pool/main/r/rdma-core/librdmacm1t64_56.1-1_amd64.deb
    sha256: 5b56911725905b8e2a8389c99416ca078395c4ca8ce0d516bc758d5be0134687
    size: 70396
    seen: 20261121T151544Z
  librtmp1:
    archive: debian
    path: pool/main/r/rtmpdump/librtmp1_2.4+20151223.gitfa8646d.1-2+b5_amd64.deb
    sha256: 93baa2004cbe6c8721b9e81beed078612540aef120970b4751305c51c6697368
    size: 58840
    seen: 20261121T151544Z
  libsasl2-2:
    archive: debian
    path: pool/main/c/cyrus-sasl2/libsasl2-2_2.1.28+dfsg1-9_amd64.deb
    sha256: 66e49d7ae026811b49a0050f18b0325960a2625ffd1ff60d91b7844a815fa9d2
    size: 57512
    seen: 20261121T151544Z
  libsasl2-modules-db:
    archive: debian
    path: pool/main/c/cyrus-sasl2/libsasl2-modules-db_2.1.28+dfsg1-9_amd64.deb
    sha256: a5c38659fbd62c33c6d9bfa2be43e75a572d1818531aad32dd74d0a58cc4bd19
    size: 19768
    seen: 20261121T151544Z
  libseccomp2:
    archive: debian
    path: pool/main/libs/libseccomp/libseccomp2_2.6.0-2_amd64.deb
    sha256: 89d5138e05fb6a86b9afd8b54dc0fb4b14f4c27c05e6c5f767c2132bdf808531
    size: 51712
    seen: 20261121T151544Z
  libselinux1:
    archive: debian
    path: pool/main/libs/libselinux/libselinux1_3.8.1-1_amd64.deb
    sha256: 68bb8d32bd8d6d7d2f5952a169db03d1484b46ae1e52abccdec42a19dccea5d5
    size: 84680
    seen: 20261121T151544Z
  libsframe1:
    archive: debian
    path: pool/main/b/binutils/libsframe1_2.44-3_amd64.deb
    sha256: 38f625dfdc582717029ac3a3e97c51d994ec2e7a0e9b230c6b44e40d1276311f
    size: 78360
    seen: 20261121T151544Z
  libslirp0:
    archive: debian
    path: pool/main/libs/libslirp/libslirp0_4.8.0-1+deb13u1_amd64.deb
    sha256: 6125698173f8be0d0de01ff897a0df3c5e50fb09f70238b26dd6574aaa0934e1
    size: 66544
    seen: 20261121T151544Z
  libsqlite3-0:
    archive: debian
    path: pool/main/s/sqlite3/libsqlite3-0_3.46.1-7+deb13u2_amd64.deb
    sha256: 0a459adaffd901109f7811ab65f58e7a957b4907d05539cf3d1184efdcde0468
    size: 914584
    seen: 20261121T151544Z
  libss2:
    archive: debian
    path: pool/main/e/e2fsprogs/libss2_1.47.2-3+b12_amd64.deb
    sha256: c5d38d71984c1bf774c1254238636e605fc4e0dc24d853f709921eb740327f4a
    size: 29724
    seen: 20261121T151544Z
  libssh2-1t64:
    archive: debian
    path: pool/main/libs/libssh2/libssh2-1t64_1.11.1-1+deb13u2_amd64.deb
    sha256: dbb1024c192d4d292b7cfa902b96076cfe81b56a5eed4fb28da36e8bf543e49a
    size: 245240
    seen: 20261121T151544Z
  libssl3t64:
    archive: debian
    path: pool/main/o/openssl/libssl3t64_3.5.9-1~deb13u1_amd64.deb
    sha256: ffefb9af363e0e4592251b2533eb06453c8e470f7772e40263c4b2129251a6d5
    size: 2464736
    seen: 20261121T151544Z
  libstd-rust-web-1.96:
    archive: debian
    path: pool/main/r/rustc-web/libstd-rust-web-1.96_1.96.0+dfsg1-1~deb13u1+b1_amd64.deb
    sha256: a9b3de89458772425457251432c2937ae03fc8472ad5f1254e8a5ec75e6e63e3
    size: 21975192
    seen: 20261121T151544Z
  libstd-rust-web-dev:
    archive: debian
    path: pool/main/r/rustc-web/libstd-rust-web-dev_1.96.0+dfsg1-1~deb13u1+b1_amd64.deb
    sha256: 5ad47305a951ab5b89953c45e3a4c56c122cf610461595f37ce48907b3c0ed83
    size: 35930360
    seen: 20261121T151544Z
  libstdc++6:
    archive: debian
    path: pool/main/g/gcc-14/libstdc++6_14.2.0-19_amd64.deb
    sha256: ab1fa05837aa7a92aae748fd07a18a35f7d18bb4a71c4724fe2bbf0e32089de0
    size: 713628
    seen: 20261121T151544Z
  libstdc++6-arm64-cross:
    archive: debian
    path: pool/main/g/gcc-14-cross/libstdc++6-arm64-cross_14.2.0-19cross1_all.deb
    sha256: 81e667b7dad2d378defcc502e9772fe4f435a27e62b7a33a20576885b02e9693
    size: 545968
    seen: 20261121T151544Z
  libsystemd-shared:
    archive: debian
    path: pool/main/s/systemd/libsystemd-shared_257.13-1~deb13u1_amd64.deb
    sha256: 2d349824e57f88507e2a33360610d8afc143a4ad5e80ee4bf8f37b826d6f37f9
    size: 2154616
    seen: 20261121T151544Z
  libsystemd0:
    archive: debian
    path: pool/main/s/systemd/libsystemd0_257.13-1~deb13u1_amd64.deb
    sha256: ab0d4127b5e46e6f8c015a1db15a62ba9ae274cdefa150083adf90ada0600ea1
    size: 454648
    seen: 20261121T151544Z
  libtasn1-6:
    archive: debian
    path: pool/main/libt/libtasn1-6/libtasn1-6_4.20.0-2+deb13u1_amd64.deb
    sha256: 23fec6e06583ce2bad9b2c04c9b485e90440e259b1abf8677cd80d3ce60831ad
    size: 50112
    seen: 20261121T151544Z
  libtinfo6:
    archive: debian
    path: pool/main/n/ncurses/libtinfo6_6.5+20250216-2_amd64.deb
    sha256: 8b9f6a7983e9418564e48a627518de4c03917b56efe68d7f3e93bd8fffa1cc10
    size: 348380
    seen: 20261121T151544Z
  libtomcrypt1:
    archive: debian
    path: pool/main/libt/libtomcrypt/libtomcrypt1_1.18.2+dfsg-7+b2_amd64.deb
    sha256: 704174c153914d76b8924f35113042f437abddd7f281da9fca8861defb707a01
    size: 402160
    seen: 20261121T151544Z
  libtommath1:
    archive: debian
    path: pool/main/libt/libtommath/libtommath1_1.3.0-1_amd64.deb
    sha256: 0e6025c5c3c07c7055993eb23fd1eb8e55ec037ef46eca2e7622825e85f56a60
    size: 64324
    seen: 20261121T151544Z
  libtsan2-arm64-cross:
    archive: debian
    path: pool/main/g/gcc-14-cross/libtsan2-arm64-cross_14.2.0-19cross1_all.deb
    sha256: a93d548f6a34d1afb6f1dda193fe841c0d6225363af55e6106f333986c906169
    size: 415676
    seen: 20261121T151544Z
  libubsan1-arm64-cross:
    archive: debian
    path: pool/main/g/gcc-14-cross/libubsan1-arm64-cross_14.2.0-19cross1_all.deb
    sha256: c9f76887373bf39380605cdbbbe2942f4a2ba434eb4aefdf3a573d9bed930ffb
    size: 185724
    seen: 20261121T151544Z
  libudev1:
    archive: debian
    path: pool/main/s/systemd/libudev1_257.13-1~deb13u1_amd64.deb
    sha256: 5d41c284f5a93b05bc7d648b61a02dd2bb9ff05b2261ad1a8b7d96044a0cfa88
    size: 152300
    seen: 20261121T151544Z
  libunistring5:
    archive: debian
    path: pool/main/libu/libunistring/libunistring5_1.3-2_amd64.deb
    sha256: 6dd3490bef06ea1096f32d10766b7e016cf579bfae8451d1b7df15ce05b8aa46
    size: 476768
    seen: 20261121T151544Z
  liburing2:
    archive: debian
    path: pool/main/libu/liburing/liburing2_2.9-1_amd64.deb
    sha256: 4b589c00c7a51172aace2cb2fb3d3ff32daf86c644023126dcfcaa840cc941ea
    size: 26448
    seen: 20261121T151544Z
  libuuid1:
    archive: debian
    path: pool/main/u/util-linux/libuuid1_2.41.5-0+deb13u1_amd64.deb
    sha256: c1bf4c4c3ff48c57fabf93307dfb56996b60cfa33927afc4158b5db36fb2721e
    size: 37848
    seen: 20261121T151544Z
  libvdeplug2t64:
    archive: debian
    path: pool/main/v/vdeplug4/libvdeplug2t64_4.0.1-5.1+b1_amd64.deb
    sha256: 01291e2c8e28e91eac6b59c983a3a44e29ad0ddb8622699fbb84cbd5f26334a4
    size: 28456
    seen: 20261121T151544Z
  libxml2:
    archive: debian
    path: pool/main/libx/libxml2/libxml2_2.12.7+dfsg+really2.9.14-2.1+deb13u3_amd64.deb
    sha256: e0c6b63ce4602a036a526f60fe5e6c1586710688058d98fc1001b9b3147b7efd
    size: 699724
    seen: 20261121T151544Z
  libz3-4:
    archive: debian
    path: pool/main/z/z3/libz3-4_4.13.3-1_amd64.deb
    sha256: 71383373523ef62d47eccf660cf6535c3febcbb3f88e54cb7a43124014b57359
    size: 8560036
    seen: 20261121T151544Z
  libzstd1:
    archive: debian
    path: pool/main/libz/libzstd/libzstd1_1.5.7+dfsg-1_amd64.deb
    sha256: 2f6a2aeacfc925eba8b00ac9139bc4bfccf8cacb09eb93de067074b26948eef9
    size: 303836
    seen: 20261121T151544Z
  linux-libc-dev-arm64-cross:
    archive: debian
    path: pool/main/c/cross-toolchain-base/linux-libc-dev-arm64-cross_6.12.38-1cross1_all.deb
    sha256: fd77c13fedf057038732ef1c4fc06edd753d08092fd5f92c4629551f1f69870f
    size: 2445712
    seen: 20261121T151544Z
  openssh-client:
    archive: debian
    path: pool/main/o/openssh/openssh-client_10.0p1-7+deb13u4_amd64.deb
    sha256: 8fff343654f86c3b3266f94cd338c7b4da2e386da029327815118ea00bce03b9
    size: 989904
    seen: 20261121T151544Z
  openssh-sftp-server:
    archive: debian
    path: pool/main/o/openssh/openssh-sftp-server_10.0p1-7+deb13u4_amd64.deb
    sha256: 28a82485438fafc8d6a7552ab61cac827338c16f39e3790d6ebcc146d452e542
    size: 65348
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
    path: pool/main/q/qemu/qemu-system-arm_10.0.13+ds-0+deb13u1_amd64.deb
    sha256: babb8ab3c9f5f045184bd8c20604237d28c1b5e6a578d7f400566b9f257b59e7
    size: 9901648
    seen: 20261121T151544Z
  qemu-system-data:
    archive: debian
    path: pool/main/q/qemu/qemu-system-data_10.0.13+ds-0+deb13u1_all.deb
    sha256: a0e03c526cc09d4c2ab20aa19a8c12e916cdc49a170acb16a6563c28f70eafd3
    size: 2144176
    seen: 20261121T151544Z
  qemu-system-x86:
    archive: debian
    path: pool/main/q/qemu/qemu-system-x86_10.0.13+ds-0+deb13u1_amd64.deb
    sha256: 5e841d0723a657fd8bc2e9e1a085d24f47fcb3e4a0f94762e6c38b429f22fbb1
    size: 10278596
    seen: 20261121T151544Z
  qemu-utils:
    archive: debian
    path: pool/main/q/qemu/qemu-utils_10.0.13+ds-0+deb13u1_amd64.deb
    sha256: 6d31339b1630153fe7c5f8a51426b8fa6ce35731aeb015a84f2d333c4e4dca30
    size: 2024216
    seen: 20261121T151544Z
  runc:
    archive: debian
    path: pool/main/r/runc/runc_1.1.15+ds1-2+b4_amd64.deb
    sha256: fad4f807a369677f0954bd4c61e56ddb2dd8b3f4aec30c3834c3165fc6d3c19f
    size: 3229748
    seen: 20261121T151544Z
  rustc-web:
    archive: debian
    path: pool/main/r/rustc-web/rustc-web_1.96.0+dfsg1-1~deb13u1+b1_amd64.deb
    sha256: 72da9dc370bbc0de89813949c3b130b44239d677bd3e56893384908153c7c5dc
    size: 4450440
    seen: 20261121T151544Z
  seabios:
    archive: debian
    path: pool/main/s/seabios/seabios_1.16.3-2_all.deb
    sha256: 2b590534250b940f43222eeab9a8f57f337a9d9a73fc412a43ab8cd07a7e56f6
    size: 163272
    seen: 20261121T151544Z
  skopeo:
    archive: debian
    path: pool/main/s/skopeo/skopeo_1.18.0+ds1-1+b5_amd64.deb
    sha256: 7ca44a3f31f3cddca9d9dc858029dd08c30faf6e93456753825509e6a59192e2
    size: 7556560
    seen: 20261121T151544Z
  sqop:
    archive: debian
    path: pool/main/r/rust-sequoia-sop/sqop_0.37.2-1+b3_amd64.deb
    sha256: a8a7f764aa0ff2e3d74a42bfe0dfc6e7646d25e03b5a7f925771fa9b45396c36
    size: 1791244
    seen: 20261121T151544Z
  systemd:
    archive: debian
    path: pool/main/s/systemd/systemd_257.13-1~deb13u1_amd64.deb
    sha256: ee81302a1d5b7434762b6e784a572854d4b6cf6235e33e2d104ad4e1cae71ab4
    size: 3093632
    seen: 20261121T151544Z
  systemd-boot-efi:
    archive: debian
    path: pool/main/s/systemd/systemd-boot-efi_257.13-1~deb13u1_amd64.deb
    sha256: 390ecdcef9bbb753f51bb6d8f696bdae2f1dbedde7239c49ccb2512f137a8933
    size: 135912
    seen: 20261121T151544Z
  systemd-container:
    archive: debian
    path: pool/main/s/systemd/systemd-container_257.13-1~deb13u1_amd64.deb
    sha256: b4872b189204a8a3fcd2203d7b225cf623c3fe4c5e23abfe33296c0bf5000ee2
    size: 674812
    seen: 20261121T151544Z
  virtiofsd:
    archive: debian
    path: pool/main/r/rust-virtiofsd/virtiofsd_1.13.2-1+deb13u1_amd64.deb
    sha256: ff567a8816512252aea55a286772769f6d99fb8bc1ffcb110a9118cf44857829
    size: 1053748
    seen: 20261121T151544Z
  zlib1g:
    archive: debian
    path: pool/main/z/zlib/zlib1g_1.3.dfsg+really1.3.1-1+deb13u1_amd64.deb
    sha256: 8c27c342230503b73dfde629642c3b352e87b554e06d60cf58772f236a305ceb
    size: 88720
    seen: 20261121T151544Z
