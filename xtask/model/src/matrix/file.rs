//! `matrix.yaml` as it is written. The JSON Schema is generated from these types.

use std::borrow::Cow;

use indexmap::IndexMap;
use peakrig_peaks::protocol::Reclaim;
use peakrig_peaks::reason::Verdict;
use peakrig_wire::axes::{Delegation, Swap};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use super::yaml::Located;
use crate::suite::Dialect;

/// Text, also where YAML would see a number.
pub type Text = Located<String>;

impl JsonSchema for Text {
    fn schema_name() -> Cow<'static, str> {
        "Text".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "number"] })
    }
}

/// True or false, in any of the spellings that YAML has had.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Switch(pub bool);

impl TryFrom<String> for Switch {
    type Error = String;

    fn try_from(text: String) -> Result<Switch, String> {
        match text.to_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(Switch(true)),
            "false" | "no" | "off" => Ok(Switch(false)),
            _ => Err(format!("expected true or false, and found `{text}`")),
        }
    }
}

/// A list, or one item in place of it.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub struct List<T>(pub Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        List(Vec::new())
    }
}

impl<T: JsonSchema> JsonSchema for List<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("{}List", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [generator.subschema_for::<T>(), generator.subschema_for::<Vec<T>>()] })
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MatrixFile {
    /// The version of this format: 1.
    pub version: Option<Text>,
    /// Names for kernels. A value is `SOURCE:VERSION`, a path, a list of `.deb` files, or a mapping.
    #[schemars(with = "IndexMap<String, SourceOrKernel>")]
    pub kernels: IndexMap<Text, Kernel>,
    /// `run` takes the profile `default` unless told otherwise.
    #[serde(default)]
    #[schemars(with = "IndexMap<String, Profile>")]
    pub profiles: IndexMap<Text, Profile>,
    /// Verdicts that no blessing can override.
    #[serde(default)]
    pub expect: List<Expectation>,
    /// Your own probes: commands whose output and exit status are snapshot-tested, or files of checks.
    #[serde(default)]
    #[schemars(with = "IndexMap<String, Probe>")]
    pub probes: IndexMap<Text, Probe>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Kernel {
    /// `SOURCE:VERSION`, a path, or a list of `.deb` files.
    #[serde(default)]
    pub source: List<Text>,
    /// More for its command line, before a probe's own and the flag's.
    #[serde(default)]
    pub append: List<Text>,
    /// Globs over the signatures of faults that do not count against it.
    #[serde(default)]
    pub known_faults: List<Text>,
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only gives the schema")]
enum SourceOrKernel {
    Source(List<Text>),
    Kernel(Kernel),
}

/// Every combination of the axes, less `exclude`, plus `include`.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    pub kernel: Option<List<Text>>,
    pub swap: Option<List<Swap>>,
    pub delegation: Option<List<Delegation>>,
    pub reclaim: Option<List<Reclaim>>,
    /// An axis left out of an entry matches any value.
    #[serde(default)]
    pub exclude: List<Axes>,
    /// An axis left out of an entry takes its default.
    #[serde(default)]
    pub include: List<Axes>,
    /// Names or globs of the probes to run. If left out: `parity`, `surface` and your own.
    pub probes: Option<List<Text>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Axes {
    pub kernel: Option<List<Text>>,
    pub swap: Option<List<Swap>>,
    pub delegation: Option<List<Delegation>>,
    pub reclaim: Option<List<Reclaim>>,
    /// In `include`: the probes to run in these cells, in place of the profile's.
    pub probes: Option<List<Text>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expectation {
    /// Globs over cell ids.
    pub cells: List<Text>,
    /// A name or a glob; `parity` if left out.
    pub probe: Option<Text>,
    /// A check of that probe, or a single test of its suite: a name or a glob. The verdict is then that one's.
    pub check: Option<Text>,
    pub verdict: Verdict,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Probe {
    /// A line for the shell, or a list of a program and its arguments.
    #[serde(default)]
    pub command: List<Text>,
    /// In place of a command: `.checks` files, as paths or globs.
    #[serde(default)]
    pub checks: List<Text>,
    /// Files and folders to copy in, as `HOST[:GUEST]`.
    #[serde(default)]
    pub files: List<Text>,
    #[serde(default)]
    pub redactions: List<Redaction>,
    /// Such as `30s`.
    pub timeout: Option<Text>,
    /// How to read single tests from the output.
    pub tests: Option<Dialect>,
    /// Paths or globs in the guest, kept under `--out` whatever the outcome.
    #[serde(default)]
    pub artifacts: List<Text>,
    /// This key and the ones after it are as the flags of `exec`, and a flag wins.
    pub cpus: Option<Text>,
    pub memory: Option<Text>,
    #[serde(default)]
    pub append: List<Text>,
    /// `NAME=VALUE`, or `NAME` to pass on the host's.
    #[serde(default)]
    pub env: List<Text>,
    pub workdir: Option<Text>,
    /// `HOST[:GUEST][:rw]`.
    #[serde(default)]
    pub share: List<Text>,
    #[schemars(with = "Option<bool>")]
    pub disk: Option<Switch>,
    #[schemars(with = "Option<bool>")]
    pub host_root: Option<Switch>,
    /// `oci:HOST/NAME:TAG`, a folder or a tarball.
    pub root: Option<Text>,
    #[schemars(with = "Option<bool>")]
    pub network: Option<Switch>,
    #[schemars(with = "Option<bool>")]
    pub host_loopback: Option<Switch>,
    /// `x86-64-v2` or `x86-64-v3`.
    pub cpu: Option<Text>,
    #[schemars(with = "Option<bool>")]
    pub nested: Option<Switch>,
    /// `all`, or names.
    #[serde(default)]
    pub controllers: List<Text>,
    /// How many memory nodes.
    pub numa: Option<Text>,
    /// `FILE[:rw]`.
    #[serde(default)]
    pub drive: List<Text>,
    /// Each is one argument of QEMU's.
    #[serde(default)]
    pub qemu_arg: List<Text>,
    /// For a disk image: `bios` or `uefi`.
    pub firmware: Option<Text>,
    /// Keep the guest's memory under `--out` at a panic or a hang.
    #[schemars(with = "Option<bool>")]
    pub dump: Option<Switch>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Redaction {
    /// A regular expression.
    pub pattern: Text,
    /// What a match becomes; `[redacted]` if left out. `$1` is the first group.
    pub replace: Option<Text>,
}
