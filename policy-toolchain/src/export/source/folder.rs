//! Writes a library's files as a folder or as a zip, without destroying anything of the user's.

use std::fs;
use std::io::{Cursor, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;
use xxhash_rust::xxh64::xxh64;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::file::{read_text, write_atomically};
use crate::output::{LIBRARY_RECORD, Output, OutputKind};

const RECORD_HEADING: &str =
    "# `policy export --source` replaces these files only while they have these hashes.\n";

/// Returns a file's line in the record. Git and editors may change line endings, which `read_text` undoes.
fn entry(path: &str, text: &str) -> String {
    format!("{:016x} {path}\n", xxh64(text.trim_end().as_bytes(), 0))
}

fn record(files: &[(String, String)]) -> String {
    files.iter().fold(RECORD_HEADING.into(), |record, (path, text)| record + &entry(path, text))
}

pub(super) fn write(folder: &Path, files: &[(String, String)]) -> Result<()> {
    let record = record(files);
    if folder.exists() {
        check_is_replaceable(folder, files, &record)
            .with_context(|| format!("cannot write {}", folder.display()))?;
    }
    // The record comes last, so that an export that was cut short can be repeated.
    let texts = files.iter().map(|(path, text)| (path.as_str(), text)).chain([(LIBRARY_RECORD, &record)]);
    for (path, text) in texts {
        let path = folder.join(path);
        fs::create_dir_all(path.with_file_name(""))
            .with_context(|| format!("cannot write {}", folder.display()))?;
        write_atomically(&path, text.as_bytes())?;
    }
    Ok(())
}

/// Fails unless all that the folder holds was exported under the same name, and has not been edited since.
fn check_is_replaceable(folder: &Path, files: &[(String, String)], record: &str) -> Result<()> {
    const ADVICE: &str = "choose another folder, or remove that first";
    ensure!(folder.is_dir(), "it is a file: name a folder, or a .zip");
    for found in WalkDir::new(folder).min_depth(1).sort_by_file_name() {
        let found = found?;
        let path = found.path().strip_prefix(folder)?;
        let mut ours = files.iter().map(|(own, _)| Path::new(own)).chain([Path::new(LIBRARY_RECORD)]);
        let belongs = match found.file_type() {
            kind if kind.is_dir() => ours.any(|own| own != path && own.starts_with(path)),
            kind => kind.is_file() && ours.any(|own| own == path),
        };
        ensure!(belongs, "it holds {}, which is no part of this library: {ADVICE}", path.display());
    }
    let existing =
        |path: &str| Some(folder.join(path)).filter(|path| path.exists()).map(|path| read_text(&path));
    let earlier = existing(LIBRARY_RECORD).transpose()?.unwrap_or_else(|| RECORD_HEADING.into());
    ensure!(earlier.starts_with(RECORD_HEADING), "its {LIBRARY_RECORD} is not from an export: {ADVICE}");
    for (path, _) in files {
        if let Some(text) = existing(path).transpose()? {
            let entry = entry(path, &text);
            let is_exported = earlier.contains(&entry) || record.contains(&entry);
            ensure!(is_exported, "its {path} has been edited, or is not from an export: {ADVICE}");
        }
    }
    Ok(())
}

/// The Arduino IDE installs a zip that holds one folder.
pub(super) fn write_zip(path: &Path, name: &str, files: &[(String, String)]) -> Result<()> {
    let output = Output::new(path, OutputKind::Library, [])?;
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (path, text) in [&(LIBRARY_RECORD.into(), record(files))].into_iter().chain(files) {
        zip.start_file(format!("{name}/{path}"), SimpleFileOptions::DEFAULT)?;
        zip.write_all(text.as_bytes())?;
    }
    output.write(zip.finish()?.get_ref())
}
