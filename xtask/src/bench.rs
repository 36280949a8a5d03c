//! `cargo xtask bench`: sets up what each table of docs/reference/benchmarks.md needs. `measure` prints it.

use std::process::Command;

use anyhow::Result;
use clap::ValueEnum;

use crate::checks::BUILT;
use crate::packages::{self, ARM_GCC};
use crate::shell::Run;
use crate::{compilers, firmware, host, images, peers, simulators, wheel};

#[derive(ValueEnum, Clone, Copy)]
pub enum Table {
    /// Instructions for one `act` on each emulated core, and against a float loop in C
    Act,
    /// Instructions for each multiply-accumulate of convolutional policies
    Convolutions,
    /// Modelled cycles, with MLPerf Tiny's anomaly detector
    Cycles,
    /// The predicted cost, against QEMU and rp2040js (ten minutes)
    Prediction,
    /// The flash and the RAM that the lander adds to a program
    Footprint,
    /// The instructions and the footprint of exported C source, against a float loop and emlearn
    Source,
    /// Hashes of short seeded runs, which a refactoring must leave as they were on the same machine
    Hashes,
    /// One `act` on this machine, against tract and onnxruntime
    Host,
    /// The default lander run on three seeds
    Lander,
    /// Every algorithm on every task, three seeds each (half an hour)
    Scores,
    /// Robots, Pong, procgen and microRTS (an hour)
    Tasks,
    /// PPO's steps per second on Pong, against Stable-Baselines3
    Pong,
    /// Overcooked's steps per second, against overcooked-ai
    Kitchen,
    /// Overcooked's agents beside each other and beside a human proxy
    Pairings,
    /// BabyAI's pairs with their messages, with shuffled ones and with none (five minutes)
    Messages,
    /// BabyAI's 18 configurations and their corpora (a quarter of an hour)
    Languages,
    /// GRADER's four models and SAC on Chemistry; redraws the figure in the docs (half an hour)
    Chemistry,
    /// The default GRADER with shuffled objects, and without its caution (five minutes)
    Grader,
    /// PPO's three objectives on two tasks; redraws the figure in the docs
    Objectives,
    /// The Pendulum workloads, against RLtools and Stable-Baselines3 (a quarter of an hour)
    Train,
    /// The quadrotors: their speed, the race with RLtools, the default runs, and flights in other simulators (five minutes)
    Flight,
    /// The share of the core's peak arithmetic that those workloads use
    Arithmetic,
    /// The lander's steps per second, against EnvPool
    Simulator,
    /// Python environments, against a bare loop and Stable-Baselines3 (ten minutes)
    Bridge,
    /// `policy.act` from Python, against onnxruntime
    Python,
    /// A batched NumPy simulator's steps per second, against a bare loop
    Batches,
    /// PPO on that simulator, against rsl_rl (a quarter of an hour)
    RslRl,
    /// The default on machines that have no preset, against other settings and Stable-Baselines3 (two hours; it resumes)
    Untuned,
    /// Nominal and randomised policies at the corners of their ranges (ten minutes)
    Corners,
    /// What a privileged critic gains on the Furuta pendulum (ten minutes)
    Privileged,
    /// A MuJoCo model's steps per second, against MuJoCo's bare batch
    Mjcf,
    /// The time to a lander that scores 200, against Stable-Baselines3 (an hour)
    Solve,
    /// Each engine on small and large networks
    Engines,
    /// The time to quantize, gate and score a large network
    Export,
    /// How a run's time and memory grow with threads and steps
    Scaling,
}

pub fn run(only: Option<Table>) -> Result<()> {
    let times_tract = matches!(only, None | Some(Table::Host));
    host::build_all_with(if times_tract { host::OPTIMISED_TRACT } else { "" })?;
    for table in only.as_ref().map_or(Table::value_variants(), std::slice::from_ref) {
        match table {
            Table::Convolutions | Table::Footprint | Table::Grader => firmware::build_all()?,
            Table::Act => packages::install(&[&ARM_GCC]).and_then(|()| firmware::build_all())?,
            Table::Source => compilers::install().and_then(|()| firmware::build_all())?,
            Table::Prediction => peers::install_rp2040js().and_then(|()| firmware::build_all())?,
            Table::Hashes | Table::Host | Table::Kitchen | Table::Pairings => {
                peers::install_for_tests().map(drop)?
            }
            Table::Train | Table::Simulator | Table::Bridge | Table::Solve | Table::Pong | Table::Untuned => {
                peers::install()?
            }
            Table::Corners | Table::Python | Table::Batches | Table::RslRl => {
                peers::install_for_tests().and_then(|_| wheel::stage())?
            }
            Table::Flight => {
                peers::install()?;
                peers::install_for_tests().and_then(|_| wheel::stage())?
            }
            Table::Tasks => simulators::install_all()?,
            Table::Cycles
            | Table::Lander
            | Table::Scores
            | Table::Messages
            | Table::Languages
            | Table::Chemistry
            | Table::Objectives
            | Table::Arithmetic
            | Table::Privileged
            | Table::Mjcf
            | Table::Engines
            | Table::Export
            | Table::Scaling => {}
        }
        let name = table.to_possible_value().expect("no table is hidden");
        let mut measure = Command::new(host::release_folder()?.join("measure"));
        println!("{}\n", measure.env(BUILT, "1").arg(name.get_name()).read()?);
    }
    Ok(())
}

/// `cargo xtask prices`: measures the table that costs are predicted from, and builds it into the programs.
pub fn fit_prices() -> Result<()> {
    images::refresh()?;
    host::build_all()?;
    firmware::build_all()?;
    peers::install_for_tests()?;
    Command::new(host::release_folder()?.join("measure")).env(BUILT, "1").arg("prices").run()?;
    host::build_all()
}
