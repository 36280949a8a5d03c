//! Takes out of a policy the fields that hardly varied in training, where it does as well without them.
//!
//! A normaliser magnifies such a field, so the least real change would decide the action. Its size alone cannot tell
//! a battery's noise from a temperature in kelvin, but the return can.

use anyhow::Result;
use policy_toolchain::FloatPolicy;
use policy_toolchain::internal::{Estimate, FloatAgent, Progress, Purpose, play_all};
use simulator::internal::EnvFactory;

const EPISODES: usize = 48;
/// These episodes lie beyond any that choose a checkpoint or compare copies.
const FIRST_EPISODE: usize = 1 << 29;
/// A field matters if the policy clearly loses this share of its lead over random play without it. Taking mere
/// noise away can move the return of a weak policy by a few percent.
const MAX_LOSS_SHARE: f64 = 0.05;

/// An observation that hardly varied.
pub(crate) struct QuietField {
    /// The network's inputs that hold it, one for each age.
    pub columns: Vec<usize>,
    /// Its mean, in the environment's units.
    pub mean: f32,
}

/// Holds each of the fields at its mean, unless the policy needs it.
pub(super) fn hold_unneeded(
    policy: &mut FloatPolicy,
    fields: &[QuietField],
    make: &EnvFactory,
    progress: &Progress,
) -> Result<()> {
    if fields.is_empty() {
        return Ok(());
    }
    progress.start("trying the policy without the fields that hardly varied")?;
    let returns = |agent: &FloatAgent| -> Result<Vec<f64>> {
        let seeds = (FIRST_EPISODE..).take(EPISODES).map(|index| Purpose::Selection.seed(index));
        Ok(play_all(&progress.counting(make), agent, seeds)?
            .iter()
            .map(|episode| episode.total_reward)
            .collect())
    };
    let whole = returns(&FloatAgent::new(policy))?;
    let lead_over = |others: &[f64]| Estimate::new(whole.iter().zip(others).map(|(own, other)| own - other));
    let lead = lead_over(&returns(&FloatAgent::new(policy).disturbed(1.0))?);
    // The return of a policy that has learned nothing cannot show which fields it needs.
    if lead.interval()[0] <= 0.0 {
        return Ok(());
    }
    for field in fields {
        let mut without = policy.clone();
        field.columns.iter().for_each(|&column| without.hold_input(column, field.mean));
        if lead_over(&returns(&FloatAgent::new(&without))?).interval()[0] <= MAX_LOSS_SHARE * lead.mean {
            *policy = without;
        }
    }
    Ok(())
}
