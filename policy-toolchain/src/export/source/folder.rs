//! Writes a library's files as a folder or as a zip, without destroying anything of the user's.

use std::fs::{self, File};
use std::io::{Cursor, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use walkdir::WalkDir;
use xxhash_rust::xxh64::xxh64;
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use crate::file::{read_text, write_atomically};
use crate::output::{LIBRARY_RECORD, Output, OutputKind};

const RECORD_HEADING: &str =
    "# `policy export --source` replaces these files only while they have these hashes.\n";
const ADVICE: &str = "choose another path, or remove that first";
/// No exported file is longer than this.
const MAX_TEXT_BYTES: u64 = 2 << 30;

/// Returns a file's line in the record. Git and editors may change line endings, which `read_text` undoes.
fn entry(path: &str, text: &str) -> String {
    format!("{:016x} {path}\n", xxh64(text.trim_end().as_bytes(), 0))
}

fn record(files: &[(String, String)]) -> String {
    files.iter().fold(RECORD_HEADING.into(), |record, (path, text)| record + &entry(path, text))
}

pub(super) fn write(folder: &Path, name: &str, files: &[(String, String)]) -> Result<()> {
    let record = record(files);
    let is_source_file =
        folder.extension().is_some_and(|end| ["c", "cpp", "h"].iter().any(|own| end == *own));
    ensure!(!folder.is_file() && !is_source_file && folder != "-", "it is a file: name a folder, or a .zip");
    // A path such as `absent/../project` leads to a folder only once its parts exist.
    fs::create_dir_all(folder)?;
    check_is_replaceable(folder, name, files, &record)?;
    // The record comes last, so that an export that was cut short can be repeated.
    let texts = files.iter().map(|(path, text)| (path.as_str(), text)).chain([(LIBRARY_RECORD, &record)]);
    for (path, text) in texts {
        let path = folder.join(path);
        fs::create_dir_all(path.with_file_name(""))?;
        write_atomically(&path, text.as_bytes())?;
    }
    Ok(())
}

/// Fails unless all that the folder holds was exported under the same name, and has not been edited since.
fn check_is_replaceable(folder: &Path, name: &str, files: &[(String, String)], record: &str) -> Result<()> {
    let existing =
        |path: &str| Some(folder.join(path)).filter(|path| path.is_file()).map(|path| read_text(&path));
    let earlier = existing(LIBRARY_RECORD).transpose()?.unwrap_or_else(|| RECORD_HEADING.into());
    ensure!(earlier.starts_with(RECORD_HEADING), "its {LIBRARY_RECORD} is not from an export: {ADVICE}");
    let earlier_name = earlier.lines().find_map(|line| line.split_once(" src/")?.1.strip_suffix(".h"));
    if let Some(other) = earlier_name.filter(|&other| other != name) {
        bail!(
            "it holds the library `{other}`: pass `--name {other}` to replace that, or choose another folder"
        );
    }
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
    fs::create_dir_all(path.with_file_name(""))?;
    if path.metadata().is_ok_and(|found| found.is_file() && found.len() > 0) {
        check_zip_is_unedited(path).with_context(|| format!("it is not an exported library: {ADVICE}"))?;
    }
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (path, text) in [&(LIBRARY_RECORD.into(), record(files))].into_iter().chain(files) {
        zip.start_file(format!("{name}/{path}"), SimpleFileOptions::DEFAULT)?;
        zip.write_all(text.as_bytes())?;
    }
    Output::new(path, OutputKind::Library, [])?.write(zip.finish()?.get_ref())
}

/// Fails unless the zip starts with a record, which has the hash of each other file.
fn check_zip_is_unedited(path: &Path) -> Result<()> {
    let (mut zip, mut record) = (ZipArchive::new(File::open(path)?)?, String::new());
    for index in 0..zip.len() {
        let (file, mut text) = (zip.by_index(index)?, String::new());
        let name = file.name()?.into_owned();
        let path = name.split_once('/').map_or(&*name, |(_, path)| path);
        ensure!(index > 0 || path == LIBRARY_RECORD, "it holds {name}");
        file.take(MAX_TEXT_BYTES).read_to_string(&mut text).with_context(|| format!("it holds {name}"))?;
        match index {
            0 => record = text,
            _ => ensure!(record.contains(&entry(path, &text)), "its {name} has been added or edited"),
        }
    }
    Ok(())
}
