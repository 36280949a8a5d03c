//! What the check found, and whether that passes.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use super::agreement::Comparison;
use super::returns::Trained;
use super::speed::Speed;
use crate::algorithms::BUILT_IN;
use crate::nn::torch::transfer::gpu_waits;
use crate::run::ShortRun;

/// A step brings one new frame. The first stacks and the starts of episodes add a few, and a second upload would double it.
const MAX_UPLOADS_PER_STEP: f64 = 1.5;

#[derive(Serialize, Default)]
pub(crate) struct Report {
    pub passed: bool,
    /// Each is a sentence.
    pub failures: Vec<String>,
    device: String,
    form: &'static str,
    agreement: Vec<Comparison>,
    /// The most waits for the device in any case: for each algorithm's update, and for acting in one step of a batch.
    waits: BTreeMap<String, u64>,
    /// Every wait for a GPU in the whole check, with those for checkpoints and exports.
    gpu_waits: u64,
    /// The most frames that any case uploaded for each environment step.
    frames_uploaded_per_step: f64,
    training: Vec<Trained>,
    pub(super) speed: Option<Speed>,
    seconds: f64,
}

impl Report {
    pub(super) fn new(device: String, is_short: bool) -> Self {
        Self { device, form: if is_short { "short" } else { "full" }, ..Self::default() }
    }

    /// Records the failure of a part that could not be run.
    pub(super) fn attempt<T>(&mut self, name: &str, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.failures.push(format!("{name} failed: {error:#}"))).ok()
    }

    pub(super) fn add_training(&mut self, trained: Trained) {
        let Trained { name, mean_return, min_return, .. } = trained;
        if mean_return < min_return {
            self.failures
                .push(format!("{name} returned {mean_return:.1}, and should return at least {min_return}"));
        }
        self.training.push(trained);
    }

    pub(super) fn add_comparison(&mut self, comparison: Comparison) {
        let Comparison { name, from_cpu, from_device, tolerance, on_device } = &comparison;
        if !(from_cpu <= tolerance && from_device <= tolerance) {
            let error = from_cpu.max(*from_device);
            self.failures.push(format!(
                "{name} differs from the CPU by {error:.1e}, which is more than {tolerance:.0e}"
            ));
        }
        // A task's own algorithm may plan, which asks its networks many times in a step.
        let ShortRun { algorithm, counts, steps, batches, .. } = on_device;
        if BUILT_IN.iter().any(|entry| entry.name == *algorithm) {
            let acting = counts.acting_waits.div_ceil(*batches);
            for (key, waits) in
                [(format!("{algorithm}_update"), counts.other_waits), ("acting_step".into(), acting)]
            {
                let most = self.waits.entry(key).or_default();
                *most = waits.max(*most);
            }
        }
        // On the CPU a replay buffer's frames stay compressed, and are unpacked for each minibatch.
        if self.device != "cpu" || !on_device.has_experience {
            let uploads = counts.uploaded_frames as f64 / *steps as f64;
            self.frames_uploaded_per_step = self.frames_uploaded_per_step.max(uploads);
        }
        self.agreement.push(comparison);
    }

    pub(super) fn finish(mut self, time: Duration, limit: Duration) -> Self {
        for (name, waits) in self.waits.iter().filter(|(_, waits)| **waits > 1) {
            self.failures.push(format!("`{name}` waits for the device {waits} times, and should wait once"));
        }
        if self.frames_uploaded_per_step > MAX_UPLOADS_PER_STEP {
            self.failures.push("a frame is uploaded more than once".into());
        }
        self.gpu_waits = gpu_waits();
        self.seconds = time.as_secs_f64();
        if time > limit {
            self.failures.push(format!("the check took more than {} seconds", limit.as_secs()));
        }
        Self { passed: self.failures.is_empty(), ..self }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(
            f,
            "{:<44}{:>10}{:>13}{:>8}",
            "error in an update, going on from", "the CPU", self.device, "limit"
        )?;
        for Comparison { name, from_cpu, from_device, tolerance, .. } in &self.agreement {
            writeln!(f, "  {name:<42}{from_cpu:>10.1e}{from_device:>13.1e}{tolerance:>8.1e}")?;
        }
        let waits: Vec<_> = self.waits.iter().map(|(name, waits)| format!("{name} {waits}")).collect();
        writeln!(f, "waits      {}", waits.join(", "))?;
        writeln!(f, "frames     at most {:.2} uploaded for each step", self.frames_uploaded_per_step)?;
        for Trained { name, mean_return, min_return, steps, train_seconds } in &self.training {
            writeln!(
                f,
                "training   {name} returns {mean_return:.1} (at least {min_return}), after {steps} steps in {train_seconds:.1} s"
            )?;
        }
        if let Some(Speed { ppo_steps_per_second, nature_update_seconds }) = self.speed {
            writeln!(
                f,
                "speed      {ppo_steps_per_second:.0} steps per second of PPO on Quadrotor-v0, with 384-384 networks"
            )?;
            writeln!(
                f,
                "speed      {:.2} ms for an update of the Nature network",
                1e3 * nature_update_seconds
            )?;
        }
        let verdict = if self.passed { "passed" } else { "failed" };
        writeln!(f, "the {} check {verdict} on {}, in {:.0} s", self.form, self.device, self.seconds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nn::torch::transfer::Counts;

    const LIMIT: Duration = Duration::from_secs(10);

    /// Returns the report on one comparison of 100 steps in 10 batches, after `spoil` has changed it.
    fn report_after(spoil: fn(&mut Comparison)) -> Report {
        let on_device = ShortRun {
            algorithm: "ppo",
            can_use_cudnn: false,
            checkpoint: Default::default(),
            has_experience: false,
            metrics: Vec::new(),
            steps: 100,
            batches: 10,
            counts: Counts { acting_waits: 10, other_waits: 1, uploaded_frames: 110 },
            seconds: 1.0,
        };
        let mut comparison =
            Comparison { name: "it".into(), from_cpu: 0.0, from_device: 1e-5, tolerance: 1e-4, on_device };
        spoil(&mut comparison);
        let mut report = Report::new("cuda:0".into(), true);
        report.add_comparison(comparison);
        report.finish(LIMIT, LIMIT)
    }

    #[test]
    fn each_kind_of_fault_fails_the_check() {
        assert!(report_after(|_| {}).passed);
        for (report, cause) in [
            (report_after(|it| it.from_cpu = 2e-4), "differs from the CPU"),
            (report_after(|it| it.from_device = f64::NAN), "differs from the CPU"),
            (report_after(|it| it.on_device.counts.other_waits = 2), "`ppo_update` waits"),
            (report_after(|it| it.on_device.counts.acting_waits = 11), "`acting_step` waits"),
            (report_after(|it| it.on_device.counts.uploaded_frames = 200), "more than once"),
            (Report::default().finish(2 * LIMIT, LIMIT), "more than 10 seconds"),
        ] {
            assert!(!report.passed && report.failures[0].contains(cause), "{:?}", report.failures);
        }
        let mut report = Report::default();
        report.add_training(Trained {
            name: "it",
            mean_return: 9.0,
            min_return: 10.0,
            steps: 1,
            train_seconds: 1.0,
        });
        assert!(!report.finish(LIMIT, LIMIT).passed);
    }
}
