//! A run's folder, which one process at a time may write to.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use policy_toolchain::PolicyFile;
use policy_toolchain::internal::{MODEL, write_atomically};

use super::{Run, teacher};
use crate::checkpoint::Checkpoint;
use crate::config::Config;
use crate::files::write_with_folders;

const CONFIG: &str = "config.toml";
pub(super) const LOG: &str = "log.csv";
pub(super) const EVALUATIONS: &str = "evaluations.csv";
const INFO: &str = "info.csv";
/// TensorBoard looks for `tfevents` in a name.
const EVENTS: &str = "events.out.tfevents";
const CURVE: &str = "curve.svg";
pub(super) const CHECKPOINTS: &str = "checkpoints";
pub(super) const BEST: &str = "best.safetensors";
const ONNX: &str = "model.onnx";
const GATE_JSON: &str = "quantization.json";
/// The checkpoint before the latest is kept too, in case a disk damages the latest.
const CHECKPOINTS_KEPT: usize = 2;

pub(crate) struct Folder {
    path: PathBuf,
    _lock: File,
}

/// Where one policy's files go.
pub(crate) struct PolicyFiles {
    /// What messages call the policy, such as "the policy".
    pub title: String,
    pub policy: PathBuf,
    pub onnx: PathBuf,
    pub gate_json: PathBuf,
    /// The start of the name under which an earlier policy is set aside.
    aside: String,
}

impl PolicyFiles {
    /// Returns the files of a run's only policy.
    pub(super) fn only(folder: &Path) -> Self {
        let [policy, onnx, gate_json] = [MODEL, ONNX, GATE_JSON].map(|name| folder.join(name));
        Self { title: "the policy".into(), policy, onnx, gate_json, aside: "earlier".into() }
    }

    /// Returns the files of the policy that has this role among several, which are named `NAME-ROLE`.
    pub(crate) fn of_role(folder: &Path, name: &str, role: &str) -> Self {
        let [policy, onnx, gate_json] = [".policy", ".onnx", &format!("-{GATE_JSON}")]
            .map(|ending| folder.join(format!("{name}-{role}{ending}")));
        Self { title: format!("the {role}"), policy, onnx, gate_json, aside: format!("earlier-{role}") }
    }

    /// Keeps the policy that is there under a new name, unless it is the same as its `successor`.
    ///
    /// Without a successor it is moved, as it would pass for the result of the files beside it.
    pub(super) fn set_policy_aside(&self, successor: Option<&PolicyFile>) -> Result<Option<PathBuf>> {
        let earlier = match fs::read(&self.policy) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            earlier => earlier.with_context(|| format!("cannot read {}", self.policy.display()))?,
        };
        if successor.is_some_and(|successor| successor.bytes() == earlier) {
            return Ok(None);
        }
        let mut names =
            (1..).map(|number| self.policy.with_file_name(format!("{}-{number}.policy", self.aside)));
        let is_free_or_same = |path: &PathBuf| {
            path.symlink_metadata().is_err()
                || (!path.is_symlink() && fs::read(path).is_ok_and(|kept| kept == earlier))
        };
        let path = names.find(is_free_or_same).expect("the names do not end");
        write_atomically(&path, &earlier)?;
        if successor.is_none() {
            fs::remove_file(&self.policy)?;
        }
        Ok(Some(path))
    }
}

impl Folder {
    /// Makes the folder `out`, or else one with a new name in `parent`. Fails if the run would replace a file.
    pub(crate) fn create(out: Option<&Path>, parent: &Path, run: Run) -> Result<Self> {
        let path = match out {
            Some(path) => fs::create_dir_all(path).map(|()| path.to_owned()),
            None => create_unique(parent, run.config),
        };
        let path = path.with_context(|| {
            format!("cannot make a folder for the run at {}", out.unwrap_or(parent).display())
        })?;
        let folder = Self::lock(&path)?;
        // A run that was killed at its very start leaves a part of its config, and nothing else.
        let is_leftover = |path: &Path| {
            path.ends_with(format!("{CONFIG}.partial"))
                && fs::read(path).is_ok_and(|bytes| bytes.is_empty() || bytes.starts_with(b"version = "))
        };
        let found = folder.own_paths(run).find(|path| path.symlink_metadata().is_ok() && !is_leftover(path));
        if let Some(found) = found {
            let name = found.file_name().unwrap_or_default().display();
            let named = run.experiment.named_folder(run.config).filter(|named| named.path == path);
            let flag = named.map_or("--out", |named| named.flag);
            ensure!(
                path.join(CONFIG).exists() && !is_export(&path),
                "{} already holds {name}, which a run would replace: choose another {flag}",
                path.display()
            );
            bail!(
                "{0} already holds another run ({name}): choose another {flag}, or continue it with --resume {0}",
                path.display()
            );
        }
        Ok(folder)
    }

