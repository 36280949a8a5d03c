//! The wrapper that applies the conditions.

use std::collections::VecDeque;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::{Condition, Conditions};
use crate::draws::normal;
use crate::{Env, Error, Field, Info, Spec, Step};

pub(super) struct Conditioned {
    env: Box<dyn Env>,
    spec: Spec,
    /// This spec also lists the environment's own arguments, and marks the privileged fields.
    described: Spec,
    sensors: Sensors,
    actuators: Actuators,
    repeats: usize,
    /// The only agent's shaped reward, summed over the repeats of the latest action.
    shaped_reward: f64,
    /// What the environment has reported over those repeats, before the last one.
    earlier_info: Info,
}

/// Each list has an entry for each field, or none while its condition is not set.
struct Sensors {
    noise: Vec<f64>,
    bias: Vec<f64>,
    resolution: Vec<f64>,
    dropout: f64,
    /// The latest reading that arrived, which is empty before an episode's first.
    latest: Vec<f32>,
    rng: Pcg64,
}

struct Actuators {
    delay: usize,
    gain: Vec<f64>,
    lag: f64,
    step_seconds: f64,
    /// The actions that have been chosen and have yet to take effect, from the oldest.
    pending: VecDeque<Vec<f32>>,
    /// What the filter of the lag has come to.
    lagging: Vec<f64>,
    applied: Vec<f32>,
}

impl Conditioned {
    pub(super) fn new(env: Box<dyn Env>, conditions: &Conditions, described: &Spec) -> Self {
        let mut spec = env.spec();
        spec.period *= conditions.repeats() as u32;
        let each = |condition: Condition| {
            let values =
                condition.fields(described).iter().zip(conditions.values(condition).into_iter().cycle());
            values
                .map(|(field, value)| if Condition::touches(field) { value } else { condition.ideal() })
                .collect()
        };
        Self {
            sensors: Sensors {
                noise: each(Condition::Noise),
                bias: each(Condition::Bias),
                resolution: each(Condition::Resolution),
                dropout: conditions.observation_dropout.unwrap_or(0.0),
                latest: Vec::new(),
                rng: Pcg64::seed_from_u64(0),
            },
            actuators: Actuators {
                delay: conditions.action_delay.unwrap_or(0),
                gain: each(Condition::Gain),
                lag: conditions.action_lag.unwrap_or(0.0),
                step_seconds: described.period.as_secs_f64(),
                pending: VecDeque::new(),
                lagging: Vec::new(),
                applied: Vec::new(),
            },
            described: described.clone(),
            repeats: conditions.repeats(),
            shaped_reward: 0.0,
            earlier_info: Info::default(),
            spec,
            env,
        }
    }
}

impl Sensors {
    fn read(&mut self, observation: &mut [f32], fields: &[Field]) {
        for (value, std) in observation.iter_mut().zip(&self.noise) {
            *value += normal(&mut self.rng, *std) as f32;
        }
        observation.iter_mut().zip(&self.bias).for_each(|(value, &bias)| *value += bias as f32);
        for (value, &step) in observation.iter_mut().zip(&self.resolution).filter(|(_, step)| **step > 0.0) {
            *value = ((f64::from(*value) / step).round() * step) as f32;
        }
        if self.dropout > 0.0 {
            match self.rng.random_bool(self.dropout) && !self.latest.is_empty() {
                true => {
                    let readings = observation.iter_mut().zip(&self.latest).zip(fields);
                    readings
                        .filter(|(_, field)| !field.is_privileged)
                        .for_each(|((value, &latest), _)| *value = latest);
                }
                false => (*observation).clone_into(&mut self.latest),
            }
        }
    }
}

