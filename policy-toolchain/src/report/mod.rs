//! One page on a policy, which answers whether it can be flashed.

mod page;
mod parts;
mod recording;
mod remarks;
mod stored;
mod tables;

use std::path::{Path, PathBuf};

use crate::file::PolicyFile;
pub(crate) use page::render;
pub use page::render_page;
pub use parts::{ReportParts, Training};
pub use remarks::Remarks;
pub(crate) use stored::replace_stress;
pub use stored::{REPORT_HTML, remove_stale_report};
use stored::{path_beside, path_of_refusal};

/// The report on a policy: the gate's verdict, what that rests on, and the next command.
///
/// [`import`](crate::import()) makes one, and a run writes its own.
#[derive(Clone, Debug)]
pub struct Report(pub(crate) ReportParts);

impl Report {
    /// Returns the page as a notebook shows it, with its next steps in Python. It needs no other file.
    pub fn to_html(&self) -> crate::Result<String> {
        Ok(self.0.page(None)?)
    }

    /// Writes the page beside the file `policy`, as `NAME.report.html`, and returns its path.
    ///
    /// It replaces only an empty file or another report. If the gate has refused the policy and an earlier one is there,
    /// that keeps its report, and this one is `NAME.refused.report.html`.
    pub fn write_beside(&self, policy: impl AsRef<Path>) -> crate::Result<PathBuf> {
        let policy = policy.as_ref();
        let path =
            if self.0.is_written || !policy.exists() { path_beside(policy) } else { path_of_refusal(policy) };
        Ok(self.0.write(&path, policy).map(|()| path)?)
    }

    /// Removes the report beside the file `policy` if it is about another policy than `file`, which has replaced that one.
    pub fn remove_stale_beside(policy: impl AsRef<Path>, file: &PolicyFile) -> crate::Result<()> {
        Ok(remove_stale_report(&path_beside(policy.as_ref()), file)?)
    }
}
