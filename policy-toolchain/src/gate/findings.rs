//! The gate's result in the form that a report shows: each check in words, beside its limit.

use serde::Serialize;

use super::closed_loop::{ClosedLoop, MAX_EPISODES, Outcome};
use super::comparison::Comparison;
use super::{Quantized, Verdict};
use crate::file::PolicyFile;
use crate::graph::FloatPolicy;
use crate::quantize::InputRange;
use crate::statistics::{decimals, significant};

/// What the gate found about the file that it chose.
#[derive(Serialize)]
pub(crate) struct Findings<'a> {
    verdict: Verdict,
    reason: &'a str,
    /// Whether the file may be written, as one that was refused but forced may.
    pub is_written: bool,
    /// What the episodes showed, if there was an environment to play them in.
    closed_loop: Option<&'a ClosedLoop>,
    /// Whether more steps would let the gate play more episodes.
    could_play_more: bool,
    weights: &'a [String],
    is_limited_by_budget: bool,
    is_held_to_int8: bool,
    checks: Vec<Check>,
    #[serde(skip)]
    pub file: &'a PolicyFile,
    #[serde(skip)]
    pub fields: &'a [FieldRange],
    /// For each of the first few actions, this holds the float policy's values on the visited states and then the file's.
    #[serde(skip)]
    pub actions: &'a [[Vec<f32>; 2]],
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    finding: String,
    limit: String,
    /// This is missing if the check could not decide.
    passed: Option<bool>,
}

/// The range that the policy accepts for one field of an observation.
#[derive(Debug)]
pub(crate) struct FieldRange {
    pub name: String,
    pub unit: String,
    pub range: InputRange,
}

impl Quantized {
    pub(crate) fn findings(&self) -> Findings<'_> {
        let report = &self.report;
        let chosen = report.attempts.last().expect("the gate has made an attempt");
        let open_loop = &chosen.open_loop;
        let visited = match chosen.closed_loop {
            Some(_) => "Actions on the states that it visits",
            None => "Actions on held-out calibration rows",
        };
        let checks = [
            Some(Check::of_actions(visited, &open_loop.visited)),
            Some(Check::of_actions("Actions over its whole input range", &open_loop.whole_range)),
            open_loop
                .long_run
                .as_ref()
                .map(|run| Check::of_actions("Actions over a long run with no reset", run)),
            Some(Check::of_returns(chosen.closed_loop.as_ref())),
        ];
        Findings {
            verdict: report.verdict,
            reason: &report.reason,
            is_written: self.policy_file().is_ok(),
            closed_loop: chosen.closed_loop.as_ref(),
            could_play_more: chosen.closed_loop.as_ref().is_some_and(|played| played.episodes < MAX_EPISODES),
            weights: &chosen.weights,
            is_limited_by_budget: report.over_budget > 0,
            is_held_to_int8: report.is_held_to_int8,
            checks: checks.into_iter().flatten().collect(),
            file: &self.file,
            fields: &report.fields,
            actions: &open_loop.visited.samples,
        }
    }
}

impl Check {
    fn of_actions(name: &'static str, comparison: &Comparison) -> Self {
        Self {
            name,
            finding: comparison.to_string(),
            limit: comparison.limit(),
            passed: Some(comparison.passed),
        }
    }

    fn of_returns(closed_loop: Option<&ClosedLoop>) -> Self {
        let name = "Return on paired episodes";
        let Some(played) = closed_loop.filter(|closed_loop| closed_loop.episodes > 0) else {
            let finding =
                if closed_loop.is_some() { "no episode ended in time" } else { "there was no environment" };
            return Self { name, finding: finding.into(), limit: String::new(), passed: None };
        };
        let ClosedLoop { episodes, mean_return, float_mean_return, random_mean_return, .. } = played;
        let digits = decimals(*float_mean_return);
        let mut finding = format!(
            "{mean_return:.digits$} in integers and {float_mean_return:.digits$} in floats, over {episodes} episodes; \
             random actions return {random_mean_return:.digits$}"
        );
        let [_, most] = played.amplified.as_ref().map_or(played.loss, |amplified| amplified.loss);
        if !most.is_nan() {
            finding +=
                &format!("; the loss is at most {}, with 95% confidence", significant(most.max(0.0), 3));
        }
        if let Some(amplified) = &played.amplified {
            finding += &format!(", as estimated from episodes with {} times the error", amplified.factor);
        }
        let limit =
            played.max_loss.map(|loss| format!("a loss of {}", significant(loss, 3))).unwrap_or_default();
        let passed = match played.outcome {
            Outcome::Kept => Some(true),
            Outcome::Lost => Some(false),
            Outcome::Undecided | Outcome::NoBetterThanRandom | Outcome::TooFewEpisodes => None,
        };
        Self { name, finding, limit, passed }
    }
}

/// Returns one range for each continuous field, and one for each image. `ranges` are those of the network's inputs.
pub(super) fn field_ranges(policy: &FloatPolicy, ranges: &[InputRange]) -> Vec<FieldRange> {
    let of_image = |range: &InputRange| FieldRange {
        name: "each pixel".into(),
        unit: String::new(),
        range: range.clone(),
    };
    if policy.image().is_some() {
        return ranges.iter().map(of_image).collect();
    }
    let mut fields = Vec::new();
    // All frames of a history share their ranges, so the first frame's columns serve.
    let mut column = 0;
    for field in &policy.encoding.spec.observations {
        match policy.graph.images().find(|image| image.contains(&column)) {
            Some(image) => fields.extend((image.start == column).then(|| of_image(&ranges[column]))),
            None if field.domain.choices().is_some() => {}
            None => fields.push(FieldRange {
                name: field.name.clone(),
                unit: field.unit.clone(),
                range: ranges[column].clone(),
            }),
        }
        column += field.domain.width();
    }
    fields
}
