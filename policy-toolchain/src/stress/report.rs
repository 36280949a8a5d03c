//! What a stress test has found, and its text.

use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

use super::{Corner, Sweep, Together, Trial};
use crate::statistics::decimals;

/// The text lists every corner if there are at most this many, and otherwise the worst one.
const MAX_LISTED_CORNERS: usize = 16;

/// How a policy does away from its nominal environment. It prints and serialises as `policy stress` does.
#[derive(Serialize, Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Stress {
    /// The policy does this well with nothing varied.
    pub nominal: Trial,
    /// A mean return counts as kept from here on. This is the nominal one, less 5% of its size.
    pub least_kept_return: f64,
    /// Each key was varied alone.
    pub alone: Vec<Sweep>,
    /// Several were varied together, if there were several.
    pub together: Option<Together>,
    /// Whether the policy played in another environment or setup than it was made for.
    #[serde(skip)]
    pub(crate) is_changed: bool,
    /// The command has drawn the figure here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) figure: Option<PathBuf>,
    /// The command has added the curves to this report.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) report_html: Option<PathBuf>,
}

impl Stress {
    fn line(&self, f: &mut fmt::Formatter, label: &str, trial: &Trial) -> fmt::Result {
        let digits = decimals(self.nominal.mean_return);
        let [low, high] = trial.return_interval;
        let [least, most] = trial.survival_interval.map(|share| 100.0 * share);
        let interval = format!("({low:.digits$} to {high:.digits$})");
        let survival = format!("{:.0}% ({least:.0} to {most:.0})", 100.0 * trial.survival);
        let success =
            trial.success_rate.map(|rate| format!("  {:.0}% succeed", 100.0 * rate)).unwrap_or_default();
        let verdict = if trial.is_kept { "kept" } else { "lost" };
        writeln!(
            f,
            "  {label:<18}{:>9.digits$} {interval:<21}{survival:>17}  {verdict}{success}",
            trial.mean_return
        )
    }

    fn write_sweep(&self, f: &mut fmt::Formatter, sweep: &Sweep) -> fmt::Result {
        write!(f, "\n{}, nominally {}", sweep.key.escape_debug(), sweep.nominal)?;
        if let Some([low, high]) = sweep.trained {
            write!(f, ", trained from {low} to {high}")?;
        }
        writeln!(f)?;
        sweep.points.iter().try_for_each(|point| self.line(f, &point.value.to_string(), &point.trial))?;
        sweep
            .refused
            .iter()
            .try_for_each(|(value, reason)| writeln!(f, "  {value:<18}fails: {}", reason.escape_debug()))
    }

    fn write_together(&self, f: &mut fmt::Formatter, together: &Together) -> fmt::Result {
        writeln!(f, "\ntogether, over {}", together.origin)?;
        self.line(f, "anywhere inside", &together.inside)?;
        for margin in &together.margins {
            let label = if margin.share < 1.0 {
                format!("{}% of the way", 100.0 * margin.share)
            } else {
                "at the corners".into()
            };
            self.line(f, &label, &margin.trial)?;
        }
        let mut corners: Vec<&Corner> = together.corners.iter().collect();
        corners.sort_by(|left, right| left.trial.mean_return.total_cmp(&right.trial.mean_return));
        let keys = together.keys.join(", ");
        if corners.len() > MAX_LISTED_CORNERS {
            writeln!(f, "\nthe worst of {} corners of {}", corners.len(), keys.escape_debug())?;
            corners.truncate(1);
        } else {
            writeln!(f, "\neach corner of {}", keys.escape_debug())?;
        }
        let labels: Vec<_> = corners
            .iter()
            .map(|corner| corner.values.iter().map(f64::to_string).collect::<Vec<_>>().join(", "))
            .collect();
        let width = labels.iter().map(String::len).max().unwrap_or(0);
        corners
            .iter()
            .zip(labels)
            .try_for_each(|(corner, label)| self.line(f, &format!("{label:width$}"), &corner.trial))
    }

    fn write_summary(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let width = self.alone.iter().map(|sweep| sweep.key.len()).max().unwrap_or(0);
        let digits = decimals(self.nominal.mean_return);
        writeln!(f, "\n95% of the nominal return, {:.digits$} or more, is kept", self.least_kept_return)?;
        for sweep in &self.alone {
            let [low, high] = sweep.kept;
            write!(f, "  {:width$}  alone from {low} to {high}", sweep.key.escape_debug().to_string())?;
            if sweep.points.iter().all(|point| point.trial.is_kept) {
                write!(f, ", which is all that was tried")?;
            }
            let together = self.together.as_ref().and_then(|together| {
                Some(together.kept.as_ref()?[together.keys.iter().position(|key| *key == sweep.key)?])
            });
            let within = sweep.points.iter().filter(|point| (low..=high).contains(&point.value));
            self.write_fall_in_survival(f, within.map(|point| &point.trial))?;
            match together {
                Some([low, high]) => writeln!(f, "; together from {low} to {high}")?,
                None => writeln!(f)?,
            }
        }
        match &self.together {
            None => Ok(()),
            Some(Together { kept: None, .. }) => {
                writeln!(f, "Together, it is kept in none of the ranges that were tried.")
            }
            Some(together) => {
                write!(f, "Together, it is kept on average over the corners")?;
                let kept =
                    together.margins.iter().map(|margin| &margin.trial).take_while(|trial| trial.is_kept);
                self.write_fall_in_survival(f, kept)?;
                writeln!(f, ".")
            }
        }
    }

    /// An episode that fails late costs little return, so a range that keeps the return may still be unsafe.
    fn write_fall_in_survival<'a>(
        &self,
        f: &mut fmt::Formatter,
        trials: impl Iterator<Item = &'a Trial>,
    ) -> fmt::Result {
        let fallen = trials.filter(|trial| trial.survival_interval[1] < self.nominal.survival_interval[0]);
        match fallen.map(|trial| trial.survival).reduce(f64::min) {
            Some(survival) => write!(f, ", though survival falls to {:.0}%", 100.0 * survival),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Stress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let episodes = format!("{} episodes each", self.nominal.episodes);
        writeln!(f, "{episodes:<20}{:>9} {:<21}{:>17}", "return", "(95% interval)", "survival")?;
        self.line(f, "nominal", &self.nominal)?;
        self.alone.iter().try_for_each(|sweep| self.write_sweep(f, sweep))?;
        if let Some(together) = &self.together {
            self.write_together(f, together)?;
        }
        self.write_summary(f)?;
        if let Some(path) = &self.figure {
            writeln!(f, "\nfigure  {}", path.display())?;
        }
        if let Some(path) = &self.report_html {
            writeln!(f, "report  {}", path.display())?;
        }
        Ok(())
    }
}
