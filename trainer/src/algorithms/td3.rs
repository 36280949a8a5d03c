//! Twin delayed deep deterministic policy gradient, or TD3 (Fujimoto and others, 2018).
//!
//! The actor's outputs go through tanh, which gives an action within ±1.

use std::sync::Arc;

use anyhow::Result;
use policy_toolchain::Head;
use rand::RngExt;
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};

use super::off_policy::{
    self, OffPolicy, OffPolicySettings, OffPolicyUpdate, PolicyDelay, SoftUpdates, Transitions, TwinCritics,
    concatenate, mean,
};
use super::{AlgorithmEntry, Context, CriticRate, Minibatches};
use crate::checkpoint::Checkpoint;
use crate::nn::{Init, Module, OptimizerSettings, OutputLayout, Rows, values_in};
use crate::settings::{Group, Settings, ensure_setting};

pub(super) const ENTRY: AlgorithmEntry = AlgorithmEntry {
    name: "td3",
    presets: include_str!("../../presets/td3.toml"),
    settings: &[
        Group::of::<Minibatches>(),
        Group::of::<OffPolicySettings>(),
        Group::of::<SoftUpdates>(),
        Group::of::<CriticRate>(),
        Group::of::<PolicyDelay>(),
        Group::of::<Td3Settings>(),
    ],
    build: OffPolicy::<Td3, _>::start,
    unmet_need: off_policy::unmet_need_of_continuous,
    // The critics read the action beside the observation.
    can_convolve: |_| false,
    has_critic: true,
    find_idle: |config, _, idle| {
        idle.add(&["sample_actions"], "in td3, whose policy is deterministic: leave it out");
        let settings = config.settings::<Td3Settings>();
        if settings.target_noise == 0.0 {
            idle.add(&["target_noise_clip"], "while `target_noise` is 0: leave it out, or set that too");
        } else if settings.target_noise_clip == 0.0 {
            idle.add(&["target_noise"], "while `target_noise_clip` is 0: leave it out, or raise that");
        }
    },
    ..off_policy::FAMILY
};

#[derive(clap::Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "TD3")]
struct Td3Settings {
    /// The standard deviation of the exploration noise, with each action scaled to ±1
    #[arg(long, value_name = "X", default_value_t = 0.1, hide_short_help = true)]
    action_noise: f64,
    /// The standard deviation of the noise that smooths the target policy's actions
    #[arg(long, value_name = "X", default_value_t = 0.2, hide_short_help = true)]
    target_noise: f64,
    /// The bound on that smoothing noise
    #[arg(long, value_name = "X", default_value_t = 0.5, hide_short_help = true)]
    target_noise_clip: f64,
}

impl Settings for Td3Settings {
    fn validate(&self) -> Result<()> {
        for (key, value) in [
            ("action_noise", self.action_noise),
            ("target_noise", self.target_noise),
            ("target_noise_clip", self.target_noise_clip),
        ] {
            ensure_setting!((0.0..f64::INFINITY).contains(&value), key, "must be finite, and not negative");
        }

        Ok(())
    }
}

struct Td3 {
    settings: Td3Settings,
    tau: f32,
    policy_delay: u64,
    actor: Module,
    actor_target: Module,
    critics: TwinCritics,
    state: State,
    // Each update reuses these buffers.
    actions: Vec<f32>,
    pairs: Vec<f32>,
    targets: Vec<f32>,
}

#[derive(Serialize, Deserialize, Default)]
struct State {
    critic_updates: u64,
    /// The log repeats the actor's latest loss between its updates.
    policy_loss: f32,
}

impl OffPolicyUpdate<3> for Td3 {
    const METRICS: [&'static str; 3] = ["policy_loss", "value_loss", "mean_target"];

    fn new(Context { config, spec, engine, rng, .. }: &mut Context) -> Result<Self> {
        let inputs = values_in(spec);
        let actions = spec.actions.len();
        let actor = Module::new(
            config.models.build(spec, OutputLayout::plain(actions))?,
            *engine,
            Init::POLICY,
            rng,
        )?;
        Ok(Self {
            settings: config.settings::<Td3Settings>().clone(),
            tau: config.settings::<SoftUpdates>().tau as f32,
            policy_delay: config.settings::<PolicyDelay>().policy_delay,
            actor_target: actor.target_copy()?,
            actor,
            critics: TwinCritics::new(
                Arc::new(config.models.mlp(inputs + actions, 1)),
                config,
                *engine,
                rng,
            )?,
            state: State::default(),
            actions: Vec::new(),
            pairs: Vec::new(),
            targets: Vec::new(),
        })
    }

    fn actor(&self) -> &Module {
        &self.actor
    }

    fn head(&self) -> Head {
        Head::Tanh
    }

    fn explore<'a>(
        &mut self,
        _: u64,
        outputs: &[f32],
        rngs: impl Iterator<Item = &'a mut Pcg64>,
        actions: &mut [f32],
    ) {
        let width = self.actor.model().outputs();
        for ((row, rng), action) in outputs.chunks(width).zip(rngs).zip(actions.chunks_mut(width)) {
            for (action, output) in action.iter_mut().zip(row) {
                *action = (output.tanh() + gaussian(self.settings.action_noise, rng)).clamp(-1.0, 1.0);
            }
        }
    }

