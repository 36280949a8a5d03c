//! Outputs that only the command line asks for. They hold for one command, and are not stored.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use policy_toolchain::PolicyFile;
use policy_toolchain::internal::{Output, OutputKind, check_is_no_input, follow_links};

use super::{Folder, Run, shared_log, teacher};
use crate::files::output_with_folders;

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
    pub model_save_path: Option<PathBuf>,
    /// Watch the latest policy play in the terminal
    #[arg(long, hide_short_help = true)]
    pub render: bool,
    /// Whether the settings come from a sweep's job's folder, and not from the user.
    #[arg(skip)]
    pub(super) is_stored_job: bool,
}

impl Extras {
    pub(crate) fn of_stored_job() -> Self {
        Self { is_stored_job: true, ..Self::default() }
    }

    /// Fails now on whatever would stop these outputs at the end of a run, and returns where the policy is copied to.
    pub(super) fn check(&self, run: Run, config_file: Option<&Path>) -> Result<Option<Output>> {
        ensure!(
            self.log_csv_path.is_none() || self.log_csv_path != self.model_save_path,
            "--log-csv-path and --model-save-path name the same file"
        );
        ensure!(
            self.label.iter().all(|label| !label.trim().is_empty() && !label.contains(char::is_control)),
            "--label must be one line of text"
        );
        let mut policies = run.experiment.input_paths(run.config);
        policies.extend(teacher::path_in(run.config).map(PolicyFile::named_by));
        let inputs = policies.iter().map(PathBuf::as_path).chain(config_file);
        if let Some(path) = &self.log_csv_path {
            check_is_no_input(path, inputs.clone())?;
            shared_log::check(path)?;
        }
        self.model_save_path
            .as_deref()
            .map(|path| output_with_folders(path, OutputKind::Policy, inputs))
            .transpose()
    }

    /// Fails if an output would take the place of one of the run's own files.
    pub(super) fn check_beside(&self, folder: &Folder, run: Run) -> Result<()> {
        let policy = &run.experiment.policy_files(folder.path())[0].policy;
        let copy = self.model_save_path.iter().filter(|path| real_path(path) != real_path(policy));
        for path in copy.chain(&self.log_csv_path) {
            let real = real_path(path);
            ensure!(
                real != real_path(folder.path())
                    && !folder.own_paths(run).any(|own| real.starts_with(real_path(&own))),
                "{} is a part of the run: choose another path for the output",
                path.display()
            );
        }
        Ok(())
    }

    /// Returns the flags that a later command needs to continue the run in `folder` and get the same files, quoted for a shell.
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

/// Returns the one name of a file that need not exist yet.
fn real_path(path: &Path) -> PathBuf {
    let path = follow_links(path);
    let in_real_folder = || Some(path.with_file_name(".").canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(in_real_folder).unwrap_or(path)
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
