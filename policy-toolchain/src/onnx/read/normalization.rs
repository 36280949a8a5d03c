//! Finds a LayerNorm, or an RMS or L2 normalisation, however an exporter has spelled it out, by what it does to some test inputs.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::Tensor;

use super::arithmetic::Constant;
use super::elements::{Values, with_axes_last};
use super::operators::{self, REDUCTIONS, RESHAPES, attribute, is_pointwise, operand};
use super::reader::Reader;
use crate::onnx::run::floats;
use crate::operators::Norm;

/// An exporter may spell a normalisation out in at most this many nodes.
const MAX_NODES: usize = 24;
/// The error allowed, as a share of the largest gain.
const TOLERANCE: f64 = 1e-3;
/// At this size of the inputs no epsilon shows.
const LARGE: f64 = 1e3;
/// The sizes at which an epsilon is looked for, from the largest.
const SMALL: [f64; 4] = [1.0, 1e-2, 1e-4, 1e-6];
const ROOTS: &[&str] = &["Sqrt", "Pow", "Reciprocal", "ReduceL2"];

/// A normalisation that gives what some nodes do. All lists have the values of one row after those of another.
struct Fit {
    /// The index in the tensor of each value.
    order: Vec<usize>,
    length: usize,
    is_centred: bool,
    epsilon: f64,
    gains: Vec<f32>,
    biases: Vec<f32>,
}

/// Returns each row less its mean, if it is to be centred, and divided by its deviation.
fn normalized(values: &[f64], length: usize, is_centred: bool, epsilon: f64) -> Vec<f64> {
    let row = |row: &[f64]| {
        let mean = if is_centred { row.iter().sum::<f64>() / length as f64 } else { 0.0 };
        let variance = row.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / length as f64;
        row.iter().map(|value| (value - mean) / (variance + epsilon).sqrt()).collect::<Vec<_>>()
    };
    values.chunks(length).flat_map(row).collect()
}

impl<'a> Reader<'a> {
    /// Reads a node as the end of a normalisation, if it is one.
    pub(super) fn recognised_normalization(&mut self, node: &'a NodeProto) -> Result<Option<Values>> {
        if !is_pointwise(node) || node.input.iter().filter(|wire| self.is_live(wire)).count() < 2 {
            return Ok(None);
        }
        let mut best = None::<(&str, Fit)>;
        // A LayerNorm is also an RMS normalisation of the centred values, so the search goes on from there.
        for (base, reduction) in self.bases(node) {
            let fit = self.fit(node, base, reduction)?;
            best = fit.filter(|fit| fit.is_centred || best.is_none()).map(|fit| (base, fit)).or(best);
            if best.as_ref().is_some_and(|(_, fit)| fit.is_centred) {
                break;
            }
        }
        let Some((base, fit)) = best else { return Ok(None) };
        let (source, shape) = (self.lowered(base)?, self.shape(&node.output[0])?);
        self.normalize(&Values { shape, ..source }, fit).map(Some)
    }

    /// Returns the wires of which alone a node is a function, through a reduction and a root. Each comes with that reduction.
    fn bases(&self, node: &'a NodeProto) -> Vec<(&'a str, &'a NodeProto)> {
        let mut bases = Vec::new();
        let (mut reduction, mut has_root) = (None, false);
        let mut frontier = BTreeSet::<(Option<usize>, &str)>::new();
        let mut latest = node;
        for _ in 0..MAX_NODES {
            let live = operators::read_values(latest).filter(|wire| self.is_live(wire));
            frontier.extend(live.map(|wire| (self.producers.get(wire).map(|(index, _)| *index), wire)));
            let Some((_, wire)) = frontier.pop_last() else { break };
            bases.extend(
                reduction.filter(|_| has_root && frontier.is_empty()).map(|reduction| (wire, reduction)),
            );
            let Some(&(_, earlier)) = self.producers.get(wire) else { break };
            if !is_pointwise(earlier) && !operators::is(earlier, &[REDUCTIONS, RESHAPES]) {
                break;
            }
            reduction = reduction.or(Some(earlier).filter(|earlier| operators::is(earlier, &[REDUCTIONS])));
            has_root |= operators::is(earlier, &[ROOTS]);
            latest = earlier;
        }
        bases.truncate(3);
        bases
    }

