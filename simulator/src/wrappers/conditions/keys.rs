//! The conditions that can be varied, each with its key and the values that it takes.

use std::fmt;

use super::{MAX_STEPS, SINGLE_AGENT_ONLY};
use crate::{Error, Field, Spec};

/// A way in which a real machine differs from its model, whatever the environment.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Condition {
    Delay,
    Lag,
    Gain,
    Noise,
    Bias,
    Resolution,
    Dropout,
}

impl Condition {
    /// Every condition.
    pub const ALL: [Self; 7] =
        [Self::Delay, Self::Lag, Self::Gain, Self::Noise, Self::Bias, Self::Resolution, Self::Dropout];

    /// Returns the condition that a key names, with the name of a field if the key is `CONDITION.FIELD`.
    pub fn of_key(key: &str) -> Option<(Self, Option<&str>)> {
        let (name, field) = key.split_once('.').map_or((key, None), |(name, field)| (name, Some(field)));
        Self::ALL.into_iter().find(|condition| condition.name() == name).map(|condition| (condition, field))
    }

    fn name(self) -> &'static str {
        match self {
            Self::Delay => "action_delay",
            Self::Lag => "action_lag",
            Self::Gain => "action_gain",
            Self::Noise => "observation_noise",
            Self::Bias => "observation_bias",
            Self::Resolution => "observation_resolution",
            Self::Dropout => "observation_dropout",
        }
    }

    /// Returns the value that changes nothing.
    pub fn ideal(self) -> f64 {
        if self == Self::Gain { 1.0 } else { 0.0 }
    }

    /// Returns the fields that each have a value of their own, which are none if the condition has only one.
    pub fn fields(self, spec: &Spec) -> &[Field] {
        match self {
            Self::Noise | Self::Bias | Self::Resolution => &spec.observations,
            Self::Gain => &spec.actions,
            Self::Delay | Self::Lag | Self::Dropout => &[],
        }
    }

    /// Returns whether a condition changes this field. A privileged one comes from no sensor, and stays exact.
    pub fn touches(field: &Field) -> bool {
        field.domain.choices().is_none() && !field.is_privileged
    }

    /// Fails if the condition cannot apply to an environment.
    pub fn check_suits(self, spec: &Spec) -> Result<(), Error> {
        let has_only_choices = spec.actions.iter().all(|field| field.domain.choices().is_some());
        let fault = match self {
            _ if spec.agents > 1 => return Err(Error::option(SINGLE_AGENT_ONLY)),
            Self::Noise | Self::Bias | Self::Resolution | Self::Dropout if spec.image.is_some() => {
                "is not for pictures, which stay whole bytes"
            }
            Self::Gain | Self::Lag if has_only_choices => "needs continuous actions",
            Self::Lag if spec.period.is_zero() => {
                "is in seconds, and the control period is unknown: pass --period"
            }
            _ => return Ok(()),
        };
        Err(Error::option(format!("`{self}` {fault}")))
    }

    pub(crate) fn check_value(self, value: f64) -> Result<(), Error> {
        let fault = match self {
            Self::Delay if value > MAX_STEPS as f64 => format!("must be at most {MAX_STEPS}"),
            Self::Delay if value < 0.0 || value.fract() != 0.0 => "must be a whole number of steps".into(),
            Self::Dropout if !(0.0..1.0).contains(&value) => {
                "is a probability, and must be from 0 to below 1".into()
            }
            Self::Bias if !value.is_finite() => "must be finite".into(),
            Self::Bias => return Ok(()),
            _ if !(0.0..f64::INFINITY).contains(&value) => "must be finite, and not negative".into(),
            _ => return Ok(()),
        };
        Err(Error::option(format!("`{self}` {fault}")))
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
