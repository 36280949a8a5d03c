//! Notices a run whose steps allow the policy too few updates to learn.

use super::Config;
use crate::algorithms::AlgorithmChoice;

/// Every preset has more.
const MIN_UPDATES: u64 = 40;
/// Most presets have at least this many, so the advice aims at it.
const ADVISED_UPDATES: u64 = 200;

impl Config {
    /// Returns a warning, with what to change, if the policy would be updated too few times. An update
    /// is all the gradient steps between two stretches of play: more of those on the same samples do not
    /// make up for it, as the policy never sees where its changes lead.
    pub(crate) fn too_few_updates(&self) -> Option<String> {
        // Fine-tuning starts from a policy that works, and a trial is counted in episodes.
        if self.init_from.is_some() || self.trials.protocol().is_some() {
            return None;
        }
        let envs = self.learning.envs as u64;
        let (warmup, interval, cause) = match self.algo {
            AlgorithmChoice::Bc | AlgorithmChoice::Grader => return None,
            AlgorithmChoice::Dqn | AlgorithmChoice::Sac => {
                let (interval, key) = self.steps_between_bursts()?;
                let warmup = self.off_policy.warmup_steps;
                (
                    warmup,
                    interval,
                    format!("after {warmup} `warmup_steps`, `{key}` puts {interval} steps between updates"),
                )
            }
            _ => {
                let length = self.on_policy.rollout_steps as u64;
                (0, envs * length, format!("each takes {length} steps of each of {envs} `envs`"))
            }
        };
        let learning_steps = self.steps.saturating_sub(warmup);
        let updates = learning_steps.div_ceil(interval);
        if updates >= MIN_UPDATES {
            return None;
        }
        let mut advice =
            format!("raise --steps to {}", ADVISED_UPDATES.saturating_mul(interval).saturating_add(warmup));
        let fitting_envs = envs * (learning_steps / ADVISED_UPDATES) / interval;
        let is_set_by_envs =
            interval == envs || ![AlgorithmChoice::Dqn, AlgorithmChoice::Sac].contains(&self.algo);
        if fitting_envs > 0 && is_set_by_envs {
            advice = format!("lower --envs to {fitting_envs}, or {advice}");
        }
        Some(format!(
            "warning: {} steps give the policy only {updates} update{}, which is too few to learn most tasks: {cause}. For {ADVISED_UPDATES} updates, {advice}",
            self.steps,
            if updates == 1 { "" } else { "s" }
        ))
    }

    /// The environment steps from one burst of DQN's or SAC's gradient steps to the next, and the setting that decides it.
    fn steps_between_bursts(&self) -> Option<(u64, &'static str)> {
        let settings = toml::Table::try_from(&self.off_policy).ok()?;
        let intervals = [
            (settings.get("updates_per_step")?.as_float()?.recip().round() as u64, "updates_per_step"),
            (settings.get("train_every")?.as_integer()? as u64, "train_every"),
            (self.learning.envs as u64, "envs"),
        ];
        intervals.into_iter().max_by_key(|&(interval, _)| interval)
    }
}

#[cfg(test)]
mod tests {
    use crate::config::Layers;

    fn warning(settings: &str) -> Option<String> {
        let mut layers = Layers::default();
        settings.split_whitespace().for_each(|setting| layers.add_setting(setting).unwrap());
        layers.resolve(&simulator::make("LunarLander-v2").unwrap().spec()).unwrap().too_few_updates()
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
