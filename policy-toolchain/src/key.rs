//! Marks that a flag carries for its use as a config key of the trainer, as in `#[arg(long, add = FreeOnResume)]`.

use clap::builder::ArgExt;

/// The key does not alter what a run has learned so far, so it may change when the run is resumed.
#[derive(Clone, Copy, Debug)]
pub struct FreeOnResume;

/// The key gives the networks' weights their meaning, so fine-tuning inherits it and cannot change it.
#[derive(Clone, Copy, Debug)]
pub struct DefinesNetwork;

/// The key holds for one command only, and is left out of a run's stored config.
#[derive(Clone, Copy, Debug)]
pub struct NotStored;

/// The key says where or how a run executes and not what it learns, so a sweep's jobs may differ in it.
#[derive(Clone, Copy, Debug)]
pub struct Operational;

impl ArgExt for FreeOnResume {}
impl ArgExt for Operational {}
impl ArgExt for DefinesNetwork {}
impl ArgExt for NotStored {}
