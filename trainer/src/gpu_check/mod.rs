//! `trainer gpu-check`: shows that a device trains as the CPU does, that it is seldom waited for, and how fast it is.

mod agreement;
mod cases;
mod report;
mod returns;
mod scene;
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
struct Check<'a> {
    registry: &'static Registry,
    /// This is the torch engine, on the device that is checked.
    engine: Engine,
    /// The short form trains on one task, and times less work.
    is_short: bool,
    start: Instant,
    observer: &'a dyn Observer,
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
    let check = Check { registry, engine, is_short, start: Instant::now(), observer };
    let mut report = Report::new(engine.device_name(), is_short);

    // One part's failure must not hide what the others show, as a GPU may be hard to come by again.
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let mut teacher = None;
    for goal in returns::goals(is_short) {
        observer.status(format!("training {}", goal.name));
        let trained = returns::train(&check, goal, folder.path());
        if let Some((trained, policy)) = report.attempt(goal.name, trained) {
            teacher.get_or_insert(policy);
            report.add_training(trained);
        }
    }
    for case in cases::all(registry, teacher.as_deref()) {
        observer.status(format!("comparing {}", case.name));
        for comparison in report.attempt(case.name, agreement::compare(&check, &case)).into_iter().flatten() {
            report.add_comparison(comparison);
        }
    }
    check.observer.status("timing");
    report.speed = report.attempt("the timing", speed::measure(&check));
    Ok(report.finish(check.start.elapsed(), TIME_LIMIT))
}

impl Check<'_> {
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
