//! Asks the model that a file was exported from for its own actions, so that the gate need not trust the export.

use anyhow::{Result, ensure};
use simulator::Field;
use simulator::internal::Adapter;

use crate::foreign::Network;
use crate::gate::Input;
use crate::graph::Head;
use crate::tensor::ImageInput;

/// The model that an imported file was exported from, while it can still be run.
///
/// ```
/// use policy_toolchain::{ImportOptions, Original, Result};
///
/// /// Pushes a cart towards the side to which its pole leans.
/// struct Leaning;
///
/// impl Original for Leaning {
///     fn outputs(&self, inputs: &[f32], _episodes: &[usize]) -> Result<Vec<f32>> {
///         Ok(inputs.chunks(4).flat_map(|row| [0.0, row[2]]).collect())
///     }
/// }
///
/// let mut options = ImportOptions::default();
/// options.original = Some(&Leaning);
/// ```
pub trait Original: Sync {
    /// Returns the model's outputs for each row of `inputs`: its actions, or a score for each choice.
    ///
    /// A row holds all that the file's network reads, in its order, with any history and with each choice one-hot, and
    /// before any normaliser. `episodes` has the number of rows in each episode, at whose start a hidden state is reset.
    fn outputs(&self, inputs: &[f32], episodes: &[usize]) -> crate::Result<Vec<f32>>;
}

/// A network, with what lies between it and the environment that it has been fitted to.
pub(super) struct Fitted {
    pub network: Network,
    pub adapter: Adapter,
    pub head: Head,
}

impl Fitted {
    /// Returns the original's action for each input, in the environment's units.
    pub(super) fn actions_of(&self, original: &dyn Original, episodes: &[Vec<Input>]) -> Result<Vec<f32>> {
        let inputs: Vec<&Input> = episodes.iter().flatten().collect();
        let places = self.places();
        let mut rows = vec![0.0; inputs.len() * places.len()];
        for (row, (features, _)) in rows.chunks_mut(places.len()).zip(&inputs) {
            for (index, (&place, &value)) in places.iter().zip(*features).enumerate() {
                row[place] = self.adapter.inputs.get(index).map_or(value, |affine| affine.apply(value));
            }
        }
        let outputs = original.outputs(&rows, &episodes.iter().map(Vec::len).collect::<Vec<_>>())?;
        let fields = self.adapter.spec().actions;
        let scores: usize = fields.iter().map(|field| field.domain.width()).sum();
        let width = outputs.len() / inputs.len().max(1);
        ensure!(
            outputs.len() == width * inputs.len() && [fields.len(), scores].contains(&width),
            "the model gives {width} outputs, and its exported network has {} actions",
            fields.len()
        );
        ensure!(outputs.iter().all(|output| !output.is_nan()), "the model gives NaN within its input range");
        let mut actions = Vec::new();
        for (mut outputs, &&(_, mut mask)) in outputs.chunks(width).zip(&inputs) {
            for (index, field) in fields.iter().enumerate() {
                let own = outputs
                    .split_off(..if width == scores { field.domain.width() } else { 1 })
                    .unwrap_or_default();
                let allowed = mask.as_mut().and_then(|mask| mask.split_off(..field.domain.width()));
                actions.push(match field.domain.choices() {
                    Some(_) => choice(own, allowed),
                    None => self.continuous(index, field, own[0]),
                });
            }
        }
        Ok(actions)
    }

    /// Returns where the file's network has each of the environment's features.
    fn places(&self) -> Vec<usize> {
        let mut places = self.network.origins.clone();
        places.extend(places.len()..self.network.inputs());
        if let (Some(own), Some(seen)) = (self.network.image(), self.adapter.spec().image) {
            let indices = places.clone();
            let [own, seen] =
                [own, ImageInput::from(seen)].map(|image| image.arranged(&indices, |index| index));
            seen.into_iter().zip(own).for_each(|(feature, place)| places[feature] = place);
        }
        places
    }

    fn continuous(&self, index: usize, field: &Field, output: f32) -> f32 {
        let (low, high) = field.domain.bounds();
        let stretched = |unit: f32| low.midpoint(high) + 0.5 * (high - low) * unit;
        let action = match self.head {
            Head::Tanh if self.network.is_bare() => stretched(output.tanh()),
            head if self.network.has_unit_tanh(index, head) => stretched(output),
            _ => output.clamp(low, high),
        };
        self.adapter.actions.get(index).map_or(action, |affine| affine.apply(action))
    }
}

/// Returns the choice that an index or some scores make. The model knows no mask, so a forbidden choice is NaN.
fn choice(outputs: &[f32], allowed: Option<&[bool]>) -> f32 {
    let best =
        || (1..outputs.len()).fold(0, |best, next| if outputs[next] > outputs[best] { next } else { best });
    let choice = if let [index] = outputs { *index as usize } else { best() };
    if allowed.is_none_or(|allowed| allowed.get(choice) == Some(&true)) { choice as f32 } else { f32::NAN }
}
