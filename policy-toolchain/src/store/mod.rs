//! A folder of agents. Each is a folder of its own, which comes and goes in one rename.

mod rllib;
mod source;

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::file::{MODEL, PARTNER, PolicyFile, check_is_plain};
use source::Parts;

const CONFIG: &str = "config.toml";
/// An agent is put together in this folder, and an old one is deleted from it. No agent's name starts with a dot.
const STAGING: &str = ".workbench";
/// File managers leave these in any folder that they show.
const IGNORED_FILES: [&str; 3] = [".DS_Store", ".directory", "Thumbs.db"];

/// A folder of agents, which need not exist yet.
#[derive(Clone)]
pub struct Store {
    path: PathBuf,
}

/// An agent as it was found in the store.
pub struct Entry {
    /// An agent is named after its folder.
    pub name: String,
    /// An error says how the agent is damaged.
    pub policy: Result<PolicyFile>,
    /// This is set if the agent's folder holds the partner that it learned with.
    pub has_partner: bool,
}

impl Entry {
    pub(crate) fn read(name: String, path: &Path) -> Self {
        let read = |path: &Path| {
            let file = PolicyFile::read(path)?;
            file.setup().map(|_| file)
        };
        let partner = Some(path.join(PARTNER)).filter(|partner| partner.is_dir());
        let policy = partner.as_deref().map(read).transpose().and_then(|_| read(path));
        Self { name, policy, has_partner: partner.is_some() }
    }
}

impl Store {
    /// Names the store. Nothing is read or made until it is used.
    pub fn new(path: PathBuf) -> Self {
        Self { path }
    }

    /// Returns the agents in the order of their names. A store that has yet to be made is empty.
    pub fn list(&self) -> Result<Vec<Entry>> {
        let names = names_in(&self.path).with_context(|| format!("cannot list {}", self.path.display()))?;
        let folders = names
            .into_iter()
            .map(|name| (self.path.join(&name), name))
            .filter(|(path, name)| path.is_dir() && !name.starts_with('.'));
        Ok(folders.map(|(path, name)| Entry::read(name, &path)).collect())
    }

    /// Fails if [`Self::add`] would refuse this name, so that a caller can find out before slow work.
    pub fn check_can_add(&self, name: &str, overwrite: bool) -> Result<()> {
        self.would_replace(name, overwrite).map(drop)
    }

    fn would_replace(&self, name: &str, overwrite: bool) -> Result<bool> {
        let folder = self.folder(name)?;
        if folder.symlink_metadata().is_err() {
            return Ok(false);
        }
        ensure!(overwrite, "there is already an agent named `{name}`: pass --overwrite to replace it");
        check_is_agent(&folder).map(|()| true)
    }

    /// Copies a `.policy` file, or a folder that holds one, into the store, and returns the agent's folder.
    ///
    /// The store does not change until all of the agent is on the disk.
    pub fn add(&self, source: &Path, name: &str, partner: Option<&Path>, overwrite: bool) -> Result<PathBuf> {
        self.check_can_add(name, overwrite)?;
        let folder = self.folder(name)?;
        let parts = Parts::read(source, partner)?;
        let install = || -> Result<()> {
            fs::create_dir_all(&self.path)?;
            self.with_staging(|staging| {
                parts.write(staging)?;
                match self.would_replace(name, overwrite)? {
                    true => renameat_with(CWD, staging, CWD, &folder, RenameFlags::EXCHANGE).context(
                        "this file system cannot swap two folders in one step: remove the agent first",
                    ),
                    false => Ok(fs::rename(staging, &folder)?),
                }
            })
        };
        install().with_context(|| format!("cannot add {}", folder.display()))?;
        Ok(folder)
    }

    /// Deletes an agent, even a damaged one.
    pub fn remove(&self, name: &str) -> Result<()> {
        let folder = self.folder(name)?;
        ensure!(folder.symlink_metadata().is_ok(), "{} has no agent named `{name}`", self.path.display());
        check_is_agent(&folder)?;
        self.with_staging(|staging| Ok(fs::rename(&folder, staging)?))
            .with_context(|| format!("cannot remove {}", folder.display()))
    }

    fn folder(&self, name: &str) -> Result<PathBuf> {
        check_is_plain(name).map(|()| self.path.join(name))
    }

    /// Runs `change` under the store's lock, with a path where nothing is. Whatever it leaves there is deleted, as is all
    /// that a killed process left.
    fn with_staging(&self, change: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let store = File::open(&self.path)?;
        let staging = self.path.join(STAGING);
        store.lock()?;
        let clear = || if staging.symlink_metadata().is_ok() { fs::remove_dir_all(&staging) } else { Ok(()) };
        clear()?;
        let changed = change(&staging).and_then(|()| Ok(store.sync_all()?));
        // The next change clears it if this cannot.
        clear().ok();
        changed
    }
}

fn names_in(folder: &Path) -> std::io::Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names = names.collect::<std::io::Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}

/// Fails if a folder holds anything but an agent, so that a mistyped --store cannot cost anyone other files.
fn check_is_agent(folder: &Path) -> Result<()> {
    // Removing a symbolic link leaves the files that it points to alone.
    if folder.is_symlink() {
        return Ok(());
    }
    let names = names_in(folder).with_context(|| format!("{} is not an agent", folder.display()))?;
    let has_model = names.iter().any(|name| name == MODEL);
    for name in names.iter().filter(|name| !IGNORED_FILES.contains(&name.as_str())) {
        match name.as_str() {
            MODEL | CONFIG if has_model && !folder.join(name).is_dir() => {}
            PARTNER if has_model => check_is_agent(&folder.join(name))?,
            _ => bail!(
                "{} holds {name:?}, which is no part of an agent: move that away first",
                folder.display()
            ),
        }
    }
    Ok(())
}
