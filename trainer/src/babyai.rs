//! What a run on BabyAI adds: a sender, which is judged and exported with the receiver.

use anyhow::{Result, ensure};
use policy_toolchain::FloatPolicy;
use policy_toolchain::internal::FloatAgent;
use policy_toolchain::tasks::babyai::partner_factory;
use simulator::tasks::babyai::{Dialogue, PartnerFactory, Role};
use simulator::{Env, Error};

use crate::config::Config;

pub(crate) fn validate(config: &Config) -> Result<()> {
    if config.dialogue().is_none() {
        return Ok(());
    }
    ensure!(
        !config.learning.normalize_observations,
        "`normalize_observations` must be false in BabyAI, where every field is discrete"
    );
    ensure!(
        !config.history.remembers() && config.jerk_penalty == 0.0,
        "`observation_history`, `action_history` and `jerk_penalty` are for environments of one agent"
    );
    Ok(())
}

/// Spells out the settings that were left to their defaults, so that the stored config has them.
pub(crate) fn settle(mut config: Config) -> Config {
    if let Some(dialogue) = config.dialogue() {
        (config.name, config.setup.tasks.babyai) =
            (Some(name(&config, dialogue).into()), dialogue.protocol.into());
    }
    config
}

/// What the pair's files are named after.
pub(crate) fn name(config: &Config, dialogue: Dialogue) -> &str {
    config.name.as_deref().unwrap_or(dialogue.level.name())
}

/// Has a float policy play its role.
pub(crate) fn in_floats(policy: FloatPolicy) -> PartnerFactory {
    let agent = FloatAgent::owning(policy);
    partner_factory(move || Ok(Box::new(agent.clone())))
}

/// Makes this role's environment, with `partner` in the other.
pub(crate) fn beside(
    dialogue: Dialogue,
    role: Role,
    partner: PartnerFactory,
) -> impl Fn() -> Result<Box<dyn Env>, Error> + Sync {
    move || Ok(Box::new(dialogue.seat(role, &partner)?))
}
