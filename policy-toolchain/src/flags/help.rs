//! Keeps the research tasks' flags out of a command's help, until `--help-all` asks for them.

use std::ffi::OsString;

use clap::{Arg, ArgAction, Command};

const HELP_ALL: &str = "help-all";

/// The parts of a command's help that belong to the research tasks.
pub struct TaskHelp<'a> {
    /// Their flags stand under these headings.
    pub headings: &'a [&'a str],
    /// This says whether a subcommand is theirs. Its own help stays whole.
    pub owns_command: fn(&str) -> bool,
}

impl TaskHelp<'_> {
    /// Adds `--help-all` to a command, and hides those parts unless that flag is among its `arguments`.
    pub fn apply(&self, command: Command, arguments: &[OsString]) -> Command {
        self.hide(command, arguments.iter().all(|argument| *argument != *format!("--{HELP_ALL}")))
    }

    fn hide(&self, command: Command, hides: bool) -> Command {
        if (self.owns_command)(command.get_name()) {
            return command.hide(hides);
        }
        let is_of_task =
            |flag: &Arg| flag.get_help_heading().is_some_and(|heading| self.headings.contains(&heading));
        let command = command.mut_subcommands(|subcommand| self.hide(subcommand, hides));
        if !command.get_arguments().any(is_of_task) {
            return command;
        }
        let help_all = Arg::new(HELP_ALL).long(HELP_ALL).action(ArgAction::HelpLong).hide_short_help(true);
        let help_all = help_all.help("Print help, with the flags of the research tasks").help_heading(None);
        command.mut_args(|flag| if hides && is_of_task(&flag) { flag.hide(true) } else { flag }).arg(help_all)
    }
}
