//! The network of Unger and Bruni (2020), and the order of its parameters.
//!
//! Convolutions read the image. The mission and the message scale and shift their channels (FiLM: Perez and
//! others, 2018), and a recurrent layer follows. A row of outputs is the logits, and then the value.

mod export;
#[cfg(feature = "torch")]
mod torch;

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use policy_toolchain::FloatPolicy;
use policy_toolchain::internal::Cell;
use rand::RngExt;
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use simulator::tasks::babyai::{ACTIONS, Dialogue, Role};

use crate::nn::{Init, Model, NetworkSettings};

const HEAD_WIDTH: usize = 64;
/// Batch normalisation adds this to each variance.
pub(super) const EPSILON: f32 = 1e-5;

#[derive(Clone)]
pub(crate) struct FilmNet {
    /// The shapes of the image, the words and the symbols.
    pub(super) shapes: [[usize; 3]; 3],
    /// The fixed weights and biases that turn the one-hot features into the image, the words and the symbols.
    pub(super) stem: Arc<[Vec<f32>; 2]>,
    /// The convolutions that read the image, each of which is followed by a pooling.
    pub(super) encoder: [Convolution; 2],
    pub(super) embedding: Block,
    /// The recurrent layers that read the words and the symbols.
    pub(super) readers: [Recurrence; 2],
    pub(super) films: [Film; 2],
    pub(super) recurrent: Recurrence,
    pub(super) actor: Actor,
    pub(super) critic: [Block; 2],
    /// Every block, in the order of their parameters. The running statistics come after them all.
    pub(super) blocks: Vec<Block>,
    pub(super) statistics: usize,
}

/// One layer's parameters: a row of weights and a bias for each output.
#[derive(Clone, Copy)]
pub(super) struct Block {
    #[cfg_attr(not(feature = "torch"), allow(dead_code))]
    pub index: usize,
    pub inputs: usize,
    pub outputs: usize,
    offset: usize,
    weight_init: WeightInit,
}

#[derive(Clone, Copy)]
enum WeightInit {
    UnitRows,
    Uniform,
    Normal,
    Ones,
}

/// A convolution with a padding of 1, and its batch normalisation.
#[derive(Clone, Copy)]
pub(super) struct Convolution {
    pub kernel: usize,
    pub filters: Block,
    /// Batch normalisation's gain and shift for each channel.
    pub norm: Block,
    /// The index of this layer's running means among the statistics. Its running variances follow them.
    pub statistics: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Recurrence {
    pub cell: Cell,
    pub input: Block,
    pub state: Block,
}

#[derive(Clone, Copy)]
pub(super) struct Film {
    pub convolutions: [Convolution; 2],
    /// The layer that gives FiLM's gains and shifts, which apply between the second convolution and its normalisation.
    pub controls: Block,
}

#[derive(Clone, Copy)]
pub(super) enum Actor {
    Mover([Block; 2]),
    /// The sender's decoder reads the recurrent layer's output at every position, and not the symbols that it has chosen.
    Speaker(Recurrence, Block),
}

impl Block {
    pub(super) fn weights(&self) -> Range<usize> {
        self.offset..self.offset + self.inputs * self.outputs
    }

    pub(super) fn biases(&self) -> Range<usize> {
        self.weights().end..self.weights().end + self.outputs
    }
}

impl Recurrence {
    pub(super) fn units(&self) -> usize {
        self.state.inputs
    }

    pub(super) fn state_length(&self) -> usize {
        self.cell.memories() * self.units()
    }
}

#[derive(Default)]
struct Builder {
    blocks: Vec<Block>,
    statistics: usize,
}

impl Builder {
    fn block(&mut self, inputs: usize, outputs: usize, weight_init: WeightInit) -> Block {
        let index = self.blocks.len();
        let offset = self.blocks.last().map_or(0, |last| last.biases().end);
        *self.blocks.push_mut(Block { index, inputs, outputs, offset, weight_init })
    }

    fn convolution(&mut self, kernel: usize, inputs: usize, outputs: usize) -> Convolution {
        let filters = self.block(kernel * kernel * inputs, outputs, WeightInit::Uniform);
        let statistics = self.statistics;
        self.statistics += 2 * outputs;
        Convolution { kernel, filters, norm: self.block(1, outputs, WeightInit::Ones), statistics }
    }

    fn recurrence(&mut self, cell: Cell, inputs: usize, units: usize) -> Recurrence {
        let [input, state] =
            [inputs, units].map(|inputs| self.block(inputs, cell.gates() * units, WeightInit::Uniform));
        Recurrence { cell, input, state }
    }