    /// Returns every file and folder that the run may write, with the names that they have while they are written.
    pub(super) fn own_paths(&self, run: Run) -> impl Iterator<Item = PathBuf> + use<> {
        let policies = run.experiment.policy_files(&self.path);
        let exports = policies.into_iter().flat_map(|files| [files.policy, files.onnx, files.gate_json]);
        let fixed = [CONFIG, LOG, EVALUATIONS, INFO, EVENTS, CURVE, CHECKPOINTS, MODEL]
            .map(|name| self.path.join(name));
        let teacher = run.env.teacher.as_ref().map(|_| self.path.join(teacher::COPY));
        let all = fixed
            .into_iter()
            .chain(exports)
            .chain(teacher)
            .chain(run.experiment.own_paths(run.config, &self.path));
        all.flat_map(|path| [path.clone(), path.with_added_extension("partial")])
    }

    pub(crate) fn open(path: &Path) -> Result<Self> {
        ensure!(holds_run(path), "{} holds no run to resume: it has no {CONFIG}", path.display());
        Self::lock(path)
    }

    /// The system drops the lock with the process, however that ends.
    fn lock(path: &Path) -> Result<Self> {
        let lock = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("{} holds another run that is still going", path.display())
            }
            // Some network file systems have no locks, and are still worth training on.
            Ok(()) | Err(TryLockError::Error(_)) => Ok(Self { path: path.to_owned(), _lock: lock }),
        }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn config(&self) -> PathBuf {
        self.path.join(CONFIG)
    }

    pub(super) fn log(&self) -> PathBuf {
        self.path.join(LOG)
    }

    pub(super) fn info(&self) -> PathBuf {
        self.path.join(INFO)
    }

    pub(super) fn evaluations(&self) -> PathBuf {
        self.path.join(EVALUATIONS)
    }

    pub(super) fn events(&self) -> PathBuf {
        self.path.join(EVENTS)
    }

    pub(super) fn best(&self) -> PathBuf {
        self.path.join(CHECKPOINTS).join(BEST)
    }

    pub(super) fn curve(&self) -> PathBuf {
        self.path.join(CURVE)
    }

    pub(crate) fn write_config(&self, config: &Config) -> Result<()> {
        write_atomically(&self.config(), config.to_toml()?.as_bytes())
    }

    /// Stores the config and the files that the run was given, so that it can go on whatever becomes of the originals.
    pub(super) fn write_inputs(&self, run: Run) -> Result<()> {
        self.write_config(run.config)?;
        if let Some(teacher) = &run.env.teacher {
            write_atomically(&self.path.join(teacher::COPY), teacher.file.bytes())?;
        }
        run.experiment.keep_inputs(&self.path)
    }

    /// Returns the checkpoints, from the oldest to the latest.
    pub(super) fn checkpoints(&self) -> Result<Vec<PathBuf>> {
        checkpoints_in(&self.path)
    }

    /// Changes the latest checkpoint and the best one.
    pub(super) fn amend_checkpoints(&self, amend: impl Fn(&mut Checkpoint) -> Result<()>) -> Result<()> {
        for path in self.checkpoints()?.pop().into_iter().chain([self.best()]).filter(|path| path.exists()) {
            let mut checkpoint = Checkpoint::read(&path)?;
            amend(&mut checkpoint)?;
            write_atomically(&path, &checkpoint.into_bytes()?)?;
        }
        Ok(())
    }

    pub(super) fn write_best(&self, bytes: &[u8]) -> Result<()> {
        write_with_folders(&self.best(), bytes)
    }

    pub(super) fn write_checkpoint(&self, steps: u64, bytes: &[u8]) -> Result<()> {
        write_with_folders(
            &self.path.join(CHECKPOINTS).join(format!("step-{steps:010}.safetensors")),
            bytes,
        )?;
        Ok(self.checkpoints()?.iter().rev().skip(CHECKPOINTS_KEPT).try_for_each(fs::remove_file)?)
    }
}

pub(crate) fn holds_run(path: &Path) -> bool {
    path.join(CONFIG).exists()
}

/// Returns whether a folder has a policy but no checkpoint to resume from, as one that `trainer export` wrote does.
fn is_export(path: &Path) -> bool {
    path.join(MODEL).exists() && !path.join(CHECKPOINTS).exists()
}

pub(super) fn checkpoints_in(run: &Path) -> Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(run.join(CHECKPOINTS)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let steps = |path: &PathBuf| -> Option<u64> {
        path.file_name()?.to_str()?.strip_prefix("step-")?.strip_suffix(".safetensors")?.parse().ok()
    };
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| steps(path).is_some());
    paths.sort_by_key(steps);
    Ok(paths)
}

fn create_unique(parent: &Path, config: &Config) -> std::io::Result<PathBuf> {
    let env = config
        .run()
        .env
        .as_deref()
        .unwrap_or_default()
        .replace(|letter: char| !letter.is_alphanumeric(), "-");
    let name = config.run().name.as_ref().unwrap_or(&env);
    let stem =
        format!("{name}-seed{}-{}", config.run().seed, jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"));
    fs::create_dir_all(parent)?;
    let mut path = parent.join(&stem);
    for attempt in 2.. {
        match fs::create_dir(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                path.set_file_name(format!("{stem}-{attempt}"))
            }
            result => return result.map(|()| path),
        }
    }
    unreachable!("the attempts do not end")
}
