//! Reads a config file: TOML, or YAML in our layout or in that of the PPO objective study.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use policy_toolchain::internal::read_text;
use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Value;

use crate::settings::UNSET;

const MAX_FILE: u64 = 1 << 20;

pub(super) struct Entry {
    pub line: u64,
    pub key: String,
    pub value: Value,
}

pub(super) struct ConfigFile {
    pub entries: Vec<Entry>,
    /// The name under `hyperparams` from which the entries come.
    pub section: Option<String>,
}

type YamlSettings = BTreeMap<String, serde_saphyr::Spanned<Option<Value>>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Study {
    #[serde(alias = "Hyperparams", alias = "HYPERPARAMS")]
    hyperparams: BTreeMap<String, YamlSettings>,
}

/// `wanted` picks one of the study's sections, if the file has any.
pub(super) fn read(path: &Path, wanted: Option<&str>) -> Result<ConfigFile> {
    ensure!(path.metadata()?.len() <= MAX_FILE, "it is over the limit of {} MiB", MAX_FILE >> 20);
    let text = read_text(path)?;
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let (section, mut entries) = match extension == "yaml" || extension == "yml" {
        true => read_yaml(&text, wanted)?,
        false => (None, read_toml(&text)?),
    };
    entries.sort_by_key(|entry| entry.line);
    Ok(ConfigFile { entries, section })
}

fn read_toml(text: &str) -> Result<Vec<Entry>> {
    let settings: BTreeMap<toml::Spanned<String>, Value> = toml::from_str(text)?;
    let starts: Vec<usize> = text.match_indices('\n').map(|(end, _)| end + 1).collect();
    let entry = |(key, value): (toml::Spanned<String>, Value)| {
        let line = starts.partition_point(|&start| start <= key.span().start) as u64 + 1;
        Entry { line, key: key.into_inner(), value }
    };
    Ok(settings.into_iter().map(entry).collect())
}

fn read_yaml(text: &str, wanted: Option<&str>) -> Result<(Option<String>, Vec<Entry>)> {
    let top: BTreeMap<String, IgnoredAny> = serde_saphyr::from_str(text)?;
    let (section, settings) = if top.keys().any(|key| key.eq_ignore_ascii_case("hyperparams")) {
        let sections = serde_saphyr::from_str::<Study>(text)?.hyperparams;
        let names = sections.keys().cloned().collect::<Vec<_>>().join(", ");
        let mut found = sections
            .into_iter()
            .filter(|(name, _)| wanted.is_none_or(|wanted| name.eq_ignore_ascii_case(wanted)));
        let missing =
            || format!("it has no `{}` under `hyperparams`, only {names}", wanted.unwrap_or("section"));
        let (name, settings) = found.next().with_context(missing)?;
        if found.next().is_some() {
            bail!("choose one of {names} with --hyperparams");
        }
        (Some(name), settings)
    } else {
        (None, serde_saphyr::from_str(text)?)
    };
    let entries = settings.into_iter().map(|(key, found)| Entry {
        line: found.defined.line(),
        key,
        value: found.value.unwrap_or(UNSET.into()),
    });
    Ok((section, entries.collect()))
}