impl Actuators {
    /// Writes to `applied` what the environment gets if `action` is chosen now. Only a step that `counts` moves the state.
    fn apply(&mut self, action: &[f32], fields: &[Field], counts: bool) {
        self.pending.front().map_or(action, Vec::as_slice).clone_into(&mut self.applied);
        if let Some(mut oldest) = self.pending.pop_front_if(|_| counts) {
            action.clone_into(&mut oldest);
            self.pending.push_back(oldest);
        }
        if self.gain.is_empty() && self.lag == 0.0 {
            return;
        }
        let kept = libm::exp(-self.step_seconds / self.lag);
        for (index, field) in fields.iter().enumerate().filter(|(_, field)| Condition::touches(field)) {
            let mut value = f64::from(self.applied[index]);
            if self.lag > 0.0 {
                value += kept * (self.lagging[index] - value);
            }
            if counts {
                self.lagging[index] = value;
            }
            let (low, high) = field.domain.bounds();
            self.applied[index] = ((value * self.gain.get(index).unwrap_or(&1.0)) as f32).max(low).min(high);
        }
    }
}

#[warn(clippy::missing_trait_methods)]
impl Env for Conditioned {
    crate::forward_to_env!(mask, set_progress, is_controlled, teacher_action, frames, scene, privileged);

    fn spec(&self) -> Spec {
        self.spec.clone()
    }

    fn set_argument(&mut self, name: &str, value: f64) -> Result<(), Error> {
        // An argument of the environment's own wins over a condition of the same name.
        let is_own = self.described.arguments.iter().any(|own| own.name == name);
        let Some((condition, named)) = Condition::of_key(name).filter(|_| !is_own) else {
            return self.env.set_argument(name, value);
        };
        let fields = condition.fields(&self.described);
        let set_each = |values: &mut Vec<f64>| {
            values.resize(fields.len(), condition.ideal());
            let is_meant =
                |field: &Field| Condition::touches(field) && named.is_none_or(|name| field.name == name);
            values
                .iter_mut()
                .zip(fields)
                .filter(|(_, field)| is_meant(field))
                .for_each(|(own, _)| *own = value);
        };
        match condition {
            Condition::Noise => set_each(&mut self.sensors.noise),
            Condition::Bias => set_each(&mut self.sensors.bias),
            Condition::Resolution => set_each(&mut self.sensors.resolution),
            Condition::Dropout => self.sensors.dropout = value,
            Condition::Delay => self.actuators.delay = value as usize,
            Condition::Gain => set_each(&mut self.actuators.gain),
            Condition::Lag => self.actuators.lag = value,
        }
        Ok(())
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        self.env.reset(seed, observation)?;
        let resting = self.spec.resting_action();
        self.actuators.lagging = resting.iter().map(|&value| value.into()).collect();
        self.actuators.pending = vec![resting; self.actuators.delay].into();
        // The seed is inverted, as the environment may give the seed itself to a generator of the same kind.
        self.sensors.rng = Pcg64::seed_from_u64(!seed);
        self.sensors.latest.clear();
        self.sensors.read(observation, &self.described.observations);
        Ok(())
    }

    fn step_async(&mut self, action: &[f32]) -> Result<(), Error> {
        // A copy of a batched simulator that rests has had no reset.
        self.actuators.lagging.resize(action.len(), 0.0);
        self.actuators.apply(action, &self.spec.actions, false);
        self.env.step_async(&self.actuators.applied)
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        let mut total = Step::default();
        self.shaped_reward = 0.0;
        self.earlier_info = Info::default();
        for repeat in 0..self.repeats {
            if repeat > 0 {
                self.env.info(&mut self.earlier_info);
            }
            self.actuators.apply(action, &self.spec.actions, true);
            let step = self.env.step(&self.actuators.applied, observation)?;
            self.shaped_reward += self.env.shaped_reward(0);
            total = Step {
                reward: total.reward + step.reward,
                lost_life: total.lost_life || step.lost_life,
                ..step
            };
            if step.is_last() {
                break;
            }
        }
        self.sensors.read(observation, &self.described.observations);
        Ok(total)
    }

    fn info(&self, info: &mut Info) {
        info.extend(&self.earlier_info);
        self.env.info(info);
    }

    fn shaped_reward(&self, _agent: usize) -> f64 {
        self.shaped_reward
    }
}
