//! Puts integer layers into a file, behind the layers that prepare their inputs.

use anyhow::Result;
use policy_runtime::internal::{
    ActionScaling, Blueprint, ConvGeometry, DenseRow, InputScaling, Number, Operation, Part, PixelFormat,
    Scale, Stream, Width,
};
use simulator::internal::Encoding;
use simulator::{Field, Spec};

use super::{Activations, MAX_ACTIVATION, pixels, recurrent, table, width_of_each};
use crate::activation::Activation;
use crate::fields::stored;
use crate::file::{PolicyFile, stored_env};
use crate::graph::{FloatPolicy, Head, Layer, Matrix, Pooling, Shape};

/// Returns how many self-test vectors a policy's file has. One image is as much of a test as many vectors, and takes
/// more flash.
pub(super) fn test_vectors(policy: &FloatPolicy) -> usize {
    if policy.image.is_some() { 1 } else { 8 }
}

/// How all of the network's inputs become activations.
pub(super) enum Inputs {
    Scaled(Vec<InputScaling>),
    Pixels(PixelFormat),
}

impl Inputs {
    /// Returns the input layer of a file that is given all of the network's inputs at once.
    fn at_once(&self) -> Operation {
        match self {
            Self::Scaled(scalings) => Operation::Input(scalings.clone()),
            Self::Pixels(format) => Operation::Pixels { format: *format, frames: 1, repeats_first: false },
        }
    }

    /// Returns the input layer of a file that builds the network's inputs from the environment's observations.
    fn encoded(&self, encoding: &Encoding) -> Operation {
        match self {
            Self::Scaled(scalings) => streams(encoding, scalings),
            Self::Pixels(format) => Operation::Pixels {
                format: PixelFormat { planes: format.planes / encoding.observations as u32, ..*format },
                frames: encoding.observations,
                repeats_first: encoding.padding.is_none(),
            },
        }
    }
}

/// Returns the operation for a dense layer or a convolution, given the rows of each of its matrices.
pub(super) fn weighted(
    layer: &Layer,
    input: Shape,
    width: Width,
    mut passes: Vec<Vec<DenseRow>>,
) -> Result<Operation> {
    let relu = layer.activation() == Activation::Relu;
    let is_transposed = layer.is_transposed();
    Ok(match layer {
        Layer::Dense(_) => Operation::Dense { width, rows: passes.remove(0), relu },
        _ => Operation::Convolution { width, geometry: layer.geometry(input)?, is_transposed, passes, relu },
    })
}

pub(super) fn pooled(pooling: Pooling, geometry: ConvGeometry) -> Operation {
    match pooling {
        Pooling::Max => Operation::MaxPool(geometry),
        Pooling::Average => Operation::AveragePool(geometry),
    }
}

/// Two encodings of a quantized policy. They are the same, unless it has a history or a discrete observation.
pub(crate) struct Files {
    /// The whole policy, which goes on a chip.
    pub whole: PolicyFile,
    /// The network alone, which can be given any inputs in any order.
    pub network: PolicyFile,
}

impl Files {
    /// Encodes both files. Each of `tests` is a self-test vector, with an entry for each of the network's inputs.
    pub(super) fn encode(
        policy: &FloatPolicy,
        inputs: Inputs,
        operations: Vec<Operation>,
        tests: &[Vec<f32>],
    ) -> Result<Self> {
        let env = stored_env(&policy.spec.id, &policy.setup);
        let file = |spec: &Spec, first: Operation, tests: &[Vec<f32>]| -> Result<_> {
            let fixed = |row: &Vec<f32>| {
                let values = row.iter().zip(&spec.observations);
                values.map(|(value, field)| value.to_fixed(field.fraction_bits.into())).collect()
            };
            let blueprint = Blueprint {
                env: &env,
                period: spec.period,
                observations: stored(&spec.observations, policy.image.is_some()),
                actions: stored(&spec.actions, policy.image.is_some()),
                operations: [&[first], &operations[..]].concat(),
                test_observations: tests.iter().map(fixed).collect(),
            };
            Ok(PolicyFile::encoded(blueprint.encode()?))
        };
        let encoding = &policy.encoding;
        let network = file(&policy.spec, inputs.at_once(), tests)?;
        if encoding.is_plain() {
            return Ok(Self { whole: network.clone(), network });
        }
        let observations: Vec<_> = tests.iter().map(|inputs| encoding.latest(inputs)).collect();
        Ok(Self { whole: file(&encoding.spec, inputs.encoded(encoding), &observations)?, network })
    }
}