    /// Algorithm 1 of the paper, for one minibatch.
    fn update(
        &mut self,
        _: u64,
        batch: &Transitions,
        optimizer: OptimizerSettings,
        rng: &mut Pcg64,
    ) -> Result<[f32; 3]> {
        self.compute_targets(batch, rng)?;
        self.state.critic_updates += 1;
        let is_actors_turn = self.state.critic_updates.is_multiple_of(self.policy_delay);

        concatenate(&batch.observations, &batch.actions, batch.rewards.len(), &mut self.pairs);
        let value_losses = self.critics.on_both(|critic| {
            let loss = critic.regress(Rows::of(&self.pairs), &self.targets, optimizer)?;
            if is_actors_turn {
                critic.update_target(self.tau)?;
            }
            Ok(loss)
        })?;
        if is_actors_turn {
            self.state.policy_loss = self.update_actor(batch, optimizer)?;
            self.actor_target.soft_update(&*self.actor, self.tau)?;
        }
        Ok([self.state.policy_loss, mean(value_losses.into_iter()), mean(self.targets.iter().copied())])
    }

    fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        self.actor.save("actor", checkpoint)?;
        self.actor_target.save_as_target("actor", checkpoint)?;
        self.critics.save(checkpoint)?;
        checkpoint.put("td3", &self.state)
    }

    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.actor.restore("actor", checkpoint)?;
        self.actor_target.restore_as_target("actor", checkpoint)?;
        self.critics.restore(checkpoint)?;
        self.state = checkpoint.get("td3")?;
        Ok(())
    }
}

impl Td3 {
    /// Fills `targets` with y = r + γ min Q′(s′, ã), where ã is the target actor's action with clipped noise.
    fn compute_targets(&mut self, batch: &Transitions, rng: &mut Pcg64) -> Result<()> {
        let samples = batch.rewards.len();
        self.actions.resize(batch.actions.len(), 0.0);
        self.actor_target.infer(batch.after(), &mut self.actions)?;
        let clip = self.settings.target_noise_clip as f32;
        for action in &mut self.actions {
            let noise = gaussian(self.settings.target_noise, rng).clamp(-clip, clip);
            *action = (action.tanh() + noise).clamp(-1.0, 1.0);
        }
        concatenate(&batch.next_observations, &self.actions, samples, &mut self.pairs);
        self.critics.infer_targets(Rows::of(&self.pairs), samples)?;
        let steps = batch.rewards.iter().zip(&batch.discounts).zip(self.critics.min_values());
        self.targets.clear();
        self.targets.extend(steps.map(|((reward, discount), next_value)| reward + discount * next_value));
        Ok(())
    }

    /// Takes one step on −Q₁(s, π(s)), by the deterministic policy gradient, and returns that loss.
    fn update_actor(&mut self, batch: &Transitions, optimizer: OptimizerSettings) -> Result<f32> {
        let samples = batch.rewards.len();
        self.actions.clear();
        self.actions.extend(self.actor.forward(batch.before())?.iter().map(|output| output.tanh()));
        concatenate(&batch.observations, &self.actions, samples, &mut self.pairs);
        let [critic, _] = &mut self.critics.0;
        let loss = -mean(critic.online.forward(Rows::of(&self.pairs))?.iter().copied());

        critic.grads.fill(-1.0 / samples as f32);
        let action_columns = batch.observations.len() / samples..self.pairs.len() / samples;
        let action_grads = critic.online.input_gradient(&critic.grads, action_columns)?;
        // Each action becomes the gradient at the output that it came from, as the derivative of tanh is 1 − tanh².
        for (action, grad) in self.actions.iter_mut().zip(action_grads) {
            *action = grad * (1.0 - *action * *action);
        }
        self.actor.optimizer_step(&self.actions, optimizer)?;
        Ok(loss)
    }
}

