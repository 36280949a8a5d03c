//! Seeded policies that keep a history of observations and actions, each with both kinds of field, and that can sample.

use policy_runtime::internal::{Blueprint, Field, Operation, Part, Stream};
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};

use super::plain_inputs;
use super::random::{self, edgy};
use super::recurrent::dense;

fn one_hot(rng: &mut impl Rng, choices: usize) -> Part {
    Part::OneHot((0..choices).map(|_| rng.random()).collect())
}

/// The observation is some values and an index. The action is two indices and some values.
pub fn blueprint(rng: &mut impl Rng, observations: usize) -> Blueprint<'static> {
    let [values, indices, first, second, actions] = [(); 5].map(|()| rng.random_range(2..=5));
    let frames = [rng.random_range(1..=3), rng.random_range(1..=3)];
    let widths = [values + indices, first + second + actions];
    let scalings: Vec<_> = (0..values).map(|_| random::input(rng)).collect();
    let seen = vec![Part::Scaled(scalings.clone()), one_hot(rng, indices)];
    let recalled = Part::Scaled((0..actions).map(|_| random::input(rng)).collect());
    let done = vec![one_hot(rng, first), one_hot(rng, second), recalled];
    let padded = [if rng.random() { widths[0] } else { 0 }, widths[1]];
    let [before_seen, before_done] = padded.map(|length| (0..length).map(|_| rng.random()).collect());

    let mut size = |usual: f32| *[usual, usual, usual, 0.0, 1e-40, 3.0, f32::MAX].choose(rng).unwrap();
    let heads = [first, second].map(|choices| Operation::Argmax { choices, logit_scale: size(2e-4) });
    let noise = Operation::Noise((0..widths[1]).map(|_| size(3000.0)).collect());
    let network = dense(rng, frames[0] * widths[0] + frames[1] * widths[1], widths[1]);
    let output = Operation::Output((0..actions).map(|_| random::output(rng)).collect());
    let [first_head, second_head] = heads;
    let mut blueprint =
        super::blueprint(vec![plain_inputs(values), network, noise, first_head, second_head, output]);
    blueprint.nodes[0].operation = Operation::Streams([
        Stream { parts: seen, frames: frames[0], padding: before_seen },
        Stream { parts: done, frames: frames[1], padding: before_done },
    ]);
    let index = Field { count: 1, fraction_bits: 0, choices: indices as u32, ..blueprint.observations[0] };
    blueprint.observations.push(index);
    let observation = |_| {
        let mut row: Vec<i32> = scalings.iter().map(|scaling| edgy(rng, scaling.low, scaling.high)).collect();
        row.push(rng.random_range(-1..=indices as i32));
        row
    };
    blueprint.test_observations = (0..observations).map(observation).collect();
    blueprint
}
