//! The command line.

use std::fmt;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use clap::{Arg, ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use policy_toolchain::internal::print_result;
use serde::Serialize;
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::flag;
use simulator::internal::{benchmark_tasks, ids};
use simulator::tasks::babyai::Level;

use crate::algorithms::AlgorithmChoice;
use crate::config::keys::foreign_keys;
use crate::config::{Config, flags_given, presets};
use crate::engine::DeviceChoice;
use crate::gpu_check::gpu_check;
use crate::run::{Extras, TrainOptions, from_checkpoint, train_with_flags};
use crate::{corpus, plot, sweep, trial};

/// What a shell reports for a command that Ctrl-C stopped.
const INTERRUPTED: u8 = 130;

/// Trains a policy, quantizes it, and proves that it still performs
#[derive(Parser)]
#[command(name = "trainer", version, args_conflicts_with_subcommands = true, arg_required_else_help = true)]
#[command(disable_help_subcommand = true)]
#[command(
    after_help = "--help lists every setting. All but the paths and the outputs are also keys for --set and --config."
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print the result as one JSON object
    #[arg(long, global = true, display_order = 1)]
    json: bool,
    #[command(flatten)]
    training: Training,
}

#[derive(Args)]
struct Training {
    /// The run's folder [default: a new one in ./runs]
    #[arg(long, value_name = "DIR", display_order = 1)]
    out: Option<PathBuf>,
    /// Continue the run in this folder
    #[arg(long, value_name = "DIR", display_order = 1)]
    resume: Option<PathBuf>,
    /// Start from a built-in set of settings; `trainer presets` lists them
    #[arg(long, alias = "hyperparams", value_name = "NAME", display_order = 1)]
    preset: Option<String>,
    /// Read settings from a TOML or YAML file, such as a run's config.toml
    #[arg(long = "config", short, value_name = "FILE", display_order = 1)]
    config_file: Option<PathBuf>,
    /// Change one setting; may be repeated
    #[arg(long, value_name = "KEY=VALUE", display_order = 1)]
    set: Vec<String>,
    #[command(flatten)]
    settings: Config,
    #[command(flatten)]
    extras: Extras,
}

#[derive(Subcommand)]
enum Command {
    /// Play a trained policy, and watch or record it
    Test(trial::Arguments),
    /// Draw learning curves, with their mean and spread over seeds
    Plot(plot::Arguments),
    /// Train many algorithms, tasks and seeds, here or on Slurm, and report on them
    Sweep(Box<sweep::Arguments>),
    /// Shrink a policy: teach a smaller network to act as it does
    #[command(mut_args = for_distilling)]
    Distill {
        /// A .policy file, or a run's folder
        file: PathBuf,
        #[command(flatten)]
        training: Box<Training>,
    },
    /// Write down what a BabyAI sender says to its receiver
    Corpus(corpus::Arguments),
    /// Run one job of a sweep
    #[command(name = sweep::worker::COMMAND, hide = true)]
    SweepJob(sweep::worker::Arguments),
    /// Quantize the policy in one checkpoint
    #[command(hide = true)]
    Export(from_checkpoint::Arguments),
    /// List the environments
    Envs,
    /// List the presets, or print one
    Presets { name: Option<String> },
    /// Check a GPU against the CPU, train briefly on it, and report its speed
    #[command(hide = true)]
    GpuCheck {
        #[arg(long, default_value = "cuda")]
        device: DeviceChoice,
    },
}

/// Runs the `trainer` command.
pub fn main() -> ExitCode {
    let interrupt = Arc::new(AtomicBool::new(false));
    match run(&Cli::command().mut_args(any_case).get_matches(), &interrupt) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            if interrupt.load(Ordering::Relaxed) { INTERRUPTED.into() } else { ExitCode::FAILURE }
        }
    }
}

fn any_case(flag: Arg) -> Arg {
    let takes_values = flag.get_action().takes_values();
    flag.ignore_case(takes_values)
}

/// Of all the settings, `trainer distill` shows those that mean something to it.
fn for_distilling(flag: Arg) -> Arg {
    let key = flag.get_id().to_string();
    let is_idle = foreign_keys(AlgorithmChoice::Distill).contains(&key)
        || ["algo", "teacher", "resume"].contains(&key.as_str());
    let flag = any_case(flag).hide(is_idle);
    match key.as_str() {
        "hidden" => flag
            .help("The width of each of the student's hidden layers [default: 16,16]")
            .hide_default_value(true)
            .hide_short_help(false)
            .help_heading(None),
        "max_flash" => flag.hide_short_help(false).help_heading(None),
        "steps" => flag.help("Environment steps to learn for [default: 1e6, or 2e5 for a picture]"),
        "env" => flag.help("The environment [default: the one that the policy was made for]"),
        _ => flag,
    }
}

