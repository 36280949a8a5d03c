//! What a run on Overcooked adds: shaped rewards, a partner, and the human games.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use policy_toolchain::internal::PARTNER;
use policy_toolchain::tasks::overcooked::Partner;
use serde::{Deserialize, Serialize};
use simulator::Spec;
use simulator::internal::Task;
use simulator::tasks::babyai::OpenedLevel;
use simulator::tasks::overcooked::{Annealing, CREDIT, Kitchen, PREFIX, Plan, Rules, View, human_steps};

use crate::algorithms::bc::Examples;
use crate::checkpoint::Checkpoint;
use crate::config::Config;

const LAYOUT: &str = "layout";

#[derive(clap::Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "Overcooked")]
#[group(id = "overcooked")]
pub(crate) struct Settings {
    /// Who takes the other seat: stay, random, a .policy file or a run's folder [default: the policy itself]
    #[arg(long, value_name = "WHO", hide_short_help = true)]
    pub partner: Option<PathBuf>,
    /// The share of the run over which games with the partner take the place of self-play
    #[arg(long, value_name = "X", default_value_t = 0.25, hide_short_help = true)]
    partner_ramp: f64,
    /// The share of the run over which shaped rewards fade to nothing, in BabyAI too
    #[arg(long, value_name = "X", default_value_t = 0.5, hide_short_help = true)]
    shaping_horizon: f64,
}

impl Settings {
    pub(crate) fn validate(&self) -> Result<()> {
        for (key, share) in [("partner_ramp", self.partner_ramp), ("shaping_horizon", self.shaping_horizon)] {
            ensure!((0.0..=1.0).contains(&share), "`{key}` is a share of the run, and must be from 0 to 1");
        }
        Ok(())
    }

    /// Returns the partner, if there is one. A `run` that has started has its own copy.
    pub(crate) fn apply(&self, task: &mut Task, run: Option<&Path>) -> Result<Option<Partner>> {
        let Self { shaping_horizon, partner_ramp, .. } = *self;
        if let Some(kitchen) = task.source_mut::<Kitchen>() {
            kitchen.annealing = Annealing { shaping_horizon, partner_ramp };
        }
        if let Some(level) = task.source_mut::<OpenedLevel>() {
            level.shaping_horizon = shaping_horizon;
        }
        let copy = run.map(|run| run.join(PARTNER)).filter(|copy| copy.exists());
        self.partner
            .as_ref()
            .map(|named| Partner::take_seat(copy.as_ref().unwrap_or(named), task, None))
            .transpose()
    }
}

/// Keeps the layout and the partner in a checkpoint, whatever becomes of the files that they came from.
pub(crate) fn save(task: &Task, partner: Option<&Partner>, checkpoint: &mut Checkpoint) -> Result<()> {
    partner.and_then(Partner::file).inspect(|file| checkpoint.put_blob(PARTNER, file.bytes().into()));
    task.setup().tasks.overcooked.layout.iter().try_for_each(|layout| checkpoint.put(LAYOUT, layout))
}

/// That of a checkpoint, if it has one.
pub(crate) fn layout_in(checkpoint: &Checkpoint) -> Option<Plan> {
    checkpoint.get(LAYOUT).ok()
}

/// Both cooks' choices in the human games on this run's layout.
pub(crate) fn human_examples(config: &Config, spec: &Spec) -> Result<Examples> {
    let setup = config.setup.setup().tasks.overcooked;
    let plan = spec.id.strip_prefix(PREFIX).and_then(Plan::classic);
    let plan =
        plan.with_context(|| format!("people played only the five classic layouts, and not {}", spec.id))?;
    ensure!(setup.rules != Some(Rules::New), "people played by the old rules: leave `rules` out");
    ensure!(setup.encoding != Some(View::Grid), "a clone observes the features: leave `encoding` out");
    eprintln!("{CREDIT}");
    let (mut examples, mut row) = (Examples { observations: Vec::new(), actions: Vec::new() }, Vec::new());
    for step in human_steps(config.bc.split, &[plan], &|notice| eprintln!("{notice}"))? {
        for (seat, action) in step.actions.into_iter().enumerate() {
            View::Features.observe(&step.before, seat, &mut row);
            examples.observations.extend(&row);
            examples.actions.push(f32::from(action as u8));
        }
    }
    Ok(examples)
}
