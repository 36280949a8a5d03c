//! A file that a run adds to as it goes, and that a resumed run cuts back to its checkpoint.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

pub(super) struct GrowingFile {
    path: PathBuf,
    file: File,
    length: u64,
}

impl GrowingFile {
    /// Drops what lies past `length` bytes, as the updates that it describes are about to be redone.
    pub(super) fn open(path: PathBuf, length: u64) -> Result<Self> {
        let open = || -> Result<_> {
            // A stranger's run could have any of the user's files cut short.
            ensure!(
                !path.is_symlink() || path.metadata().is_ok_and(|target| !target.is_file()),
                "it is a link: put a copy of the file in its place"
            );
            let file = OpenOptions::new().create(true).append(true).open(&path)?;
            let length = length.min(file.metadata()?.len());
            file.set_len(length)?;
            Ok((file, length))
        };
        let (file, length) = open().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { path, file, length })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.length == 0
    }

    pub(super) fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.length += bytes.len() as u64;
        self.file.write_all(bytes).with_context(|| format!("cannot write {}", self.path.display()))
    }

    /// Puts everything on the disk, and returns the file's length.
    pub(super) fn sync(&self) -> Result<u64> {
        self.file.sync_all().with_context(|| format!("cannot write {}", self.path.display()))?;
        Ok(self.length)
    }
}
