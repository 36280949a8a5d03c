//! Checks before training that a run's networks will fit the chip.

use anyhow::{Context, Error, Result, anyhow};
use policy_toolchain::QuantizeOptions;
use policy_toolchain::internal::{check_budget, hidden_that_fits};
use simulator::tasks::babyai::Role;

use super::training_env::Learned;
use crate::config::Config;

/// Fails if networks of these shapes cannot fit, whatever they go on to learn.
pub(super) fn check(config: &Config, Learned { policy, sender, .. }: &Learned) -> Result<()> {
    let mut options = QuantizeOptions::with_observations(&[]);
    config.gate.apply(&mut options);
    let hidden = &config.learning.hidden;
    let Some((_, sender)) = sender else {
        return check_budget(policy, &options)
            .with_context(|| format!("`hidden` = {hidden:?} does not fit the chip"));
    };
    Role::BOTH.iter().zip([policy, sender]).try_for_each(|(role, policy)| {
        check_budget(policy, &options)
            .with_context(|| format!("the {role} does not fit the chip with `hidden` = {hidden:?}"))
    })
}

/// Adds the widths that would fit to a refusal. `build` makes the networks of another config.
pub(super) fn with_advice(
    refusal: Error,
    config: &Config,
    build: impl Fn(&Config) -> Result<Learned>,
) -> Error {
    let fit = |hidden: &[usize], weights| {
        let mut narrower = config.clone();
        narrower.learning.hidden = hidden.into();
        narrower.gate.weights = weights;
        build(&narrower).is_ok_and(|learned| check(&narrower, &learned).is_ok())
    };
    match hidden_that_fits(&config.learning.hidden, config.gate.weights, fit) {
        Some(hidden) => anyhow!("{refusal:#}. A run from scratch would fit with {hidden}"),
        None => anyhow!(
            "{refusal:#}. No narrower --hidden would fit: raise the limit, or use fewer layers or inputs, \
             less history, a smaller --memory-size or a smaller --network"
        ),
    }
}
