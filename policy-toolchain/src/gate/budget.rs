//! The memory and the time that a policy may take.

use anyhow::{Context, Result, ensure};
use simulator::internal::suggestion;

use super::candidates::candidates;
use super::{QuantizeOptions, Weights};
use crate::chip::{CHIPS, Chip, DEFAULT_CHIP};
use crate::cost::Cost;
use crate::error::{Error, ErrorKind};
use crate::file::PolicyFile;
use crate::graph::FloatPolicy;
use crate::operators::Dense;
use crate::quantize::mock_up;

/// A dense layer costs as much as if its width were rounded up to a multiple of this.
const WIDTH_STEP: usize = 4;

/// Limits on a policy's [cost](Cost). The default sets none.
///
/// ```
/// let mut budget = policy_toolchain::Budget::default();
/// budget.chip = "cortex-m0";
/// budget.instructions = Some(20_000);
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Budget<'a> {
    /// The most bytes that the `.policy` file may have.
    pub flash: Option<u64>,
    /// The most bytes of RAM that the loaded policy may take.
    pub ram: Option<u64>,
    /// The name of the core that `instructions` and `cycles` are counted on. The default is `cortex-m4`.
    pub chip: &'a str,
    /// The most instructions that one action may take.
    pub instructions: Option<u64>,
    /// The most modelled cycles that one action may take, with no wait states.
    pub cycles: Option<u64>,
}

impl Default for Budget<'_> {
    fn default() -> Self {
        Self { flash: None, ram: None, chip: DEFAULT_CHIP.name, instructions: None, cycles: None }
    }
}

impl Budget<'_> {
    /// Fails on a limit that cannot be checked.
    pub(crate) fn validate(&self) -> Result<()> {
        ensure!(
            self.core()?.timing.is_some() || self.cycles.is_none(),
            "cycles are modelled only for {}: give --max-instructions for {} in place of --max-cycles",
            Chip::timed().map(|chip| chip.name).collect::<Vec<_>>().join(", "),
            self.chip
        );
        Ok(())
    }

    fn core(&self) -> Result<&'static Chip> {
        let hint = || suggestion(self.chip, CHIPS.iter().map(|chip| chip.name));
        Chip::named(self.chip).with_context(|| format!("unknown core `{}`; {}", self.chip, hint()))
    }

    /// Fails as [`ErrorKind::OverBudget`] if the file exceeds a limit.
    pub(super) fn check(&self, file: &PolicyFile) -> Result<(), Error> {
        let cost = Cost::of(file);
        let chip = self.core()?;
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
            if let Some((needed, allowed)) = needed.zip(allowed)
                && needed > allowed
            {
                let overrun = format!("the policy needs {needed} {unit}, and {flag} allows {allowed}");
                return Err(Error::message(ErrorKind::OverBudget, overrun));
            }
        }
        Ok(())
    }
}

/// Fails if no policy of this shape can fit the budget, whatever its weights come to be.
pub fn check_budget(policy: &FloatPolicy, options: &QuantizeOptions) -> Result<(), Error> {
    let budget = options.budget;
    let candidates = candidates(policy, options.weights);
    if [budget.flash, budget.ram, budget.instructions, budget.cycles] == [None; 4] {
        return Ok(());
    }
    let narrowest = mock_up(policy, &candidates[0])?;
    let Err(error) = budget.check(&narrowest) else { return Ok(()) };
    // On some cores wider weights take a little less time, so they are tried if the time is within a quarter of its limit.
    let [instructions, cycles] =
        [budget.instructions, budget.cycles].map(|limit| limit.map(|limit| limit.saturating_add(limit / 4)));
    let is_close = Budget { instructions, cycles, ..budget }.check(&narrowest).is_ok();
    let fits = |widths: &Vec<_>| mock_up(policy, widths).is_ok_and(|file| budget.check(&file).is_ok());
    if is_close && candidates[1..].iter().any(fits) { Ok(()) } else { Err(error) }
}

/// Returns the `--hidden` flag to suggest in place of these widths, if any would `fit` with some size of weights.
/// Where the gate is free to choose the size, the flag leaves room for either, so that the choice cannot end in a
/// refusal.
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

/// Returns the widest layers in the proportions of `hidden` that `fit`, separated by commas.
fn widths_that_fit(hidden: &[usize], fit: impl Fn(&[usize]) -> bool) -> Option<String> {
    let widest = *hidden.iter().max()?;
    let scaled = |steps: usize| -> Vec<usize> {
        hidden.iter().map(|&width| width.min((width * steps / widest).max(1) * WIDTH_STEP)).collect()
    };
    let mut fitting = 0;
    let mut too_many = widest.div_ceil(WIDTH_STEP);
    while fitting + 1 < too_many {
        let steps = fitting.midpoint(too_many);
        if fit(&scaled(steps)) { fitting = steps } else { too_many = steps }
    }
    (fitting > 0).then(|| scaled(fitting).iter().map(usize::to_string).collect::<Vec<_>>().join(","))
}

/// Finds [`hidden_that_fits`] for a policy that comes with no settings, if it has only dense layers.
pub(super) fn dense_hidden_that_fits(policy: &FloatPolicy, options: &QuantizeOptions) -> Option<String> {
    let mut graph = policy.graph.clone();
    graph.simplify();
    let layers = &graph.nodes()[1..];
    let sizes = layers
        .iter()
        .enumerate()
        .map(|(before, node)| Some(node.downcast::<Dense>().filter(|_| node.inputs == [before])?.bias.len()));
    let sizes: Vec<usize> = sizes.collect::<Option<_>>()?;
    let (outputs, hidden) = sizes.split_last()?;
    hidden_that_fits(hidden, options.weights, |hidden, weights| {
        let sizes = [&[policy.spec.observations.len()], hidden, &[*outputs]].concat();
        let mut graph = graph.clone();
        graph.set_output(0);
        for (layer, &[inputs, outputs]) in layers.iter().zip(sizes.array_windows()) {
            graph.then(
                Dense { weights: vec![0.0; inputs * outputs], bias: vec![0.0; outputs] },
                layer.activation,
            );
        }
        graph.simplify();
        check_budget(&FloatPolicy { graph, ..policy.clone() }, &QuantizeOptions { weights, ..*options })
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
