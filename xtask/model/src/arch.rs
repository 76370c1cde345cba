//! The architectures of hosts and guests, and the names that they go by.

use object::elf::{ELFMAG, EM_AARCH64, EM_X86_64};
use strum::VariantArray;

use peakrig_base::input::unknown;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, VariantArray, serde::Serialize)]
pub enum Arch {
    #[strum(serialize = "x86-64")]
    X86_64,
    #[strum(serialize = "arm64")]
    Arm64,
}

impl Arch {
    pub const HOST: Arch = if cfg!(target_arch = "aarch64") { Arch::Arm64 } else { Arch::X86_64 };
    /// The one that this host can only emulate.
    pub const FOREIGN: Arch = if cfg!(target_arch = "aarch64") { Arch::X86_64 } else { Arch::Arm64 };

    /// As Debian and image registries call it.
    pub fn debian(self) -> &'static str {
        match self {
            Arch::X86_64 => "amd64",
            Arch::Arm64 => "arm64",
        }
    }

    /// As `uname -m` prints it.
    pub fn machine(self) -> &'static str {
        match self {
            Arch::X86_64 => "x86_64",
            Arch::Arm64 => "aarch64",
        }
    }

    /// As GCC and Debian's library folders call it.
    pub fn triplet(self) -> String {
        format!("{}-linux-gnu", self.machine())
    }

    pub fn rust_target(self) -> String {
        format!("{}-unknown-linux-gnu", self.machine())
    }

    pub fn libraries(self) -> String {
        format!("usr/lib/{}", self.triplet())
    }

    /// The dynamic loader, among the libraries.
    pub fn loader(self) -> &'static str {
        match self {
            Arch::X86_64 => "ld-linux-x86-64.so.2",
            Arch::Arm64 => "ld-linux-aarch64.so.1",
        }
    }

    /// By any of its names.
    pub fn parse(name: &str) -> Result<Arch, String> {
        let found =
            Arch::VARIANTS.iter().find(|arch| [&arch.to_string(), arch.debian(), arch.machine()].contains(&name));
        found.copied().ok_or_else(|| unknown("architecture", name, ["x86-64", "arm64"]))
    }

    /// The one that a file's name or a URL mentions, if there is just one.
    pub fn named_in(text: &str) -> Option<Arch> {
        let is_named =
            |arch: &&Arch| [&arch.to_string(), arch.debian(), arch.machine()].iter().any(|it| text.contains(it));
        let mut named = Arch::VARIANTS.iter().filter(is_named);
        named.next().filter(|_| named.next().is_none()).copied()
    }

    /// What an ELF file that starts so is built for.
    pub fn of_elf(start: &[u8]) -> Option<Arch> {
        match u16::from_le_bytes(*start.strip_prefix(&ELFMAG)?.get(14..)?.first_chunk()?) {
            EM_X86_64 => Some(Arch::X86_64),
            EM_AARCH64 => Some(Arch::Arm64),
            _ => None,
        }
    }
}
