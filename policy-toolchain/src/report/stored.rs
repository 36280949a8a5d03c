//! A report as a file: where it lies, which policy it is about, and how it is changed.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::file::{MODEL, PolicyFile, read_text};
use crate::output::{Output, OutputKind, REPORT_MARK};

/// A report has this name in the folder of a run or of a sweep.
pub const REPORT_HTML: &str = "report.html";
/// A stress test comes after the page is written, and replaces what lies between these two.
pub(super) const STRESS_MARKS: [&str; 2] = ["<!-- stress -->", "<!-- end of stress -->"];

pub(super) fn path_beside(policy: &Path) -> PathBuf {
    if policy.ends_with(MODEL) {
        policy.with_file_name(REPORT_HTML)
    } else {
        policy.with_extension(REPORT_HTML)
    }
}

pub(super) fn path_of_refusal(policy: &Path) -> PathBuf {
    policy.with_extension(format!("refused.{REPORT_HTML}"))
}

/// Returns the element that ties a page to the policy with this checksum.
pub(super) fn mark_of(crc: u32) -> String {
    format!("{REPORT_MARK} content=\"{crc:08x}\">")
}

pub(super) fn write(path: &Path, page: &str) -> Result<()> {
    // The user has not named this path, and the folder may be a stranger's, with a link there that leads anywhere.
    ensure!(
        is_plain(path) != Some(false),
        "cannot write {}: it exists, and is not a plain file",
        path.display()
    );
    Output::new(path, OutputKind::Report, [])?.write(page.as_bytes())
}

/// Removes the report at `path` unless it is about `file`, as it would pass for that policy's. Any other file stays.
pub fn remove_stale_report(path: &Path, file: &PolicyFile) -> Result<()> {
    if read(path).is_some_and(|page| !page.contains(&mark_of(file.model().crc))) {
        std::fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))?;
    }
    Ok(())
}

/// Puts a section on a stress test into the report beside `policy`, if there is one on that very file.
pub(crate) fn replace_stress(policy: &PolicyFile, section: &str) -> Result<Option<PathBuf>> {
    // A run's report has the same name whatever its policy is called.
    let paths =
        policy.path().into_iter().flat_map(|path| [path_beside(path), path.with_file_name(REPORT_HTML)]);
    let [start, end] = STRESS_MARKS;
    for path in paths {
        let page = read(&path).filter(|page| page.contains(&mark_of(policy.model().crc))).unwrap_or_default();
        if let Some((before, rest)) = page.split_once(start)
            && let Some((_, after)) = rest.split_once(end)
        {
            return write(&path, &[before, start, section, end, after.trim_end()].concat())
                .map(|()| Some(path));
        }
    }
    Ok(None)
}

/// Returns the page at `path`, if there is a report on a policy there.
fn read(path: &Path) -> Option<String> {
    is_plain(path)?.then(|| read_text(path).ok())?.filter(|page| page.contains(REPORT_MARK))
}

/// Returns whether this is a file and no link, or nothing if the path is free.
fn is_plain(path: &Path) -> Option<bool> {
    path.symlink_metadata().ok().map(|found| found.is_file())
}
