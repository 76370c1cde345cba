//! Bisection over the releases that the archives offer.

use std::collections::BTreeMap;

use anyhow::Result;
use debversion::Version;

use super::search::{self, Step};
use super::{Bisection, Candidate, Question, Test, Transition};
use crate::archive::mainline;
use crate::input::bad_input;
use crate::kernel::{self, Flavour, Release, Series, Source};
use crate::{Rig, output};

/// Candidates come from the archives that the ends come from, and from mainline if asked.
pub fn run(rig: &Rig, question: &Question, old: &Source, new: &Source, with_mainline: bool) -> Result<Bisection> {
    let ((oldest, first), (newest, last)): ((Version, Candidate), (Version, Candidate)) =
        (end(rig, old)?, end(rig, new)?);
    if oldest > newest {
        return Err(bad_input!(
            "--old is {} and --new is {}, which is older; the search finds a break or a fix either way round",
            first.name,
            last.name
        ));
    }
    let mut between: BTreeMap<Version, Candidate> = offered(rig, [old, new], with_mainline)?;
    between.retain(|version, _| oldest < *version && *version < newest);
    let (versions, candidates): (Vec<Version>, Vec<Candidate>) =
        [(oldest, first)].into_iter().chain(between).chain([(newest, last)]).unzip();

    let series: Vec<Series> = versions.iter().map(|version| Series::of(&version.to_string())).collect();
    let indexes: Vec<usize> = (0..series.len()).collect();
    let branches: Vec<Vec<usize>> = indexes.chunk_by(|a, b| series[*a] == series[*b]).map(<[usize]>::to_vec).collect();
    let describe = |step: &Step, transition: &mut Transition| {
        let (from, to): (Series, Series) = (series[step.last_old], series[step.first_new]);
        let skipped_over =
            std::iter::successors(Some(from.next()), |series| Some(series.next())).take_while(|series| *series < to);
        transition.missing_series =
            skipped_over.filter(|missing| !series.contains(missing)).map(|missing| missing.to_string()).collect();
        let (old_tag, new_tag): (String, String) = (tag(&versions[step.last_old]), tag(&versions[step.first_new]));
        // A stable release is no ancestor of the next series; the release that it branched from is.
        let old_tag: String = if from == to || old_tag.contains("-rc") { old_tag } else { format!("v{from}") };
        transition.repo_command = (old_tag != new_tag).then(|| repo_command(question, &old_tag, &new_tag));
    };
    super::search(rig, question, &candidates, &|known| search::releases(&branches, known, question.all), &describe)
}

fn end(rig: &Rig, source: &Source) -> Result<(Version, Candidate)> {
    let (name, version): (String, Option<Version>) = match source {
        Source::Debian { .. } | Source::Mainline(_) | Source::Ubuntu(_) => {
            kernel::resolve(rig, source).map(|release| (release.release.clone(), release.order()))?
        }
        _ => rig
            .kernel(source)
            .map(|kernel| (kernel.release.clone(), mainline::version(&kernel.release.replace('_', "."))))?,
    };
    Ok((
        version.ok_or_else(|| bad_input!("the release {name} has no place in version order"))?,
        Candidate { name, source: source.clone() },
    ))
}

fn offered(rig: &Rig, ends: [&Source; 2], with_mainline: bool) -> Result<BTreeMap<Version, Candidate>> {
    let mut offered: BTreeMap<Version, Candidate> = BTreeMap::new();
    let is_ubuntus = |end: &&Source| -> bool { matches!(end, Source::Mainline(_) | Source::Ubuntu(_)) };
    if with_mainline || ends.iter().any(is_ubuntus) {
        for tag in mainline::tags(&rig.archives)? {
            offered.extend(
                mainline::version(&tag)
                    .map(|version| (version, Candidate { name: tag.clone(), source: Source::Mainline(tag) })),
            );
        }
    }
    if !ends.iter().all(is_ubuntus) {
        let flavour: Flavour = if ends.iter().any(|end| matches!(end, Source::Debian { flavour: Flavour::Generic, .. }))
        {
            Flavour::Generic
        } else {
            Flavour::Cloud
        };
        let former = kernel::former_versions(rig).into_iter().map(|version| (version.clone(), version));
        let pooled = rig
            .catalog()?
            .releases(flavour)
            .into_iter()
            .filter(|release| !release.packages.is_empty())
            .map(|Release { release, version, .. }| (release, version));
        for (name, version) in former.chain(pooled) {
            offered.extend(
                version
                    .parse()
                    .ok()
                    .map(|order| (order, Candidate { name, source: Source::Debian { version, flavour } })),
            );
        }
    }
    Ok(offered)
}

/// The upstream tag that a release was built from.
fn tag(version: &Version) -> String {
    let upstream: String = version.upstream_version.split(['-', '+']).next().unwrap_or_default().replace('~', "-");
    let series: Series = Series::of(&upstream);
    format!("v{}", upstream.replacen(&format!("{series}.0"), &series.to_string(), 1))
}

fn repo_command(question: &Question, old: &str, new: &str) -> String {
    let test: String = match &question.test {
        Test::Probe(probe) => format!("--probe {}", probe.name()),
        Test::Check(id) => format!("--check {id}"),
        Test::Command(command) => command.flags(),
    };
    format!(
        "{} bisect --repo linux --old {old} --new {new} {}{}{} {test}",
        output::program(),
        question.cell.set_up_flags(),
        question.options.flags(),
        question.extras.flags()
    )
}
