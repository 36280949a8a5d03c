//! The actor and the critic, which are two networks or one with two heads.

use std::sync::Arc;

use anyhow::{Result, ensure};
use rand_pcg::Pcg64;
use simulator::Spec;

use super::OnPolicySettings;
use crate::algorithms::{AlgorithmConfig, exported_columns};
use crate::checkpoint::Checkpoint;
use crate::nn::distribution::{Categorical, Distribution, Gaussian};
use crate::nn::{Engine, Init, Model, Module, Noise, OutputLayout};

pub(crate) struct ActorCritic {
    pub actor: Module,
    /// Without a separate critic, each of the actor's rows of outputs ends with the value.
    pub critic: Option<Module>,
}

impl ActorCritic {
    pub(super) fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        self.actor.save("actor", checkpoint)?;
        self.critic.as_ref().map_or(Ok(()), |critic| critic.save("critic", checkpoint))
    }

    pub(super) fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.actor.restore("actor", checkpoint)?;
        self.critic.as_mut().map_or(Ok(()), |critic| critic.restore("critic", checkpoint))
    }
}

/// The models of an [`ActorCritic`], and the distribution that the actor's outputs describe.
pub(super) struct Blueprint {
    pub distribution: Distribution,
    pub actor: Arc<dyn Model>,
    pub critic: Option<Arc<dyn Model>>,
}

impl Blueprint {
    /// If the algorithm `can_share` one network, the actor and the critic share any convolutions.
    pub(super) fn new(
        config: &AlgorithmConfig,
        settings: &OnPolicySettings,
        spec: &Spec,
        can_share: bool,
    ) -> Result<Self> {
        let must_share = must_share_network(config);
        ensure!(
            !must_share || !(settings.separate_critic || config.value_learning_rate().is_some()),
            "`separate_critic` and `value_learning_rate` do not go with `memory` or with a task's own network, whose critics are a part of the actor"
        );
        let is_shared = must_share || (can_share && spec.image.is_some() && !settings.separate_critic);
        ensure!(
            !is_shared || config.value_learning_rate().is_none(),
            "`value_learning_rate` needs `separate_critic`, as the critic is otherwise a part of the actor"
        );

        let categorical = Categorical::of(spec);
        let is_discrete = !categorical.choices.is_empty();
        ensure!(
            !(is_discrete && settings.gsde),
            "`gsde` needs continuous actions, and those of {} are discrete",
            spec.id
        );
        let noise = match (is_discrete, settings.gsde) {
            (true, _) => Noise::None,
            (false, false) => Noise::PerAction,
            (false, true) => Noise::StateDependent,
        };
        let layout = OutputLayout { outputs: exported_columns(spec), noise, has_value: is_shared };
        let actor = match &config.hooks {
            Some(hooks) => hooks.actor_critic(&config.models)?,
            None => config.models.build(spec, layout)?,
        };
        let distribution = match is_discrete {
            true => Distribution::Categorical(categorical),
            false => {
                Distribution::Gaussian(Gaussian { actions: spec.actions.len(), features: actor.features() })
            }
        };
        // A recurrent actor keeps its own value, as a second task for its memory to learn from.
        let has_critic = !is_shared || !spec.privileged.is_empty();
        let critic = has_critic.then(|| config.models.critic(spec, OutputLayout::VALUE)).transpose()?;
        Ok(Self { distribution, actor, critic })
    }

    pub(super) fn instantiate(
        &self,
        engine: Engine,
        initial_std: f64,
        rng: &mut Pcg64,
    ) -> Result<ActorCritic> {
        let init = Init { log_std: libm::log(initial_std) as f32, ..Init::POLICY };
        let actor = Module::new(self.actor.clone(), engine, init, rng)?;
        let critic =
            self.critic.clone().map(|model| Module::new(model, engine, Init::VALUE, rng)).transpose()?;
        Ok(ActorCritic { actor, critic })
    }
}

/// A recurrent network and a task's own network always give the value beside the policy.
pub(super) fn must_share_network(config: &AlgorithmConfig) -> bool {
    config.models.settings.is_recurrent() || config.hooks.is_some()
}
