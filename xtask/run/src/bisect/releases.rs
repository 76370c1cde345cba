//! Bisection over the releases that the archives offer.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use debversion::Version;

use super::driver::{self, Candidate};
use super::search::{self, Boundary};
use super::trial::BisectOptions;
use crate::project::program;
use peakrig_base::input::bad_input;
use peakrig_downloads::archive::mainline;
use peakrig_downloads::store::Store;
use peakrig_downloads::{releases, rpms};
use peakrig_model::arch::Arch;
use peakrig_model::bisection::{Bisection, Transition};
use peakrig_model::release::{Release, Series, tag_version};
use peakrig_model::source::Source;
use peakrig_model::source::rpm::RpmRepository;
use peakrig_model::variant::{Flavour, Variant};

/// Candidates come from the archives that the ends come from, and from mainline if asked.
pub fn run(
    store: &Store,
    options: &BisectOptions,
    old: &Source,
    new: &Source,
    with_mainline: bool,
) -> Result<Bisection> {
    if let Some(image) = [old, new].iter().find(|end| end.is_disk_image()) {
        return Err(bad_input!("no archive has releases between disk images such as {image}; `diff` compares two"));
    }
    if matches!(old, Source::Rpm(_)) || matches!(new, Source::Rpm(_)) {
        return in_repository(store, options, [old, new]);
    }
    let ((oldest, first), (newest, last)): ((Version, Candidate), (Version, Candidate)) =
        (end(store, old)?, end(store, new)?);
    ensure!(oldest <= newest, reversed(&first.name, &last.name));
    let variant = common_variant(store, [old, new])?;
    let mut between = offered(store, [old, new], variant, with_mainline)?;
    between.retain(|version, _| oldest < *version && *version < newest);
    let (versions, candidates): (Vec<Version>, Vec<Candidate>) =
        [(oldest, first)].into_iter().chain(between).chain([(newest, last)]).unzip();

    let series: Vec<Series> = versions.iter().map(|version| Series::of(&version.to_string())).collect();
    let branches = branches(&series);
    let describe = |boundary: &Boundary, transition: &mut Transition| {
        let (from, to) = (series[boundary.last_old], series[boundary.first_new]);
        let skipped_over =
            std::iter::successors(Some(from.next()), |series| Some(series.next())).take_while(|series| *series < to);
        transition.missing_series =
            skipped_over.filter(|missing| !series.contains(missing)).map(|missing| missing.to_string()).collect();
        let (old_tag, new_tag) = (tag(&versions[boundary.last_old]), tag(&versions[boundary.first_new]));
        // A stable release is no ancestor of the next series; the release that it branched from is.
        let old_tag = if from == to || old_tag.contains("-rc") { old_tag } else { format!("v{from}") };
        transition.repo_command = (old_tag != new_tag).then(|| repo_command(options, variant, &old_tag, &new_tag));
    };
    driver::search(store, options, &candidates, &|known| search::releases(&branches, known, options.all), &describe)
}

/// Between two releases of RPM repositories. Their versions do not say which upstream commits lie between them.
fn in_repository(store: &Store, options: &BisectOptions, ends: [&Source; 2]) -> Result<Bisection> {
    let unrelated =
        || bad_input!("{} and {} are not releases of one distribution; `diff` compares them", ends[0], ends[1]);
    let [Source::Rpm(old), Source::Rpm(new)] = ends else { return Err(unrelated()) };
    ensure!(old.distribution() == new.distribution(), unrelated());
    let (first, last) = (releases::resolve(store, ends[0])?, releases::resolve(store, ends[1])?);
    let arch = |release: &Release| release.exact_source()?.arch();
    ensure!(arch(&first) == arch(&last), unrelated());
    // An epoch ranks only packages of one name.
    let order = |release: &Release| {
        rpms::order(&Release { epoch: release.epoch.filter(|_| old.name == new.name), ..release.clone() })
    };
    ensure!(order(&first) <= order(&last), reversed(&first.release, &last.release));
    let mut between = BTreeMap::new();
    for mut end in [old, new].map(Clone::clone) {
        if let RpmRepository::Named { minor, .. } = &mut end.repository {
            *minor = None;
        }
        between.extend(rpms::releases(store, &end, true)?.into_iter().map(|release| (order(&release), release)));
    }
    between.retain(|place, it| order(&first) < *place && *place < order(&last) && !it.packages.is_empty());
    let inner = between.values().filter_map(|release| Some((release, release.exact_source()?)));
    let all = [(&first, ends[0].clone())].into_iter().chain(inner).chain([(&last, ends[1].clone())]);
    let (series, candidates): (Vec<Series>, Vec<Candidate>) = all
        .map(|(release, source)| (Series::of(&release.version), Candidate { name: release.release.clone(), source }))
        .unzip();
    let branches = branches(&series);
    driver::search(store, options, &candidates, &|known| search::releases(&branches, known, options.all), &|_, _| ())
}

