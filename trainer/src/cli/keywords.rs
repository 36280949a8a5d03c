//! `trainer` and `trainer test`, with their flags given as keywords.

use std::sync::Arc;

use policy_toolchain::internal::{Keyword, from_keywords};
use policy_toolchain::{Environment, Error, ErrorKind, Observer, PolicyFile, Result, Score};

use super::{Training, play};
use crate::run::Outcome;

/// Does what [`train_with`](crate::train_with) does, and takes every flag of `trainer`. A resumed run needs no `env`.
///
/// A keyword is a flag's name with underscores for its hyphens, and its values as they would be typed.
///
/// ```no_run
/// let keywords = [("steps".into(), vec!["1e5".into()]), ("hidden".into(), vec!["16".into(), "16".into()])];
/// let outcome = trainer::cli::train_with_keywords(Some("CartPole-v1".into()), &keywords, &policy_toolchain::Silent)?;
/// # Ok::<(), trainer::Error>(())
/// ```
pub fn train_with_keywords(
    env: Option<Environment>,
    keywords: &[Keyword],
    observer: &dyn Observer,
) -> Result<Outcome> {
    let training: Training = from_keywords(keywords)?;
    if training.extras.render {
        return Err(Error::message(
            ErrorKind::InvalidInput,
            "`render` is for the command, in a terminal: leave it out",
        ));
    }
    Ok(training.run(env, observer, None, Arc::default())?)
}

/// Does what `trainer test` does, such as recording an episode. Without an `env`, the policy plays in its own.
///
/// ```no_run
/// let policy = policy_toolchain::PolicyFile::read("models/CartPole-v1.policy")?;
/// let keywords = [("record_video".into(), vec!["pole.gif".into()])];
/// trainer::cli::play_with_keywords(&policy, None, &keywords, &policy_toolchain::Silent)?;
/// # Ok::<(), trainer::Error>(())
/// ```
pub fn play_with_keywords(
    policy: &PolicyFile,
    env: Option<Environment>,
    keywords: &[Keyword],
    observer: &dyn Observer,
) -> Result<Score> {
    Ok(play::play_file(policy, env, from_keywords(keywords)?, observer)?.score)
}
