//! Compares a float policy's return with the returns that its training recorded.
//!
//! The gate compares integers with our own reading of a file, so it cannot see a misreading. This check can.

use anyhow::{Result, bail};
use simulator::internal::{EnvFactory, Task};

use super::options::Normalize;
use super::source::{Import, Origin};
use crate::agent::FloatAgent;
use crate::episode::{Purpose, play_while_fitting};
use crate::graph::{FloatPolicy, Head};
use crate::observer::Observer;
use crate::progress::Progress;
use crate::statistics::{Estimate, MIN_SAMPLES, decimals};

/// The episodes of the first look, which settles most policies, and of the second, which only a doubtful one gets.
const EPISODES: [usize; 2] = [10, 100];
const MAX_STEPS: u64 = 200_000;
/// The share of training's lead over random play that a policy may lose. Exploration, luck and a later checkpoint cost less.
const MAX_LOSS: f64 = 0.5;

/// How a float policy's return compares with its training's. Each variant holds a sentence for the user.
enum ReturnCheck {
    /// The return shows no misreading.
    Plausible(String),
    /// The return is far below the training's.
    FarBelow(String),
}

impl Import<'_> {
    /// Fails if `policy`, which [`Self::for_task`] made, plays far worse than the file says that it did in training.
    ///
    /// That is only a warning if `is_excused`, or if the user has ruled out a missing normaliser, the usual cause.
    pub fn check_return(&self, policy: &FloatPolicy, task: &Task, is_excused: bool) -> Result<()> {
        const OTHER_CAUSES: &str = "its history, or the environment's wrappers, arguments or rewards";
        let Origin::Sb3(agent) = &self.origin else { return Ok(()) };
        let progress = Progress::new(self.observer);
        progress.start("comparing the float policy's return with its training's")?;
        match (
            compare(policy, &progress.counting(task), &agent.training.returns, self.observer)?,
            self.normalize,
        ) {
            (ReturnCheck::Plausible(finding), _) => self.observer.note(finding),
            (ReturnCheck::FarBelow(finding), normalize) if is_excused || normalize == Normalize::None => {
                self.observer.warn(format!(
                    "{finding}. Something differs from its training: its normaliser, {OTHER_CAUSES}"
                ));
            }
            (ReturnCheck::FarBelow(finding), Normalize::File(statistics)) => bail!(
                "{finding}. Something differs from its training: the statistics in {}, {OTHER_CAUSES}. \
                 If that is as it should be, pass --force",
                statistics.display()
            ),
            (ReturnCheck::FarBelow(finding), _) => bail!(
                "{finding}. If it learned behind VecNormalize, pass --normalize with its statistics. Otherwise check \
                 {OTHER_CAUSES}, and pass --normalize none if they are as they should be"
            ),
        }
        Ok(())
    }
}

fn compare(
    policy: &FloatPolicy,
    make: &EnvFactory,
    recorded: &[f64],
    observer: &dyn Observer,
) -> Result<ReturnCheck> {
    let unchecked = |cause: &str| {
        Ok(ReturnCheck::Plausible(format!(
            "{cause}, so the reading is not checked against the agent's training"
        )))
    };
    if recorded.len() < MIN_SAMPLES {
        return unchecked("the file records too few returns");
    }
    let training = Estimate::new(recorded.iter().copied());
    let agent = FloatAgent::new(policy);
    let digits = decimals(training.mean);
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
            observer.status("playing more episodes, as the first returns are low beside the training's");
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

/// Estimates an agent's mean return, or returns `None` if too few episodes end.
fn play(make: &EnvFactory, agent: &FloatAgent, episodes: usize) -> Result<Option<Estimate>> {
    let seeds = (0..episodes).map(|index| Purpose::Selection.seed(index));
    let played = play_while_fitting(make, agent, seeds, MAX_STEPS)?;
    let returns = played.iter().map(|episode| episode.total_reward);
    Ok((played.len() >= MIN_SAMPLES).then(|| Estimate::new(returns)))
}
