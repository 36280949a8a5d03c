//! What a real machine adds to any environment: imperfect sensors, late and weak motors, and a slower controller.

mod conditioned;
mod keys;

use serde::{Deserialize, Serialize};

use crate::{Env, Error, Spec};
use conditioned::Conditioned;
pub use keys::Condition;

const MAX_STEPS: usize = 1000;
pub(crate) const SINGLE_AGENT_ONLY: &str = "`observation_noise`, `action_delay`, `action_repeat` and the other conditions are for environments of one agent";

/// The conditions to add to an environment. A setting that is not given changes nothing.
///
/// A list has one entry for all continuous fields, or one for each field.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(default)]
pub struct Conditions {
    /// Gaussian noise has these standard deviations.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub observation_noise: Vec<f64>,
    /// An action takes effect after this many of the environment's own steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action_delay: Option<usize>,
    /// Each action is held for this many of the environment's steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action_repeat: Option<usize>,
    /// These offsets are added to the observations.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub observation_bias: Vec<f64>,
    /// The observations are rounded to multiples of these, where they are not zero.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub observation_resolution: Vec<f64>,
    /// A reading is lost with this probability, and the one before it is seen again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observation_dropout: Option<f64>,
    /// The actions are multiplied by these.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub action_gain: Vec<f64>,
    /// The actions pass through a first-order filter with this time constant, in seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action_lag: Option<f64>,
}

impl Conditions {
    /// Returns the values that are set for a condition.
    pub fn values(&self, condition: Condition) -> Vec<f64> {
        match condition {
            Condition::Noise => self.observation_noise.clone(),
            Condition::Bias => self.observation_bias.clone(),
            Condition::Resolution => self.observation_resolution.clone(),
            Condition::Dropout => self.observation_dropout.into_iter().collect(),
            Condition::Delay => self.action_delay.iter().map(|&steps| steps as f64).collect(),
            Condition::Gain => self.action_gain.clone(),
            Condition::Lag => self.action_lag.into_iter().collect(),
        }
    }

    /// Returns a condition's value for the field with this index.
    pub fn value(&self, condition: Condition, field: usize) -> f64 {
        let values = self.values(condition);
        values.get(field).or(values.first()).copied().unwrap_or(condition.ideal())
    }

    /// Takes each setting that `later` has.
    pub fn overlay(&mut self, later: &Self) {
        let list = |own: &mut Vec<f64>, later: &Vec<f64>| {
            if !later.is_empty() {
                own.clone_from(later);
            }
        };
        list(&mut self.observation_noise, &later.observation_noise);
        list(&mut self.observation_bias, &later.observation_bias);
        list(&mut self.observation_resolution, &later.observation_resolution);
        list(&mut self.action_gain, &later.action_gain);
        self.observation_dropout = later.observation_dropout.or(self.observation_dropout);
        self.action_delay = later.action_delay.or(self.action_delay);
        self.action_lag = later.action_lag.or(self.action_lag);
        self.action_repeat = later.action_repeat.or(self.action_repeat);
    }

    /// Gives an entry for each privileged field to any list that has one for each of the others.
    pub(crate) fn pad_for_privileged(&mut self, spec: &Spec) {
        let fields = &spec.observations;
        let sensed = fields.iter().filter(|field| !field.is_privileged).count();
        let lists =
            [&mut self.observation_noise, &mut self.observation_bias, &mut self.observation_resolution];
        for list in lists.into_iter().filter(|list| list.len() == sensed && sensed > 1) {
            fields
                .iter()
                .enumerate()
                .filter(|(_, field)| field.is_privileged)
                .for_each(|(index, _)| list.insert(index, 0.0));
        }
    }

    /// Fails if the conditions do not suit an environment, whose spec has the period of one of its own steps.
    pub(crate) fn check(&self, spec: &Spec) -> Result<(), Error> {
        if spec.agents > 1 && !self.are_ideal() {
            return Err(Error::option(SINGLE_AGENT_ONLY));
        }
        if spec.batched_copies.is_some() && self.repeats() > 1 {
            return Err(Error::option(
                "`action_repeat` is not for a batched simulator, whose copies end at different steps: repeat the step inside it",
            ));
        }
        if !(1..=MAX_STEPS).contains(&self.repeats()) {
            return Err(Error::option(format!("`action_repeat` must be from 1 to {MAX_STEPS}")));
        }
        for condition in Condition::ALL {
            let values = self.values(condition);
            let fields = condition.fields(spec);
            if !values.is_empty() {
                condition.check_suits(spec)?;
            }
            if ![0, 1, fields.len()].contains(&values.len()) {
                let fields = fields.iter().filter(|field| !field.is_privileged).count();
                let noun = if condition == Condition::Noise { "deviation" } else { "value" };
                return Err(Error::option(format!(
                    "`{condition}` must list one {noun}, or one for each of the {fields} fields"
                )));
            }
            values.into_iter().try_for_each(|value| condition.check_value(value))?;
        }
        Ok(())
    }

    pub(crate) fn are_ideal(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn repeats(&self) -> usize {
        self.action_repeat.unwrap_or(1)
    }

    /// Wraps an environment, which then takes the conditions as [arguments](Env::set_argument) too.
    ///
    /// `spec` is the environment's, with its arguments and the period of one of its own steps.
    pub(crate) fn wrap(&self, env: Box<dyn Env>, spec: &Spec) -> Box<dyn Env> {
        Box::new(Conditioned::new(env, self, spec))
    }
}