    fn head(&mut self, inputs: usize, outputs: usize) -> [Block; 2] {
        [
            self.block(inputs, HEAD_WIDTH, WeightInit::UnitRows),
            self.block(HEAD_WIDTH, outputs, WeightInit::UnitRows),
        ]
    }
}

impl FilmNet {
    /// Makes the network for a role. The paper's widths are 128, 512 and 1,024, and these keep the same ratios to
    /// `memory_size`.
    pub(super) fn new(dialogue: Dialogue, role: Role, settings: &NetworkSettings) -> Result<Self> {
        let cell = settings.memory.cell().context("`memory` cannot be none in the film network")?;
        let units = settings.memory_size;
        ensure!(units >= 8, "`memory_size` must be at least 8 in the film network");
        let narrow = units / 8;
        let wide = units / 2;
        let mut builder = Builder::default();
        let shapes @ [[.., channels], [.., words], [.., symbols]] = dialogue.sight(role).original_shapes();
        Ok(Self {
            shapes,
            stem: Arc::new(stem(dialogue, role)),
            encoder: [builder.convolution(2, channels, narrow), builder.convolution(3, narrow, narrow)],
            embedding: builder.block(words, wide, WeightInit::Normal),
            readers: [
                builder.recurrence(Cell::Gru, wide, wide),
                builder.recurrence(Cell::Lstm, symbols, wide),
            ],
            films: [narrow, wide].map(|outputs| Film {
                convolutions: [
                    builder.convolution(3, narrow, narrow),
                    builder.convolution(3, narrow, outputs),
                ],
                controls: builder.block(2 * wide, 2 * outputs, WeightInit::UnitRows),
            }),
            recurrent: builder.recurrence(cell, wide, units),
            actor: match role {
                Role::Receiver => Actor::Mover(builder.head(units, ACTIONS as usize)),
                Role::Sender => Actor::Speaker(
                    builder.recurrence(Cell::Lstm, units, wide),
                    builder.block(wide, symbols, WeightInit::UnitRows),
                ),
            },
            critic: builder.head(units, 1),
            blocks: builder.blocks,
            statistics: builder.statistics,
        })
    }
}

impl Model for FilmNet {
    fn outputs(&self) -> usize {
        match self.actor {
            Actor::Mover([_, logits]) => logits.outputs + 1,
            Actor::Speaker(_, logits) => self.shapes[2][1] * logits.outputs + 1,
        }
    }

    fn parameters(&self) -> usize {
        self.critic[1].biases().end + self.statistics
    }

    fn hidden_state_size(&self) -> usize {
        self.recurrent.state_length()
    }

    fn working_floats(&self, batch_size: f64) -> f64 {
        // Most of what a sample keeps for its gradient is in the sequences of words and symbols.
        let activations = (20 + 2 * self.shapes[2][1]) * 10 * self.recurrent.units();
        12.0 * self.parameters() as f64 + batch_size * activations as f64
    }

    fn initial_parameters(&self, _: Init, rng: &mut Pcg64) -> Vec<f32> {
        let mut parameters = Vec::with_capacity(self.parameters());
        for block in &self.blocks {
            let bound = (block.inputs as f32).sqrt().recip();
            for _ in 0..block.outputs {
                let draw = |_| match block.weight_init {
                    WeightInit::UnitRows | WeightInit::Normal => rng.sample(StandardNormal),
                    WeightInit::Uniform => rng.random_range(-bound..bound),
                    WeightInit::Ones => 1.0,
                };
                let row: Vec<f32> = (0..block.inputs).map(draw).collect();
                let length = row.iter().map(|weight| weight * weight).sum::<f32>().sqrt();
                let divisor = if let WeightInit::UnitRows = block.weight_init { length } else { 1.0 };
                parameters.extend(row.iter().map(|weight| weight / divisor));
            }
            parameters.resize(block.biases().end, 0.0);
        }
        for convolution in self.encoder.iter().chain(self.films.iter().flat_map(|film| &film.convolutions)) {
            parameters.extend([0.0, 1.0].map(|value| vec![value; convolution.norm.outputs]).concat());
        }
        parameters
    }

    fn export(&self, policy: FloatPolicy, parameters: &[f32], _: usize) -> Result<FloatPolicy> {
        Ok(self.append_actor(policy, parameters))
    }
}

/// Returns the weights and biases of the affine map from the one-hot features to the original network's inputs.
fn stem(dialogue: Dialogue, role: Role) -> [Vec<f32>; 2] {
    let sight = dialogue.sight(role);
    let fields = dialogue.spec_of(role).observations;
    let with = |field: usize, choice: usize| {
        let mut observation = vec![0.0; fields.len()];
        observation[field] = choice as f32;
        sight.as_original(&observation)
    };
    let features = (0..fields.len())
        .flat_map(|field| (0..fields[field].domain.width()).map(move |choice| (field, choice)));
    let (columns, biases): (Vec<_>, _) =
        (features.map(|(field, choice)| with(field, choice)).collect(), with(0, 0));
    let rows = biases
        .iter()
        .enumerate()
        .flat_map(|(row, bias)| columns.iter().map(move |column| column[row] - bias));
    [rows.collect(), biases]
}
