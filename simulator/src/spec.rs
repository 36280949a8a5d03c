//! The description of an environment's observation and action spaces.

use std::time::Duration;

use rand::{Rng, RngExt};
use serde::Deserialize;

use crate::{Error, Image};

/// An environment's identity and its two spaces.
///
/// A space is a list of fields: a box has continuous ones, a discrete space has one discrete field,
/// and a multi-discrete space has several.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Spec {
    /// Policy files record the environment by this name.
    pub id: String,
    /// This much time passes between two actions. It is zero if the environment has no such time.
    pub period: Duration,
    /// These fields make up the observation space.
    pub observations: Vec<Field>,
    /// These fields make up the action space.
    pub actions: Vec<Field>,
    /// If the observation is an image, it has this shape.
    pub image: Option<Image>,
    /// If this is set, [`Env::mask`](crate::Env::mask) forbids some choices.
    pub is_masked: bool,
    /// This many agents act at once, each with these spaces. One policy plays them all.
    pub agents: usize,
    /// In a history, each observed value has a number here that it shares with the same value at other times.
    #[doc(hidden)]
    pub origins: Vec<usize>,
    /// If the environment is a batched simulator, it has this many copies.
    #[doc(hidden)]
    pub batched_copies: Option<usize>,
    /// The environment has these arguments.
    #[doc(hidden)]
    pub arguments: Vec<Argument>,
    /// These fields have been taken out of the observation, and only a critic or a teacher reads them.
    #[doc(hidden)]
    pub privileged: Vec<Field>,
}

/// One argument of an environment.
#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Argument {
    /// `--env-arg` and `--randomize` know the argument by this name.
    pub name: String,
    /// The argument has this value unless it is varied. It is missing if that is not a number.
    pub value: Option<f64>,
    /// If this is set, the argument takes whole numbers.
    pub is_whole: bool,
    /// If this is set, the argument is known to change only the reward.
    #[serde(default)]
    pub is_of_reward: bool,
    /// If the argument cannot change once the environment has been made, this says what to do about it.
    pub fixed_because: Option<String>,
}

impl Spec {
    /// Describes an environment.
    pub fn new(id: &str, period: Duration, observations: Vec<Field>, actions: Vec<Field>) -> Self {
        Self {
            id: id.to_owned(),
            period,
            observations,
            actions,
            image: None,
            is_masked: false,
            agents: 1,
            origins: Vec::new(),
            batched_copies: None,
            arguments: Vec::new(),
            privileged: Vec::new(),
        }
    }

    /// Describes an environment that is observed through an image. Its fields are `pixel[0]` and so on.
    pub fn of_image(id: &str, period: Duration, image: Image, actions: Vec<Field>) -> Self {
        let pixel = |index| Field::continuous(&format!("pixel[{index}]"), "", 0.0, image.brightest.into());
        let pixels = (0..image.size()).map(|index| pixel(index).with_fraction_bits(0)).collect();
        Self { image: Some(image), ..Self::new(id, period, pixels, actions) }
    }

    /// Declares that the actions, which must all be discrete, have a [mask](crate::Env::mask).
    pub fn masked(self) -> Self {
        Self { is_masked: true, ..self }
    }

    /// Lists an argument that [`Env::set_argument`](crate::Env::set_argument) takes, with its nominal value.
    pub fn with_argument(mut self, name: &str, value: f64) -> Self {
        self.arguments.push(Argument {
            name: name.into(),
            value: Some(value),
            is_whole: false,
            is_of_reward: false,
            fixed_because: None,
        });
        self
    }

    /// Returns the length of the mask, which is zero if there is none.
    #[doc(hidden)]
    pub fn mask_length(&self) -> usize {
        if self.is_masked { self.actions.iter().map(|field| field.domain.width()).sum() } else { 0 }
    }

    /// Returns the action nearest to zero.
    #[doc(hidden)]
    pub fn resting_action(&self) -> Vec<f32> {
        self.actions.iter().map(|field| field.domain.at_rest()).collect()
    }

    /// Checks that a policy made for `self` can act in `env`.
    #[doc(hidden)]
    pub fn check_interface(&self, env: &Self) -> Result<(), Error> {
        let spaces =
            [("observation", &self.observations, &env.observations), ("action", &self.actions, &env.actions)];
        for (space, ours, theirs) in spaces {
            if ours.len() != theirs.len() {
                let ours = ours.len();
                let theirs = theirs.len();
                return Err(Error::Mismatch(format!(
                    "the policy's {space} has {ours} values, and the environment's has {theirs}"
                )));
            }
            if let Some((ours, theirs)) = ours.iter().zip(theirs).find(|(ours, theirs)| !ours.suits(theirs)) {
                return Err(Error::Mismatch(format!(
                    "the policy has {} where the environment has {}",
                    ours.described(),
                    theirs.described()
                )));
            }
        }
        Ok(())
    }
}

/// One number of an observation or an action.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Field {
    /// Firmware and CSV files know the field by this name.
    pub name: String,
    /// The unit is empty if the field has none.
    pub unit: String,
    /// The field takes these values.
    pub domain: Domain,
    /// On a chip the value is an `i32` that counts steps of 2<sup>-`fraction_bits`</sup>.
    ///
    /// Unless it is [declared](Self::with_fraction_bits), the quantizer takes another if the values need one.
    pub fraction_bits: u8,
    /// If this is set, the quantizer must keep the scale of `fraction_bits`.
    #[doc(hidden)]
    pub is_scale_declared: bool,
    /// If this is set, the field is [privileged](Self::privileged).
    #[doc(hidden)]
    pub is_privileged: bool,
}

