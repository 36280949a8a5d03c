//! Outputs that only the command line asks for. They hold for one command, and are not stored.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::folder::make_parent;
use super::shared_log;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "More outputs")]
pub(crate) struct Extras {
    /// Make the run's folder in this one [default: runs]
    #[arg(long, value_name = "DIR", conflicts_with_all = ["out", "resume"], hide_short_help = true)]
    pub(super) log_dir: Option<PathBuf>,
    /// Add the learning curve to this file, for `trainer plot`. Many runs may share it
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pub(super) log_csv_path: Option<PathBuf>,
    /// The curve's name in that file [default: PPO's objective, or the algorithm]
    #[arg(long, value_name = "NAME", requires = "log_csv_path", hide_short_help = true)]
    pub(super) label: Option<String>,
    /// Copy the .policy file here
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pub(super) model_save_path: Option<PathBuf>,
    /// Watch the latest policy play in the terminal
    #[arg(long, hide_short_help = true)]
    pub(super) render: bool,
}

impl Extras {
    /// Fails now on whatever would stop these outputs at the end of a run.
    pub(super) fn check(&self) -> Result<()> {
        ensure!(
            self.log_csv_path.is_none() || self.log_csv_path != self.model_save_path,
            "--log-csv-path and --model-save-path name the same file"
        );
        ensure!(
            self.label.iter().all(|label| !label.trim().is_empty() && !label.contains(char::is_control)),
            "--label must be one line of text"
        );
        self.model_save_path.as_deref().map(make_parent).transpose()?;
        self.log_csv_path.as_deref().map_or(Ok(()), shared_log::check)
    }

    /// What a later command needs to continue the run in `folder` and get the same files, quoted for a shell.
    pub(super) fn resume_flags(&self, folder: &Path) -> String {
        let shown = |path: &Option<PathBuf>| path.as_ref().map(|path| path.display().to_string());
        let flags = [
            ("resume", shown(&Some(folder.into()))),
            ("log-csv-path", shown(&self.log_csv_path)),
            ("label", self.label.clone()),
            ("model-save-path", shown(&self.model_save_path)),
        ];
        let written = |(flag, value): (&str, Option<String>)| {
            Some(format!("--{flag} {}", shlex::try_quote(&value?).ok()?))
        };
        flags.into_iter().filter_map(written).collect::<Vec<_>>().join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_to_resume_with_survive_a_shell() {
        let extras = Extras { label: Some("$(date) `id`".into()), ..Extras::default() };
        assert_eq!(extras.resume_flags("my runs/a".as_ref()), "--resume 'my runs/a' --label '$(date) `id`'");
    }
}
