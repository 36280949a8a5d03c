//! Turns a policy from another framework into a `.policy` file.

mod drawn;
mod environment;
mod options;
mod original;
mod returns;
mod source;

use std::borrow::Cow;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use simulator::internal::{Adapter, EnvFactory, Task};

use crate::environment::remember_interpreter;
use crate::error::Result;
use crate::foreign::Format;
use crate::gate::{Input, OriginalActions, QuantizeOptions, Quantized, quantize};
use crate::graph::FloatPolicy;
use crate::observer::Observer;
use crate::recording::{Recording, read_ranges};
use crate::report::{Remarks, Report, ReportParts};
pub use options::{ImportOptions, Normalize, ReadOptions, Rows};
use original::Fitted;
pub use original::Original;
pub use source::Import;

/// What [`import`] made of a file.
#[derive(Debug)]
#[non_exhaustive]
pub struct Imported {
    /// The policy as it was read, in floats, with its normaliser and its environment's wrappers folded in.
    pub float_policy: FloatPolicy,
    /// The `.policy` file, and the gate's findings.
    pub quantized: Quantized,
    /// The page that says whether the policy can be flashed.
    pub report: Report,
}

/// Reads an ONNX, TorchScript or TFLite file or a Stable-Baselines3 `.zip`, and then [quantizes](quantize()) and gates its policy.
///
/// ```
/// use policy_toolchain::{ImportOptions, Verdict, import};
/// # use policy_toolchain::{Activation, FloatPolicy, Head, export_onnx};
/// # let weights = vec![0.0, 0.0, 0.0, 0.0, 0.1, 0.5, 10.0, 2.0];
/// # let policy = FloatPolicy::new(simulator::make("CartPole-v1")?.spec(), Head::Argmax);
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("actor.onnx");
/// # std::fs::write(&path, export_onnx(&policy.dense(weights, vec![0.0; 2], Activation::Identity))?)?;
///
/// let mut options = ImportOptions::default();
/// options.env = Some("CartPole-v1".into());
/// let imported = import(&path, &options)?;
/// assert_eq!(imported.quantized.verdict(), Verdict::Passed);
/// let file: &[u8] = imported.quantized.file()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
///
/// Fails if the file cannot be read, if its network does not fit the environment or the rows, if it seems to lack its
/// normaliser, and wherever [`quantize()`] fails. The gate's refusal is no error here, but a [`Verdict`](crate::Verdict).
pub fn import(path: impl AsRef<Path>, options: &ImportOptions) -> Result<Imported> {
    let path = path.as_ref();
    let name = if options.original.is_some() { "the model".into() } else { path.display().to_string() };
    let failure = || format!("cannot import {name}");
    options.validate()?;
    let remarks = Remarks::new(options.observer);
    let observer: &dyn Observer = &remarks;
    // A file that cannot be imported is refused before a long recording is read.
    Format::of(path).with_context(failure)?;
    let recording = match options.calibration {
        Some(Rows::Csv(path)) => Some(Recording::read(path, observer)?),
        Some(Rows::InMemory(_)) | None => None,
    };
    let width = match options.calibration {
        Some(Rows::InMemory(rows)) => rows.first().map(Vec::len),
        Some(Rows::Csv(_)) | None => recording.as_ref().map(Recording::width),
    };
    let read =
        ReadOptions { python: options.read.python.or(options.env_options.python.as_deref()), ..options.read };
    let import = Import::read(path, &read, width, observer).with_context(failure)?;
    let (task, period) = open_env(options, &import, observer)?;
    let fitted = match &task {
        Some(task) => import.fitted_to(task),
        None => import.for_recording(recording.as_ref(), options.fraction_bits, period).map(|policy| {
            let adapter = Adapter::new(policy.spec.clone());
            let fitted = Fitted { network: import.network.clone(), adapter, head: policy.head };
            (policy, fitted)
        }),
    };
    let (policy, fitted) = fitted.with_context(failure)?;

    let fields = &policy.interface().observations;
    let observations = match options.calibration {
        Some(Rows::InMemory(rows)) => Some(Cow::Borrowed(rows)),
        None if task.is_none() => {
            let rows = drawn::rows(&policy).with_context(failure)?;
            observer.note(drawn::NOTE);
            Some(Cow::Owned(rows))
        }
        _ => recording.map(|recording| recording.observations(fields)).transpose()?.map(Cow::Owned),
    };
    let input_ranges = match options.input_ranges {
        Some(Rows::Csv(path)) => Cow::Owned(read_ranges(path, fields)?),
        Some(Rows::InMemory(ranges)) => Cow::Borrowed(ranges),
        None => Cow::default(),
    };
    // The gate compares the integers with our own reading of the file, so it cannot see a misreading. These checks can.
    match &task {
        Some(task) => import.check_return(&policy, task, options.force),
        None => import.check_recording(observations.as_deref().unwrap_or_default()),
    }
    .with_context(failure)?;

    let fitted = &fitted;
    let original =
        options.original.map(|model| move |episodes: &[Vec<Input>]| fitted.actions_of(model, episodes));
    let gate = QuantizeOptions {
        weights: options.weights,
        max_loss: options.max_loss,
        steps: options.steps,
        force: options.force,
        input_ranges: &input_ranges,
        budget: options.budget,
        observer,
        env: task.as_ref().map(|task| task as &EnvFactory),
        original: original.as_ref().map(|original| original as &OriginalActions),
        observations: observations.as_deref(),
    };
    let quantized = quantize(&policy, &gate).with_context(failure)?;
    observer.status(&quantized);
    if quantized.is_no_better_than_random() {
        import.explain_random_play().with_context(failure)?;
    }
    let mut report = ReportParts::new(&quantized)?;
    if let (Some(task), Ok(file)) = (&task, quantized.policy_file()) {
        remember_interpreter(file, task, observer);
        report.record(file, task, observer);
    }
    report.set_remarks(&remarks);
    Ok(Imported { float_policy: policy, quantized, report: Report(report) })
}

/// Opens any environment. Also returns the control period that the options state, or else zero.
fn open_env<'a>(
    options: &ImportOptions<'a>,
    import: &Import,
    observer: &dyn Observer,
) -> Result<(Option<Task<'a>>, Duration)> {
    let needs = import.needs();
    let open = |env| options.env_options.open_for_network(env, needs, observer);
    let task = options.env.clone().map(open).transpose()?;
    Ok((task, options.env_options.setup().stated_period()?.unwrap_or_default()))
}