fn gaussian(std: f64, rng: &mut Pcg64) -> f32 {
    std as f32 * rng.sample::<f32, _>(StandardNormal)
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use simulator::{Field, Spec};
    use tch::{Kind, Tensor};

    use super::*;
    use crate::nn::oracle::{
        assert_close, assert_stepped_on, both_engines, doubles, model_of, outputs_of, reinitialize, traced,
    };
    use crate::nn::{Engine, Mlp};

    const SAMPLES: usize = 23;
    const INPUTS: usize = 5;
    const ACTIONS: usize = 3;
    const OPTIMIZER: OptimizerSettings = OptimizerSettings::adam(1e-3, f32::INFINITY);

    /// Returns a learner whose networks all differ, and a random batch for it.
    fn start(engine: Engine, settings: &str, rng: &mut Pcg64) -> (Td3, Transitions) {
        let [observations, actions] =
            [INPUTS, ACTIONS].map(|count| vec![Field::continuous("", "", -1.0, 1.0); count]);
        let spec = Spec::new("", Default::default(), observations, actions);
        let words = format!("hidden=19,13 tau=0.25 {settings}");
        let mut td3 = Td3::new(&mut Context::for_test(&ENTRY, &spec, engine, &words)).unwrap();
        let [first, second] = &mut td3.critics.0;
        for network in [&mut td3.actor, &mut td3.actor_target, &mut first.target, &mut second.target] {
            reinitialize(network, rng);
        }
        let [observations, actions, next_observations, rewards] = [INPUTS, ACTIONS, INPUTS, 1]
            .map(|width| (0..SAMPLES * width).map(|_| rng.random_range(-1.0..1.0)).collect());
        let discounts = (0..SAMPLES).map(|sample| 0.9 * f32::from(sample % 4 != 0)).collect();
        (
            td3,
            Transitions {
                observations,
                actions,
                next_observations,
                rewards,
                discounts,
                ..Default::default()
            },
        )
    }

    #[test]
    fn an_update_descends_the_papers_losses() {
        for engine in both_engines() {
            let case = engine.to_string();
            let mut rng = Pcg64::seed_from_u64(1);
            let (mut td3, batch) = start(engine, "policy_delay=1 target_noise=0.6", &mut rng);
            let [actor, actor_target] = [&td3.actor, &td3.actor_target].map(|network| traced(&**network));
            let critics = td3.critics.0.each_ref().map(|critic| traced(&*critic.online));
            let targets = td3.critics.0.each_ref().map(|critic| traced(&*critic.target));
            let [policy_loss, value_loss, _] = td3.update(0, &batch, OPTIMIZER, &mut rng.clone()).unwrap();

            let rows = |values: &[f32]| doubles(values).view([SAMPLES as i64, -1]);
            let act = |parameters, states: &[f32]| {
                outputs_of(model_of(&td3.actor), parameters, &rows(states)).tanh()
            };
            let value = |parameters: &Tensor, states: &[f32], actions: &Tensor| {
                let model: &Mlp = model_of(&td3.critics.0[0].online);
                outputs_of(model, parameters, &Tensor::hstack(&[&rows(states), actions])).view(-1)
            };
            let noise: Vec<f32> = (0..SAMPLES * ACTIONS).map(|_| rng.sample(StandardNormal)).collect();
            let noise = (rows(&noise) * 0.6).clamp(-0.5, 0.5);
            let smoothed = (act(&actor_target, &batch.next_observations) + noise).clamp(-1.0, 1.0);
            let [first, second] =
                targets.each_ref().map(|target| value(target, &batch.next_observations, &smoothed));
            let y = doubles(&batch.rewards) + doubles(&batch.discounts) * first.minimum(&second).detach();
            let losses = critics.each_ref().map(|critic| {
                (value(critic, &batch.observations, &rows(&batch.actions)) - &y).square().mean(Kind::Double)
                    / 2.0
            });
            assert_close(&[value_loss], &((&losses[0] + &losses[1]) / 2.0), &case);
            for (index, critic) in td3.critics.0.iter().enumerate() {
                assert_stepped_on(&*critic.online, &losses[index], &critics[index], &case);
                let expected = targets[index].lerp(&traced(&*critic.online), 0.25);
                assert_close(&critic.target.parameters().unwrap(), &expected, &case);
            }

            let updated = traced(&*td3.critics.0[0].online);
            let loss =
                -value(&updated, &batch.observations, &act(&actor, &batch.observations)).mean(Kind::Double);
            assert_close(&[policy_loss], &loss, &case);
            assert_stepped_on(&*td3.actor, &loss, &actor, &case);
            let expected = actor_target.lerp(&traced(&*td3.actor), 0.25);
            assert_close(&td3.actor_target.parameters().unwrap(), &expected, &case);
        }
    }

    #[test]
    fn the_actor_and_every_target_move_only_on_each_delayed_update() {
        let mut rng = Pcg64::seed_from_u64(2);
        let (mut td3, batch) = start(both_engines()[0], "policy_delay=3", &mut rng);
        let delayed = |Td3 { actor, actor_target, critics: TwinCritics([first, second]), .. }: &Td3| {
            [actor, actor_target, &first.target, &second.target].map(|network| network.parameters().unwrap())
        };
        for update in 1..=6 {
            let before = delayed(&td3);
            td3.update(0, &batch, OPTIMIZER, &mut rng).unwrap();
            let moved: Vec<bool> =
                before.iter().zip(delayed(&td3)).map(|(before, after)| *before != after).collect();
            assert_eq!(moved, [update % 3 == 0; 4], "update {update}");
        }
    }
}