/// The values that a [`Field`] takes.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Domain {
    /// The value is any number between two bounds, which may be infinite.
    #[non_exhaustive]
    Continuous {
        /// No value is less than this.
        low: f32,
        /// No value is greater than this.
        high: f32,
    },
    /// The value is an index.
    #[non_exhaustive]
    Discrete {
        /// There are this many indices, counted from zero.
        choices: u32,
    },
}

impl Field {
    /// Describes a real number. On a chip it is Q16.16, unless its values are too large or too small for that.
    pub fn continuous(name: &str, unit: &str, low: f32, high: f32) -> Self {
        let domain = Domain::Continuous { low, high };
        Self {
            name: name.to_owned(),
            unit: unit.to_owned(),
            domain,
            fraction_bits: 16,
            is_scale_declared: false,
            is_privileged: false,
        }
    }

    /// Describes a value that is one of `choices` indices.
    pub fn discrete(name: &str, choices: u32) -> Self {
        let domain = Domain::Discrete { choices };
        Self {
            name: name.to_owned(),
            unit: String::new(),
            domain,
            fraction_bits: 0,
            is_scale_declared: true,
            is_privileged: false,
        }
    }

    /// Declares the fixed-point scale, so that firmware can rely on it whatever the policy learns.
    pub fn with_fraction_bits(self, fraction_bits: u8) -> Self {
        Self { fraction_bits, is_scale_declared: true, ..self }
    }

    /// Marks an observation that the real machine cannot measure. A critic learns from it, and the policy lacks it.
    pub fn privileged(self) -> Self {
        Self { is_privileged: true, ..self }
    }

    /// Returns whether the field has only a numbered placeholder for a name, such as `observation_3`.
    #[doc(hidden)]
    pub fn is_unnamed(&self) -> bool {
        let stem = self.name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == ']');
        ["observation_", "action_", "pixel["].contains(&stem)
    }

    fn described(&self) -> String {
        let Self { name, unit, domain, .. } = self;
        match domain {
            Domain::Discrete { choices } => format!("`{name}` with {choices} choices"),
            Domain::Continuous { low, high } => {
                format!("`{name}` from {low} to {high}{}{unit}", if unit.is_empty() { "" } else { " " })
            }
        }
    }

    /// Returns whether two fields are interchangeable. An unnamed one need only have the same choices, and scales may differ.
    fn suits(&self, other: &Self) -> bool {
        match self.is_unnamed() || other.is_unnamed() {
            true => self.domain.choices() == other.domain.choices(),
            false => (&self.name, &self.unit, self.domain) == (&other.name, &other.unit, other.domain),
        }
    }
}

impl Domain {
    /// Returns the least and the greatest value.
    pub fn bounds(&self) -> (f32, f32) {
        match *self {
            Self::Continuous { low, high } => (low, high),
            Self::Discrete { choices } => (0.0, choices.saturating_sub(1) as f32),
        }
    }

    /// Returns the number of indices, if the values are discrete.
    pub fn choices(&self) -> Option<u32> {
        if let Self::Discrete { choices } = *self { Some(choices) } else { None }
    }

    /// Returns the value nearest to zero, which stands for an action before the first.
    pub(crate) fn at_rest(&self) -> f32 {
        let (low, high) = self.bounds();
        0f32.max(low).min(high)
    }

    /// Returns how many of a network's inputs or outputs stand for the value: one for each choice, or else one.
    #[doc(hidden)]
    pub fn width(&self) -> usize {
        self.choices().unwrap_or(1) as usize
    }

    /// Draws a value uniformly. Where a bound is missing, the draw spans two units.
    #[doc(hidden)]
    pub fn sample(&self, rng: &mut impl Rng) -> f32 {
        match *self {
            Self::Discrete { choices } => rng.random_range(0..choices) as f32,
            Self::Continuous { low, high } => {
                let (low, high) = match (low.is_finite(), high.is_finite()) {
                    (true, true) => (low, high),
                    (true, false) => (low, low + 2.0),
                    (false, true) => (high - 2.0, high),
                    (false, false) => (-1.0, 1.0),
                };
                low + (high - low) * rng.random::<f32>()
            }
        }
    }
}

/// Reads the action of a discrete space.
pub(crate) fn choice(action: &[f32], choices: u32) -> Result<u32, Error> {
    match *action {
        [value] if value as u32 as f32 == value && (value as u32) < choices => Ok(value as u32),
        _ => Err(Error::InvalidAction(action.to_vec())),
    }
}

/// Reads the action of a box that spans ±`bound`, and clips it.
pub(crate) fn clipped<const N: usize>(action: &[f32], bound: f32) -> Result<[f32; N], Error> {
    match <[f32; N]>::try_from(action) {
        Ok(values) if !values.iter().any(|value| value.is_nan()) => {
            Ok(values.map(|value| value.clamp(-bound, bound)))
        }
        _ => Err(Error::InvalidAction(action.to_vec())),
    }
}

/// Returns the indices of the fields that a name stands for. Without its number, it stands for all that are numbered.
pub fn fields_named(fields: &[Field], name: &str) -> Vec<usize> {
    let is_numbered = |field: &Field| {
        let number = field.name.strip_prefix(name).and_then(|rest| rest.strip_prefix('_'));
        number.is_some_and(|number| number.parse::<usize>().is_ok())
    };
    let has_own = fields.iter().any(|field| field.name == name);
    let is_meant =
        |&index: &usize| if has_own { fields[index].name == name } else { is_numbered(&fields[index]) };
    (0..fields.len()).filter(is_meant).collect()
}
