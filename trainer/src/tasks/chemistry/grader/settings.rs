//! GRADER's own settings.

use anyhow::Result;
use clap::ArgAction::Set;
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::settings::{FreeOnResume, IdleSettings, Settings, count, ensure_setting, name_of, size};

const MAX_EPOCHS: usize = 1000;
const MAX_PLAN: usize = 100;
const MAX_CANDIDATES: usize = 10_000;

#[derive(clap::Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "GRADER")]
pub(crate) struct GraderSettings {
    /// The dynamics model: causal discovers its graph, oracle is given the true one, full and gnn an all-to-all
    /// one, and mlp has none
    #[arg(
        long,
        visible_alias = "grader_model",
        value_name = "KIND",
        default_value = "causal",
        hide_short_help = true
    )]
    pub grader_model: ModelKind,
    /// How each object's network reads its parents
    #[arg(long, value_name = "KIND", default_value = "mlp", hide_short_help = true)]
    pub node_network: NodeNetwork,
    /// What the model predicts: each object's next colour, or the change in its one-hot values
    #[arg(long, value_name = "KIND", default_value = "colour", hide_short_help = true)]
    pub prediction: Prediction,
    /// Epochs of model training on the stored transitions, after each episode
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = size, hide_short_help = true)]
    pub fit_epochs: usize,
    /// The fraction of the transitions that is held out to choose the best epoch
    #[arg(long, value_name = "X", default_value_t = 0.0, hide_short_help = true)]
    pub validation_share: f64,
    /// The independence tests that find the graph. marginal assumes that a parent has a lower index than its child
    #[arg(long, value_name = "KIND", default_value = "conditional", hide_short_help = true)]
    pub discovery: Discovery,
    /// The p-value below which a test finds an edge
    #[arg(long, value_name = "X", default_value_t = 0.01, hide_short_help = true)]
    pub significance: f64,
    /// The search for plans: beam search or random shooting
    #[arg(long, value_name = "KIND", default_value = "beam", hide_short_help = true)]
    pub planner: Search,
    /// The steps in a plan
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = size, hide_short_help = true)]
    pub plan_steps: usize,
    /// The beam's width, or the number of plans that shooting samples
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = size, hide_short_help = true)]
    pub candidates: usize,
    /// Start a beam only with the actions that do best if every child of the painted object turns out wrong
    #[arg(long, value_name = "BOOL", action = Set, default_value_t = true, hide_short_help = true)]
    pub caution: bool,
    /// The chance of a random action in training
    #[arg(long, value_name = "X", default_value_t = 0.4, hide_short_help = true)]
    pub exploration: f64,
    /// Steps in the learned model for distilling the planner into the exported network
    #[arg(long, value_name = "N", default_value_t = 200_000, value_parser = count, hide_short_help = true)]
    #[arg(add = FreeOnResume)]
    pub distill_steps: u64,
}

#[derive(ValueEnum, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ModelKind {
    Causal,
    Full,
    Mlp,
    Gnn,
    Oracle,
}

#[derive(ValueEnum, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum NodeNetwork {
    Mlp,
    Gru,
}

#[derive(ValueEnum, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Prediction {
    Colour,
    Change,
}

#[derive(ValueEnum, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Discovery {
    Conditional,
    Marginal,
}

#[derive(ValueEnum, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Search {
    Beam,
    Shooting,
}

impl Settings for GraderSettings {
    fn validate(&self) -> Result<()> {
        for (key, value, max) in [
            ("fit_epochs", self.fit_epochs, MAX_EPOCHS),
            ("plan_steps", self.plan_steps, MAX_PLAN),
            ("candidates", self.candidates, MAX_CANDIDATES),
        ] {
            ensure_setting!((1..=max).contains(&value), key, "must be from 1 to {max}");
        }
        for (key, chance) in [("significance", self.significance), ("exploration", self.exploration)] {
            ensure_setting!((0.0..=1.0).contains(&chance), key, "must be from 0 to 1");
        }
        ensure_setting!(
            (0.0..1.0).contains(&self.validation_share),
            "validation_share",
            "must be at least 0, and below 1"
        );
        ensure_setting!(self.distill_steps > 0, "distill_steps", "must be at least 1");
        Ok(())
    }
}

impl GraderSettings {
    pub(super) fn find_idle(&self, idle: &mut IdleSettings) {
        idle.add(&["noise_steps"], "in grader: leave it out, or set `exploration`");
        idle.add(&["normalize_observations"], "in grader, which reads one-hot colours: leave it out");
        let model = self.grader_model;
        let reason = format!("for the {} model: leave it out, or add --grader-model causal", name_of(&model));
        if model != ModelKind::Causal {
            idle.add(&["discovery", "significance"], &reason);
        }
        if [ModelKind::Mlp, ModelKind::Gnn].contains(&model) {
            idle.add(&["node_network"], &reason);
        }
    }

    /// Whether the model is more than dense layers.
    pub(crate) fn needs_torch(&self) -> bool {
        match self.grader_model {
            ModelKind::Gnn => true,
            ModelKind::Mlp => false,
            _ => self.node_network == NodeNetwork::Gru,
        }
    }
}
