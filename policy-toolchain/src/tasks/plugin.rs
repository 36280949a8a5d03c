//! The hooks through which a research task changes what the toolchain does.

use std::path::{Path, PathBuf};

use anyhow::Result;
use simulator::internal::{Setup, Task};

use super::{PLUGINS, TaskEvalFlags, TaskFlags, TaskServeFlags};
use crate::file::{PolicyFile, resolve};
use crate::game::GameKind;
use crate::runner::Runner;
use crate::score::Score;

/// What a research task adds. The core calls every plugin for every environment, so each hook must leave other
/// environments alone, and refuse its own flags where they cannot apply. Most hooks do nothing by default.
pub(crate) trait Plugin: Sync {
    /// Lays the task's flags over a stored or a default setup.
    fn apply_flags(&self, flags: &TaskFlags, setup: &mut Setup);

    /// Returns whether a new policy for `id` is evaluated on sampled actions, unless the user says otherwise.
    fn samples_actions(&self, _id: &str) -> bool {
        false
    }

    /// Reads into `setup` any file that `id` names, just before the environment is opened.
    fn read_files(&self, _id: &str, _setup: &mut Setup) -> Result<()> {
        Ok(())
    }

    /// Drops the parts of a policy's stored setup that do not carry over to `id`, which the user has named.
    fn carry_over(&self, _stored: &mut Setup, _id: &str) {}

    /// Fails if a policy that was trained with this setup cannot play in `task`, even though its spaces may fit.
    fn check_fits(&self, _trained: &Setup, _task: &Task) -> Result<()> {
        Ok(())
    }

    /// Adjusts the setup of `id` to an imported network with this many inputs, or refuses the import.
    fn prepare_import(&self, _id: &str, _inputs: usize, _setup: &mut Setup) -> Result<()> {
        Ok(())
    }

    /// Finds the policy to play in a folder that has no `model.policy`.
    fn find_policy(&self, _folder: &Path) -> Option<PathBuf> {
        None
    }

    /// Returns the team that `file` is a member of, if it is one. The user may have named the other as `partner`.
    fn find_team(&self, _file: &PolicyFile, _partner: Option<&Path>) -> Result<Option<Box<dyn Team>>> {
        Ok(None)
    }

    /// Applies the task's flags for an evaluation, and any partner that no team has taken.
    fn prepare_evaluation(&self, _task: &mut Task, _lineup: &Lineup) -> Result<()> {
        Ok(())
    }

    /// Fails if the agent store must not keep `partner` with `policy`. It is not asked about the members of a team.
    fn check_stored_partner(&self, _policy: &PolicyFile, _partner: &PolicyFile) -> Result<()> {
        Ok(())
    }

    /// Turns the task's keys in a stored setup into those of the trainer's config.
    fn setup_to_config(&self, _setup: &mut toml::Table) {}

    /// Returns the game that the task adds to the page of `policy serve`, if it has one.
    fn game_kind(&self, _flags: &TaskServeFlags) -> Result<Option<Box<dyn GameKind>>> {
        Ok(None)
    }
}

/// Two policies that were trained together. The lead plays, with its partner inside its environment.
pub(crate) trait Team {
    fn lead(&self) -> &PolicyFile;

    fn partner(&self) -> &PolicyFile;

    /// Fails if the user has named another environment, or other settings, than the team was trained with.
    fn check_request(&self, id: Option<&str>, flags: &TaskFlags) -> Result<()>;

    /// Puts the partner into the lead's environment.
    fn join(&self, task: &mut Task, lineup: &Lineup) -> Result<()>;

    /// Returns the share of the episodes that were successes, if the task has such a measure.
    fn success_rate(&self, score: &Score) -> Option<f64>;
}

/// Says who else plays in an evaluation, and how. By default a policy's own partner, if it has one, runs on the host.
#[derive(Clone, Debug, Default)]
pub struct Lineup<'a> {
    /// The user has named this partner.
    pub partner: Option<&'a Path>,
    /// If this is set, the partner in a team samples its actions.
    pub partner_samples: bool,
    /// The policy itself runs here.
    pub runner: Runner,
    /// The evaluation plays the episodes with these seeds.
    pub seeds: &'a [u64],
    /// The tasks' own flags may say more.
    pub flags: TaskEvalFlags,
}

impl Lineup<'_> {
    /// Has each task apply its flags, and seat the partner.
    pub(crate) fn prepare(&self, task: &mut Task) -> Result<()> {
        PLUGINS.iter().try_for_each(|plugin| plugin.prepare_evaluation(task, self))
    }
}

/// Returns the team that `file` is a member of, if any task finds one.
pub(crate) fn find_team(file: &PolicyFile, partner: Option<&Path>) -> Result<Option<Box<dyn Team>>> {
    PLUGINS.iter().find_map(|plugin| plugin.find_team(file, partner).transpose()).transpose()
}

/// Returns the file that a path stands for: itself, or the policy in it if it is a folder.
pub(crate) fn policy_path(path: &Path) -> PathBuf {
    resolve(path, find_policy)
}

/// Reads the file that a path [stands for](policy_path).
pub(crate) fn read_policy(path: &Path) -> Result<PolicyFile> {
    PolicyFile::load(path, find_policy)
}

fn find_policy(folder: &Path) -> Option<PathBuf> {
    PLUGINS.iter().find_map(|plugin| plugin.find_policy(folder))
}
