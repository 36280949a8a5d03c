//! A run's `report.html`, which is its policy's report with the learning curves.

use std::path::{Path, PathBuf};

use anyhow::Result;
use policy_toolchain::internal::figure::{Axes, COLOURS, Line, Panel, draw_together};
use policy_toolchain::internal::{REPORT_HTML, ReportParts, Training};
use policy_toolchain::{Quantized, Score};

use super::Exporter;
use super::log::{evaluations_in, info_in, returns_in};
use crate::plot::average;

impl Exporter<'_> {
    /// Returns the report on a policy of this run, which has a `score` unless it was refused.
    pub(super) fn report_on(&self, quantized: &Quantized, score: Option<&Score>) -> Result<ReportParts> {
        let mut report = ReportParts::new(quantized)?;
        report.set_training(&Training {
            folder: self.folder.path(),
            resume_flags: self.run.reporter.resume_flags(),
            algo: self.run.config.algorithm.name,
            seed: self.run.config.run().seed,
            steps: self.steps,
            seconds: self.train_seconds,
            figures: self.figures()?,
            score,
        });
        Ok(report)
    }

    /// Writes the page with all warnings so far, and returns its path. A failure is only one more warning.
    pub(super) fn write_report(&self, report: &mut ReportParts, policy: &Path) -> Option<PathBuf> {
        report.set_remarks(&self.run.reporter.observer);
        let path = self.report_path();
        self.run.observer().warn_on(report.write(&path, policy)).map(|()| path)
    }

    pub(super) fn report_path(&self) -> PathBuf {
        self.folder.path().join(REPORT_HTML)
    }

    /// A checkpoint that is exported without its run has no logs, and so no figures.
    fn figures(&self) -> Result<Vec<String>> {
        // An environment may report an infinite term, which no axis holds.
        let line = |(label, mut curve): (&str, Vec<(u64, f64)>)| {
            curve.retain(|(_, value)| value.is_finite());
            Line { label: Some(label.into()), points: average(&[curve]) }
        };
        let folder = self.folder.path();
        let returns = [("in training", returns_in(folder)), ("in evaluations", evaluations_in(folder))];
        let returns = returns.into_iter().filter_map(|(label, curve)| Some((label, curve.ok()?)));
        let mut panels = vec![("Return", returns.map(line).collect::<Vec<_>>())];

        let info = info_in(self.folder).unwrap_or_default();
        let terms = info.iter().filter(|(name, _)| name.to_lowercase().contains("reward"));
        let mut terms = terms.map(|(name, curve)| line((name, curve.clone()))).peekable();
        while terms.peek().is_some() {
            panels.push(("Reward terms in training", terms.by_ref().take(COLOURS.len()).collect()));
        }
        panels.iter_mut().for_each(|(_, lines)| lines.retain(|line| !line.points.is_empty()));
        let draw = |(title, lines): (&str, _)| {
            draw_together(&[Panel { title: title.into(), lines }], Axes::by_step("sum over an episode"))
        };
        panels.into_iter().filter(|(_, lines)| !lines.is_empty()).map(draw).collect()
    }
}
