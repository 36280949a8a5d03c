//! What a run on BabyAI adds: a sender, which learns with the receiver and is exported beside it.

pub(super) mod corpus;
mod experiment;
mod film;
mod learning;
mod sweep;
#[cfg(test)]
mod tests;
mod turns;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use policy_toolchain::internal::EnvFlags;
use simulator::Spec;
use simulator::internal::{Setup, Task};
use simulator::tasks::babyai::{Dialogue, Level, OpenedLevel};

use crate::algorithms::AlgorithmEntry;
use crate::config::{Config, RewardShaping, RunSettings, TaskConfig, Transfer};
use crate::nn::Architecture;
use crate::nn::architectures::Kind;
use crate::run::{Experiment, Stored, TaskPlugin};
use crate::settings::{IdleSettings, ensure_setting};
use experiment::PairExperiment;
use learning::PairLearning;
pub(super) use sweep::StudyFlag;

/// The network of Unger and Bruni, 2020.
const FILM: Architecture =
    Architecture { name: "film", kind: Kind::OfTask { task: "BabyAI", is_task: |spec| BabyAi.owns(spec) } };

pub(super) struct BabyAi;

/// Returns the level and the protocol of a run on one of the levels.
fn dialogue_of(config: &Config, spec: &Spec) -> Dialogue {
    Dialogue::named(&spec.id, config.env().setup().tasks.babyai.protocol).expect("the task owns this level")
}

impl TaskConfig for BabyAi {
    fn name(&self) -> &'static str {
        "babyai"
    }

    fn owns(&self, spec: &Spec) -> bool {
        Level::named(&spec.id).is_some()
    }

    fn presets(&self) -> &'static str {
        include_str!("presets.toml")
    }

    fn architectures(&self) -> &'static [Architecture] {
        &[FILM]
    }

    fn unmet_need(&self, algorithm: &AlgorithmEntry) -> Option<&'static str> {
        (!algorithm.supports_hooks).then_some("one policy alone")
    }

    fn complete(&self, config: &mut Config, spec: &Spec) -> Result<()> {
        ensure_setting!(
            !config.learning().normalize_observations,
            "normalize_observations",
            "must be false in BabyAI, where every field is discrete"
        );
        ensure!(
            !config.history().remembers() && config.get::<Transfer>().jerk_penalty == 0.0,
            "`observation_history`, `action_history` and `jerk_penalty` are for environments of one agent"
        );
        // The defaults are spelled out, so that the stored config has them.
        let dialogue = dialogue_of(config, spec);
        config.get_mut::<RunSettings>().name.get_or_insert(dialogue.level.name().into());
        config.get_mut::<EnvFlags>().tasks.babyai = dialogue.protocol.into();
        config.overrides.has_shaped_rewards = true;
        config.overrides.on_policy = Some(Arc::new(PairLearning(dialogue)));
        Ok(())
    }

    fn find_idle(&self, config: &Config, idle: &mut IdleSettings) {
        if config.architecture.name == FILM.name {
            let normalized = config.network().layer_norm.then_some("layer_norm");
            idle.add(
                &["hidden", "activation"].into_iter().chain(normalized).collect::<Vec<_>>(),
                "in the film network, which `memory_size` scales: leave it out",
            );
        }
    }
}

impl TaskPlugin for BabyAi {
    #[cfg(feature = "torch")]
    fn gpu_checks(&self) -> &'static [[&'static str; 2]] {
        &[
            [
                "BabyAI's pair",
                "env=BabyAI-GoToObj-v0 n=3 envs=8 rollout_steps=32 batch_size=128 sequence_steps=16",
            ],
            // Batch normalisation works within each of the CPU's shards, so a batch here is just one.
            [
                "BabyAI's pair, FiLM",
                "env=BabyAI-GoToObj-v0 n=3 preset=babyai-paper memory_size=32 envs=8 rollout_steps=8 sequence_steps=8 \
                 batch_size=32 epochs=1 learning_rate=0.001",
            ],
        ]
    }

    fn description(&self) -> Option<&'static str> {
        Some("a sender and a receiver")
    }

    fn check_teacher(&self, setup: &Setup, path: &Path) -> Result<()> {
        ensure!(
            setup.tasks.babyai.role.is_none(),
            "{} is one of a pair, and has no environment of its own: train the pair with a smaller --hidden",
            path.display()
        );
        Ok(())
    }

    fn experiment(&self, config: &mut Config, task: &mut Task, _: Stored) -> Result<Box<dyn Experiment>> {
        if let Some(level) = task.source_mut::<OpenedLevel>() {
            level.shaping_horizon = config.get::<RewardShaping>().shaping_horizon;
        }
        let name = config.run().name.clone().unwrap_or_default();
        Ok(Box::new(PairExperiment { dialogue: dialogue_of(config, task.spec()), name }))
    }
}
