//! Seats a run's partner, and keeps the partner and the layout with the run.

use std::path::{Path, PathBuf};

use anyhow::Result;
use policy_toolchain::PolicyFile;
use policy_toolchain::internal::{MODEL, PARTNER};
use policy_toolchain::tasks::overcooked::Partner;
use simulator::internal::Task;
use simulator::tasks::overcooked::{Annealing, Kitchen, Plan};

use super::PartnerSettings;
use crate::checkpoint::Checkpoint;
use crate::config::{Config, RewardShaping};
use crate::files::write_with_folders;
use crate::run::{Experiment, Stored};

const LAYOUT: &str = "layout";

pub(super) struct Cooking {
    layout: Option<Plan>,
    /// The partner, if that is a policy.
    partner: Option<PolicyFile>,
}

impl Cooking {
    pub(super) fn new(config: &Config, task: &mut Task, stored: Stored) -> Result<Self> {
        let PartnerSettings { partner, partner_ramp } = config.get();
        if let Some(kitchen) = task.source_mut::<Kitchen>() {
            let shaping_horizon = config.get::<RewardShaping>().shaping_horizon;
            kitchen.annealing = Annealing { shaping_horizon, partner_ramp: *partner_ramp };
        }
        let partner = partner.as_deref().map(|named| seat_partner(named, task, stored)).transpose()?;
        Ok(Self {
            layout: task.setup().tasks.overcooked.layout.clone(),
            partner: partner.as_ref().and_then(Partner::file).cloned(),
        })
    }
}

/// Seats the partner. A copy in the run's folder, or else one in its checkpoint, takes precedence over the named file.
fn seat_partner(named: &Path, task: &mut Task, stored: Stored) -> Result<Partner> {
    if let Some(copy) = stored.folder.map(|folder| folder.join(PARTNER)).filter(|copy| copy.exists()) {
        return Partner::take_seat(&copy, task, None);
    }
    let Some(bytes) = stored.checkpoint.and_then(|checkpoint| checkpoint.blob(PARTNER).ok()) else {
        return Partner::take_seat(named, task, None);
    };
    let unpacked = tempfile::tempdir()?;
    std::fs::write(unpacked.path().join(MODEL), bytes)?;
    Partner::take_seat(unpacked.path(), task, None)
}

/// Returns the layout that a checkpoint holds, if it holds one.
pub(super) fn stored_layout(checkpoint: &Checkpoint) -> Option<Plan> {
    checkpoint.get(LAYOUT).ok()
}

impl Experiment for Cooking {
    fn own_paths(&self, _: &Config, folder: &Path) -> Vec<PathBuf> {
        vec![folder.join(PARTNER)]
    }

    fn input_paths(&self, config: &Config) -> Vec<PathBuf> {
        config.get::<PartnerSettings>().partner.iter().map(|path| PolicyFile::named_by(path)).collect()
    }

    fn keep_inputs(&self, folder: &Path) -> Result<()> {
        let Some(partner) = &self.partner else { return Ok(()) };
        write_with_folders(&folder.join(PARTNER).join(MODEL), partner.bytes())
    }

    fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        if let Some(partner) = &self.partner {
            checkpoint.put_blob(PARTNER, partner.bytes().into());
        }
        self.layout.as_ref().map_or(Ok(()), |layout| checkpoint.put(LAYOUT, layout))
    }
}
