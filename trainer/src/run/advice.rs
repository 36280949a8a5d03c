//! Warns of a run that did not learn, or that was still improving at its end. The gate cannot, as it compares a policy
//! only with its own floats.

use anyhow::Result;
use policy_toolchain::internal::{
    Agent, Episode, Estimate, FloatAgent, Purpose, decimals, play_all, play_while_fitting,
};
use policy_toolchain::{FloatPolicy, Score};

use super::{Exporter, returns_in};

const EPISODES: usize = 30;
/// These episodes lie beyond any that choose a checkpoint, compare copies or try fields.
const FIRST_EPISODE: usize = 1 << 28;
/// The simple players get this many times the policy's steps, and no fewer than this, as their episodes may never end.
const STEPS_FOR_OTHERS: (u64, u64) = (2, 30_000);
/// A run is still improving if it made this share of its whole gain after the first of these two shares of its steps.
const LATE_GAIN: f64 = 0.1;
const LATE: [f64; 2] = [0.55, 0.65];
const END: [f64; 2] = [0.95, 1.0];
/// Returns that follow the episodes' lengths this closely show that the task pays for lasting.
const PAYS_FOR_LASTING: f64 = 0.9;

pub(super) fn advise(exporter: &Exporter, policy: &FloatPolicy) -> Result<()> {
    let run = exporter.run;
    // A student is compared with its teacher instead.
    if run.env.teacher.is_some() {
        return Ok(());
    }
    // A run that was ended early is meant to be still improving, and returns at different levels of a curriculum do not compare.
    let curve = if exporter.has_run_out && run.env.task.setup().curriculum.is_empty() {
        returns_in(exporter.folder.path())?
    } else {
        Vec::new()
    };
    if let Some(([before, after], resume)) = late_rise(&curve).zip(run.reporter.resume_flags()) {
        let digits = decimals(after);
        run.observer().warn(format!(
            "the return was still improving at the end, from {before:.digits$} to {after:.digits$} in training: \
             train on with {resume} --steps {}",
            3 * run.config.run().steps
        ));
    }
    // A policy may be improving at the wrong thing, so the first warning must not hide this one.
    if let Some(warning) = warning_on_play(exporter, policy)? {
        run.observer().warn(warning);
    }
    Ok(())
}

/// Returns the training return some way before the end and at the end, if it rose by much and by more than it wavers.
fn late_rise(curve: &[(u64, f64)]) -> Option<[f64; 2]> {
    let (&(_, first), &(steps, _)) = curve.first().zip(curve.last())?;
    let within = |[from, to]: [f64; 2]| {
        let is_within = move |(step, _): &&(u64, f64)| (from..=to).contains(&(*step as f64 / steps as f64));
        Estimate::new(curve.iter().filter(is_within).map(|(_, mean_return)| *mean_return))
    };
    let [late, end] = [LATE, END].map(within);
    let rise = end.mean - late.mean;
    let is_clear =
        rise > 2.0 * (late.deviation + end.deviation) && rise > LATE_GAIN * (end.mean - first).abs();
    (is_clear && end.mean > first).then_some([late.mean, end.mean])
}

/// Returns a warning if the policy does no better than a simple player, or may be failing at its task.
fn warning_on_play(exporter: &Exporter, policy: &FloatPolicy) -> Result<Option<String>> {
    let progress = exporter.progress();
    progress.start("comparing the policy with random play")?;
    let envs = exporter.run.env.evaluation_envs();
    let envs = &progress.counting(envs.as_ref());
    let spec = policy.interface();
    let count = EPISODES.min(exporter.run.config.monitoring().scored_episodes);
    let seeds = || (FIRST_EPISODE..).take(count).map(|index| Purpose::Selection.seed(index));
    let own = play_all(envs, &FloatAgent::new(policy), seeds())?;
    let steps =
        (STEPS_FOR_OTHERS.0 * own.iter().map(|episode| episode.length).sum::<u64>()).max(STEPS_FOR_OTHERS.1);
    let mut others = vec![(
        "random actions",
        play_while_fitting(envs, &FloatAgent::new(policy).disturbed(1.0), seeds(), steps)?,
    )];
    if spec.actions.iter().all(|field| field.domain.choices().is_none()) {
        others.push((
            "doing nothing",
            play_while_fitting(envs, &Resting(spec.resting_action()), seeds(), steps)?,
        ));
    }
    for (name, theirs) in others {
        let lead =
            Estimate::new(own.iter().zip(&theirs).map(|(own, other)| own.total_reward - other.total_reward));
        if lead.interval()[0] <= 0.0 {
            let [own, theirs] = [&own[..theirs.len()], &theirs]
                .map(|episodes| mean(episodes, |episode| episode.total_reward));
            let digits = decimals(own);
            return Ok(Some(with_remedies(&format!(
                "did not learn: it returns {own:.digits$}, which is not clearly above the {theirs:.digits$} of {name}"
            ))));
        }
    }
    Ok(warning_on_endings(&own, exporter.run.env.task.is_users_own()))
}

