//! These run on the host, and start their own guests through peakrig's library.

use peakrig::{GuestBuilder, Swap};

const RESET: &str = "echo reset > /sys/fs/cgroup/rig/cell/memory.peak";

#[test]
fn linux_6_1_refuses_the_reset() -> peakrig::Result<()> {
    let mut guest = GuestBuilder::new("debian:6.1").swap(Swap::None).start()?;
    let output = guest.command("sh").args(["-c", RESET]).output()?;
    assert_eq!(output.stderr, b"sh: write error: Invalid argument\n");
    Ok(())
}

#[tokio::test]
async fn linux_6_12_takes_it() -> peakrig::Result<()> {
    let mut guest = GuestBuilder::new("debian:6.12").swap(Swap::None).start()?;
    assert!(guest.command("sh").args(["-c", RESET]).output()?.success());
    assert!(guest.kernel_log()?.text.contains(guest.release()));
    Ok(())
}