fn reversed(old: &str, new: &str) -> anyhow::Error {
    bad_input!("--old is {old} and --new is {new}, which is older; the search finds a break or a fix either way round")
}

/// The candidates of each stable branch, by their indexes.
fn branches(series: &[Series]) -> Vec<Vec<usize>> {
    let indexes: Vec<usize> = (0..series.len()).collect();
    indexes.chunk_by(|a, b| series[*a] == series[*b]).map(<[usize]>::to_vec).collect()
}

fn end(store: &Store, source: &Source) -> Result<(Version, Candidate)> {
    let (name, version) = match source {
        _ if source.is_in_archive() => {
            releases::resolve(store, source).map(|release| (release.release.clone(), release.order()))?
        }
        _ => store
            .kernel(source)
            .map(|kernel| (kernel.release.clone(), tag_version(&kernel.release.replace('_', "."))))?,
    };
    Ok((
        version.ok_or_else(|| bad_input!("the release {name} has no place in version order"))?,
        Candidate { name, source: source.clone() },
    ))
}

/// The variant of Debian's kernels to search. The ends may differ in flavour, but not in their machine.
fn common_variant(store: &Store, ends: [&Source; 2]) -> Result<Variant> {
    let [old, new] = ends.map(|end| match end.arch() {
        Some(arch) => Ok((arch, end.variant().page_size())),
        None => store.kernel(end).map(|kernel| (kernel.platform.arch, kernel.platform.page_size)),
    });
    let (old, new) = (old?, new?);
    let words = |(arch, page_size): (Arch, u64)| format!("{arch} with pages of {} KiB", page_size >> 10);
    if old != new {
        return Err(bad_input!("--old is {} and --new is {}; `diff` compares those", words(old), words(new)));
    }
    let is_generic = ends
        .iter()
        .any(|end| matches!(end.variant(), Variant::Amd64(Flavour::Generic) | Variant::Arm64(Flavour::Generic)));
    let fitting = Variant::all_for(old.0).into_iter().filter(|variant| variant.page_size() == old.1);
    if is_generic { fitting.max() } else { fitting.min() }
        .ok_or_else(|| bad_input!("Debian has no releases for {}; search commits with --repo", words(old)))
}

fn offered(
    store: &Store,
    ends: [&Source; 2],
    variant: Variant,
    with_mainline: bool,
) -> Result<BTreeMap<Version, Candidate>> {
    let mut offered: BTreeMap<Version, Candidate> = BTreeMap::new();
    let is_ubuntus = |end: &&Source| -> bool { matches!(end, Source::Mainline(_) | Source::Ubuntu(_)) };
    if with_mainline && variant.arch() != Arch::X86_64 {
        return Err(bad_input!("the rig takes Ubuntu's mainline builds only for x86-64"));
    }
    if with_mainline || ends.iter().any(is_ubuntus) {
        for tag in mainline::tags(&store.archives)? {
            offered.extend(
                tag_version(&tag)
                    .map(|version| (version, Candidate { name: tag.clone(), source: Source::Mainline(tag) })),
            );
        }
    }
    if !ends.iter().all(is_ubuntus) {
        let former = releases::former_versions(store).into_iter().map(|version| (version.clone(), version));
        let pooled = store
            .catalog(variant.arch())?
            .releases_of(variant)
            .into_iter()
            .filter(|release| !release.packages.is_empty())
            .map(|Release { release, version, .. }| (release, version));
        for (name, version) in former.chain(pooled) {
            offered.extend(
                version
                    .parse()
                    .ok()
                    .map(|order| (order, Candidate { name, source: Source::debian(&version, variant) })),
            );
        }
    }
    Ok(offered)
}

/// The upstream tag that a release was built from.
fn tag(version: &Version) -> String {
    let upstream: String = version.upstream_version.split(['-', '+']).next().unwrap_or_default().replace('~', "-");
    let series = Series::of(&upstream);
    format!("v{}", upstream.replacen(&format!("{series}.0"), &series.to_string(), 1))
}

fn repo_command(options: &BisectOptions, variant: Variant, old: &str, new: &str) -> String {
    let arch = if variant.arch() == Arch::HOST { String::new() } else { format!(" --arch {}", variant.arch()) };
    let pages = if variant == Variant::Arm64With16KPages { " --config 16k-pages" } else { "" };
    format!("{} bisect --repo linux{arch}{pages} --old {old} --new {new} {}", program(), options.flags())
}
