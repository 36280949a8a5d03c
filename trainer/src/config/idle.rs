//! Finds the settings that a run would accept and then ignore.

use anyhow::Result;
use simulator::Spec;
use simulator::internal::benchmark_tasks;
use simulator::tasks::overcooked::PREFIX;
use toml::{Table, Value};

use super::keys::{UNSET, to_table};
use super::{Config, name_of};
use crate::algorithms::AlgorithmChoice::{A2c, Bc, Distill, Grader, Sac, Vpg};
use crate::algorithms::grader::ModelKind;
use crate::algorithms::ppo::Surrogate;
use crate::engine::{Architecture, Memory};

/// A setting that has no effect on a run.
#[derive(Clone, Debug)]
pub(crate) struct Idle {
    pub key: &'static str,
    /// It says why, and what to do.
    pub message: String,
}

/// Returns the settings of the config's own algorithm that the task or another setting leaves without effect.
/// One that is switched off, or that asks for what happens anyway, is not among them.
pub(super) fn idle_settings(config: &Config, spec: &Spec) -> Result<Vec<Idle>> {
    let mut found = Findings { settings: to_table(config)?, idle: Vec::new() };
    found.check_objective(config);
    found.check_actions(config, spec);
    found.check_networks(config, spec)?;
    found.check_algorithm(config);
    found.check_environment(config, spec);
    Ok(found.idle)
}

struct Findings {
    settings: Table,
    idle: Vec<Idle>,
}

impl Findings {
    fn has(&self, key: &str, value: impl Into<Value>) -> bool {
        self.settings.get(key) == Some(&value.into())
    }

