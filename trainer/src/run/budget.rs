//! Checks before training that a run's networks will fit the chip.

use anyhow::{Context, Result};
use policy_toolchain::internal::{GateFlags, check_budget, hidden_that_fits};
use policy_toolchain::{Error, ErrorKind, QuantizeOptions};

use super::{Learned, Run};
use crate::config::Config;
use crate::nn::NetworkSettings;

/// Fails if networks of these shapes cannot fit, whatever they go on to learn, and names widths that would.
///
/// `build` makes the networks of another config.
pub(super) fn check(run: Run, learned: &Learned, build: impl Fn(&Config) -> Result<Learned>) -> Result<()> {
    let config = run.config;
    config.gate().validate()?;
    let Err(refusal) = check_each(run, learned) else { return Ok(()) };
    let fits = |hidden: &[usize], weights| {
        let mut narrower = config.clone();
        narrower.get_mut::<NetworkSettings>().hidden = hidden.into();
        narrower.get_mut::<GateFlags>().weights = weights;
        build(&narrower).is_ok_and(|learned| check_each(run.with_config(&narrower), &learned).is_ok())
    };
    let advice = match hidden_that_fits(&config.network().hidden, config.gate().weights, fits) {
        Some(hidden) => format!("A run from scratch would fit with {hidden}"),
        None => "No narrower --hidden would fit: raise the limit, or use fewer layers or inputs, \
                 less history, a smaller --memory-size or a smaller --network"
            .into(),
    };
    Err(Error::message(ErrorKind::OverBudget, format!("{refusal:#}. {advice}")).into())
}

fn check_each(run: Run, Learned { policies, .. }: &Learned) -> Result<()> {
    let mut options = QuantizeOptions::with_observations(&[]);
    run.config.gate().apply(&mut options);
    let hidden = &run.config.network().hidden;
    for (policy, files) in policies.iter().zip(run.experiment.policy_files("".as_ref())) {
        check_budget(policy, &options).with_context(|| match policies.len() {
            1 => format!("`hidden` = {hidden:?} does not fit the chip"),
            _ => format!("{} does not fit the chip with `hidden` = {hidden:?}", files.title),
        })?;
    }
    Ok(())
}
