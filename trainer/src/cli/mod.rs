//! The `trainer` command, and its work for a caller that is given its flags as keywords.

mod keywords;
mod lists;
mod play;
mod setting_flags;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, ensure};
use clap::{Arg, Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use policy_toolchain::internal::{TaskHelp, TrustedCode, print_result};
use policy_toolchain::{Environment, Observer, PrintMessages};
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::flag;

use crate::algorithms::distill;
use crate::nn::{DeviceChoice, TORCH_INSTALLER, TorchMissing};
use crate::run::{self, Extras, Outcome, Request, TrainOptions};
use crate::tasks::{HELP_HEADINGS, REGISTRY, SWEEP_EXTENSIONS, SweepFlags, TaskCommand};
use crate::watch::Terminal;
use crate::{plot, sweep};

pub use keywords::{play_with_keywords, train_with_keywords};
use setting_flags::SettingFlags;

/// The exit code of a command that Ctrl-C stopped.
const INTERRUPTED: u8 = 130;

/// Trains a policy, quantizes it, and proves that it still performs
#[derive(Parser)]
#[command(name = "trainer", version, args_conflicts_with_subcommands = true, arg_required_else_help = true)]
#[command(disable_help_subcommand = true, override_usage = "trainer [OPTIONS | COMMAND]")]
#[command(
    after_help = "--help lists the settings, which --set and --config also take. --help-all adds the research tasks."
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
    settings: SettingFlags,
    #[command(flatten)]
    extras: Extras,
}

#[derive(Subcommand)]
enum Command {
    /// Play a trained policy, and watch or record it
    Test(Box<play::Arguments>),
    /// Draw learning curves, with their mean and spread over seeds
    Plot(plot::Arguments),
    /// Train many algorithms, tasks and seeds, here or on Slurm, and report on them
    Sweep {
        #[command(flatten)]
        arguments: Box<sweep::Arguments>,
        #[command(flatten)]
        of_tasks: SweepFlags,
    },
    /// Shrink a policy: train a smaller network to imitate it
    #[command(mut_args = for_distilling)]
    Distill {
        /// A .policy file, or a run's folder
        file: PathBuf,
        #[command(flatten)]
        training: Box<Training>,
    },
    /// Quantize the policy in a checkpoint, and check that it still performs
    Export {
        /// A .safetensors file from a run's checkpoints folder
        checkpoint: PathBuf,
        /// A new folder, for the policy and its config
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        #[command(flatten)]
        trusted: TrustedCode,
    },
    #[command(flatten)]
    OfTask(TaskCommand),
    /// Run one job of a sweep
    #[command(name = sweep::worker::COMMAND, hide = true)]
    SweepJob(sweep::worker::Arguments),
    /// List the environments
    Envs,
    /// List the presets, or print one
    Presets { name: Option<String> },
    /// Check that a GPU trains as the CPU does, and report its speed
    GpuCheck {
        /// cuda, cuda:N, or cpu to try the check itself
        #[arg(long, default_value = "cuda")]
        device: DeviceChoice,
        /// Train on one task, and time less work [default: true on the CPU, and false on a GPU]
        #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
        short: Option<bool>,
    },
}

/// Runs the command, and returns its exit code. `program` is the path that starts it, as a sweep does for each job.
pub fn main(program: &Path, arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments: Vec<_> = arguments.into_iter().collect();
    let interrupt = Arc::new(AtomicBool::new(false));
    let headings = [policy_toolchain::tasks::HELP_HEADINGS, HELP_HEADINGS].concat();
    let help = TaskHelp { headings: &headings, owns_command: TaskCommand::has_subcommand };
    let matches = help
        .apply(Cli::command().mut_args(any_case).mut_args(with_ppos_default), &arguments)
        .get_matches_from(&arguments);
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    match run(cli, program, &interrupt).or_else(|error| hand_over_for_torch(error, &arguments)) {
        Ok(()) => 0,
        Err(error) => {
            eprintln!("error: {error:#}");
            if interrupt.load(Ordering::Relaxed) { INTERRUPTED } else { 1 }
        }
    }
}

fn any_case(flag: Arg) -> Arg {
    let takes_values = flag.get_action().takes_values();
    flag.ignore_case(takes_values)
}

/// Gives a flag's help the value that a plain run in a user's own environment takes, if that is not the flag's default.
fn with_ppos_default(flag: Arg) -> Arg {
    static PRESET: LazyLock<toml::Table> =
        LazyLock::new(|| REGISTRY.schema.presets.named("ppo").expect("PPO has defaults"));
    let (Some(own), [usual]) = (PRESET.get(flag.get_id().as_str()), flag.get_default_values()) else {
        return flag;
    };
    if flag.is_hide_default_value_set()
        || own.as_str().map_or_else(|| own.to_string(), Into::into) == usual.to_string_lossy()
    {
        return flag;
    }
    let help = flag.get_help().map(ToString::to_string).unwrap_or_default();
    let help = format!("{help} [default: {own} in PPO's own preset, and otherwise {}]", usual.display());
    flag.help(help).hide_default_value(true)
}

