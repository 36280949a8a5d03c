//! Takes the same update on the device and on the CPU, each from the other's checkpoint.

use anyhow::{Result, ensure};
use policy_toolchain::{Environment, Silent};
use serde::Serialize;
use simulator::Env;
use tch::Cuda;

use super::cases::Case;
use super::random_images::RandomImages;
use super::{Check, options, request};
use crate::checkpoint::Checkpoint;
use crate::run::{Extras, ShortRun, short_run};

/// On the CPU, the reference is the native engine, wherever that has the network.
const REFERENCE: &str = "engine=auto device=cpu";
/// The first checkpoint comes after this many steps, by which every algorithm has begun to learn.
const FIRST_STEPS: u64 = 60;
const TOLERANCE_ON_CPU: f64 = 1e-4;
/// A GPU adds in another order, which can switch a ReLU or a pooling in one sample of an update.
const TOLERANCE_ON_GPU: f64 = 1e-2;
/// cuDNN multiplies in TF32, whose ten bits of mantissa switch many, and can even change an action that is drawn.
const TOLERANCE_WITH_TF32: f64 = 0.25;
/// A metric that is smaller than this has its error taken relative to this, as it may be a sum of terms that cancel.
const MIN_METRIC: f32 = 0.1;
/// A checkpoint's tensors with these endings hold the networks and their optimisers.
const LEARNED: [&str; 4] = [".parameters", ".target", ".adam_mean", ".adam_square"];

/// How one case went on the device. Each error is relative to what the CPU's update changed.
#[derive(Serialize)]
pub(super) struct Comparison {
    pub name: String,
    /// The error when both go on from the CPU's checkpoint.
    pub from_cpu: f64,
    /// The error when both go on from the device's checkpoint.
    pub from_device: f64,
    pub tolerance: f64,
    #[serde(skip)]
    pub on_device: ShortRun,
}

/// Compares a case. On a GPU, one that can use cuDNN is compared both without it and with it.
pub(super) fn compare(check: &Check, case: &Case) -> Result<Vec<Comparison>> {
    let run = |place: &str, start: Option<&Checkpoint>| {
        let make =
            || Ok(Box::new(RandomImages::new(case.images.expect("the case has images"))) as Box<dyn Env>);
        let mut options = options(&format!("{} {place}", case.words));
        options.settings.extend(case.teacher.clone());
        let extras = Extras::default();
        let request = request(case.images.map(|_| Environment::Factory(&make)), &options, &extras, &Silent);
        short_run(check.registry, &request, start, if start.is_some() { 1 } else { FIRST_STEPS })
    };
    let first = run(REFERENCE, None)?.checkpoint;
    let expected = run(REFERENCE, Some(&first))?;
    let compare = |name: String, tolerance| -> Result<_> {
        let found = run(&check.on_device(), Some(&first))?;
        let [resumed, again] =
            [REFERENCE, &check.on_device()].map(|place| run(place, Some(&found.checkpoint)));
        Ok(Comparison {
            name,
            from_cpu: error(&first, &expected, &found)?,
            from_device: error(&found.checkpoint, &resumed?, &again?)?,
            tolerance,
            on_device: found,
        })
    };
    if !check.engine.is_on_gpu() {
        return Ok(vec![compare(case.name.into(), TOLERANCE_ON_CPU)?]);
    }
    Cuda::set_user_enabled_cudnn(false);
    let exact = compare(case.name.into(), TOLERANCE_ON_GPU);
    Cuda::set_user_enabled_cudnn(true);
    let mut comparisons = vec![exact?];
    if expected.can_use_cudnn && Cuda::cudnn_is_available() {
        let has_tf32 = std::env::var_os("NVIDIA_TF32_OVERRIDE").is_none_or(|value| value != "0");
        let tolerance = if has_tf32 { TOLERANCE_WITH_TF32 } else { TOLERANCE_ON_GPU };
        comparisons.push(compare(format!("{}, cuDNN", case.name), tolerance)?);
    }
    Ok(comparisons)
}

/// Returns the largest error among the metrics, and among each network's parameters and moments.
fn error(start: &Checkpoint, expected: &ShortRun, found: &ShortRun) -> Result<f64> {
    let mut largest: f64 = 0.0;
    // A metric that is not known yet is NaN.
    for (&(name, expected), &(_, found)) in
        expected.metrics.iter().zip(&found.metrics).filter(|((_, expected), _)| !expected.is_nan())
    {
        ensure!(found.is_finite(), "its `{name}` is {found}");
        largest = largest.max(f64::from((found - expected).abs() / expected.abs().max(MIN_METRIC)));
    }
    let mut has_learned = false;
    for (name, before) in
        start.tensors().filter(|(name, _)| LEARNED.iter().any(|ending| name.ends_with(ending)))
    {
        let [expected, found] = [expected, found].map(|run| run.checkpoint.tensor(name, before.len()));
        let expected = expected?;
        let change = distance(&expected, before);
        has_learned |= change > 0.0;
        largest = largest.max(distance(&expected, &found?) / change.max(f64::MIN_POSITIVE));
    }
    ensure!(has_learned, "its update changed no network");
    Ok(largest)
}

fn distance(left: &[f32], right: &[f32]) -> f64 {
    left.iter().zip(right).map(|(left, right)| f64::from(left - right).powi(2)).sum::<f64>().sqrt()
}
