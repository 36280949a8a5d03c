//! `trainer gpu-check`: shows that a device trains as the CPU does, that it is seldom waited for, and how fast it is.

mod agreement;
mod cases;
mod random_images;
mod report;
mod returns;
mod speed;

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use policy_toolchain::{Environment, Observer};

use crate::nn::{DeviceChoice, Engine, EngineChoice, EngineRequest};
use crate::run::{Extras, Registry, Request, TrainOptions};
pub(crate) use report::Report;

/// The check fails if it takes longer than this, and no training goes on past it.
const TIME_LIMIT: Duration = Duration::from_secs(8 * 60);

/// What every part of the check works with.
struct Check {
    registry: &'static Registry,
    /// This is the torch engine, on the device that is checked.
    engine: Engine,
    /// The short form trains on one task, and times less work.
    is_short: bool,
    start: Instant,
}

/// Runs the check. Unless `is_short` is given, the CPU gets the short form and a GPU the full one.
pub(crate) fn run(
    registry: &'static Registry,
    device: DeviceChoice,
    is_short: Option<bool>,
    observer: &dyn Observer,
) -> Result<Report> {
    let engine = EngineRequest { engine: EngineChoice::Torch, device }.choose_for_convolutions(observer)?;
    let is_short = is_short.unwrap_or(!engine.is_on_gpu());
    let check = Check { registry, engine, is_short, start: Instant::now() };
    let mut report = Report::new(engine.device_name(), is_short);

    // One part's failure must not hide what the others show, as a GPU may be hard to come by again. For the same reason
    // the long runs come last, and each result is told as it comes.
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let train = |report: &mut Report, goal: &returns::Goal| {
        observer.status(format!("training {}", goal.name));
        let (trained, policy) = report.attempt(goal.name, returns::train(&check, goal, folder.path()))?;
        observer.status(format!("{} returns {:.1}", goal.name, trained.mean_return));
        report.add_training(trained);
        Some(policy)
    };
    let [first, others @ ..] = &returns::GOALS;
    let teacher = train(&mut report, first);
    for case in cases::all(registry, teacher.as_deref()) {
        for comparison in report.attempt(case.name, agreement::compare(&check, &case)).into_iter().flatten() {
            let error = comparison.from_cpu.max(comparison.from_device);
            observer.status(format!("{} is within {error:.1e} of the CPU", comparison.name));
            report.add_comparison(comparison);
        }
    }
    observer.status("timing");
    report.speed = report.attempt("the timing", speed::measure(&check));
    for goal in others.iter().filter(|_| !is_short) {
        train(&mut report, goal);
    }
    Ok(report.finish(check.start.elapsed(), TIME_LIMIT))
}

impl Check {
    /// Returns the settings that choose the device.
    fn on_device(&self) -> String {
        format!("engine=torch device={}", self.engine.device_name())
    }
}

/// Returns the options that these `KEY=VALUE` words choose, in which `preset` is a key too.
fn options(words: &str) -> TrainOptions {
    let (preset, settings): (Vec<_>, Vec<_>) =
        words.split_whitespace().partition(|word| word.starts_with("preset="));
    TrainOptions {
        preset: preset.last().map(|word| word["preset=".len()..].into()),
        settings: settings.into_iter().map(Into::into).collect(),
        ..TrainOptions::default()
    }
}

fn request<'a>(
    env: Option<Environment<'a>>,
    options: &'a TrainOptions,
    extras: &'a Extras,
    observer: &'a dyn Observer,
) -> Request<'a> {
    Request { env, options, flags: toml::Table::new(), extras, observer, terminal: None }
}