/// Returns the input layer that keeps a history. A value has the same scaling in every frame, so those of the oldest
/// serve for all.
fn streams(encoding: &Encoding, scalings: &[InputScaling]) -> Operation {
    let Encoding { spec, observations, actions, padding } = encoding;
    let (seen, done) = scalings.split_at(observations * encoding.widths()[0]);
    Operation::Streams([
        stream(&spec.observations, seen, *observations, padding.as_deref().unwrap_or_default()),
        stream(if *actions == 0 { &[] } else { &spec.actions }, done, *actions, &encoding.action_padding()),
    ])
}

fn stream(fields: &[Field], scalings: &[InputScaling], frames: usize, padding: &[f32]) -> Stream {
    let mut parts = Vec::new();
    let mut rest = scalings;
    for field in fields {
        let own = rest.split_off(..field.domain.width()).expect("each input has a scaling");
        let cold_and_hot = |scaling: &InputScaling| [0.0, 1.0].map(|value| scaling.activation(value));
        match (field.domain.choices(), parts.last_mut()) {
            (Some(_), _) => parts.push(Part::OneHot(own.iter().map(cold_and_hot).collect())),
            (None, Some(Part::Scaled(earlier))) => earlier.extend(own),
            (None, _) => parts.push(Part::Scaled(own.to_vec())),
        }
    }
    let padding = scalings.iter().zip(padding).map(|(scaling, &value)| scaling.activation(value));
    Stream { parts, frames, padding: padding.collect() }
}

/// Returns a file with the size and the speed that the policy's will have, but with every weight zero.
pub(crate) fn mock_up(policy: &FloatPolicy, widths: &[Width]) -> Result<PolicyFile> {
    let inputs = policy.spec.observations.len();
    let scale = Scale::new(0, 0);
    let mut operations = Vec::new();
    let outputs = policy.spec.actions.len();
    let shapes = policy.shapes()?;
    let widths = width_of_each(policy, widths);
    for (index, (layer, &width)) in policy.layers.iter().zip(&widths).enumerate() {
        // Each layer gets its own bias, as two layers with equal parameters would share them.
        let rows = |Matrix { patches, weights }| {
            vec![
                DenseRow { weights: vec![0; patches.size()], bias: index as i32, scale };
                weights.len() / patches.size()
            ]
        };
        let input = shapes[index];
        operations.extend(match layer {
            Layer::Dense(_) | Layer::Convolution { .. } => {
                Some(weighted(layer, input, width, layer.matrices(input).into_iter().map(rows).collect())?)
            }
            Layer::Pool(pooling, _) => Some(pooled(*pooling, layer.geometry(input)?)),
            Layer::Activation(activation) => (*activation == Activation::Relu).then_some(Operation::Relu),
            Layer::Recurrent(own) => {
                Some(recurrent::operation(own, width, rows(layer.matrices(input).remove(0)), [0; 2]))
            }
            Layer::Store => Some(Operation::Store),
            Layer::Fetch(values, _) => Some(Operation::Fetch(*values)),
            Layer::Modulate(values) => {
                Some(Operation::Modulate(*values, vec![[Scale::new(index as i16, 0); 2]; input.channels]))
            }
            Layer::Keep => Some(Operation::Keep),
            Layer::Add => Some(Operation::Add(vec![[index as i16, 0]; input.channels])),
        });
        let is_last = index + 1 == widths.len();
        operations
            .extend((is_last && policy.std_devs.is_some()).then(|| Operation::Noise(vec![0.0; outputs])));
        let activation =
            if is_last && policy.head == Head::Tanh { Activation::Tanh } else { layer.activation() };
        if let Some(range) = activation.flat_beyond() {
            let mut activations = Activations { scales: vec![range / MAX_ACTIVATION], samples: Vec::new() };
            operations.push(table::apply(activation, width, 1.0, &mut activations));
        } else if activation.needs_table() {
            // Only calibration can tell this table's size, and the shortest takes as long as any.
            operations.push(Operation::Table(vec![0; 3]));
        }
    }
    // Nearly every action has a shift of 16 or more, which takes the least time.
    let output = ActionScaling { low: 0, high: 0, offset: 0, multiplier: 1, shift: 16, fraction_bits: 0 };
    match policy.head {
        Head::Argmax => operations
            .extend(policy.head_widths().map(|choices| Operation::Argmax { choices, logit_scale: 1.0 })),
        Head::Clip | Head::Tanh => operations.push(Operation::Output(vec![output; outputs])),
    }
    let input = InputScaling { low: 0, high: 0, scale, left_shift: 0, fraction_bits: 0 };
    let first = match &policy.image {
        Some(image) => Inputs::Pixels(pixels::format(policy, image, [0.0; 2])),
        None => Inputs::Scaled(vec![input; inputs]),
    };
    Ok(Files::encode(policy, first, operations, &vec![vec![0.0; inputs]; test_vectors(policy)])?.whole)
}
