//! A run's folder, which one process at a time may write to.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use policy_toolchain::PolicyFile;
use policy_toolchain::internal::{MODEL, Output, OutputKind, PARTNER, write_atomically};
use policy_toolchain::tasks::overcooked::Partner;
use simulator::tasks::babyai::Role;

use super::training_env::TrainingEnv;
use super::{teacher, trials};
use crate::babyai;
use crate::checkpoint::Checkpoint;
use crate::config::Config;

const CONFIG: &str = "config.toml";
pub(super) const LOG: &str = "log.csv";
const EVALUATIONS: &str = "evaluations.csv";
/// TensorBoard looks for `tfevents` in a name.
const EVENTS: &str = "events.out.tfevents";
const CURVE: &str = "curve.svg";
pub(super) const CHECKPOINTS: &str = "checkpoints";
pub(super) const BEST: &str = "best.safetensors";
const ONNX: &str = "model.onnx";
const REPORT: &str = "quantization.json";
/// The one before the latest is kept in case a disk damages that.
const CHECKPOINTS_KEPT: usize = 2;

pub(super) struct Folder {
    path: PathBuf,
    _lock: File,
}

/// Where one policy's files go.
pub(super) struct Exports {
    pub policy: PathBuf,
    pub onnx: PathBuf,
    pub report: PathBuf,
    /// What the name of a policy that is set aside starts with.
    aside: String,
}

impl Exports {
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
    /// Without `out`, it is a new one in `parent`.
    pub(super) fn create(out: Option<&Path>, parent: &Path, config: &Config) -> Result<Self> {
        let path = match out {
            Some(path) => fs::create_dir_all(path).map(|()| path.to_owned()),
            None => create_unique(parent, config),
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
        let found =
            folder.own_paths(config).find(|path| path.symlink_metadata().is_ok() && !is_leftover(path));
        if let Some(found) = found {
            let name = found.file_name().unwrap_or_default().display();
            let flag =
                if trials::named_folder(config).as_ref() == Some(&path) { "--exp_name" } else { "--out" };
            ensure!(
                path.join(CONFIG).exists(),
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

    /// Every file and folder that the run may write, with the names that they have while they are written.
    pub(super) fn own_paths(&self, config: &Config) -> impl Iterator<Item = PathBuf> {
        let exports =
            self.exports(config).into_iter().flat_map(|files| [files.policy, files.onnx, files.report]);
        let usual = [CONFIG, LOG, EVALUATIONS, EVENTS, CURVE, CHECKPOINTS, MODEL, PARTNER]
            .map(|name| self.path.join(name));
        let copy = config.distill.teacher.as_ref().map(|_| self.path.join(teacher::COPY));
        let all = usual.into_iter().chain(exports).chain(copy).chain(trials::paths_in(&self.path, config));
        all.flat_map(|path| [path.clone(), path.with_added_extension("partial")])
    }

    pub(super) fn open(path: &Path) -> Result<Self> {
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

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn config(&self) -> PathBuf {
        self.path.join(CONFIG)
    }

    pub(super) fn log(&self) -> PathBuf {
        self.path.join(LOG)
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

    /// Those of the run's policy, or of its receiver and then its sender.
    pub(super) fn exports(&self, config: &Config) -> Vec<Exports> {
        let exports = |names: [&str; 3], aside: String| {
            let [policy, onnx, report] = names.map(|name| self.path.join(name));
            Exports { policy, onnx, report, aside }
        };
        let Some(dialogue) = config.dialogue() else {
            return vec![exports([MODEL, ONNX, REPORT], "earlier".into())];
        };
        let of_role = |role| {
            let stem = format!("{}-{role}", babyai::name(config, dialogue));
            let [policy, onnx, report] =
                [".policy", ".onnx", &format!("-{REPORT}")].map(|ending| format!("{stem}{ending}"));
            exports([&policy, &onnx, &report], format!("earlier-{role}"))
        };
        Role::BOTH.map(of_role).into()
    }

    pub(super) fn write_config(&self, config: &Config) -> Result<()> {
        write_atomically(&self.config(), config.to_toml()?.as_bytes())
    }

    /// So that the run goes on with the same partner and teacher, whatever becomes of the originals.
    pub(super) fn keep_company(&self, env: &TrainingEnv) -> Result<()> {
        let partner =
            env.partner.as_ref().and_then(Partner::file).map(|file| (Path::new(PARTNER).join(MODEL), file));
        let teacher = env.teacher.as_deref().map(|file| (teacher::COPY.into(), file));
        partner
            .into_iter()
            .chain(teacher)
            .try_for_each(|(name, file)| write_with_folders(&self.path.join(name), file.bytes()))
    }

    /// From the oldest to the latest.
    pub(super) fn checkpoints(&self) -> Result<Vec<PathBuf>> {
        checkpoints_in(&self.path)
    }

    /// Changes the latest checkpoint and the best one.
    pub(super) fn amend_checkpoints(&self, amend: impl Fn(&mut Checkpoint) -> Result<()>) -> Result<()> {
        for path in self.checkpoints()?.pop().into_iter().chain([self.best()]).filter(|path| path.exists()) {
            let mut checkpoint = Checkpoint::from_bytes(&fs::read(&path)?)?;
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

pub(crate) fn write_with_folders(path: &Path, bytes: &[u8]) -> Result<()> {
    make_parent(path)?;
    write_atomically(path, bytes)
}

/// Guards a path that the user chose, and makes its folder.
pub(crate) fn output_with_folders<'a>(
    path: &Path,
    kind: OutputKind,
    inputs: impl IntoIterator<Item = &'a Path>,
) -> Result<Output> {
    make_parent(path)?;
    Output::new(path, kind, inputs)
}

/// Makes the folder that a file is to go in.
fn make_parent(path: &Path) -> Result<()> {
    ensure!(!path.is_dir(), "{} is a folder: name a file", path.display());
    let parent = path.parent().unwrap_or(path);
    fs::create_dir_all(parent).with_context(|| format!("cannot make {}", parent.display()))
}

fn create_unique(parent: &Path, config: &Config) -> std::io::Result<PathBuf> {
    let env =
        config.env.as_deref().unwrap_or_default().replace(|letter: char| !letter.is_alphanumeric(), "-");
    let name = config.name.as_ref().unwrap_or(&env);
    let stem = format!("{name}-seed{}-{}", config.seed, jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"));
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
