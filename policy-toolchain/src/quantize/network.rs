//! The float policy as plain layers on raw observations, with what each one outputs in calibration.

use rayon::prelude::*;

use super::{HEADROOM, largest};
use crate::graph::Normalizer;
use crate::{Activation, FloatPolicy, Head};

pub(super) struct Network {
    pub layers: Vec<Layer>,
}

pub(super) struct Layer {
    pub weights: Vec<Vec<f64>>,
    bias: Vec<f64>,
    pub activation: Activation,
    /// Of each row's sum, before the activation.
    pub sums: Vec<Spread>,
}

#[derive(Clone, Copy)]
pub(super) struct Spread {
    pub least: f64,
    pub greatest: f64,
    pub mean: f64,
}

impl Spread {
    pub(super) fn of_column<T: Copy + Into<f64>>(rows: &[Vec<T>], column: usize) -> Self {
        let values = rows.iter().map(|row| row[column].into());
        Self {
            least: values.clone().fold(f64::INFINITY, f64::min),
            greatest: values.clone().fold(f64::NEG_INFINITY, f64::max),
            mean: values.sum::<f64>() / rows.len() as f64,
        }
    }
}

impl Network {
    pub(super) fn new(policy: &FloatPolicy, observations: &[Vec<f32>]) -> Self {
        let widen = |values: &[f32]| values.iter().map(|&value| value.into()).collect::<Vec<f64>>();
        let mut layers: Vec<Layer> = (policy.layers.iter())
            .map(|dense| Layer {
                weights: dense.rows().map(widen).collect(),
                bias: widen(&dense.bias),
                activation: dense.activation,
                sums: Vec::new(),
            })
            .collect();
        if let Some(normalizer) = &policy.normalizer {
            layers[0].absorb(normalizer);
        }
        let last = layers.last_mut().expect("the policy was validated");
        match policy.head {
            Head::Argmax if last.activation == Activation::Identity => {
                last.centre_logits(policy.head_widths())
            }
            Head::Tanh => last.activation = Activation::Tanh,
            _ => {}
        }

        let mut samples: Vec<Vec<f64>> = observations.iter().map(|row| widen(row)).collect();
        for layer in &mut layers {
            let sums = |input: &Vec<f64>| {
                layer.weights.iter().zip(&layer.bias).map(|(row, bias)| dot(row, input) + bias).collect()
            };
            samples = samples.par_iter().map(sums).collect();
            layer.sums = (0..layer.bias.len()).map(|row| Spread::of_column(&samples, row)).collect();
            samples.par_iter_mut().flatten_iter().for_each(|value| *value = layer.activation.apply(*value));
        }
        Self { layers }
    }
}

impl Layer {
    /// The magnitude that each row's sum must be able to reach without saturating.
    pub(super) fn output_ranges(&self) -> Vec<f64> {
        let range =
            |&Spread { least, greatest, .. }: &Spread| match (self.activation, self.activation.flat_beyond())
            {
                // A unit that calibration never switched on may still fire in the field.
                (Activation::Relu, _) => HEADROOM * greatest.max((greatest - least) / 4.0),
                (_, Some(flat)) => flat.min(4.0 * HEADROOM * largest([least, greatest])),
                (_, None) => HEADROOM * largest([least, greatest]),
            };
        self.sums.iter().map(range).collect()
    }

    /// The normaliser's clip is not absorbed: it becomes part of each input's range.
    fn absorb(&mut self, normalizer: &Normalizer) {
        for (row, bias) in self.weights.iter_mut().zip(&mut self.bias) {
            for ((weight, &mean), &deviation) in
                row.iter_mut().zip(&normalizer.mean).zip(&normalizer.deviation)
            {
                *weight /= deviation;
                *bias -= *weight * mean;
            }
        }
    }

    /// Subtracts the mean row from each action's logits. That changes no choice, and spends the bits
    /// on their differences, which in a Q-network are tiny beside the values.
    fn centre_logits(&mut self, widths: impl Iterator<Item = usize>) {
        let (mut weights, mut bias) = (&mut self.weights[..], &mut self.bias[..]);
        for width in widths {
            let (Some(rows), Some(biases)) = (weights.split_off_mut(..width), bias.split_off_mut(..width))
            else {
                return;
            };
            for column in 0..rows[0].len() {
                let mean = Spread::of_column(rows, column).mean;
                rows.iter_mut().for_each(|row| row[column] -= mean);
            }
            let mean = biases.iter().sum::<f64>() / width as f64;
            biases.iter_mut().for_each(|bias| *bias -= mean);
        }
    }
}

pub(super) fn dot(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(a, b)| a * b).sum()
}
