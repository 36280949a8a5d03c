//! The `policy` command, and its flags for a caller that is given them as keywords.
//!
//! ```
//! use policy_toolchain::cli::EvalFlags;
//!
//! let flags = EvalFlags::from_keywords(&[("action_delay".into(), vec!["2".into()])])?;
//! assert_eq!(flags.options().env_options.action_delay, Some(2));
//! # Ok::<(), policy_toolchain::Error>(())
//! ```

mod agents;
mod bench;
mod check;
mod eval;
mod export;
mod import;
mod inspect;
mod run;
mod serve;
mod source;
mod stress;
mod update;

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::console::print_result;
pub use crate::flags::Keyword;
use crate::flags::TaskHelp;
use crate::tasks::HELP_HEADINGS;
pub use eval::EvalFlags;
pub use import::ImportFlags;
pub use stress::StressFlags;

/// Makes and inspects .policy files, and runs them on the host or on a chip
#[derive(Parser)]
#[command(name = "policy", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result as one JSON object
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Quantize a policy from ONNX, TorchScript, TFLite or Stable-Baselines3
    Import(import::Arguments),
    /// Show a policy's interface, layers and memory
    Inspect(inspect::Arguments),
    /// Play episodes, and report the return
    Eval(eval::Arguments),
    /// Show how wrong the model may be: vary its arguments, delay, noise and gains
    Stress(stress::Arguments),
    /// Print one CSV row of actions for each row of observations
    Run(run::Arguments),
    /// Show how often each field of a log left the calibrated range
    Check(check::Arguments),
    /// Measure what one `act` costs
    Bench(bench::Arguments),
    /// Write a policy as C source for any chip, or as a header for the C library
    Export(export::Arguments),
    /// Send a policy to a device
    Update(update::Arguments),
    /// Keep named policies in a folder: add, list and remove them
    Agents(agents::Arguments),
    /// Serve a page on which to play beside an agent, or to watch one at work
    Serve(serve::Arguments),
}

/// Runs the command, and returns its exit code. `program` is the path that starts it, and so is the first argument.
pub fn main(program: &Path, arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments: Vec<_> = arguments.into_iter().collect();
    let help = TaskHelp { headings: HELP_HEADINGS, owns_command: |_| false };
    let matches = help.apply(Cli::command(), &arguments).get_matches_from(&arguments);
    match run(Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()), program) {
        Ok(()) => 0,
        Err(error) => {
            eprintln!("error: {error:#}");
            1
        }
    }
}

fn run(Cli { command, json }: Cli, program: &Path) -> Result<()> {
    match command {
        Command::Import(arguments) => print_result(&import::run(arguments)?, json),
        Command::Inspect(arguments) => print_result(&inspect::run(arguments)?, json),
        Command::Eval(arguments) => print_result(&eval::run(arguments)?, json),
        Command::Stress(arguments) => print_result(&stress::run(arguments)?, json),
        Command::Run(arguments) => run::run(arguments, json),
        Command::Check(arguments) => print_result(&check::run(arguments)?, json),
        Command::Bench(arguments) => print_result(&bench::run(arguments)?, json),
        Command::Export(arguments) => print_result(&export::run(arguments)?, json),
        Command::Update(arguments) => print_result(&update::run(arguments)?, json),
        Command::Agents(arguments) => agents::run(arguments, json, program),
        Command::Serve(arguments) => serve::run(arguments, json),
    }
}
