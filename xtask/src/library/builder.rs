//! Saying what guest is wanted.

use std::path::{Path, PathBuf};
use std::time::Duration;

use peakrig_peaks::protocol::Reclaim;
use peakrig_wire::axes::{Delegation, Swap};

use super::error::{Error, Result};
use super::guest::Guest;
use peakrig_base::cache::Cache;
use peakrig_base::input::{BadInput, bad_input};
use peakrig_downloads::archive::Archives;
use peakrig_downloads::store::{Builds, Store};
use peakrig_model::cell::Cell;
use peakrig_model::fault::known;
use peakrig_model::outcome::Outcome;
use peakrig_model::spec::{
    self, Accel, Drive, Firmware, GuestOptions, GuestSpec, Root, Share, checked_memory, controller,
};
use peakrig_run::probe::{outcome, symbols};
use peakrig_run::project::Project;

/// Says what guest is wanted, and starts it. The defaults and the `PEAKRIG_` variables are those of `peakrig exec`.
#[derive(Clone, Debug)]
#[must_use = "nothing boots until `start` is called"]
pub struct GuestBuilder {
    kernel: String,
    swap: Swap,
    delegation: Delegation,
    reclaim: Reclaim,
    accel: Option<Accel>,
    shares: Vec<(PathBuf, PathBuf, bool)>,
    root: Option<String>,
    probes: Vec<String>,
    options: GuestOptions,
}

impl GuestBuilder {
    /// `kernel` is a source such as `debian:6.12`, a path, or a name from the nearest `matrix.yaml`.
    pub fn new(kernel: impl Into<String>) -> Self {
        GuestBuilder {
            kernel: kernel.into(),
            swap: Swap::default(),
            delegation: Delegation::default(),
            reclaim: Reclaim::default(),
            accel: None,
            shares: Vec::new(),
            root: None,
            probes: Vec::new(),
            options: GuestOptions::default(),
        }
    }

    /// The swap set-up. The default is a partition.
    pub fn swap(mut self, swap: Swap) -> Self {
        self.swap = swap;
        self
    }

    /// Makes faults no errors whose signature this glob matches, as `warning in kernel/rcu/*`.
    pub fn known_fault(mut self, glob: impl Into<String>) -> Self {
        self.options.known_faults.push(glob.into());
        self
    }

    /// Who commands run as, and in which cgroup. The default is real root in the root cgroup.
    pub fn delegation(mut self, delegation: Delegation) -> Self {
        self.delegation = delegation;
        self
    }

    /// How the `parity` probe gets pages into swap.
    pub fn reclaim(mut self, reclaim: Reclaim) -> Self {
        self.reclaim = reclaim;
        self
    }

    /// Virtual CPUs, from 1 to 128.
    pub fn cpus(mut self, count: u8) -> Self {
        self.options.cpus = Some(count);
        self
    }

    /// Memory in bytes; at least 64 MiB.
    pub fn memory(mut self, bytes: u64) -> Self {
        self.options.memory = Some(bytes);
        self
    }

    /// Memory nodes, from 1 to 16, with the CPUs spread over them.
    pub fn numa(mut self, nodes: u8) -> Self {
        self.options.numa = Some(nodes);
        self
    }

    /// One more argument for QEMU, passed on as it is.
    pub fn qemu_arg(mut self, argument: impl Into<String>) -> Self {
        self.options.qemu_args.push(argument.into());
        self
    }

    /// What starts a disk image.
    pub fn firmware(mut self, firmware: Firmware) -> Self {
        self.options.firmware = Some(firmware);
        self
    }

    /// A file as the disk `/dev/drive0`, the next as `/dev/drive1` and so on. The guest's writes are thrown away.
    pub fn drive(mut self, file: impl AsRef<Path>) -> Self {
        self.options.drives.push(Drive { file: file.as_ref().into(), writable: false });
        self
    }

    /// Like [`drive`](Self::drive), but the guest's writes change the file.
    pub fn drive_writable(mut self, file: impl AsRef<Path>) -> Self {
        self.options.drives.push(Drive { file: file.as_ref().into(), writable: true });
        self
    }

    /// At a panic or a hang, saves the guest's memory there for drgn and `crash`.
    pub fn dump(mut self, file: impl AsRef<Path>) -> Self {
        self.options.dump = Some(file.as_ref().into());
        self
    }

    /// More for the kernel command line.
    pub fn append(mut self, arguments: impl Into<String>) -> Self {
        self.options.append.push(arguments.into());
        self
    }

    /// What runs the guest's code.
    pub fn accel(mut self, accel: Accel) -> Self {
        self.accel = Some(accel);
        self
    }

