//! Finds the settings that a run would accept and then ignore.

use anyhow::Result;
use simulator::Spec;
use simulator::internal::{benchmark_tasks, runs_python};

use super::{Config, Transfer};
use crate::settings::{Idle, IdleSettings};

/// Returns the settings of the config's own algorithm that the task or another setting leaves without effect.
///
/// One that is switched off, or that asks for what happens anyway, is not among them.
pub(super) fn idle_settings(config: &Config, spec: &Spec) -> Result<Vec<Idle>> {
    let known = config.schema.keys().map(|key| key.name().to_owned()).collect();
    let mut idle = IdleSettings::new(config.to_table()?, known);
    (config.algorithm.find_idle)(&config.for_algorithm(), spec, &mut idle);
    check_networks(config, &mut idle);
    check_rewards(config, spec, &mut idle);
    check_environment(config, spec, &mut idle);
    config.schema.tasks().for_each(|task| task.find_idle(config, &mut idle));
    Ok(idle.into_found())
}

fn check_networks(config: &Config, idle: &mut IdleSettings) {
    let network = config.network();
    if !network.is_recurrent() {
        idle.add(&["memory_size"], "without `memory`: leave it out, or add --memory gru");
        if !config.architecture.has_convolutions() && network.hidden.is_empty() {
            idle.add(&["activation"], "without a `hidden` layer: leave it out");
        }
    }
    if network.layer_norm && network.hidden.is_empty() {
        idle.add(&["layer_norm"], "without a `hidden` layer: leave it out");
    }
    if idle.has("observation_history", 1) {
        idle.add(&["history_padding"], "without `observation_history`: leave it out, or set that too");
    }
}

fn check_rewards(config: &Config, spec: &Spec, idle: &mut IdleSettings) {
    if !config.algorithm.learns_from_reward {
        let reason = format!("in {}, which learns from no reward: leave it out", config.algorithm.name);
        idle.add(&["gamma", "clip_rewards", "episodic_life", "shaping_horizon"], &reason);
        if config.get::<Transfer>().jerk_penalty != 0.0 {
            idle.add(&["jerk_penalty"], &reason);
        }
    }
    if !config.overrides.has_shaped_rewards {
        idle.add(&["shaping_horizon"], &format!("in {}, which has no shaped rewards: leave it out", spec.id));
    }
}

fn check_environment(config: &Config, Spec { id, observations, .. }: &Spec, idle: &mut IdleSettings) {
    let is_benchmark = benchmark_tasks().any(|(known, _)| known == id);
    if !(is_benchmark && id.contains("NoFrameskip")) {
        let reason =
            format!("in {id}, which is none of the Atari games that `trainer envs` lists: leave it out");
        idle.add(&["episodic_life"], &reason);
    }
    if !runs_python(id) {
        let reason = format!(
            "for {id}, which runs without Python: leave it out, or name a Python environment as gym:ID"
        );
        idle.add(&["python", "env_timeout"], &reason);
    }
    let has_noise = config.env().setup().conditions.observation_noise.iter().any(|&noise| noise != 0.0);
    // A sweep plans a benchmark task without its observations.
    let is_discrete =
        !observations.is_empty() && observations.iter().all(|field| field.domain.choices().is_some());
    if has_noise && is_discrete {
        idle.add(
            &["observation_noise"],
            &format!("in {id}, whose observations are all discrete: leave it out"),
        );
    }
}

#[cfg(test)]
mod tests {
    use simulator::{Field, Image};

    use super::*;
    use crate::config::Schema;
    use crate::config::testing::{assert_is_idle_only_in, idle_keys, spec_of};

    /// Each case is a setting, a run in which it is idle, and one in which it applies.
    #[test]
    fn a_setting_is_idle_exactly_where_it_cannot_apply() {
        let [pole, pendulum, lander, blind] =
            &["CartPole-v1", "Pendulum-v1", "LunarLander-v2", "CartPoleNoVel-v1"].map(spec_of);
        let buttons = vec![Field::discrete("", 6)];
        let pong = &Spec::of_image("PongNoFrameskip-v4", Default::default(), Image::new(84, 84, 1), buttons);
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
            ("entropy_schedule=linear", (pole, ""), (lander, "")),
            ("initial_deviation=0.5", (pole, ""), (pendulum, "")),
            ("initial_deviation=0.5", (pendulum, "init_from=run"), (pendulum, "algo=a2c")),
            ("initial_temperature=0.1", (pendulum, "algo=sac init_from=run"), (pendulum, "algo=sac")),
            ("target_entropy=-2", (pole, "algo=sac"), (pendulum, "algo=sac")),
            ("target_entropy=-2", (pendulum, "algo=sac learn_temperature=false"), (pendulum, "algo=sac")),
            ("entropy_share=0.3", (pendulum, "algo=sac"), (pole, "algo=sac")),
            ("sample_actions=true", (pendulum, "algo=sac"), (pole, "algo=sac")),
            ("sample_actions=true", (pendulum, "gsde=true"), (pendulum, "")),
            ("sequence_steps=8", (pole, ""), (blind, "")),
            ("memory_size=8", (pole, "memory=none"), (pole, "memory=gru")),
            ("activation=tanh", (pole, "hidden=[]"), (pole, "")),
            ("separate_critic=false", (pole, ""), (pong, "")),
            ("history_padding=zeros", (pole, ""), (pole, "observation_history=2")),
            ("gamma=0.9", (pole, "algo=distill"), (pole, "algo=dqn")),
            ("jerk_penalty=1", (pole, "algo=distill"), (pole, "")),
            ("value_clip=0.2", (pole, "algo=a2c"), (pole, "algo=vpg")),
            ("episodic_life=true", (pole, ""), (pong, "")),
            ("python=venv/bin/python", (pole, ""), (pong, "")),
        ] {
            assert_is_idle_only_in(Schema::core(), setting, idle, applies);
        }
    }

    #[test]
    fn a_setting_that_asks_for_what_happens_anyway_is_accepted() {
        let settings = "episodic_life=false entropy_schedule=none separate_critic=true python=none";
        assert!(idle_keys(Schema::core(), &spec_of("CartPole-v1"), settings).is_empty());
    }
}
