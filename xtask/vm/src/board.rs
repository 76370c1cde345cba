//! What differs between the virtual machines of the architectures.

use peakrig_model::arch::Arch;

pub struct Board {
    /// The set of packages with its QEMU.
    pub qemu: &'static str,
    pub machine: &'static str,
    /// What the machine needs besides, for a guest that has guests.
    pub nesting: &'static str,
    pub devices: &'static [&'static str],
    /// The set of packages with its UEFI firmware, and the file there.
    pub uefi: (&'static str, &'static str),
    /// What a disk image needs besides.
    pub for_images: &'static [&'static str],
    /// Where devices are plugged in, if not at the root.
    pub bus: Option<&'static str>,
    /// The slot of each device in turn, unless that is left to QEMU.
    pub slot: fn(usize) -> Option<usize>,
    /// Whether a saved state has parts that QEMU makes only for a kernel. If not, reading the kernel is spared.
    pub restores_with_kernel: bool,
    /// The console, and the end of probes for hardware that is not there.
    pub command_line: &'static [&'static str],
}

const PC: Board = Board {
    qemu: "qemu",
    machine: "pc,usb=off,vmport=off,smm=off",
    nesting: "",
    devices: &[],
    uefi: ("uefi", "usr/share/ovmf/OVMF.fd"),
    // A boot loader that sets a video mode may not get on without one.
    for_images: &["-device", "VGA"],
    bus: None,
    // These have the serial ports' interrupt line, which the guest has already set up through ACPI.
    slot: |index| [18, 22, 26, 30].get(index).copied(),
    restores_with_kernel: true,
    command_line: &[
        "console=ttyS0 reboot=t no_timer_check tsc=reliable nmi_watchdog=0 noreplace-smp",
        "8250.nr_uarts=1 i8042.nokbd i8042.noaux pci=lastbus=0",
        // The init finds plugged devices by itself, so ACPI's event for them is only more code to run.
        "acpi_mask_gpe=0x01",
    ],
};

/// Its root bus takes no device once it runs, so it has a bridge that does.
const VIRT: Board = Board {
    qemu: "qemu-arm64",
    machine: "virt,gic-version=max,acpi=off",
    nesting: ",virtualization=on",
    devices: &["-device", "pci-bridge,id=plugs,chassis_nr=1,shpc=on,msi=off"],
    uefi: ("uefi-arm64", "usr/share/qemu-efi-aarch64/QEMU_EFI.fd"),
    for_images: &[],
    bus: Some("plugs"),
    // A bridge takes nothing in slot 0, which QEMU would choose.
    slot: |index| Some(index + 1),
    restores_with_kernel: false,
    command_line: &[
        "console=ttyAMA0",
        // The bridge's hot-plug driver would switch off a device that the init has found by itself.
        "initcall_blacklist=shpcd_init",
    ],
};

pub fn of(arch: Arch) -> &'static Board {
    match arch {
        Arch::X86_64 => &PC,
        Arch::Arm64 => &VIRT,
    }
}
