//! Compares a float policy's return with the returns that its training recorded.
//!
//! The gate compares integers with our own reading of a file, so it cannot see a misreading. This check can.

use anyhow::Result;
use simulator::internal::EnvFactory;

use crate::agent::FloatAgent;
use crate::episode::{Purpose, play_while_fitting};
use crate::statistics::{Estimate, FEWEST_SAMPLES, decimals};
use crate::{FloatPolicy, Head};

/// A first look settles most policies, and only a doubtful one plays more.
const EPISODES: [usize; 2] = [10, 100];
const MAX_STEPS: u64 = 200_000;
/// The share of training's lead over random play that a policy may lose. Exploration, luck and a later checkpoint cost less.
const MAX_LOSS: f64 = 0.5;

/// How a float policy's return compares with its training's. Each variant holds a sentence for the user.
pub enum ReturnCheck {
    /// The return shows no misreading.
    Plausible(String),
    /// The return is far below the training's.
    FarBelow(String),
}

pub(super) fn compare(policy: &FloatPolicy, make: &EnvFactory, recorded: &[f64]) -> Result<ReturnCheck> {
    let unchecked = |cause: &str| {
        Ok(ReturnCheck::Plausible(format!(
            "{cause}, so the reading is not checked against the agent's training"
        )))
    };
    if recorded.len() < FEWEST_SAMPLES {
        return unchecked("the file records too few returns");
    }
    let training = Estimate::new(recorded.iter().copied());
    let (agent, digits) = (FloatAgent::new(policy), decimals(training.mean));
    let mut finding = String::new();
    let mut threshold = f64::NEG_INFINITY;
    for episodes in EPISODES {
        let Some((float, random)) =
            play(make, &agent, episodes)?.zip(play(make, &agent.disturbed(1.0), episodes)?)
        else {
            return unchecked("too few episodes end");
        };
        finding = format!(
            "the float policy's return is {:.digits$}, its training's was {:.digits$}, and random play's is {:.digits$}",
            float.mean, training.mean, random.mean
        );
        let trained = training.interval()[0];
        threshold = trained - MAX_LOSS * (trained - random.mean);
        let is_shown = trained > random.interval()[1] && float.interval()[1] < threshold;
        if float.mean >= threshold || (episodes == EPISODES[1] && !is_shown) {
            return Ok(ReturnCheck::Plausible(finding));
        }
        if episodes == EPISODES[0] {
            eprintln!("playing more episodes, as the first returns are low beside the training's");
        }
    }
    // Training drew its actions, and the likeliest ones alone may go round in circles.
    if policy.head == Head::Argmax && !policy.setup.sample_actions {
        let mut sampling = policy.clone();
        sampling.setup.sample_actions = true;
        if play(make, &FloatAgent::new(&sampling), EPISODES[1])?
            .is_some_and(|drawn| drawn.interval()[0] >= threshold)
        {
            return Ok(ReturnCheck::Plausible(format!(
                "{finding}. It plays as in training only when it draws its actions: see --sample-actions"
            )));
        }
    }
    Ok(ReturnCheck::FarBelow(finding))
}

/// Gives nothing if too few episodes end to estimate a return.
fn play(make: &EnvFactory, agent: &FloatAgent, episodes: usize) -> Result<Option<Estimate>> {
    let seeds = (0..episodes).map(|index| Purpose::Selection.seed(index));
    let played = play_while_fitting(make, agent, seeds, MAX_STEPS)?;
    let returns = played.iter().map(|episode| episode.total_reward);
    Ok((played.len() >= FEWEST_SAMPLES).then(|| Estimate::new(returns)))
}
