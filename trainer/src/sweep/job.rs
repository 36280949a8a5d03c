//! One run of a sweep, and the files in its folder that say what it is and how it ended.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use policy_toolchain::PolicyFile;
use policy_toolchain::internal::write_atomically;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh64::xxh64;

use crate::config::Schema;
use crate::run::Outcome;
use crate::settings::{Idle, Operational};

const VERSION: u64 = 1;
const JOB: &str = "job.json";
const RESULT: &str = "result.json";
pub(super) const OUTPUT: &str = "output.log";
const MAX_NAME: usize = 120;
/// A job's name already gives these keys.
const IN_NAME: [&str; 2] = ["env", "seed"];

/// Whether two jobs that differ in this key can still belong to the same experiment.
fn is_free(key: &str, schema: &Schema) -> bool {
    IN_NAME.contains(&key) || schema.is_marked::<Operational>(key)
}

#[derive(Serialize, Deserialize, Clone)]
pub(super) struct Job {
    pub env: String,
    pub algo: String,
    /// The settings that tell the job's grid point from the others. It is empty without a grid.
    pub variant: String,
    pub seed: u64,
    pub preset: Option<String>,
    /// A file of settings. Once the job is stored, this names a copy in its folder.
    pub config: Option<PathBuf>,
    /// The job's own settings, each written as `KEY=VALUE`.
    pub settings: Vec<String>,
    /// Every setting, as resolved from the preset, the file and `settings`. A rerun compares these to recognise the job.
    pub resolved: BTreeMap<String, String>,
    /// The keys whose resolved values differ from the preset's.
    pub changed: Vec<String>,
    /// The number of steps that the preset trains for.
    pub full_steps: u64,
    #[serde(skip)]
    pub mebibytes: u64,
    /// The sweep's settings that do nothing in this job.
    #[serde(skip)]
    pub idle: Vec<Idle>,
    /// A warning to show before the job starts.
    #[serde(skip)]
    pub warning: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "lowercase")]
pub(super) enum State {
    Finished(Scores),
    Failed {
        error: String,
    },
    /// The job has not begun, is under way, or was stopped.
    Unfinished,
}

#[derive(Serialize, Deserialize, Clone)]
pub(super) struct Scores {
    pub steps: u64,
    pub train_seconds: f64,
    pub mean_return: f64,
    pub float_mean_return: f64,
    pub gate: String,
    pub flash_bytes: usize,
    pub ram_bytes: usize,
    /// The hash of the policy file, which ties the scores to the file that they describe.
    policy_hash: u64,
}

impl Job {
    /// Returns the name of the job's folder. It is safe in a shell and on any file system, and no other job has it.
    pub(super) fn name(&self) -> String {
        let words = [self.env.as_str(), &self.algo].into_iter().chain(self.variant.split_terminator(' '));
        let whole = words.collect::<Vec<_>>().join("-");
        let is_safe = |letter: char| letter.is_ascii_alphanumeric() || "._=,-".contains(letter);
        let mut name: String =
            whole.chars().take(MAX_NAME).map(|letter| if is_safe(letter) { letter } else { '_' }).collect();
        // A space within a value would pass for a hyphen.
        if name != whole || self.variant.split_terminator(' ').any(|word| !word.contains('=')) {
            let hash = xxh64(format!("{}\n{}", self.env, self.variant).as_bytes(), 0);
            name += &format!("-{:08x}", hash as u32);
        }
        format!("{name}-seed{}", self.seed)
    }

    /// Returns the algorithm's name, followed by the job's variant.
    pub(super) fn method(&self) -> String {
        format!("{} {}", self.algo, self.variant).trim_end().to_owned()
    }

    /// Returns the settings that are not the preset's, apart from the steps and the variant.
    pub(super) fn changes(&self, schema: &Schema) -> String {
        let keys = self
            .changed
            .iter()
            .filter(|key| !is_free(key, schema) && !["steps", "name"].contains(&key.as_str()));
        let settings = keys.filter_map(|key| Some(format!("{key}={}", self.resolved.get(key)?)));
        let variant = format!(" {} ", self.variant);
        settings.filter(|setting| !variant.contains(&format!(" {setting} "))).collect::<Vec<_>>().join(" ")
    }

