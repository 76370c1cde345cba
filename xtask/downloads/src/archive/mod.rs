//! Package archives: where they are, what they list, and getting files from them.

mod apt;
mod body;
mod client;
mod fetch;
mod headers;
mod http;
pub mod mainline;
mod mirror;
mod pace;
mod proxy;
mod request;
pub(crate) mod rpm_sites;
mod settings;
pub mod snapshot;

use std::sync::{Once, OnceLock};
use std::time::Duration;

use sha2::digest::DynDigest;

pub use fetch::Download;
pub use headers::date;
pub use http::{is_not_found, links};
use mirror::AptSource;
use peakrig_base::progress;
use peakrig_base::secret_url::SecretUrl;
use peakrig_model::release::{Digest, Origin, Package};
pub use rpm_sites::RpmSettings;
pub use settings::Archives;

pub fn hasher(kind: &Digest) -> Box<dyn DynDigest> {
    match kind {
        Digest::Sha256(_) => Box::new(sha2::Sha256::default()),
        Digest::Sha512(_) => Box::new(sha2::Sha512::default()),
        Digest::Sha1(_) => Box::new(sha1::Sha1::default()),
    }
}

/// The digest of all of `input`, of the same kind as `kind`.
pub fn hash(kind: &Digest, mut input: impl std::io::Read) -> std::io::Result<String> {
    let (mut hasher, mut buffer) = (hasher(kind), vec![0; 128 << 10]);
    while let length @ 1.. = input.read(&mut buffer)? {
        hasher.update(&buffer[..length]);
    }
    Ok(hex::encode(hasher.finalize()))
}

impl Archives {
    /// Where a package is to be looked for, in turn. Debian's snapshot archive comes after these.
    pub fn addresses(&self, package: &Package) -> Vec<SecretUrl> {
        if package.archive != Origin::Rpm {
            return self.base(package.archive).map(|base| base.below(&package.path)).into_iter().collect();
        }
        let paths = [package.path.clone()].into_iter().chain(rpm_sites::former_paths(package));
        paths.filter_map(|path| self.rpm_address(&path)).collect()
    }

    /// The same, with one more URL that lends its login.
    pub(crate) fn with_login(&self, url: Option<&SecretUrl>) -> Archives {
        Archives { logins: self.logins.iter().chain(url).cloned().collect(), ..self.clone() }
    }

    /// The address of a path in an RPM repository, with the login for it.
    pub(crate) fn rpm_address(&self, path: &str) -> Option<SecretUrl> {
        Some(self.rpm.address(path)?.with_login_from(&self.logins))
    }

    /// The address of an archive. Debian's can be unknown, and RPM repositories have no common one.
    pub fn base(&self, origin: Origin) -> Option<SecretUrl> {
        self.locate(origin).map(|(address, _)| address)
    }

    /// An archive's address, and the source in apt's configuration that it comes from, if any.
    fn locate(&self, origin: Origin) -> Option<(SecretUrl, Option<&'static AptSource>)> {
        let given = |url: &Option<SecretUrl>| Some((url.clone()?, None));
        let found = |security: bool| self.apt_source(security).map(|source| (source.address.clone(), Some(source)));
        let beside = |(address, source): (SecretUrl, _)| (address.with_suffix("-security"), source);
        match origin {
            Origin::Debian => given(&self.mirror).or_else(|| found(false)),
            Origin::DebianSecurity => given(&self.security_mirror)
                .or_else(|| given(&self.mirror).map(beside))
                .or_else(|| found(true))
                .or_else(|| found(false).map(beside)),
            Origin::Mainline => Some((self.mainline_archive.clone(), None)),
            Origin::Ubuntu => Some((self.ubuntu_archive.clone(), None)),
            Origin::Rpm => None,
        }
    }

    fn apt_source(&self, security: bool) -> Option<&'static AptSource> {
        static FOUND: [OnceLock<Option<AptSource>>; 2] = [OnceLock::new(), OnceLock::new()];
        // Some vendor's server being down is nothing to wait for.
        let hasty = Archives { patience: Duration::from_secs(1), ..self.clone() };
        FOUND[usize::from(security)].get_or_init(|| mirror::from_apt(security, |url| hasty.text(url).ok())).as_ref()
    }

    /// Whether an index past its `Valid-Until` is refused. As in apt, a source's option beats the general one.
    pub fn heeds_expiry(&self, origin: Origin) -> bool {
        let own = self.locate(origin).and_then(|(_, source)| source?.check_valid_until);
        !self.allow_expired
            && !apt::HOST.is_off("Acquire::Check-Date")
            && own.unwrap_or_else(|| !apt::HOST.is_off("Acquire::Check-Valid-Until"))
    }

    /// The archive as the snapshot archive had it at a time.
    pub(super) fn snapshot_at(&self, origin: Origin, time: &str) -> Option<SecretUrl> {
        Some(self.snapshot_archive.as_ref()?.below(&format!("archive/{origin}/{time}")))
    }

    /// Says once, before the first request, why a host without a mirror is in for a wait.
    pub(super) fn suggest_a_mirror(&self) {
        static ONCE: Once = Once::new();
        if self.snapshot_archive.is_some() && self.base(Origin::Debian).is_none() {
            ONCE.call_once(|| {
                progress::note(
                    "This host names no Debian mirror, so files come from Debian's snapshot archive, which limits its \
                     rate. It is faster to set PEAKRIG_MIRROR to one from https://www.debian.org/mirror/list.",
                );
            });
        }
    }
}