    fn fit(&mut self, node: &'a NodeProto, base: &'a str, reduction: &'a NodeProto) -> Result<Option<Fit>> {
        let [shape, reduced, result] =
            [self.shape(base)?, self.shape(operand(reduction, 0))?, self.shape(&node.output[0])?];
        let size: usize = shape.iter().product();
        if [&reduced, &result].iter().any(|other| other.iter().product::<usize>() != size) {
            return Ok(None);
        }
        let (axes, _) = self.reduction(reduction, &reduced)?;
        let (order, length) =
            (with_axes_last(&reduced, &axes), axes.iter().map(|&axis| reduced[axis]).product());
        let mut run = |inputs: &[f64], factor: f64| -> Result<Vec<f64>> {
            let mut tensor = vec![0.0; size];
            order.iter().zip(inputs).for_each(|(&index, input)| tensor[index] = (input * factor) as f32);
            let results = floats(&self.evaluate(
                &node.output[0],
                &mut HashMap::from([(base, Tensor::from_shape(&shape, &tensor)?)]),
            )?)?;
            ensure!(results.len() == size, "its operands' shapes do not fit together");
            Ok(order.iter().map(|&index| results[index].into()).collect())
        };
        // No value of the first probe is near its row's mean, so each shows its gain.
        let mut rng = Pcg64::seed_from_u64(0);
        let first: Vec<f64> = (0..size)
            .map(|index| rng.random_range(1.0..1.5) * if index % length % 2 == 0 { 1.0 } else { -1.0 })
            .collect();
        let second: Vec<f64> = (0..size).map(|_| rng.random_range(-1.0..2.0)).collect();
        let (above, below, other) = (run(&first, LARGE)?, run(&first, -LARGE)?, run(&second, LARGE)?);
        let biases: Vec<f64> =
            above.iter().zip(&below).map(|(above, below)| above.midpoint(*below)).collect();
        for is_centred in [true, false] {
            let unit = normalized(&first, length, is_centred, 0.0);
            let gains: Vec<f64> = above
                .iter()
                .zip(&biases)
                .zip(&unit)
                .map(|((above, bias), unit)| (above - bias) / unit)
                .collect();
            let largest = gains.iter().fold(0.0, |largest: f64, gain| largest.max(gain.abs()));
            let gives = |results: &[f64], factor: f64, epsilon: f64| {
                let expected = normalized(&second, length, is_centred, epsilon / (factor * factor));
                (0..size).all(|index| {
                    (gains[index] * expected[index] + biases[index] - results[index]).abs()
                        <= TOLERANCE * largest
                })
            };
            if !gives(&other, LARGE, 0.0) {
                continue;
            }
            // Where the epsilon shows, it shrinks a row by the root of its share of the variance.
            let probe = (0..size).max_by(|&a, &b| gains[a].abs().total_cmp(&gains[b].abs())).unwrap_or(0);
            let row = &first[probe / length * length..][..length];
            let mean = if is_centred { row.iter().sum::<f64>() / length as f64 } else { 0.0 };
            let variance = ((first[probe] - mean) / unit[probe]).powi(2);
            let mut epsilon = 0.0;
            for factor in SMALL {
                let kept = (run(&first, factor)?[probe] - biases[probe]) / (above[probe] - biases[probe]);
                if kept < 0.99 {
                    epsilon = variance * factor * factor * (kept.powi(-2) - 1.0);
                    break;
                }
            }
            if epsilon.is_finite()
                && gives(&run(&second, 1.0)?, 1.0, epsilon)
                && gives(&run(&second, 0.1)?, 0.1, epsilon)
            {
                let [gains, biases] =
                    [gains, biases].map(|values| values.into_iter().map(|value| value as f32).collect());
                return Ok(Some(Fit { order, length, is_centred, epsilon, gains, biases }));
            }
        }
        Ok(None)
    }

    fn normalize(
        &mut self,
        source: &Values,
        Fit { order, length, is_centred, epsilon, gains, biases }: Fit,
    ) -> Result<Values> {
        let elements = source.taken(&order);
        let shape = self.blocks.in_rows(&elements, length);
        let slack = 1e-5 * gains.iter().fold(0.0, |largest: f32, gain| largest.max(gain.abs()));
        let repeats = |all: &[f32]| {
            all.iter().zip(all[..length].iter().cycle()).all(|(own, first)| (own - first).abs() <= slack)
        };
        let is_by_column = repeats(&gains) && repeats(&biases);
        let own = |all: &[f32], default: f32| {
            if is_by_column { all[..length].to_vec() } else { vec![default; length] }
        };
        let norm = Norm { is_centred, epsilon, gains: own(&gains, 1.0), biases: own(&biases, 0.0) };
        let mut results = Values::vector(&self.blocks.apply(Arc::new(norm), &elements, shape)?);
        for (operator, values) in [("Mul", &gains), ("Add", &biases)].into_iter().filter(|_| !is_by_column) {
            results =
                self.blocks.with_constant(operator, &results, Constant { shape: &[values.len()], values })?;
        }
        Ok(Values::placed(&source.shape, &order, &results.elements))
    }

    /// Reads an `InstanceNormalization` or a `GroupNormalization`, whose rows are whole channels or groups of them.
    pub(super) fn grouped_normalization(&mut self, node: &'a NodeProto, source: &Values) -> Result<Values> {
        let &[batch, channels, ..] = &source.shape[..] else {
            bail!("it reads the shape {:?}, which has no channels", source.shape)
        };
        let groups = attribute(node, "num_groups").map_or(channels, |groups| groups.i as usize);
        ensure!(channels.is_multiple_of(groups), "it cannot share {channels} channels among {groups} groups");
        let size = source.elements.len();
        let length = size / batch / groups;
        let epsilon = attribute(node, "epsilon").map_or(1e-5, |epsilon| epsilon.f.into());
        let fit = Fit {
            order: (0..size).collect(),
            length,
            is_centred: true,
            epsilon,
            gains: vec![1.0; length],
            biases: vec![0.0; length],
        };
        let normalized = self.normalize(source, fit)?;
        // Before operator set 21 a group has one gain.
        let gains = self.constant(operand(node, 1))?.len();
        ensure!([groups, channels].contains(&gains), "it has no gain for each channel");
        let scaled = self.scaled_by_channel(
            node,
            &Values { shape: vec![batch, gains, size / batch / gains], ..normalized },
        )?;
        Ok(Values { shape: source.shape.clone(), ..scaled })
    }
}
