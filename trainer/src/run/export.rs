//! Writes a trained policy as ONNX and as a gated `.policy`, and scores it.

use anyhow::{Context, Result};
use policy_toolchain::internal::{
    FloatAgent, HostAgent, Purpose, Score, export_onnx, play_all, write_atomically,
};
use policy_toolchain::{FloatPolicy, QuantizeOptions, Verdict, quantize};
use simulator::Error;
use simulator::internal::EnvFactory;

use super::Interrupt;
use super::folder::Folder;
use super::progress::Progress;
use crate::config::Config;

pub(super) struct Exported {
    pub verdict: Verdict,
    pub mean_return: f64,
    pub float_mean_return: f64,
}

pub(super) fn export(
    policy: &FloatPolicy,
    Config { gate, monitoring, .. }: &Config,
    make: &EnvFactory,
    folder: &Folder,
    progress: &Progress,
    interrupt: &Interrupt,
) -> Result<Exported> {
    // Each episode makes its own environment, so this is a prompt place to stop.
    let make = &|| match interrupt.has_come() {
        true => Err(Error::Other(format!("interrupted; finish with {}", interrupt.resume_flags).into())),
        false => make(),
    };
    // First, so that the float policy is kept whatever the gate says.
    write_atomically(&folder.onnx(), &export_onnx(policy)?)?;

    progress.say("quantizing, and checking the result against the float policy");
    let mut options = QuantizeOptions::with_env(make);
    gate.apply(&mut options);
    let quantized = quantize(policy, &options)?;
    progress.say(&quantized);
    write_atomically(&folder.report(), quantized.report_json().as_bytes())?;
    if quantized.policy_file().is_err() && folder.policy().exists() {
        progress.say(format!("the policy from before is now {}", folder.set_policy_aside()?.display()));
    }
    let file = quantized.policy_file().with_context(|| {
        format!("{} was not written (resume with {})", folder.policy().display(), gate.remedies(true))
    })?;
    write_atomically(&folder.policy(), file.bytes())?;

    let seeds = || (0..monitoring.scored_episodes).map(|index| Purpose::Report.seed(index));
    Ok(Exported {
        verdict: quantized.verdict(),
        mean_return: Score::new(&play_all(make, &HostAgent::set_up(file.model(), &file.setup()?), seeds())?)
            .mean_return,
        float_mean_return: Score::new(&play_all(make, &FloatAgent::new(policy), seeds())?).mean_return,
    })
}
