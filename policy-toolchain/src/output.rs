//! Writes to a path that the user chose, without destroying an input or an unrelated file.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

/// Linux follows no more links than this in one path.
const MAX_LINKS: usize = 40;
/// A file's kind shows within this many bytes of its start.
const HEAD_BYTES: u64 = 4096;
/// An exported library lists its own files in this one, which comes first in a zip.
pub(crate) const LIBRARY_RECORD: &str = ".policy-export";
/// A report on a policy has this in its head, before that policy's checksum.
pub(crate) const REPORT_MARK: &str = "<meta name=\"policy-crc\"";

/// What a command writes.
#[derive(Clone, Copy)]
pub enum OutputKind {
    /// A `.policy` file.
    Policy,
    /// What `policy export --c` writes.
    Header,
    /// The zip that `policy export --source` writes.
    Library,
    /// A recording of episodes, as a GIF.
    Gif,
    /// A figure, as pixels.
    Png,
    /// A figure, as shapes.
    Svg,
    /// The report on a policy.
    Report,
    /// The messages that an agent has sent.
    Corpus,
    /// The JSON file that describes a corpus.
    CorpusMetadata,
}

impl OutputKind {
    fn name(self) -> &'static str {
        match self {
            Self::Policy => "a policy file",
            Self::Header => "an exported header",
            Self::Library => "an exported library",
            Self::Gif => "a GIF",
            Self::Png => "a PNG",
            Self::Svg => "an SVG",
            Self::Report => "a report on a policy",
            Self::Corpus => "a corpus",
            Self::CorpusMetadata => "a corpus's metadata",
        }
    }

    fn starts_with(self, head: &[u8]) -> bool {
        let text = String::from_utf8_lossy(head);
        let first_line = text.lines().next().unwrap_or_default();
        match self {
            Self::Policy => head.starts_with(b"PLCY"),
            Self::Header => {
                first_line.starts_with("/* A policy") && first_line.contains("written by `policy export")
            }
            Self::Library => head.starts_with(b"PK") && text.contains(&format!("/{LIBRARY_RECORD}")),
            Self::Gif => head.starts_with(b"GIF8"),
            Self::Png => head.starts_with(b"\x89PNG"),
            Self::Svg => text.starts_with("<svg"),
            Self::Report => text.contains(REPORT_MARK),
            Self::Corpus => {
                text.starts_with('[') && first_line.chars().all(|letter| "[0123456789,]".contains(letter))
            }
            Self::CorpusMetadata => text.starts_with('{') && text.contains("\"unigram_entropy\""),
        }
    }
}

/// A path that is safe to write. It replaces only an empty file, or one of its own kind that is not an input.
///
/// Links are followed, and devices and pipes are written to.
pub struct Output {
    path: PathBuf,
    kind: OutputKind,
}

impl Output {
    /// Fails now on whatever would stop [`Self::write`], so that no work is done in vain.
    pub fn new<'a>(
        path: &Path,
        kind: OutputKind,
        inputs: impl IntoIterator<Item = &'a Path>,
    ) -> Result<Self> {
        check_is_no_input(path, inputs)?;
        let output = Self { path: path.into(), kind };
        let try_folder = || output.file_to_replace()?.as_deref().map(temporary_beside).transpose();
        try_folder().with_context(|| output.failure())?;
        Ok(output)
    }

    /// Returns the path as it was given.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns whether this is where the command's result is printed.
    pub fn is_standard_output(&self) -> bool {
        let standard = io::stdout().as_fd().try_clone_to_owned().and_then(|own| File::from(own).metadata());
        standard.is_ok_and(|standard| is_at(&standard, &self.path))
    }

    /// Leaves a file with either its old contents or all of the new, whatever stops the write.
    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        let write = || -> Result<()> {
            // The path is checked again, as something may have been put there during the work.
            let Some(target) = self.file_to_replace()? else {
                return Ok(File::create(&self.path)?.write_all(bytes)?);
            };
            let mut file = temporary_beside(&target)?;
            if let Ok(earlier) = target.metadata() {
                file.as_file().set_permissions(earlier.permissions())?;
            }
            file.write_all(bytes)?;
            file.as_file().sync_all()?;
            file.persist(target).map_err(|failure| failure.error)?;
            Ok(())
        };
        write().with_context(|| self.failure())
    }

    fn failure(&self) -> String {
        format!("cannot write {}", self.path.display())
    }

    /// Returns the file that the path leads to, or `None` if it must be written in place, as a device is.
    fn file_to_replace(&self) -> Result<Option<PathBuf>> {
        let target = follow_links(&self.path);
        let existing = match self.path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let names_folder = target.as_os_str().as_encoded_bytes().ends_with(b"/");
                ensure!(!names_folder && target.file_name().is_some(), "it is a folder: name a file");
                return Ok(Some(target));
            }
            existing => existing?,
        };
        ensure!(!existing.is_dir(), "it is a folder: name a file");
        if !existing.is_file() {
            return Ok(None);
        }
        let mut head = Vec::new();
        File::open(&self.path)?.take(HEAD_BYTES).read_to_end(&mut head)?;
        ensure!(
            head.is_empty() || self.kind.starts_with(&head),
            "it exists, and is not {}: choose another path, or remove it first",
            self.kind.name()
        );
        // A file that is open but deleted has no name to replace.
        Ok(is_at(&existing, &target).then_some(target))
    }
}

/// Fails if `output` is one of the command's inputs, under any name.
pub fn check_is_no_input<'a>(output: &Path, inputs: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    let existing = output.metadata().ok().filter(Metadata::is_file);
    let is_input = existing.is_some_and(|existing| inputs.into_iter().any(|input| is_at(&existing, input)));
    ensure!(!is_input, "{} is an input: choose another path for the output", output.display());
    Ok(())
}

/// Returns where a link leads, even if no file is there yet. Any other path leads to itself.
pub fn follow_links(path: &Path) -> PathBuf {
    let next = |link: &PathBuf| Some(link.with_file_name(fs::read_link(link).ok()?));
    let paths = std::iter::successors(Some(path.to_owned()), next);
    paths.take(MAX_LINKS + 1).last().expect("there is the first")
}

fn is_at(file: &Metadata, path: &Path) -> bool {
    path.metadata().is_ok_and(|other| (other.dev(), other.ino()) == (file.dev(), file.ino()))
}

/// Makes a file in the target's folder, under a name that no other has, so that it replaces nothing.
fn temporary_beside(target: &Path) -> Result<NamedTempFile> {
    let folder = target.with_file_name(".");
    ensure!(folder.is_dir(), "its folder does not exist");
    let mut builder = tempfile::Builder::new();
    Ok(builder.suffix(".partial").permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?)
}
