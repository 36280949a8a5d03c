//! Zip archives, within limits.

use std::io::{Read, Seek};

use anyhow::{Context, Result, ensure};
use zip::ZipArchive;

use super::MAX_FILE_BYTES;

/// The whole archive, which also holds the optimiser's state, may unpack to this many bytes.
const MAX_UNPACKED_BYTES: u64 = 4 * MAX_FILE_BYTES;
const DAMAGED: &str = "its archive is damaged or cut short";
const MAX_MEMBERS: usize = 10_000;

pub(crate) struct Archive<R> {
    zip: ZipArchive<R>,
    /// How many more bytes may be read.
    allowance: u64,
}

impl<R: Read + Seek> Archive<R> {
    pub(crate) fn open(reader: R) -> Result<Self> {
        let mut zip = ZipArchive::new(reader).context(DAMAGED)?;
        // A truncated archive may still hold a nested one, such as `policy.pth`, which the zip reader would open in its
        // place.
        ensure!(zip.offset() == 0, DAMAGED);
        ensure!(zip.len() <= MAX_MEMBERS, "its archive is over the limit of {MAX_MEMBERS} files");
        let mut unpacked = 0u64;
        for index in 0..zip.len() {
            unpacked = unpacked.saturating_add(zip.by_index_raw(index)?.size());
        }
        ensure!(
            unpacked <= MAX_UNPACKED_BYTES,
            "it unpacks to {unpacked} bytes, which is over the limit of {} MiB",
            MAX_UNPACKED_BYTES >> 20
        );
        Ok(Self { zip, allowance: MAX_FILE_BYTES })
    }

    fn find(&self, name: &str) -> Option<usize> {
        let is_wanted = |index: &usize| {
            let path = self.zip.name_for_index(*index).and_then(Result::ok);
            path.is_some_and(|path| {
                path.strip_suffix(name).is_some_and(|folder| folder.is_empty() || folder.ends_with('/'))
            })
        };
        (0..self.zip.len()).find(is_wanted)
    }

    /// Returns whether any of its folders holds a file with this name.
    pub(crate) fn has(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    /// Unpacks the file with this name, in whatever folder it is.
    pub(crate) fn read(&mut self, name: &str) -> Result<Vec<u8>> {
        let index = self.find(name).with_context(|| format!("it holds no `{name}`"))?;
        let member = self.zip.by_index(index)?;
        let size = member.size();
        let mut bytes = Vec::new();
        self.allowance = self.allowance.checked_sub(size).with_context(|| {
            format!(
                "with `{name}` it unpacks past the limit of {} MiB for what is read",
                MAX_FILE_BYTES >> 20
            )
        })?;
        bytes.reserve_exact(size as usize + 1);
        member.take(size + 1).read_to_end(&mut bytes).with_context(|| format!("its `{name}` is damaged"))?;
        ensure!(bytes.len() as u64 == size, "its `{name}` does not have the size that it declares");
        Ok(bytes)
    }
}
