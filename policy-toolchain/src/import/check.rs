//! Shows that a network is the graph that it was read from, which also covers every axis and shape.

use std::borrow::Cow;
use std::time::Duration;

use anyhow::{Result, ensure};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use simulator::Spec;

use super::{Ending, Network};
use crate::graph::Forward;
use crate::onnx::OnnxModel;

const STATES: usize = 200;
/// Of the largest output. Reading changes the order of roundings, and makes GELU's approximation exact.
const TOLERANCE: f32 = 5e-3;
/// A tie between two choices may go either way.
const MOST_MISSES: usize = STATES / 50;

pub(super) fn check(network: &Network, reference: &OnnxModel) -> Result<()> {
    let spec = Spec::new("", Duration::ZERO, network.fields(network.inputs()), network.actions(None)?);
    let (policy, mut rng) = (network.policy(spec, None)?, Pcg64::seed_from_u64(0));
    let forward = Forward::new(Cow::Borrowed(&policy))?;
    let (mut action, mut misses) = (vec![0.0; policy.spec.actions.len()], 0);
    for _ in 0..STATES {
        let usual = |input: usize| {
            let draw: f64 = match network.picture {
                Some(_) => rng.random::<u8>().into(),
                None => rng.random_range(-2.0..2.0),
            };
            network
                .normalizer
                .as_ref()
                .map_or(draw, |normalizer| normalizer.mean[input] + draw * normalizer.deviation[input])
                as f32
        };
        let state: Vec<f32> = (0..network.inputs()).map(usual).collect();
        let mut expected = reference.run(&state)?.concat();
        if let Ending::Softmax(widths) = &network.ending {
            expected = likeliest(&expected, widths);
        }
        forward.act(&state, &mut network.probed_memory.clone(), None, None, &mut action)?;
        let slack = TOLERANCE * expected.iter().fold(1.0, |largest: f32, value| largest.max(value.abs()));
        let agrees = action.len() == expected.len()
            && action.iter().zip(&expected).all(|(ours, theirs)| (ours - theirs).abs() <= slack);
        misses += usize::from(!agrees);
    }
    ensure!(misses <= MOST_MISSES, "the graph does not compute what its layers, read as one plain run, do");
    Ok(())
}

fn likeliest(mut odds: &[f32], widths: &[usize]) -> Vec<f32> {
    let best = |&width: &usize| {
        let own = odds.split_off(..width)?;
        (0..width).rev().max_by(|&a, &b| own[a].total_cmp(&own[b])).map(|index| index as f32)
    };
    widths.iter().filter_map(best).collect()
}
