//! Trains a heater's controller, and then runs the exported file as firmware would.
//!
//! Usage: heater FOLDER [KEY=VALUE]...

mod hot_end;

use anyhow::{Context, Result};
use policy_runtime::{Aligned, Policy};
use simulator::Env;

use hot_end::HotEnd;

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let mut options = trainer::TrainOptions::default();
    options.out = Some(arguments.next().context("name a folder for the run")?.into());
    // Any key of `trainer --help`. The history shows the policy how fast the sensor is moving.
    let settings =
        ["steps=500000", "hidden=32,32", "observation_history=3", "observation_noise=0.1,0", "max_flash=4K"];
    options.settings = settings.into_iter().map(String::from).chain(arguments).collect();
    let outcome = trainer::train(|| Ok(Box::new(HotEnd::default())), &options)?;
    println!("{outcome}");

    let (file, mut flash) = (std::fs::read(&outcome.policy)?, Aligned([0; 1 << 16]));
    let stored = flash.0.get_mut(..file.len()).context("the policy is too large")?;
    stored.copy_from_slice(&file);
    let mut policy = Policy::<2, 1, 1024>::load(stored)?;

    let (mut hot_end, mut sensors) = (HotEnd::default(), [0.0; 2]);
    hot_end.reset(7, &mut sensors)?;
    while !hot_end.step(&policy.act(&sensors)?, &mut sensors)?.is_last() {}
    println!("settles      {:.2} K from {:.0} °C", sensors[0], sensors[1]);
    Ok(())
}