/// Adapts a flag for `trainer distill`, whose help shows only the settings that apply to distillation.
fn for_distilling(flag: Arg) -> Arg {
    let key = flag.get_id().to_string();
    let is_idle = REGISTRY.schema.is_foreign(&key, &distill::ENTRY)
        || ["algo", "teacher", "resume"].contains(&key.as_str());
    let flag = any_case(flag).hide(is_idle);
    match key.as_str() {
        "hidden" => flag
            .help("The width of each of the student's hidden layers [default: 16,16]")
            .hide_default_value(true)
            .hide_short_help(false)
            .help_heading(None),
        "max_flash" => flag.hide_short_help(false).help_heading(None),
        "steps" => flag.help("Environment steps to learn for [default: 1e6, or 2e5 for images]"),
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

fn run(cli: Cli, program: &Path, interrupt: &Arc<AtomicBool>) -> Result<()> {
    let Cli { command, json, training } = cli;
    let plugins = sweep::Plugins { registry: &REGISTRY, extensions: SWEEP_EXTENSIONS };
    match command {
        None => train(training, json, interrupt),
        Some(Command::Distill { file, mut training }) => {
            let flags = &mut training.settings.0;
            ensure!(!flags.contains_key("algo"), "a student only imitates: leave out --algo");
            flags.insert("algo".into(), distill::ENTRY.name.into());
            flags.insert("teacher".into(), toml::Value::try_from(file)?);
            train(*training, json, interrupt)
        }
        Some(Command::Test(arguments)) => print_result(&play::run(*arguments)?, json),
        Some(Command::Plot(arguments)) => print_result(&plot::run(arguments)?, json),
        Some(Command::Sweep { arguments, of_tasks }) => {
            catch_signals(interrupt)?;
            sweep::run(plugins, program, &arguments, of_tasks.study(), json, interrupt)
        }
        Some(Command::SweepJob(arguments)) => {
            catch_signals(interrupt)?;
            sweep::worker::run(plugins, &arguments, interrupt)
        }
        Some(Command::Export { checkpoint, out, trusted }) => print_result(
            &run::export_checkpoint(&REGISTRY, &checkpoint, &out, &trusted, &PrintMessages)?,
            json,
        ),
        Some(Command::OfTask(command)) => command.run(json),
        Some(Command::Envs) => lists::print_envs(json),
        Some(Command::Presets { name }) => lists::print_presets(name.as_deref(), json),
        Some(Command::GpuCheck { device, short }) => gpu_check(device, short, json),
    }
}

#[cfg(feature = "torch")]
fn gpu_check(device: DeviceChoice, is_short: Option<bool>, json: bool) -> Result<()> {
    let report = crate::gpu_check::run(&REGISTRY, device, is_short, &PrintMessages)?;
    print_result(&report, json)?;
    ensure!(report.passed, "the check failed:\n  {}", report.failures.join("\n  "));
    Ok(())
}

#[cfg(not(feature = "torch"))]
fn gpu_check(_: DeviceChoice, _: Option<bool>, _: bool) -> Result<()> {
    Err(crate::nn::TorchMissing(format!("the check needs libtorch: {}", crate::nn::GET_TORCH)).into())
}

fn train(training: Training, json: bool, interrupt: &Arc<AtomicBool>) -> Result<()> {
    catch_signals(interrupt)?;
    let terminal = Terminal::new();
    print_result(&training.run(None, &terminal, Some(&terminal), interrupt.clone())?, json)
}

impl Training {
    /// Trains in `env`, or else in the environment that the settings name.
    fn run(
        self,
        env: Option<Environment>,
        observer: &dyn Observer,
        terminal: Option<&Terminal>,
        interrupt: Arc<AtomicBool>,
    ) -> Result<Outcome> {
        let options = TrainOptions {
            out: self.out,
            resume: self.resume,
            preset: self.preset,
            config: self.config_file,
            settings: self.set,
            quiet: false,
            interrupt,
        };
        let request = Request {
            env: None,
            options: &options,
            flags: self.settings.0,
            extras: &self.extras,
            observer,
            terminal,
        };
        run::train(&REGISTRY, &env.into_iter().fold(request, Request::in_env))
    }
}

/// If the command failed because libtorch is missing, replaces this process with the installer, if one is known.
fn hand_over_for_torch(error: anyhow::Error, arguments: &[OsString]) -> Result<()> {
    let lacks_torch = error.chain().any(|cause| cause.is::<TorchMissing>());
    let Some(installer) = std::env::var_os(TORCH_INSTALLER).filter(|_| lacks_torch) else {
        return Err(error);
    };
    let mut command = process::Command::new(&installer);
    command.arg("with-torch").args(&arguments[1..]).env_remove(TORCH_INSTALLER);
    Err(command.exec())
        .with_context(|| format!("this run needs libtorch, and {} cannot be run", installer.display()))
}
