//! What this user's commands remember between them. It is in the home folder, where no download reaches.
//!
//! Each entry of a record is a file of its own, so that commands which run at once need no lock.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use xxhash_rust::xxh64::xxh64;

fn path_of(record: &str, key: &[u8]) -> Result<PathBuf> {
    let state = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let state = state.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
    let folder =
        state.context("there is no home folder: set XDG_STATE_HOME")?.join("policy-toolkit").join(record);
    Ok(folder.join(format!("{:016x}", xxh64(key, 0))))
}

pub(super) fn read(record: &str, key: &[u8]) -> Option<String> {
    Some(fs::read_to_string(path_of(record, key).ok()?).ok()?.trim_end().into())
}

pub(super) fn write(record: &str, key: &[u8], line: &str) -> Result<()> {
    if read(record, key).is_some_and(|known| known == line) {
        return Ok(());
    }
    let path = path_of(record, key)?;
    let folder = path.parent().expect("a record is a folder");
    let write = || -> Result<()> {
        fs::create_dir_all(folder)?;
        // Only its owner can read a temporary file, which suits arguments that may hold secrets.
        let file = tempfile::NamedTempFile::new_in(folder)?;
        fs::write(&file, format!("{line}\n"))?;
        file.persist(&path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write in {} (XDG_STATE_HOME moves it)", folder.display()))
}
