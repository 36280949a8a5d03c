//! Writes policy files.

mod allocate;
mod kernel;
mod program;
mod scratch;

use alloc::vec;
use alloc::vec::Vec;
use core::time::Duration;

use bytemuck::{cast_slice, cast_slice_mut};
use serde::Serialize;

use crate::encoded::{Encoded, words};
use crate::fixed::{Quad, Scale};
use crate::format::{Header, MAGIC, PREAMBLE_BYTES, VERSION, checksum};
use crate::geometry::ConvGeometry;
use crate::interface::{Field, Outline};
use crate::layers::pictures::pixels::PixelFormat;
use crate::layers::recurrent::Cell;
use crate::model::Model;
use crate::parameters::{ActionScaling, InputScaling, Width};
use crate::{ActOptions, Error};
pub use kernel::Kernel;
use program::Program;

/// One row of a dense layer.
#[derive(Clone, Debug)]
pub struct DenseRow {
    /// One for each input.
    pub weights: Vec<i16>,
    /// Added to the sum of the products.
    pub bias: i32,
    /// Applied to the sum.
    pub scale: Scale,
}

/// Some neighbouring fields of an observation or an action, as they become activations.
#[derive(Clone, Debug)]
pub enum Part {
    /// Continuous fields.
    Scaled(Vec<InputScaling>),
    /// A discrete one: each choice's activation when it is not the index, and when it is.
    OneHot(Vec<[i16; 2]>),
}

/// The latest observations, or the latest actions.
#[derive(Clone, Debug)]
pub struct Stream {
    /// One frame.
    pub parts: Vec<Part>,
    /// How many frames the network reads.
    pub frames: usize,
    /// A frame from before the episode. If it is empty, the first observation repeats.
    pub padding: Vec<i16>,
}

/// A recurrent layer, less the dense layer that reads its input.
#[derive(Clone, Debug)]
pub struct Recurrence {
    /// Its kind.
    pub cell: Cell,
    /// The size of the weights.
    pub width: Width,
    /// They read the state's outputs.
    pub rows: Vec<DenseRow>,
    /// The left shifts that turn the input's sums, and then these rows' sums, into Q16.16.
    pub left_shifts: [u32; 2],
    /// tanh at the ends of its segments, in steps of 2^-15.
    pub table: Vec<u16>,
    /// The steps that it takes within one call, from a state of zeros, giving the outputs of each. They read their sums
    /// in turn, or all the same ones. Without this, it takes one step in each call, and its state lasts.
    pub positions: Option<usize>,
}

impl Recurrence {
    fn units(&self) -> usize {
        self.rows.len() / self.cell.gates()
    }
}

/// What a node does. Most become one layer.
#[derive(Clone, Debug)]
pub enum Operation {
    /// Reads the next values of the observation.
    Input(Vec<InputScaling>),
    /// Takes the place of `Input`: the latest observations, and then the latest actions.
    Streams([Stream; 2]),
    /// Takes the place of `Input`: the latest frames of a picture.
    Pixels {
        /// Of one frame.
        format: PixelFormat,
        /// How many the network reads.
        frames: usize,
        /// Whether frames from before the episode are the first one, and not zeros.
        repeats_first: bool,
    },
    /// A matrix of weights.
    Dense {
        /// The size of the weights.
        width: Width,
        /// One for each output.
        rows: Vec<DenseRow>,
        /// Whether negative outputs become zero.
        relu: bool,
    },
    /// A dense layer on each window of a picture.
    Convolution {
        /// The size of the weights.
        width: Width,
        /// The sizes of the input, the output and the window.
        geometry: ConvGeometry,
        /// Whether the window moves over the output.
        is_transposed: bool,
        /// For each run of rows and each run of columns, a row for each channel written.
        passes: Vec<Vec<DenseRow>>,
        /// Whether negative outputs become zero.
        relu: bool,
    },
    /// The greatest value in each window.
    MaxPool(ConvGeometry),
    /// The mean of each window.
    AveragePool(ConvGeometry),
    /// Turns negative values to zero.
    Relu,
    /// Adds two operands. Each channel has a factor for each.
    Add(Vec<[i16; 2]>),
    /// Gives, for each output, the operand that it is taken from and its index there, or else a zero.
    Gather(Vec<Option<[u32; 2]>>),
    /// Multiplies each channel by a gain, and adds a shift. The second operand holds the gains and then the shifts, and each
    /// channel has a scale for both.
    Modulate(Vec<[Scale; 2]>),
    /// This many values that last from one call to the next, and are zero at the start of an episode.
    State(usize),
    /// Sets its first operand, which is a state, to its second. Nothing after it may read the state.
    Update,
    /// Any other layer.
    Layer(Encoded),
    /// The latest frames of what a layer makes of the observation, from the oldest.
    LayerHistory {
        /// It gives one frame.
        layer: Encoded,
        /// How many the network reads.
        frames: usize,
        /// A frame from before the episode. If it is empty, the first one repeats.
        padding: Vec<i16>,
    },
    /// Reads the sums that a dense layer made of the input.
    Recurrent(Recurrence),
    /// The ends of a power of two of segments.
    Table(Vec<i16>),
    /// A deviation for each value, in steps of activation.
    Noise(Vec<f32>),
    /// The next action, from the next `choices` values of the operand, which it hands on.
    Argmax {
        /// The number of logits.
        choices: usize,
        /// The real value that a logit of 1 stands for.
        logit_scale: f32,
    },
    /// The next actions, from as many values.
    Output(Vec<ActionScaling>),
}

