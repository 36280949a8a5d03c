//! How painting one object changes the others. Here objects go by their places in the causal order.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::{Colours, Mode, Size, World};
use crate::draws::{normal, orthogonal};

const GAIN: f32 = 3.5;
const MAX_BIAS: f32 = 2.1;
const HIDDEN_UNITS_PER_OBJECT: usize = 4;

pub(crate) struct Laws {
    pub(super) world: World,
    /// A random network for each object, which scores its colours.
    pub(super) mechanisms: Vec<[Layer; 2]>,
}

pub(super) struct Layer {
    pub weights: Vec<f32>,
    pub biases: Vec<f32>,
}

impl Layer {
    fn draw(inputs: usize, outputs: usize, rng: &mut Pcg64) -> Self {
        let weights = orthogonal(outputs, inputs, GAIN, || normal(rng, 1.0) as f32);
        Self { weights, biases: (0..outputs).map(|_| rng.random_range(-MAX_BIAS..MAX_BIAS)).collect() }
    }

    /// Returns each output's weights and bias.
    fn rows(&self) -> impl Iterator<Item = (&[f32], f32)> {
        self.weights.chunks(self.weights.len() / self.biases.len()).zip(self.biases.iter().copied())
    }
}

impl Laws {
    pub(crate) fn new(world: World) -> Self {
        let size = world.size;
        let mut rng = Pcg64::seed_from_u64(world.seed);
        let hidden = HIDDEN_UNITS_PER_OBJECT * size.objects;
        let mechanism =
            |_| [Layer::draw(size.actions(), hidden, &mut rng), Layer::draw(hidden, size.colours, &mut rng)];
        Self { world, mechanisms: (0..size.objects).map(mechanism).collect() }
    }

    pub(super) fn start(&self, first: u8, mode: Mode) -> Colours {
        let mut state = Colours::default();
        state[0] = first;
        (1..self.world.size.objects).for_each(|object| state[object] = self.react(&state, object, mode));
        state
    }

    /// Paints an object. Only its direct children react, and each sees those before it already changed.
    pub(super) fn paint(&self, state: &mut Colours, (object, colour): (usize, u8), mode: Mode) {
        state[object] = colour;
        for child in (0..self.world.size.objects).filter(|&child| self.world.joins(object, child)) {
            state[child] = self.react(state, child, mode);
        }
    }

    /// Returns the object's new colour.
    fn react(&self, state: &Colours, object: usize, mode: Mode) -> u8 {
        let Size { colours, .. } = self.world.size;
        let parents = || (0..object).filter(|&parent| self.world.joins(parent, object));
        if mode == Mode::OodS {
            return (parents().map(|parent| usize::from(state[parent]) + 1).sum::<usize>() % colours) as u8;
        }
        let [first, second] = &self.mechanisms[object];
        let unit = |(weights, bias): (&[f32], f32)| {
            let inputs = parents().map(|parent| weights[parent * colours + usize::from(state[parent])]);
            (bias + inputs.sum::<f32>()).max(0.0)
        };
        let hidden: Vec<f32> = first.rows().map(unit).collect();
        let score = |(weights, bias): (&[f32], f32)| {
            bias + weights.iter().zip(&hidden).map(|(weight, unit)| weight * unit).sum::<f32>()
        };
        let others = (0..).zip(second.rows().map(score)).filter(|&(colour, _)| colour != state[object]);
        others.max_by(|a, b| a.1.total_cmp(&b.1)).expect("there are at least two colours").0
    }
}
