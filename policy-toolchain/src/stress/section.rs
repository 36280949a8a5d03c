//! A stress test as a section of its policy's report.

use std::path::PathBuf;

use minijinja::context;
use minijinja::value::Serde;

use super::Stress;
use crate::error::Result;
use crate::file::PolicyFile;
use crate::report::{Report, render, replace_stress};

impl Stress {
    /// Puts the curves into the report beside the file that `policy` was read from, and returns that report's path.
    ///
    /// It does nothing if there is no report there, or one on another policy.
    pub fn add_to_report_of(&self, policy: &PolicyFile) -> Result<Option<PathBuf>> {
        Ok(replace_stress(policy, &self.section()?)?)
    }

    /// Puts the curves into a report that has not been written yet.
    pub fn add_to(&self, report: &mut Report) -> Result<()> {
        report.0.set_stress(self.section()?);
        Ok(())
    }

    fn section(&self) -> anyhow::Result<String> {
        let values =
            context! { found => Serde(self), is_changed => self.is_changed, figures => self.draw_apart()? };
        render(include_str!("section.html"), values)
    }
}
