//! Notices a run whose steps allow the policy too few updates to learn.

use super::Config;
use crate::algorithms::UpdateSchedule;

/// A run with fewer updates than this gets a warning. Every preset has more.
const MIN_UPDATES: u64 = 40;
/// The warning recommends this many updates, which most presets reach.
const ADVISED_UPDATES: u64 = 200;

impl Config {
    /// Returns a warning, with what to change, if the policy would be updated too few times. An update
    /// is all the gradient steps between two stretches of play: more of those on the same samples do not
    /// make up for it, as the policy never sees where its changes lead.
    pub(crate) fn too_few_updates(&self) -> Option<String> {
        // Fine-tuning starts from a policy that works.
        if self.run().init_from.is_some() || self.overrides.episode_budget.is_some() {
            return None;
        }
        let UpdateSchedule { warmup, interval, grows_with_envs, cause } =
            (self.algorithm.update_schedule)(&self.for_algorithm())?;
        let envs = self.learning().envs as u64;
        let learning_steps = self.run().steps.saturating_sub(warmup);
        let updates = learning_steps.div_ceil(interval);
        if updates >= MIN_UPDATES {
            return None;
        }
        let mut advice =
            format!("raise --steps to {}", ADVISED_UPDATES.saturating_mul(interval).saturating_add(warmup));
        let fitting_envs = envs * (learning_steps / ADVISED_UPDATES) / interval;
        if fitting_envs > 0 && grows_with_envs {
            advice = format!("lower --envs to {fitting_envs}, or {advice}");
        }
        Some(format!(
            "{} steps give the policy only {updates} update{}, which is too few to learn most tasks: {cause}. For {ADVISED_UPDATES} updates, {advice}",
            self.run().steps,
            if updates == 1 { "" } else { "s" }
        ))
    }
}

#[cfg(test)]
mod tests {
    use crate::config::Schema;
    use crate::config::testing::{layers, spec_of};

    fn warning(settings: &str) -> Option<String> {
        layers(Schema::core(), None, settings).resolve(&spec_of("LunarLander-v2")).unwrap().too_few_updates()
    }

    #[test]
    fn too_few_updates_are_named_with_changes_that_give_enough() {
        let many_envs = warning("envs=4096").unwrap();
        assert!(many_envs.contains("only 3 updates"), "{many_envs}");
        assert!(many_envs.ends_with("lower --envs to 58, or raise --steps to 209715200"), "{many_envs}");
        for enough in ["", "envs=58", "envs=4096 steps=209715200", "envs=4096 rollout_steps=4", "algo=dqn"] {
            assert_eq!(warning(enough), None, "{enough}");
        }
        for (settings, cause) in [
            ("algo=dqn envs=65536", "`envs` puts 65536 steps"),
            ("algo=dqn train_every=100000", "`train_every` puts 100000 steps"),
            ("algo=dqn updates_per_step=0.00001", "`updates_per_step` puts 100000 steps"),
            ("algo=sac steps=1000", "only 0 updates"),
        ] {
            assert!(warning(settings).is_some_and(|warning| warning.contains(cause)), "{settings}");
        }
    }
}
