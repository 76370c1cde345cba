//! What real suites need of a guest: modules, the kernel's file systems, a faithful root, a network.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::json;

use crate::support::server::Server;
use crate::support::{Place, RIG};

fn script(place: &Place, flags: &str, script: &str) -> String {
    place.run(&format!("exec --swap none {flags} -- sh -ec {}", shell_words::quote(script))).exits(0).stdout
}

#[test]
fn modules_load_on_demand_in_plain_guests_and_among_the_hosts_files() {
    let place = Place::new();
    place.copy_busybox();
    let loaded = "echo $(grep -oE '^(veth|bridge|stp|loop|tun) ' /proc/modules | sort)";
    let work = "$B ip link add type veth; $B ip link add b type bridge; $B ip link set veth0 master b; \
                truncate -s 1M disk; $B losetup -f disk; : < /dev/net/tun";
    for flags in
        ["--kernel 6.1", "--kernel 7.3", "--kernel 6.12 --host-root", "--kernel 6.12 --delegation systemd-service"]
    {
        let busybox = if flags.contains("host-root") { "./busybox" } else { "busybox" };
        let (work, expected) = match flags.contains("systemd") {
            // Its user is not root, and can still make the kernel load a module.
            true => ("unshare -Urn ip link add type veth", "\nveth\n"),
            false => (work, "\nbridge loop stp tun veth\n"),
        };
        assert_eq!(script(&place, flags, &format!("B={busybox}; {loaded}; {work}; {loaded}")), expected, "{flags}");
    }
}

#[test]
fn modprobe_knows_aliases_and_the_kernels_file_systems_are_mounted() {
    let place = Place::new();
    place.copy_busybox();
    let look = "./busybox modprobe rtnl-link-dummy; grep -o ^dummy /proc/modules; ! ./busybox modprobe no-such-module; \
                grep -c ^CONFIG_MEMCG=y /boot/config-$(uname -r); ./busybox hostname -i | cut -c-6; \
                cd /sys; echo $(stat -fc %t kernel/tracing kernel/debug kernel/security fs/bpf)";
    for flags in ["--copy-in busybox", "--host-root"] {
        let found = script(&place, &format!("--kernel 6.12 {flags}"), look);
        assert_eq!(found, "dummy\n1\n127.0.\n74726163 64626720 73636673 cafe4a11\n", "{flags}");
    }
}

