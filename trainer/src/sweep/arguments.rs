//! The flags of `trainer sweep`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::ValueEnum;

use super::matrix::{self, Group};
use super::plan::SUITE;

const TASKS_HEADING: &str = "Other tasks (the first of these wins, and any wins over -e)";
const MACHINES: &str = "Machines";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The algorithms, separated by spaces [default: "ppo a2c dqn vpg"]
    #[arg(long, short, value_name = "LIST", num_args = 1..)]
    pub(super) algos: Option<Vec<String>>,
    /// The environments [default: the benchmark suite's 15]
    #[arg(long, short, value_name = "LIST", num_args = 1..)]
    pub(super) envs: Option<Vec<String>>,
    /// The seeds [default: "1 2 3"]
    #[arg(long, short, value_name = "LIST", num_args = 1..)]
    pub(super) seeds: Option<Vec<String>>,
    /// The results go in runs/NAME. Repeating the command runs only the unfinished jobs
    #[arg(long, short, value_name = "NAME", default_value = "benchmark", allow_hyphen_values = true)]
    pub(super) project: String,
    /// Environment steps for each job [default: the preset's]
    #[arg(long, alias = "frames", value_name = "N")]
    pub(super) steps: Option<String>,
    /// Change a setting. Several values make a grid
    #[arg(long, value_name = "KEY=VALUE,...")]
    pub(super) set: Vec<String>,
    /// A preset, or `tuned` for the defaults that a single run would use
    #[arg(long, value_name = "NAME", default_value = SUITE)]
    pub(super) preset: String,
    /// A TOML or YAML file of settings for every job
    #[arg(long, short, value_name = "FILE")]
    pub(super) config: Option<PathBuf>,
    /// Print a command for each job, and run nothing
    #[arg(long)]
    pub(super) dry_run: bool,
    /// The four procgen games
    #[arg(long, help_heading = TASKS_HEADING)]
    procgen: bool,
    /// Three microRTS tasks
    #[arg(long, help_heading = TASKS_HEADING)]
    microrts: bool,
    /// The same microRTS tasks without action masks
    #[arg(long, help_heading = TASKS_HEADING)]
    no_mask_microrts: bool,
    /// microRTS against CoacAI
    #[arg(long, help_heading = TASKS_HEADING)]
    microrts_ai: bool,
    /// Where the jobs run
    #[arg(long, value_name = "PLACE", default_value = "local", help_heading = MACHINES)]
    pub(super) on: Place,
    /// An option for sbatch, such as --partition=gpu; may be repeated
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true, help_heading = MACHINES)]
    pub(super) sbatch: Vec<String>,
    /// What computes the networks: auto, torch or native
    #[arg(long, help_heading = MACHINES)]
    pub(super) engine: Option<String>,
    /// auto, cpu, cuda (the jobs are spread over the GPUs) or cuda:N
    #[arg(long, help_heading = MACHINES)]
    pub(super) device: Option<String>,
    /// The interpreter for Python environments
    #[arg(long, value_name = "PATH", help_heading = MACHINES)]
    pub(super) python: Option<String>,
    #[command(flatten)]
    pub(super) limits: Limits,
}

#[derive(clap::Args)]
#[command(next_help_heading = MACHINES)]
pub(super) struct Limits {
    /// Jobs at once [default: 6, or fewer if cores or memory are short]
    #[arg(long, short, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// Cores for each job [default: an even share; on Slurm, 1]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZeroUsize>,
}

#[derive(ValueEnum, Clone, Copy, PartialEq)]
pub(super) enum Place {
    Local,
    Slurm,
}

impl Arguments {
    pub(super) fn flagged_group(&self) -> Option<&'static Group> {
        let flags = [
            (self.procgen, &matrix::PROCGEN),
            (self.microrts, &matrix::MICRORTS),
            (self.no_mask_microrts, &matrix::UNMASKED_MICRORTS),
            (self.microrts_ai, &matrix::MICRORTS_AI),
        ];
        flags.into_iter().find_map(|(is_given, group)| is_given.then_some(group))
    }
}