    /// The limit for each command and probe. The default is three minutes.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.options.timeout = Some(limit);
        self
    }

    /// Shows a folder of the host at an absolute path in the guest, read-only.
    pub fn share(mut self, host: impl AsRef<Path>, guest: impl AsRef<Path>) -> Self {
        self.shares.push((host.as_ref().into(), guest.as_ref().into(), false));
        self
    }

    /// Like [`share`](Self::share), but the guest can write to it.
    pub fn share_writable(mut self, host: impl AsRef<Path>, guest: impl AsRef<Path>) -> Self {
        self.shares.push((host.as_ref().into(), guest.as_ref().into(), true));
        self
    }

    /// Runs commands among the host's own files and environment, with changes thrown away.
    pub fn host_root(mut self) -> Self {
        self.options.host_root = true;
        self
    }

    /// Runs commands in another root, with changes thrown away: `oci:HOST/NAME:TAG`, a folder or a tarball.
    pub fn root(mut self, root: impl Into<String>) -> Self {
        self.root = Some(root.into());
        self
    }

    /// Connects the guest to the host's network, but not to its loopback.
    pub fn network(mut self) -> Self {
        self.options.network = true;
        self
    }

    /// Like [`network`](Self::network), and the host's loopback is 10.0.2.2.
    pub fn host_loopback(mut self) -> Self {
        self.options.host_loopback = true;
        self.network()
    }

    /// Mounts an empty ext4 disk at `/scratch`.
    pub fn disk(mut self) -> Self {
        self.options.disk = true;
        self
    }

    /// Hands down a controller besides memory, such as `cpu`, or `all`.
    pub fn controller(mut self, name: impl Into<String>) -> Self {
        self.options.controllers.push(name.into());
        self
    }

    /// Provides what a probe needs, such as a second CPU or a disk. Without that, some of its checks are not measured.
    pub fn for_probe(mut self, name: impl Into<String>) -> Self {
        self.probes.push(name.into());
        self
    }

    /// Boots the guest, or restores it from a saved state.
    pub fn start(&self) -> Result<Guest> {
        let (project, store, spec) = self.resolve().map_err(Error::of_rig)?;
        let error = |mut outcome: Outcome| {
            symbols::resolve(&store, &spec.cell.source, outcome.faults_mut());
            Error::of_outcome(outcome)
        };
        let vm = outcome::start(&store, &spec).map_err(|no_guest| error(outcome::without_guest(*no_guest)))?;
        let (faults, excused) = vm.judge_log();
        if !faults.is_empty() {
            return Err(error(Outcome::KernelFault { faults, answer: None }));
        }
        outcome::print_excused(&spec, &excused);
        Ok(Guest::new(vm, spec, project, store))
    }

    fn resolve(&self) -> anyhow::Result<(Project, Store, GuestSpec)> {
        let project = Project::find(std::env::var_os("PEAKRIG_MATRIX").as_deref().map(Path::new))?;
        let store = project.store(Cache::from_environment()?, Archives::from_environment()?, Builds::default());
        if self.options.cpus.is_some_and(|count| !(1..=128).contains(&count)) {
            return Err(bad_input!("a guest has 1 to 128 CPUs"));
        }
        self.options.numa.map(|count| spec::numa(&count.to_string())).transpose().map_err(BadInput)?;
        self.options.controllers.iter().try_for_each(|name| controller(name).map(drop)).map_err(BadInput)?;
        self.options.known_faults.iter().try_for_each(|glob| known::glob(glob).map(drop)).map_err(BadInput)?;
        let from_environment = std::env::var("PEAKRIG_ACCEL")
            .ok()
            .map(|name| name.parse().map_err(|_| bad_input!("PEAKRIG_ACCEL is auto, kvm or tcg")));
        let shares = self.shares.iter().map(|(host, guest, writable)| Share::new(host, Some(guest), *writable));
        let options = GuestOptions {
            accel: self.accel.map(Ok).or(from_environment).transpose()?.unwrap_or_default(),
            memory: self.options.memory.map(checked_memory).transpose().map_err(BadInput)?,
            shares: shares.collect::<Result<_, _>>().map_err(BadInput)?,
            root: self.root.as_ref().map(|text| Root::parse(text, Path::new(""))).transpose().map_err(BadInput)?,
            keep_visible: vec![std::env::current_dir()?.into()],
            ..self.options.clone()
        };
        let GuestBuilder { swap, delegation, reclaim, .. } = *self;
        let source = project.source(&self.kernel)?;
        let cell = Cell {
            // As it was typed, a URL may have a password.
            kernel: if source.url().is_some() { source.to_string() } else { self.kernel.clone() },
            source,
            settings: project.matrix.settings(&self.kernel),
            swap,
            delegation,
            reclaim,
        };
        let probes = project.matrix.matching_any(&self.probes)?;
        Ok((project, store, probes.iter().fold(GuestSpec { cell, options }, |spec, probe| probe.guest(&spec))))
    }
}
