//! The memory and the time that a policy may take.

use anyhow::{Result, ensure};

use super::candidates::candidates;
use crate::chip::{Chip, DEFAULT_CHIP};
use crate::cost::Cost;
use crate::file::PolicyFile;
use crate::graph::{Dense, Layer};
use crate::quantize::mock_up;
use crate::{FloatPolicy, QuantizeOptions, Weights};

/// A dense layer costs as much as if its width were rounded up to a multiple of this.
const WIDTH_STEP: usize = 4;

/// Limits on what `policy inspect` prints.
#[derive(Clone, Copy)]
pub(crate) struct Budget {
    pub flash: Option<u64>,
    pub ram: Option<u64>,
    /// The core that the other two are for.
    pub chip: &'static Chip,
    pub instructions: Option<u64>,
    pub cycles: Option<u64>,
}

impl Budget {
    pub(crate) const NONE: Self =
        Self { flash: None, ram: None, chip: DEFAULT_CHIP, instructions: None, cycles: None };

    /// Fails on a limit that cannot be checked.
    pub(crate) fn validate(&self) -> Result<()> {
        ensure!(
            self.cycles.is_none() || self.chip.timing.is_some(),
            "cycles are modelled only for {}: give --max-instructions for {} in place of --max-cycles",
            Chip::timed().map(|chip| chip.name).collect::<Vec<_>>().join(", "),
            self.chip.name
        );
        Ok(())
    }

    pub(super) fn check(&self, file: &PolicyFile) -> Result<()> {
        let (cost, chip) = (Cost::of(file), self.chip);
        for (needed, allowed, unit, flag) in [
            (Some(cost.flash_bytes as u64), self.flash, "bytes of flash".into(), "--max-flash"),
            (Some(cost.ram_bytes as u64), self.ram, "bytes of RAM".into(), "--max-ram"),
            (
                cost.instructions.on(chip),
                self.instructions,
                format!("instructions on {}", chip.name),
                "--max-instructions",
            ),
            (cost.cycles.on(chip), self.cycles, format!("modelled cycles on {}", chip.name), "--max-cycles"),
        ] {
            if let Some((needed, allowed)) = needed.zip(allowed) {
                ensure!(needed <= allowed, "the policy needs {needed} {unit}, and {flag} allows {allowed}");
            }
        }
        Ok(())
    }
}

/// Fails if no policy of this shape can fit the budget, whatever its weights come to be.
pub fn check_budget(policy: &FloatPolicy, options: &QuantizeOptions) -> Result<()> {
    let (budget, candidates) = (options.budget, candidates(policy, options.weights));
    if [budget.flash, budget.ram, budget.instructions, budget.cycles] == [None; 4] {
        return Ok(());
    }
    let narrowest = mock_up(policy, &candidates[0])?;
    let Err(error) = budget.check(&narrowest) else { return Ok(()) };
    // On some cores wider weights take a little less time, so they are tried if the time is within a quarter of its limit.
    let [instructions, cycles] =
        [budget.instructions, budget.cycles].map(|limit| limit.map(|limit| limit + limit / 4));
    let is_close = Budget { instructions, cycles, ..budget }.check(&narrowest).is_ok();
    let fits = |widths: &Vec<_>| mock_up(policy, widths).is_ok_and(|file| budget.check(&file).is_ok());
    if is_close && candidates[1..].iter().any(fits) { Ok(()) } else { Err(error) }
}

/// The `--hidden` flag to suggest in place of these widths, if any would `fit` with some size of weights.
///
/// Where the gate is free to choose the size, the flag leaves room for either, so that the choice cannot end in a refusal.
pub fn hidden_that_fits(
    hidden: &[usize],
    weights: Weights,
    fit: impl Fn(&[usize], Weights) -> bool,
) -> Option<String> {
    let widest =
        |sizes: &[Weights]| widths_that_fit(hidden, |hidden| sizes.iter().all(|&size| fit(hidden, size)));
    if weights != Weights::Auto {
        return widest(&[weights]).map(|widths| format!("--hidden {widths}"));
    }
    let narrow = widest(&[Weights::Int8])?;
    Some(match widest(&[Weights::Int8, Weights::Int16]) {
        Some(safe) if safe == narrow => format!("--hidden {safe}"),
        Some(safe) => format!("--hidden {safe} (or {narrow} if 8-bit weights prove to be enough)"),
        None => format!("--hidden {narrow} (if 8-bit weights prove to be enough)"),
    })
}

/// The widest layers in the proportions of `hidden` that `fit`, separated by commas.
fn widths_that_fit(hidden: &[usize], fit: impl Fn(&[usize]) -> bool) -> Option<String> {
    let widest = *hidden.iter().max()?;
    let scaled = |steps: usize| -> Vec<usize> {
        hidden.iter().map(|&width| width.min((width * steps / widest).max(1) * WIDTH_STEP)).collect()
    };
    let (mut fitting, mut too_many) = (0, widest.div_ceil(WIDTH_STEP));
    while fitting + 1 < too_many {
        let steps = fitting.midpoint(too_many);
        if fit(&scaled(steps)) { fitting = steps } else { too_many = steps }
    }
    (fitting > 0).then(|| scaled(fitting).iter().map(usize::to_string).collect::<Vec<_>>().join(","))
}

/// Finds [`hidden_that_fits`] for a policy that comes with no settings, if it has only dense layers.
pub(super) fn dense_hidden_that_fits(policy: &FloatPolicy, options: &QuantizeOptions) -> Option<String> {
    let dense =
        policy.layers.iter().map(|layer| if let Layer::Dense(dense) = layer { Some(dense) } else { None });
    let dense: Vec<&Dense> = dense.collect::<Option<_>>()?;
    let sizes: Vec<usize> = dense.iter().map(|layer| layer.bias.len()).collect();
    let (outputs, hidden) = sizes.split_last()?;
    hidden_that_fits(hidden, options.weights, |hidden, weights| {
        let sizes = [&[policy.spec.observations.len()], hidden, &[*outputs]].concat();
        let resized = |(layer, &[inputs, outputs]): (&&Dense, &[usize; 2])| {
            let (weights, bias) = (vec![0.0; inputs * outputs], vec![0.0; outputs]);
            Layer::Dense(Dense { weights, bias, activation: layer.activation })
        };
        let layers = dense.iter().zip(sizes.array_windows()).map(resized).collect();
        check_budget(&FloatPolicy { layers, ..policy.clone() }, &QuantizeOptions { weights, ..*options })
            .is_ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_suggested_widths_keep_their_proportions_and_are_the_widest_that_fit() {
        let within = |limit| move |hidden: &[usize]| hidden.iter().product::<usize>() <= limit;
        assert_eq!(widths_that_fit(&[64, 64], within(1700)).unwrap(), "40,40");
        assert_eq!(widths_that_fit(&[256, 128, 2], within(4096)).unwrap(), "64,32,2");
        assert_eq!(widths_that_fit(&[64, 64], within(15)), None);
        assert_eq!(widths_that_fit(&[], within(15)), None);
    }
}
