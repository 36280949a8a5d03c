//! Writes files into folders that may not exist yet.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use policy_toolchain::internal::{Output, OutputKind, write_atomically};

/// Writes a file atomically, after making its folder.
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