/// An operation, with the indices of the earlier nodes whose values it reads.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Node {
    pub operation: Operation,
    pub inputs: Vec<usize>,
}

/// All that goes into a file.
#[derive(Clone)]
pub struct Blueprint<'a> {
    /// The environment's id, or nothing.
    pub env: &'a str,
    /// The control period.
    pub period: Duration,
    /// The fields that go in.
    pub observations: Vec<Field<'a>>,
    /// The fields that come out.
    pub actions: Vec<Field<'a>>,
    /// The graph, in the order in which it runs. The nodes that read the observation come first.
    pub nodes: Vec<Node>,
    /// Fixed-point observations, whose results become the self-test.
    pub test_observations: Vec<Vec<i32>>,
}

impl Blueprint<'_> {
    /// The file, as words so that it is aligned. Fails if the loader refuses it.
    pub fn encode(&self) -> Result<Vec<u32>, Error> {
        let inputs = self.observations.iter().map(|field| field.count as usize).sum();
        let program = Program::new(&self.nodes, inputs);
        let untested = self.assemble(&program, 0, &[]);
        let model = Model::load(cast_slice(&untested))?;
        let mut action = vec![0; model.outputs()];
        let mut scratch = vec![Quad::default(); model.scratch_quads()];
        let mut vectors = Vec::new();
        for observation in &self.test_observations {
            model.act(observation, &mut action, &mut scratch, ActOptions::new())?;
            vectors.extend(observation.iter().chain(&action));
            vectors.push(checksum(cast_slice(&scratch)) as i32);
        }
        Ok(self.assemble(&program, self.test_observations.len(), &vectors))
    }

    fn assemble(&self, program: &Program, vector_count: usize, vectors: &[i32]) -> Vec<u32> {
        let mut interface = serialized(&Outline {
            period_seconds: self.period.as_secs().try_into().unwrap_or(u32::MAX),
            period_nanoseconds: self.period.subsec_nanos(),
            observation_fields: self.observations.len() as u32,
            action_fields: self.actions.len() as u32,
        });
        interface.extend(self.observations.iter().chain(&self.actions).flat_map(serialized));
        let header = serialized(&Header {
            inputs: self.observations.iter().map(|field| field.count).sum(),
            outputs: self.actions.iter().map(|field| field.count).sum(),
            scratch_bytes: 2 * program.scratch as u32,
            layers: program.layers.len() as u32,
            test_vectors: vector_count as u32,
            env: self.env,
            interface: &interface,
        });
        let preamble = [u32::from_le_bytes(MAGIC), VERSION, 0, 0];
        let parts = [
            &preamble,
            &words(&header)[..],
            cast_slice(&program.layers),
            cast_slice(vectors),
            &program.parameters,
        ];
        let mut file = parts.concat();
        seal(cast_slice_mut(&mut file));
        file
    }
}

/// Writes a file's length and CRC into its preamble.
pub fn seal(file: &mut [u8]) {
    let seal = [file.len() as u32, checksum(&file[PREAMBLE_BYTES..])];
    file[8..PREAMBLE_BYTES].copy_from_slice(cast_slice(&seal));
}

fn serialized(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("headers hold only numbers and text")
}
