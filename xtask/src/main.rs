//! `cargo xtask`: each command sets up what it lacks, so any of them can be the first one typed.

#[cfg(test)]
mod architecture;
mod bench;
mod checks;
#[allow(dead_code, reason = "the toolchain uses the rest")]
#[path = "../../policy-toolchain/src/chip.rs"]
mod chip;
mod compilers;
mod dist;
mod firmware;
mod fuzz;
mod gpu_check;
mod host;
mod images;
mod libtorch;
mod packages;
mod peers;
mod platforms;
mod python;
mod shell;
mod simulators;
mod suites;
mod targets;
mod wheel;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use clap::Parser;

use shell::Run;

/// A trainer without libtorch starts the program that this variable names, with `with-torch` and its own arguments.
const TORCH_INSTALLER: &str = "POLICY_TOOLKIT_TORCH_INSTALLER";

#[derive(Parser)]
#[command(name = "cargo xtask")]
enum Task {
    /// Build and run `trainer`
    #[command(disable_help_flag = true)]
    Trainer(Arguments),
    /// Install libtorch, then build and run `trainer`. A trainer without libtorch calls this when a run needs it
    #[command(hide = true, disable_help_flag = true)]
    WithTorch(Arguments),
    /// Install and build all that the end-to-end tests use. They call this when cargo has started them directly
    #[command(hide = true)]
    SetUpTests,
    /// Build and run `policy`
    #[command(disable_help_flag = true)]
    Policy(Arguments),
    /// Build everything, and run the lints and the tests
    Test {
        /// Run only the tests whose names contain this, such as `ppo::` or `sweep::`, and no lints
        filter: Option<String>,
        /// Add the long runs
        #[arg(long)]
        full: bool,
    },
    /// On a machine with CUDA: compare with the CPU, train to known returns, and time it beside PyTorch
    GpuCheck {
        /// cuda, cuda:N, or cpu to try the check itself
        #[arg(long, default_value = "cuda")]
        device: String,
    },
    /// Install libtorch now, and not when a run first needs it
    Libtorch,
    /// Build every firmware image and C library, and `policy`
    Firmware,
    /// Make an archive of the programs, and package the crates
    Dist,
    /// Build the Python package's wheel
    Wheel,
    /// Run tests on 64-bit Arm under qemu-user, and type-check for macOS
    Platforms,
    /// Run a cargo command for a bare-metal target, which is installed first if need be
    #[command(hide = true)]
    Cross {
        target: String,
        #[command(flatten)]
        arguments: Arguments,
    },
    /// Fuzz the loader with `act`, and the pickle reader
    Fuzz {
        #[arg(long, default_value_t = 600)]
        seconds: u32,
    },
    /// Measure again what each piece of the runtime costs on each core, after a change to it
    Prices,
    /// Print the tables that the docs hold
    Bench {
        /// One table [default: all]
        name: Option<bench::Table>,
    },
}

#[derive(clap::Args)]
struct Arguments {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

fn main() -> ExitCode {
    match run(Task::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(task: Task) -> Result<()> {
    match task {
        Task::Trainer(Arguments { arguments }) => trainer(&arguments),
        Task::WithTorch(Arguments { arguments }) => {
            eprintln!(
                "this run needs libtorch. It starts once the trainer is built with that, in five to ten minutes"
            );
            libtorch::install().and_then(|()| trainer(&arguments))
        }
        Task::SetUpTests => checks::set_up_for_cargo(),
        Task::GpuCheck { device } => gpu_check::run(&device),
        Task::Policy(Arguments { arguments }) => {
            for image in firmware::images() {
                let target = format!("qemu:{}", image.name);
                if arguments.iter().any(|argument| argument.to_string_lossy().ends_with(&target)) {
                    image.install_emulator()?;
                }
            }
            simulators::install_for(&arguments)?;
            // `policy agents add` runs `trainer export` on a checkpoint.
            if arguments.iter().any(|word| word.to_string_lossy().ends_with(".safetensors")) {
                host::build_trainer()?;
            }
            host::build_policy()?;
            become_binary("policy", &arguments)
        }
        Task::Test { filter: None, full } => checks::run(full),
        Task::Test { filter: Some(filter), full } => checks::run_matching(&filter, full),
        // A C program needs `policy` too, to export its header.
        Task::Firmware => {
            images::refresh().and_then(|()| host::build_policy()).and_then(|()| firmware::build_all())
        }
        Task::Libtorch => libtorch::install(),
        Task::Dist => dist::run(),
        Task::Platforms => platforms::run(),
        Task::Wheel => wheel::build(),
        Task::Cross { target, arguments: Arguments { arguments } } => {
            let (verb, rest) = arguments.split_first().context("name a cargo command")?;
            targets::cargo_for(&target, &verb.to_string_lossy())?.args(rest).run()
        }
        Task::Fuzz { seconds } => fuzz::run(seconds),
        Task::Prices => bench::fit_prices(),
        Task::Bench { name } => bench::run(name),
    }
}

fn trainer(arguments: &[OsString]) -> Result<()> {
    simulators::install_for(arguments)?;
    host::build_trainer()?;
    become_binary("trainer", arguments)
}

/// Replaces this process, so that Ctrl-C and the exit status are the binary's own.
fn become_binary(name: &str, arguments: &[OsString]) -> Result<()> {
    let mut command = Command::new(host::release_folder()?.join(name));
    Err(command.args(arguments).env(TORCH_INSTALLER, std::env::current_exe()?).exec().into())
}