/// 7.0 has no overlayfs.
#[test]
fn the_hosts_root_is_writable_and_faithful_and_never_changes() {
    let place = Place::new();
    place.shell("echo old > file; echo > gone; cp file setuid; chmod 4751 setuid").exits(0);
    xattr::set(place.path("file"), "user.k", b"value").unwrap();
    // 191 is getxattr.
    place.write("get.pl", r#"my @a = ("file", "user.k", " " x 5); syscall(191, @a, 5) == 5 or die $!; print $a[2]"#);
    let owner = |path| fs::metadata(path).map(|found| format!("{}:{}", found.uid(), found.gid())).unwrap();
    let expected = format!("value4751 {}\n755 {}\nold\nnew\nx\n", owner(place.path("setuid")), owner("/etc".into()));
    let work = "perl get.pl; stat -c '%a %u:%g' setuid /etc; touch x /etc/x; echo new >> file; rm gone; cat file; ls x";
    for kernel in ["6.12", "7.0"] {
        assert_eq!(script(&place, &format!("--kernel {kernel} --host-root"), work), expected, "{kernel}");
        assert_eq!((place.list("").join(" "), place.read("file")), ("file get.pl gone setuid".into(), "old\n".into()));
    }
}

#[test]
fn the_hosts_file_systems_stay_apart_though_their_inode_numbers_are_the_same() {
    let place = Place::new();
    let mount =
        r#"for d in a b "c d"; do mkdir -p "$d"; mount -t tmpfs t "$d"; mkdir "$d/sub"; echo "$d" > "$d/sub/f"; done"#;
    for kernel in ["6.12", "7.0"] {
        let exec = format!("\"$PEAKRIG\" exec --kernel {kernel} --swap none --host-root -- sh -c 'cat */sub/f'");
        place.script("run", &format!("{mount}\n{exec}"));
        assert_eq!(place.shell("unshare -Urm ./run").exits(0).stdout, "a\nb\nc d\n", "{kernel}");
    }
}

#[test]
fn the_network_reaches_the_hosts_loopback_only_when_it_is_asked_for() {
    let (place, server) = (Place::new(), Server::start());
    server.put("/hello", "from the host");
    let get = format!("wget -Y off -qO- {}/hello", server.url.replace("127.0.0.1", "10.0.2.2"));
    assert_eq!(script(&place, "--kernel 6.12 --host-loopback", &get), "from the host");
    place.run(&format!("exec --kernel 6.12 --swap none -- {get}")).exits(1).says("Network is unreachable");
    place.run("exec --kernel 7.0 --swap none --network -- true").exits(125).says("CONFIG_VIRTIO_NET");

    // QEMU itself answers the ping, whose fragments have passed the firewall in one burst.
    let routed_out = format!(
        "ip address flush dev lo; echo 1 > /proc/sys/net/ipv4/conf/eth0/route_localnet; wget -Y off -qO- {}/hello",
        server.url
    );
    let tries = format!("ping -c 1 -s 30000 10.0.2.2 | grep -o '1 packets received'; {get} || {{ {routed_out}; }}");
    assert_eq!(script(&place, "--kernel 6.12 --host-loopback", &routed_out), "from the host");
    let refused =
        place.run(&format!("exec --kernel 6.12 --swap none --network -- sh -c {}", shell_words::quote(&tries)));
    let refused = refused.exits(1).says("at 10.0.2.2 without --host-loopback").says("1 packets received");
    assert_eq!(refused.stderr.matches("No route to host").count(), 2, "{}", refused.stderr);
    assert_eq!(server.requests(), ["/hello"; 2]);
}

#[test]
fn runc_starts_a_container_with_limits_as_the_cells_user() {
    let tree = |set| RIG.store.tools(set).unwrap().path("usr");
    let place = Place::new().env("RUNC", tree("runc")).env("GUEST", tree("guest"));
    let root = "mkdir root; cd root; cp -a \"$RUNC\" \"$GUEST\" .; ln -s usr/bin usr/lib usr/sbin .; \
                ln -s usr/lib/x86_64-linux-gnu lib64; ln -s busybox bin/sh; chmod 755 .";
    place.shell(root).exits(0);
    let resources =
        json!({"cpu": {"quota": 50000, "period": 100000}, "pids": {"limit": 20}, "memory": {"limit": 1 << 26}});
    let ids = json!([{"containerID": 0, "hostID": 1000, "size": 1}]);
    let namespaces = ["user", "mount", "pid", "cgroup"].map(|kind| json!({"type": kind}));
    let config = json!({
        "ociVersion": "1.0.2",
        "root": {"path": "rootfs"},
        "process": {"cwd": "/sys/fs/cgroup", "user": {"uid": 0, "gid": 0}, "args": ["/busybox", "cat", "cpu.max", "pids.max", "memory.max"]},
        "mounts": [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
            {"destination": "/sys/fs/cgroup", "type": "cgroup", "source": "cgroup"},
        ],
        "linux": {"namespaces": namespaces, "uidMappings": ids, "gidMappings": ids, "resources": resources, "cgroupsPath": "box"},
    });
    place.write("config.json", config.to_string());
    let flags = "--kernel 6.12 --delegation user --controllers cpu,pids --root root --copy-in config.json";
    // runc puts the container beside its own cgroup.
    let run = "busybox id -u; cell=/sys/fs/cgroup/rig/cell; busybox mkdir rootfs $cell/me; echo $$ > $cell/me/cgroup.procs; \
               busybox cp /bin/busybox rootfs; runc --root state run box";
    assert_eq!(script(&place, flags, run), "1000\n50000 100000\n20\n67108864\n");
}

#[test]
fn the_emulated_cpu_can_have_avx2_and_a_kvm_of_its_own() {
    let place = Place::new();
    let look = "echo $(grep -owE 'avx2|bmi2|fma|movbe' /proc/cpuinfo | sort); ! test -c /dev/kvm || { : > /dev/kvm; echo kvm; }";
    assert_eq!(script(&place, "--kernel 6.12 --accel tcg", look), "\n");
    let flags = "--kernel 6.12 --accel tcg --cold --cpu x86-64-v3 --nested --delegation user";
    assert_eq!(script(&place, flags, look), "avx2 bmi2 fma movbe\nkvm\n");
    place.run("exec --cpu x86-64-v4 -- true").exits(2).says("unknown CPU `x86-64-v4`");
}