/// Returns a warning if most episodes end in failure, or may.
fn warning_on_endings(episodes: &[Episode], is_users_own: bool) -> Option<String> {
    let score = Score::new(episodes);
    let percent_ended = 100.0 * mean(episodes, |episode| episode.terminated.into());
    if let Some(percent) = score.success_rate.map(|rate| 100.0 * rate) {
        let finding = format!("did not learn the task: it succeeds in {percent:.0}% of its episodes");
        (percent < 50.0).then(|| with_remedies(&finding))
    } else if percent_ended <= 50.0 {
        None
    } else if pays_for_lasting(episodes) {
        Some(with_remedies(&format!(
            "did not learn to last: {percent_ended:.0}% of its episodes end early, though longer ones earn more"
        )))
    } else if is_users_own && score.mean_return < 0.0 {
        // Where steps cost something, a crash ends the cost just as a goal does, and only the user can tell them apart.
        Some(format!(
            "{percent_ended:.0}% of the policy's episodes end early, with a negative return, so it may have learned to \
             fail quickly. If the task has a goal, put `is_success` in the environment's `info`, so that this can be told. \
             If the policy does fail, make a failure cost more than the steps that it saves"
        ))
    } else {
        None
    }
}

/// `finding` is the end of a sentence about the policy.
fn with_remedies(finding: &str) -> String {
    format!(
        "the policy {finding}. Check that the reward rises on the way to the goal, that neither failing early nor putting off the goal pays, and that the observation holds \
         every rate that matters, or add --observation-history 4 --action-history 4. Then try an easier start with \
         --curriculum, bolder exploration with --noise-steps 16, a longer horizon with --gamma 0.998, or more --steps"
    )
}

fn mean(episodes: &[Episode], figure: impl Fn(&Episode) -> f64 + Clone) -> f64 {
    Estimate::new(episodes.iter().map(figure)).mean
}

fn pays_for_lasting(episodes: &[Episode]) -> bool {
    let returns = Estimate::new(episodes.iter().map(|episode| episode.total_reward));
    let lengths = Estimate::new(episodes.iter().map(|episode| episode.length as f64));
    let covariance = mean(episodes, |episode| {
        (episode.total_reward - returns.mean) * (episode.length as f64 - lengths.mean)
    });
    covariance > PAYS_FOR_LASTING * returns.deviation * lengths.deviation
}

/// Always takes the action that is nearest to zero.
#[derive(Clone)]
struct Resting(Vec<f32>);

impl Agent for Resting {
    fn act(&mut self, _observation: &[f32], _mask: Option<&[bool]>, action: &mut [f32]) -> Result<()> {
        action.copy_from_slice(&self.0);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_curve_that_still_climbs_has_a_late_rise() {
        let rises = |shape: fn(f64) -> f64| {
            late_rise(&(1..=200).map(|step| (step, shape(step as f64 / 200.0))).collect::<Vec<_>>()).is_some()
        };
        // A rate that falls to zero bends even steady progress into a parabola.
        assert!(rises(|time| 100.0 * time * (2.0 - time)));
        assert!(!rises(|time| 100.0 * (1.0 - (-8.0 * time).exp())));
        assert!(!rises(|time| (170.0 * time).sin()));
        assert!(!rises(|_| 5.0));
    }
}