    /// Records those of `keys` that are in use. `reason` continues "`key` does nothing".
    fn add(&mut self, keys: &[&'static str], reason: &str) {
        for &key in keys {
            let is_off = self.has(key, false) || self.has(key, UNSET);
            if self.settings.contains_key(key) && !is_off {
                self.idle.push(Idle { key, message: format!("`{key}` does nothing {reason}") });
            }
        }
    }

    fn check_objective(&mut self, config: &Config) {
        let objective = config.ppo.surrogate_objective;
        let choose = |wanted: &str| {
            format!("under {}: leave it out, or add --surrogate-objective {wanted}", name_of(&objective))
        };
        if objective != Surrogate::Clipping {
            self.add(&["clip_range", "clip_schedule"], &choose("clipping"));
        }
        if objective != Surrogate::KlPenalty {
            self.add(&["kl_target"], &choose("kl-penalty"));
        }
        if ![Surrogate::KlPenalty, Surrogate::FixedKl].contains(&objective) {
            self.add(&["kl_coefficient"], &choose("kl-penalty or fixed-kl"));
        }
        if config.on_policy.entropy_bonus == 0.0 {
            self.add(&["entropy_schedule"], "while `entropy_bonus` is 0: leave it out, or set that too");
        }
    }

    fn check_actions(&mut self, config: &Config, spec: &Spec) {
        if spec.actions.iter().all(|field| field.domain.choices().is_some()) {
            let reason = format!("for the discrete actions of {}: leave it out", spec.id);
            self.add(&["initial_deviation"], &format!("{reason}, or raise `entropy_bonus` to explore more"));
            self.add(&["target_entropy"], &format!("{reason}, or set `entropy_share`"));
            return;
        }
        let reason =
            format!("for the continuous actions of {}: leave it out, or set `target_entropy`", spec.id);
        self.add(&["entropy_share"], &reason);
        if config.algo == Sac || self.has("gsde", true) {
            self.add(
                &["sample_actions"],
                "for a continuous policy of sac or `gsde`, which stores no noise: leave it out",
            );
        }
    }

    fn check_networks(&mut self, config: &Config, spec: &Spec) -> Result<()> {
        let learning = &config.learning;
        let network = learning.network.for_task(spec)?;
        if learning.memory == Memory::None {
            self.add(
                &["memory_size", "sequence_steps"],
                "without `memory`: leave it out, or add --memory gru",
            );
        }
        if learning.network == Architecture::Film {
            self.add(
                &["hidden", "activation"],
                "in the film network, which `memory_size` scales: leave it out",
            );
        } else if learning.memory == Memory::None
            && network == Architecture::Mlp
            && learning.hidden.is_empty()
        {
            self.add(&["activation"], "without a `hidden` layer: leave it out");
        }
        let can_share = learning.memory != Memory::None
            || config.dialogue().is_some()
            || network != Architecture::Mlp && config.algo != Vpg;
        if !can_share && self.has("separate_critic", false) {
            let message = "`separate_critic` cannot be false, as only the convolutions of ppo and a2c can be shared: leave it out";
            self.idle.push(Idle { key: "separate_critic", message: message.into() });
        }
        if self.has("observation_history", 1) {
            self.add(&["history_padding"], "without `observation_history`: leave it out, or set that too");
        }
        if config.init_from.is_some() {
            let reason = "with `init_from`, which brings the value that it has learned: leave it out";
            self.add(&["initial_deviation", "initial_temperature"], reason);
        }
        Ok(())
    }

    fn check_algorithm(&mut self, config: &Config) {
        let algo = config.algo;
        let because = |cause: &str| format!("in {}, which {cause}: leave it out", name_of(&algo));
        if [Bc, Distill, Grader].contains(&algo) {
            let reason = because("learns from no reward");
            self.add(&["gamma", "clip_rewards", "episodic_life"], &reason);
            if config.jerk_penalty != 0.0 {
                self.add(&["jerk_penalty"], &reason);
            }
        }
        if algo == Bc {
            self.add(&["envs", "noise_steps", "partner_ramp"], &because("learns from recorded games"));
        }
        if [Bc, Distill].contains(&algo) {
            self.add(&["shaping_horizon"], &because("learns from no reward"));
        }
        if algo == A2c && config.learning.memory == Memory::None {
            self.add(&["value_clip"], &because("takes one step on each rollout"));
        }
        if !config.sac.learn_temperature {
            let reason = "while `learn_temperature` is false: leave it out, or set that to true";
            self.add(&["target_entropy", "entropy_share"], reason);
        }
        if config.trials.protocol().is_some() {
            self.add(
                &["evaluate_every"],
                "in a trial, which is counted in episodes: set `test_every` instead",
            );
        }
        if algo == Grader {
            self.add(&["noise_steps"], "in grader: leave it out, or set `exploration`");
            self.add(&["normalize_observations"], &because("reads one-hot colours"));
            let model = config.grader.grader_model;
            let reason =
                format!("for the {} model: leave it out, or add --grader-model causal", name_of(&model));
            if model != ModelKind::Causal {
                self.add(&["discovery", "significance"], &reason);
            }
            if [ModelKind::Mlp, ModelKind::Gnn].contains(&model) {
                self.add(&["node_network"], &reason);
            }
        }
    }

    fn check_environment(&mut self, config: &Config, Spec { id, observations, .. }: &Spec) {
        let is_benchmark = benchmark_tasks().any(|(known, _)| known == id);
        if !(is_benchmark && id.contains("NoFrameskip")) {
            self.add(
                &["episodic_life"],
                &format!("in {id}, which is none of the Atari games that `trainer envs` lists: leave it out"),
            );
        }
        if !is_benchmark && !id.starts_with("gym:") {
            let reason = format!(
                "for {id}, which runs without Python: leave it out, or name a Python environment as gym:ID"
            );
            self.add(&["python", "env_timeout"], &reason);
        }
        if !id.starts_with(PREFIX) && config.dialogue().is_none() {
            self.add(&["shaping_horizon"], "outside Overcooked and BabyAI: leave it out");
        }
        if self.has("partner", UNSET) {
            self.add(&["partner_ramp"], "without a `partner`: leave it out, or name one");
        }
        let has_noise = config.setup.setup().conditions.observation_noise.iter().any(|&noise| noise != 0.0);
        // A sweep plans a benchmark task without its observations.
        let is_discrete =
            !observations.is_empty() && observations.iter().all(|field| field.domain.choices().is_some());
        if has_noise && is_discrete {
            self.add(
                &["observation_noise"],
                &format!("in {id}, whose observations are all discrete: leave it out"),
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use simulator::{Field, Image};

    use super::*;
    use crate::config::Layers;

    fn idle_keys(env: &str, settings: &str) -> Vec<&'static str> {
        let spec = match env {
            "PongNoFrameskip-v4" => {
                Spec::of_image(env, Default::default(), Image::new(84, 84, 1), vec![Field::discrete("", 6)])
            }
            _ => Config::of(&simulator::make("CartPole-v1").unwrap().spec(), "")
                .setup
                .options()
                .open(env.into(), &policy_toolchain::Silent)
                .unwrap()
                .spec()
                .clone(),
        };
        let mut layers = Layers::default();
        settings.split_whitespace().for_each(|setting| layers.add_setting(setting).unwrap());
        let idle = layers.idle(&layers.resolve(&spec).unwrap(), &spec).unwrap();
        let mut keys: Vec<_> = idle.iter().map(|idle| idle.key).collect();
        keys.dedup();
        keys
    }

    /// Each case is a setting, a run in which it is idle, and one in which it applies.
    #[test]
    fn a_setting_is_idle_exactly_where_it_cannot_apply() {
        let (pole, pendulum, kitchen) = ("CartPole-v1", "Pendulum-v1", "overcooked:cramped_room");
        for (setting, idle, applies) in [
            ("kl_target=0.01", (pole, ""), (pole, "surrogate_objective=kl-penalty")),
            (
                "kl_target=0.01",
                (pole, "surrogate_objective=fixed-kl"),
                (pole, "surrogate_objective=kl-penalty"),
            ),
            ("kl_coefficient=2", (pole, ""), (pole, "surrogate_objective=fixed-kl")),
            ("clip_range=0.1", (pole, "surrogate_objective=kl-penalty"), (pole, "")),
            ("clip_schedule=linear", (pole, "surrogate_objective=no-clipping-penalty"), (pole, "")),
            ("entropy_schedule=linear", (pole, ""), ("LunarLander-v2", "")),
            ("initial_deviation=0.5", (pole, ""), (pendulum, "")),
            ("initial_deviation=0.5", (pendulum, "init_from=run"), (pendulum, "algo=a2c")),
            ("initial_temperature=0.1", (pendulum, "algo=sac init_from=run"), (pendulum, "algo=sac")),
            ("target_entropy=-2", (pole, "algo=sac"), (pendulum, "algo=sac")),
            ("target_entropy=-2", (pendulum, "algo=sac learn_temperature=false"), (pendulum, "algo=sac")),
            ("entropy_share=0.3", (pendulum, "algo=sac"), (pole, "algo=sac")),
            ("sample_actions=true", (pendulum, "algo=sac"), (pole, "algo=sac")),
            ("sample_actions=true", (pendulum, "gsde=true"), (pendulum, "")),
            ("sequence_steps=8", (pole, ""), ("CartPoleNoVel-v1", "")),
            ("memory_size=8", (pole, "memory=none"), (pole, "memory=gru")),
            ("activation=tanh", (pole, "hidden=[]"), (pole, "")),
            ("hidden=8", ("BabyAI-GoToObj-v0", "network=film"), ("BabyAI-GoToObj-v0", "")),
            ("separate_critic=false", (pole, ""), ("PongNoFrameskip-v4", "")),
            ("history_padding=zeros", (pole, ""), (pole, "observation_history=2")),
            ("gamma=0.9", (pole, "algo=distill"), (pole, "algo=dqn")),
            ("jerk_penalty=1", (pole, "algo=distill"), (pole, "")),
            ("clip_rewards=true", ("chemistry", ""), (pole, "")),
            ("envs=4", (kitchen, "algo=bc"), (kitchen, "")),
            ("value_clip=0.2", (pole, "algo=a2c"), (pole, "algo=vpg")),
            ("evaluate_every=100", ("chemistry", ""), ("chemistry", "algo=ppo")),
            ("significance=0.1", ("chemistry", "grader_model=full"), ("chemistry", "")),
            ("node_network=gru", ("chemistry", "grader_model=mlp"), ("chemistry", "grader_model=oracle")),
            ("episodic_life=true", (pole, ""), ("PongNoFrameskip-v4", "")),
            ("python=venv/bin/python", (pole, ""), ("PongNoFrameskip-v4", "")),
            ("shaping_horizon=0.2", (pole, ""), (kitchen, "")),
            ("partner_ramp=0.5", (kitchen, ""), (kitchen, "partner=random")),
            ("observation_noise=0.1", ("chemistry", "algo=ppo"), (pole, "")),
        ] {
            let key = setting.split_once('=').unwrap().0;
            assert_eq!(idle_keys(idle.0, &format!("{} {setting}", idle.1)), [key], "{setting} in {idle:?}");
            assert!(
                idle_keys(applies.0, &format!("{} {setting}", applies.1)).is_empty(),
                "{setting} in {applies:?}"
            );
        }
    }

    #[test]
    fn a_setting_that_asks_for_what_happens_anyway_is_accepted() {
        let settings = "episodic_life=false entropy_schedule=none separate_critic=true python=none";
        assert!(idle_keys("CartPole-v1", settings).is_empty());
    }
}