    /// Returns the key, the old value and the new value of a setting in which `newer` differs. A key that only
    /// one of the jobs has is ignored, as a later release may have more settings.
    pub(super) fn difference<'a>(&'a self, newer: &'a Self, schema: &Schema) -> Option<[&'a str; 3]> {
        let mut binding = self.resolved.iter().filter(|(key, _)| !is_free(key, schema));
        binding.find_map(|(key, old)| {
            newer.resolved.get(key).filter(|new| *new != old).map(|new| [key.as_str(), old, new])
        })
    }

    /// Whether the job is counted in episodes, which can end early, and plays all those of its preset.
    pub(super) fn plays_all_episodes(&self) -> bool {
        self.resolved.get("episodes").is_some_and(|episodes| episodes.parse::<u64>().is_ok())
            && !self.changed.iter().any(|key| key == "steps")
    }

    /// Returns the index of the GPU, if the job asks for one.
    pub(super) fn gpu(&self) -> Option<&str> {
        self.resolved.get("device")?.strip_prefix("cuda:")
    }

    pub(super) fn ignores(&self, key: &str) -> bool {
        self.idle.iter().any(|idle| idle.key == key)
    }

    /// Returns all the settings that the run is given, beyond its preset and its config file.
    pub(super) fn all_settings(&self) -> Vec<String> {
        let own = [format!("env={}", self.env), format!("algo={}", self.algo), format!("seed={}", self.seed)];
        own.into_iter().chain(self.settings.iter().cloned()).collect()
    }

    pub(super) fn read(folder: &Path) -> Result<Option<Self>> {
        read(&folder.join(JOB))
    }

    /// Stores the job with a copy of its config file, as the original may be edited before the job starts.
    pub(super) fn write(&self, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
        let copy = |path: &PathBuf| -> Result<PathBuf> {
            let name = Path::new("given").with_extension(path.extension().unwrap_or_default());
            let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
            write_atomically(&folder.join(&name), &bytes).map(|()| name)
        };
        let config = self.config.as_ref().map(copy).transpose()?;
        write(&folder.join(JOB), &Self { config, ..self.clone() })
    }
}

impl State {
    pub(super) fn finished(outcome: &Outcome) -> Result<Self> {
        let file = PolicyFile::read(&outcome.policy)?;
        Ok(Self::Finished(Scores {
            steps: outcome.steps,
            train_seconds: outcome.train_seconds,
            mean_return: outcome.mean_return,
            float_mean_return: outcome.float_mean_return,
            gate: serde_json::from_value(serde_json::to_value(outcome.gate)?)?,
            flash_bytes: file.bytes().len(),
            ram_bytes: file.ram_bytes(),
            policy_hash: xxh64(&fs::read(&outcome.policy)?, 0),
        }))
    }

    pub(super) fn is_finished(&self) -> bool {
        matches!(self, Self::Finished(_))
    }

    /// Reads a job's state. A job whose policy file has gone or changed counts as unfinished.
    pub(super) fn read(folder: &Path) -> Result<Self> {
        let hash = || fs::read(PolicyFile::named_by(folder)).ok().map(|bytes| xxh64(&bytes, 0));
        Ok(match read(&folder.join(RESULT))? {
            Some(Self::Finished(scores)) if hash() != Some(scores.policy_hash) => Self::Unfinished,
            state => state.unwrap_or(Self::Unfinished),
        })
    }

    pub(super) fn write(&self, folder: &Path) -> Result<()> {
        write(&folder.join(RESULT), self)
    }
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let read = || {
        let stored: serde_json::Value = match fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => serde_json::from_slice(&bytes?)?,
        };
        let version = &stored["version"];
        ensure!(*version == VERSION, "it has version {version}, and this trainer reads version {VERSION}");
        Ok(Some(serde_json::from_value(stored)?))
    };
    read()
        .with_context(|| format!("cannot read {} (move its folder away to run the job anew)", path.display()))
}

fn write(path: &Path, contents: &impl Serialize) -> Result<()> {
    let mut stored = serde_json::to_value(contents)?;
    stored["version"] = VERSION.into();
    write_atomically(path, format!("{stored:#}\n").as_bytes())
}
