//! What a run on Overcooked adds: shaped rewards, a partner, a network for the grid, and clones of human players.

mod cloning;
mod experiment;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use policy_toolchain::Observer;
use policy_toolchain::Window;
use policy_toolchain::internal::EnvFlags;
use serde::{Deserialize, Serialize};
use simulator::Spec;
use simulator::internal::Task;
use simulator::tasks::TaskOptions;
use simulator::tasks::overcooked::PREFIX;

use crate::algorithms::AlgorithmEntry;
use crate::config::{Config, TaskConfig, TaskGroup};
use crate::nn::Architecture;
use crate::nn::architectures::Kind;
use crate::nn::conv_builder::ConvPlan;

use crate::run::{Experiment, Stored, TaskPlugin};
use crate::settings::{Group, IdleSettings, Settings, Values, ensure_setting};
use experiment::{Cooking, stored_layout};

/// The network of Carroll and others, 2019.
static ARCHITECTURES: [Architecture; 1] = {
    let plan = ConvPlan::new(|net| {
        [(5, 2), (3, 1), (3, 0)]
            .into_iter()
            .try_fold(net, |net, (kernel, padding)| net.convolution(Window::new(kernel, 1, padding), 25))
    });
    // Most of the grid's counts are 0 or 1, and would vanish if they were divided by a timer's 20.
    [Architecture { name: "overcooked", kind: Kind::Convolutional(ConvPlan { reads_counts: true, ..plan }) }]
};

#[derive(clap::Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "Overcooked")]
struct PartnerSettings {
    /// The second player: stay, random, a .policy file or a run's folder [default: the policy itself]
    #[arg(long, value_name = "WHO", hide_short_help = true)]
    partner: Option<PathBuf>,
    /// The share of the run over which games with the partner take the place of self-play
    #[arg(long, value_name = "X", default_value_t = 0.25, hide_short_help = true)]
    partner_ramp: f64,
}

impl Settings for PartnerSettings {
    fn validate(&self) -> Result<()> {
        ensure_setting!(
            (0.0..=1.0).contains(&self.partner_ramp),
            "partner_ramp",
            "is a share of the run, and must be from 0 to 1"
        );
        Ok(())
    }
}

pub(super) struct Overcooked;

impl TaskConfig for Overcooked {
    fn name(&self) -> &'static str {
        "overcooked"
    }

    fn owns(&self, spec: &Spec) -> bool {
        spec.id.starts_with(PREFIX)
    }

    fn presets(&self) -> &'static str {
        include_str!("presets.toml")
    }

    fn settings(&self) -> &'static [TaskGroup] {
        const { &[TaskGroup { group: Group::of::<PartnerSettings>(), algorithms: None }] }
    }

    fn algorithms(&self) -> &'static [&'static AlgorithmEntry] {
        &[&cloning::ENTRY]
    }

    fn architectures(&self) -> &'static [Architecture] {
        &ARCHITECTURES
    }

    fn default_architecture(&self, spec: &Spec) -> Option<&'static Architecture> {
        spec.image.map(|_| &ARCHITECTURES[0])
    }

    fn complete(&self, config: &mut Config, _: &Spec) -> Result<()> {
        config.overrides.has_shaped_rewards = true;
        Ok(())
    }

    fn check_unused(&self, config: &Config, _: &Spec) -> Result<()> {
        ensure!(
            config.get::<PartnerSettings>().partner.is_none(),
            "`partner` is for Overcooked, which has a second seat"
        );
        Ok(())
    }

    fn find_idle(&self, config: &Config, idle: &mut IdleSettings) {
        if config.get::<PartnerSettings>().partner.is_none() {
            idle.add(&["partner_ramp"], "without a `partner`: leave it out, or name one");
        }
    }
}

impl TaskPlugin for Overcooked {
    /// A run goes on with the layout that it has stored, whatever has become of the file that the id names.
    fn open(
        &self,
        id: &str,
        settings: &Values,
        stored: Stored,
        observer: &dyn Observer,
    ) -> Option<Result<Task<'static>>> {
        let mut options = TaskOptions::default();
        options.overcooked.layout =
            Some(stored_layout(stored.checkpoint.filter(|_| id.starts_with(PREFIX))?)?);
        Some(settings.get::<EnvFlags>().options().open_from(id.into(), options, observer))
    }

    fn id_pattern(&self) -> Option<[&'static str; 2]> {
        Some(["overcooked:FILE", "a layout of your own"])
    }

    fn experiment(
        &self,
        config: &mut Config,
        task: &mut Task,
        stored: Stored,
    ) -> Result<Box<dyn Experiment>> {
        Ok(Box::new(Cooking::new(config, task, stored)?))
    }
}
