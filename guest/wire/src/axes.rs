//! The swap and delegation set-ups.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

/// The ordinary user of every guest.
pub const USER: u32 = 1000;
/// What uid 0 of a guest's user namespace is outside, and how many ids the namespace has.
pub const MAPPED_ROOT: u32 = 131_072;
pub const MAPPED_IDS: u32 = 65_536;

/// What a guest swaps to.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Display,
    EnumString,
    VariantNames,
    Serialize,
    Deserialize,
    JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Swap {
    None,
    #[default]
    Partition,
    File,
    Zram,
    Zswap,
    Capped,
    Unaccounted,
}

impl Swap {
    pub fn needs_disk(self) -> bool {
        !matches!(self, Swap::None | Swap::Zram)
    }

    pub fn kernel_argument(self) -> Option<&'static str> {
        (self == Swap::Unaccounted).then_some("swapaccount=0")
    }
}

/// Who a cell's commands run as, and what of the cgroup tree they are given.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Display,
    EnumString,
    VariantNames,
    Serialize,
    Deserialize,
    JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Delegation {
    #[default]
    Root,
    User,
    Namespace,
    Withheld,
    ReadOnly,
    Disabled,
    V1,
    SystemdService,
    SystemdUser,
    Nspawn,
    NspawnDelegated,
    SystemdRoot,
}

impl Delegation {
    pub fn needs_systemd(self) -> bool {
        self == Delegation::SystemdRoot || self.is_in_unit()
    }

    /// Whether the cell's cgroup belongs to one of systemd's units.
    pub fn is_in_unit(self) -> bool {
        matches!(self, Delegation::SystemdService | Delegation::SystemdUser) || self.is_container()
    }

    pub fn is_container(self) -> bool {
        matches!(self, Delegation::Nspawn | Delegation::NspawnDelegated)
    }

    pub fn kernel_argument(self) -> Option<&'static str> {
        (self == Delegation::Disabled).then_some("cgroup_disable=memory")
    }

    /// The uid of the cell's commands, as the guest's real root sees it.
    pub fn uid(self) -> u32 {
        match self {
            Delegation::Root
            | Delegation::SystemdRoot
            | Delegation::ReadOnly
            | Delegation::Disabled
            | Delegation::V1 => 0,
            Delegation::User | Delegation::SystemdService | Delegation::SystemdUser => USER,
            Delegation::Namespace | Delegation::Withheld | Delegation::Nspawn | Delegation::NspawnDelegated => {
                MAPPED_ROOT
            }
        }
    }
}
