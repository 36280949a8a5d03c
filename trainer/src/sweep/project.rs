//! A project's folder, which holds a folder for each job, and which one sweep at a time may use.

use std::fs::{self, File, TryLockError};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::{Job, State};
use crate::config::Schema;
use crate::run::holds_run;

const PARENT: &str = "runs";
const LOCK: &str = "lock";

pub(crate) struct Project {
    name: String,
    folder: PathBuf,
    _lock: File,
}

/// Returns a project's folder: `runs/NAME`, or the name itself if that is an absolute path.
pub(super) fn folder_of(name: &str) -> Result<PathBuf> {
    ensure!(!name.contains(char::is_control), "-p must be one line of text");
    let parts: Vec<_> = Path::new(name).components().collect();
    ensure!(
        matches!(parts.last(), Some(Component::Normal(_))) && !parts.contains(&Component::ParentDir),
        "-p cannot be `{name}`: give a name, or a whole path without `..`"
    );
    Ok(Path::new(PARENT).join(name))
}

/// Locks a folder, or returns `None` if another process holds it. The system drops the lock when the process ends.
pub(super) fn try_lock(folder: &Path) -> Result<Option<File>> {
    let path = folder.join(LOCK);
    // NFS locks only a file that is open for writing.
    let file = File::options().create(true).append(true).open(&path);
    let file = file.with_context(|| format!("cannot open {}", path.display()))?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Ok(None),
        // Some network file systems have no locks, and are still worth training on.
        Ok(()) | Err(TryLockError::Error(_)) => Ok(Some(file)),
    }
}

/// Returns the jobs of every sweep that has used a project's folder, in order. A renamed job's folder is left out.
pub(super) fn jobs_in(folder: &Path) -> Result<Vec<Job>> {
    let mut jobs = Vec::new();
    for entry in folder.is_dir().then(|| fs::read_dir(folder)).transpose()?.into_iter().flatten() {
        let path = entry?.path();
        if path.is_dir() {
            jobs.extend(Job::read(&path)?.filter(|job| folder.join(job.name()) == path));
        }
    }
    jobs.sort_by_cached_key(|job| (job.env.clone(), job.method(), job.seed));
    Ok(jobs)
}

impl Project {
    pub(super) fn open(name: &str, folder: PathBuf) -> Result<Self> {
        ensure!(!holds_run(&folder), "{} holds a single run: choose another -p", folder.display());
        fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
        let busy = || format!("{} holds another sweep that is still going", folder.display());
        let lock = try_lock(&folder)?.with_context(busy)?;
        Ok(Self { name: name.to_owned(), folder, _lock: lock })
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) fn folder_for(&self, job: &Job) -> PathBuf {
        self.folder.join(job.name())
    }

    pub(super) fn jobs(&self) -> Result<Vec<Job>> {
        jobs_in(&self.folder)
    }

    /// Stores and returns the jobs that are not finished. It changes nothing if any would be averaged
    /// with, or taken for, a run with other settings.
    pub(super) fn admit<'a>(&self, jobs: &'a [Job], schema: &Schema) -> Result<Vec<&'a Job>> {
        for earlier in self.jobs()?.iter().filter(|job| holds_run(&self.folder_for(job))) {
            let is_alike = |job: &&Job| {
                (&job.env, &job.algo, &job.variant) == (&earlier.env, &earlier.algo, &earlier.variant)
            };
            if let Some([key, old, new]) =
                jobs.iter().find(is_alike).and_then(|job| earlier.difference(job, schema))
            {
                bail!(
                    "{} was begun with `{key}` = {old}, and this sweep has {new}: repeat its settings, or choose another -p",
                    self.folder_for(earlier).display()
                );
            }
        }
        let mut waiting = Vec::new();
        for job in jobs {
            let folder = self.folder_for(job);
            ensure!(
                !holds_run(&folder) || Job::read(&folder)?.is_some(),
                "{} holds a run that no sweep began: move it away, or choose another -p",
                folder.display()
            );
            match State::read(&folder)? {
                State::Finished(_) => continue,
                State::Failed { .. } => State::Unfinished.write(&folder)?,
                State::Unfinished => {}
            }
            job.write(&folder)?;
            waiting.push(job);
        }
        Ok(waiting)
    }
}