fn catch_signals(interrupt: &Arc<AtomicBool>) -> Result<()> {
    // The first Ctrl-C asks for a checkpoint, and a second does not wait for it. SIGTERM always waits,
    // as `timeout` sends it twice.
    flag::register_conditional_shutdown(SIGINT, INTERRUPTED.into(), interrupt.clone())?;
    for signal in [SIGINT, SIGTERM] {
        flag::register(signal, interrupt.clone())?;
    }
    // Caught, so that a limit on file size fails the write instead of killing the process.
    flag::register(SIGXFSZ, Arc::default())?;
    Ok(())
}

fn run(matches: &ArgMatches, interrupt: &Arc<AtomicBool>) -> Result<()> {
    let cli = Cli::from_arg_matches(matches)?;
    let (training, flags) = match cli.command {
        Some(Command::Test(arguments)) => return print_result(&trial::run(arguments)?, cli.json),
        Some(Command::Corpus(arguments)) => return print_result(&corpus::run(arguments)?, cli.json),
        Some(Command::Plot(arguments)) => return print_result(&plot::run(arguments)?, cli.json),
        Some(Command::Sweep(arguments)) => {
            catch_signals(interrupt)?;
            return sweep::run(&arguments, cli.json, interrupt);
        }
        Some(Command::SweepJob(arguments)) => {
            catch_signals(interrupt)?;
            return sweep::worker::run(&arguments, interrupt);
        }
        Some(Command::Presets { name: Some(name) }) => {
            let preset = presets::named(&name)?;
            return print_result(&if cli.json { presets::for_json(preset) } else { preset }, cli.json);
        }
        Some(Command::Presets { name: None }) => {
            return print_result(&PresetList { presets: presets::names().collect() }, cli.json);
        }
        Some(Command::Export(arguments)) => return from_checkpoint::run(&arguments),
        Some(Command::Envs) => {
            return print_result(&EnvList::new(), cli.json);
        }
        Some(Command::GpuCheck { device }) => return gpu_check(device),
        Some(Command::Distill { file, training }) => {
            let mut flags = flags_given(&training.settings, matches.subcommand().expect("it is one").1)?;
            ensure!(!flags.contains_key("algo"), "a student only imitates: leave out --algo");
            flags.extend([
                ("algo".into(), "distill".into()),
                ("teacher".into(), toml::Value::try_from(file)?),
            ]);
            (*training, flags)
        }
        None => flags_given(&cli.training.settings, matches).map(|flags| (cli.training, flags))?,
    };
    catch_signals(interrupt)?;
    let options = TrainOptions {
        out: training.out,
        resume: training.resume,
        preset: training.preset,
        config: training.config_file,
        settings: training.set,
        quiet: false,
        interrupt: interrupt.clone(),
    };
    print_result(&train_with_flags(None, &options, flags, &training.extras)?, cli.json)
}

#[derive(Serialize)]
struct EnvList {
    /// The native ones.
    envs: Vec<&'static str>,
    benchmark_tasks: Vec<&'static str>,
}

impl EnvList {
    fn new() -> Self {
        Self { envs: ids().collect(), benchmark_tasks: benchmark_tasks().map(|(id, _)| id).collect() }
    }
}

impl fmt::Display for EnvList {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for id in &self.envs {
            let spec = simulator::make(id).or(Err(fmt::Error))?.spec();
            if Level::named(id).is_some() {
                writeln!(f, "{id:35} a sender and a receiver")?;
                continue;
            }
            let alias = if spec.id == *id { String::new() } else { format!("  (the same as {})", spec.id) };
            writeln!(
                f,
                "{id:35} observations: {}  actions: {}{alias}",
                spec.observations.len(),
                spec.actions.len()
            )?;
        }
        for (id, successor) in benchmark_tasks() {
            let note = successor.map(|successor| format!(", and runs as {successor}")).unwrap_or_default();
            writeln!(f, "{id:35} installed on first use{note}")?;
        }
        writeln!(f, "{:36}a layout of your own", "overcooked:FILE")?;
        writeln!(f, "{:36}any Python environment; also gym:MODULE:ID and gym:FILE.py:ID", "gym:ID")
    }
}

#[derive(Serialize)]
struct PresetList {
    presets: Vec<&'static str>,
}

impl fmt::Display for PresetList {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.presets.iter().try_for_each(|name| writeln!(f, "{name}"))
    }
}
