//! The interquartile mean and its stratified bootstrap, as in Agarwal et al. (2021).

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde::Serialize;

const RESAMPLES: usize = 10_000;
/// The number of resamples on each side of a 95% interval.
const TAIL: usize = RESAMPLES / 40;

#[derive(Serialize, Clone, Copy, Debug, PartialEq)]
pub(super) struct Estimate {
    pub iqm: f64,
    /// The 95% bootstrap interval. There is none if each task has only one run.
    pub interval: Option<[f64; 2]>,
}

/// How a method's score stands among its rivals'.
#[derive(Serialize, Clone, Copy, Debug, PartialEq)]
#[serde(rename_all = "snake_case")]
pub(super) enum Rank {
    /// Its interval lies above all the others.
    Best,
    /// Its score is the highest, but the seeds do not show that this is more than luck.
    Highest,
    /// It shares the highest score.
    Tied,
    Other,
}

/// Ranks some rival methods. One that has no rival with a score is not marked.
pub(super) fn ranks(scores: impl Iterator<Item = Option<Estimate>>) -> Vec<Rank> {
    let scores: Vec<_> = scores.collect();
    let rank = |index: usize| {
        let rivals = scores.iter().enumerate().filter(|(other, _)| *other != index);
        let rivals: Vec<_> = rivals.filter_map(|(_, score)| *score).collect();
        let is_highest =
            |own: &Estimate| !rivals.is_empty() && rivals.iter().all(|rival| own.iqm >= rival.iqm);
        let Some(own) = scores[index].filter(is_highest) else { return Rank::Other };
        let is_below = |rival: &Estimate| {
            own.interval.zip(rival.interval).is_some_and(|([low, _], [_, high])| high < low)
        };
        if rivals.iter().any(|rival| rival.iqm == own.iqm) {
            Rank::Tied
        } else if rivals.iter().all(is_below) {
            Rank::Best
        } else {
            Rank::Highest
        }
    };
    (0..scores.len()).map(rank).collect()
}

/// Returns the IQM of all the scores. `tasks` holds each task's scores, which the bootstrap resamples within the task.
pub(super) fn estimate(tasks: &[Vec<f64>]) -> Option<Estimate> {
    let all = tasks.concat();
    if all.is_empty() {
        return None;
    }
    let interval = tasks.iter().any(|runs| runs.len() > 1).then(|| {
        let mut rng = Pcg64::seed_from_u64(0);
        let mut resample = || {
            let sources = tasks.iter().flat_map(|runs| std::iter::repeat_n(runs, runs.len()));
            interquartile_mean(sources.map(|runs| runs[rng.random_range(0..runs.len())]).collect())
        };
        let mut means: Vec<f64> = (0..RESAMPLES).map(|_| resample()).collect();
        means.sort_by(f64::total_cmp);
        [means[TAIL], means[RESAMPLES - 1 - TAIL]]
    });
    Some(Estimate { iqm: interquartile_mean(all), interval })
}

/// Returns the mean of the scores without the lowest and the highest quarter, rounded down.
fn interquartile_mean(mut scores: Vec<f64>) -> f64 {
    scores.sort_by(f64::total_cmp);
    let middle = &scores[scores.len() / 4..scores.len() - scores.len() / 4];
    middle.iter().sum::<f64>() / middle.len() as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_method_is_the_best_only_if_its_interval_is_clear_of_the_others() {
        let ranked = |methods: &[&[f64]]| ranks(methods.iter().map(|seeds| estimate(&[seeds.to_vec()])));
        assert_eq!(ranked(&[&[1.0, 2.0], &[3.0, 4.0], &[]]), [Rank::Other, Rank::Best, Rank::Other]);
        assert_eq!(ranked(&[&[1.0, 3.5], &[3.0, 4.0]]), [Rank::Other, Rank::Highest]);
        assert_eq!(ranked(&[&[1.0], &[3.0]]), [Rank::Other, Rank::Highest]);
        assert_eq!(ranked(&[&[3.0], &[3.0]]), [Rank::Tied; 2]);
        assert_eq!(ranked(&[&[1.0, 2.0], &[]]), [Rank::Other; 2]);
    }

    #[test]
    fn the_outer_quarters_count_for_nothing() {
        assert_eq!(interquartile_mean(vec![1e9, 3.0, -1e9, 4.0, 5.0, 8.0, 9.0, 0.0]), 5.0);
        assert_eq!(interquartile_mean(vec![1.0, 2.0, 6.0]), 3.0);
    }

    #[test]
    fn three_runs_span_their_interval_and_one_has_none() {
        // Each extreme is drawn three times over in 1 of 27 resamples, which is more than a tail.
        assert_eq!(estimate(&[vec![1.0, 2.0, 6.0]]), Some(Estimate { iqm: 3.0, interval: Some([1.0, 6.0]) }));
        assert_eq!(estimate(&[vec![4.0]]), Some(Estimate { iqm: 4.0, interval: None }));
        assert_eq!(estimate(&[vec![]]), None);
    }

    #[test]
    fn runs_are_redrawn_within_their_task() {
        assert_eq!(estimate(&[vec![0.0; 4], vec![1.0; 4]]).unwrap().interval, Some([0.5, 0.5]));
    }

    #[test]
    fn the_interval_of_many_runs_is_the_normal_one() {
        // The winsorized variance of a uniform variable is 1/24, and trimming keeps half the runs.
        let runs: Vec<f64> = (0..400).map(|index| (f64::from(index) + 0.5) / 400.0).collect();
        let margin = 1.96 * (1.0 / 24.0 / 400.0_f64).sqrt() / 0.5;
        let [low, high] = estimate(&[runs]).unwrap().interval.unwrap();
        assert!((low - 0.5 + margin).abs() < 0.002 && (high - 0.5 - margin).abs() < 0.002, "{low} {high}");
    }
}
