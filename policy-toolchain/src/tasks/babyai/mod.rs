//! BabyAI's part of the toolchain: a sender and a receiver are found, stored and evaluated together.

mod flags;
mod pair;
mod partners;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use simulator::internal::{Setup, Task};
use simulator::tasks::babyai::{Level, Role};
use toml::{Table, Value};

use super::{Lineup, Plugin, TaskFlags, Team};
use crate::file::PolicyFile;
pub use flags::ProtocolFlags;
pub(super) use flags::SenderFlags;
pub use pair::Pair;
pub use partners::{partner_factory, quantized_partner};

pub(super) struct BabyAi;

impl Plugin for BabyAi {
    fn apply_flags(&self, flags: &TaskFlags, setup: &mut Setup) {
        setup.tasks.babyai.protocol = flags.babyai.over(setup.tasks.babyai.protocol);
    }

    /// With only its likeliest actions, a receiver goes round in circles.
    fn samples_actions(&self, id: &str) -> bool {
        Level::named(id).is_some()
    }

    fn prepare_import(&self, id: &str, _inputs: usize, _setup: &mut Setup) -> Result<()> {
        ensure!(
            Level::named(id).is_none(),
            "a sender and a receiver cannot be imported: train the pair with `trainer`"
        );
        Ok(())
    }

    /// The folder of a run stands for its receiver, if it holds only one.
    fn find_policy(&self, folder: &Path) -> Option<PathBuf> {
        let ending = pair::ending(Role::Receiver);
        let paths = folder.read_dir().ok()?.flatten().map(|entry| entry.path());
        let mut receivers = paths.filter(|path| path.to_string_lossy().ends_with(&ending));
        receivers.next().filter(|_| receivers.next().is_none())
    }

    fn find_team(&self, file: &PolicyFile, partner: Option<&Path>) -> Result<Option<Box<dyn Team>>> {
        Ok(Pair::around(file, partner)?.map(|pair| Box::new(pair) as _))
    }

    fn prepare_evaluation(&self, task: &mut Task, lineup: &Lineup) -> Result<()> {
        let SenderFlags { sender_on, shuffle_messages } = &lineup.flags.babyai;
        ensure!(
            task.setup().tasks.babyai.role.is_some() || (sender_on.is_none() && !shuffle_messages),
            "--sender-on and --shuffle-messages are for a sender and a receiver"
        );
        Ok(())
    }

    fn setup_to_config(&self, setup: &mut Table) {
        setup.retain(|key, _| !["role", "origin"].contains(&key));
        if let Some(Value::Table(protocol)) = setup.remove("protocol") {
            setup.extend(protocol);
        }
    }
}
