//! The settings that an environment is opened with, which a policy file records.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::tasks::TaskOptions;
use crate::wrappers::conditions::Conditions;

/// The C header counts whole microseconds.
const MIN_PERIOD: f64 = 1e-6;
const MAX_PERIOD: f64 = 1e6;

/// The settings that tell an environment from others with its id.
///
/// A policy file stores them as JSON, so the names and the order of the fields are a part of the format.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(default)]
pub struct Setup {
    /// The environment's arguments are given as `KEY=VALUE`. Of two with one key, the later wins.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub env_arg: Vec<String>,
    /// The Python wrappers with these names count as a part of the environment.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allow_wrapper: Vec<String>,
    /// If this is set, a Python environment gets each choice as its index, with no `start` of its space added, as
    /// Stable-Baselines3 gives it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ignores_action_start: bool,
    /// These conditions are added to the environment.
    #[serde(skip_serializing_if = "Conditions::are_ideal")]
    pub conditions: Conditions,
    /// The user may state the control period, in seconds. It includes any repeats of an action.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub period: Option<f64>,
    /// If this is set, a policy is evaluated on sampled actions instead of its likeliest ones.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub sample_actions: bool,
    /// An `mjcf:` environment takes its start, its reward and its end from this Python file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    /// These arguments and conditions are drawn for each episode, and are given as `KEY=LOW..HIGH`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub randomize: Vec<String>,
    /// These move during training, and are given as `KEY=FROM..TO`. Any other episode has the final value.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub curriculum: Vec<String>,
    /// The policy does not read these fields. A name may also be a key, whose value then becomes a field.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub privileged: Vec<String>,
    /// If this is set, the policy is a teacher, which reads them after all.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub reveal_privileged: bool,
    /// The policy takes the sines and cosines of these fields, and so must its student.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub angle: Vec<String>,
    /// If this is set, the fields that the environment marks as privileged join those. A stored policy has its own list.
    #[serde(skip)]
    pub hides_marked_fields: bool,
    /// Each research task has options of its own.
    #[serde(flatten)]
    pub tasks: TaskOptions,
}

impl Setup {
    /// Returns the control period that the user has stated, to the nearest nanosecond.
    pub fn stated_period(&self) -> Result<Option<Duration>, Error> {
        match self.period {
            Some(seconds) if !(MIN_PERIOD..=MAX_PERIOD).contains(&seconds) => {
                Err(Error::option(format!("`period` must be from {MIN_PERIOD} to {MAX_PERIOD} seconds")))
            }
            seconds => Ok(seconds.map(Duration::from_secs_f64)),
        }
    }
}
