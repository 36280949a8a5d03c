//! Puts integer layers into a file, behind the layers that prepare their inputs.

use anyhow::Result;
use policy_runtime::internal::{
    ActionScaling, Blueprint, DenseRow, InputScaling, Number, Operation, Part, Scale, Stream, Width,
};
use simulator::internal::Encoding;
use simulator::{Field, Spec};

use super::{Activations, FULL_SCALE, TEST_VECTORS, table};
use crate::file::{PolicyFile, stored_env, stored_field};
use crate::{Activation, FloatPolicy, Head};

/// They are the same, unless the policy has a history or a discrete observation.
pub(crate) struct Files {
    /// What goes on a chip.
    pub whole: PolicyFile,
    /// The network alone, which can be given any inputs in any order.
    pub network: PolicyFile,
}

impl Files {
    /// `scalings` and each of `tests` have an entry for each of the network's inputs.
    pub(super) fn encode(
        policy: &FloatPolicy,
        scalings: Vec<InputScaling>,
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
                observations: spec.observations.iter().map(stored_field).collect(),
                actions: spec.actions.iter().map(stored_field).collect(),
                operations: [&[first], &operations[..]].concat(),
                test_observations: tests.iter().map(fixed).collect(),
            };
            Ok(PolicyFile::encoded(blueprint.encode()?))
        };
        let (encoding, network) =
            (&policy.encoding, file(&policy.spec, Operation::Input(scalings.clone()), tests)?);
        if encoding.is_plain() {
            return Ok(Self { whole: network.clone(), network });
        }
        let observations: Vec<_> = tests.iter().map(|inputs| encoding.latest(inputs)).collect();
        Ok(Self { whole: file(&encoding.spec, streams(encoding, &scalings), &observations)?, network })
    }
}

/// A value has the same scaling at every age, so those of the oldest frame serve for all.
fn streams(encoding: &Encoding, scalings: &[InputScaling]) -> Operation {
    let Encoding { spec, observations, actions, padding } = encoding;
    let (seen, done) = scalings.split_at(observations * encoding.widths()[0]);
    Operation::Streams([
        stream(&spec.observations, seen, *observations, padding.as_deref().unwrap_or_default()),
        stream(if *actions == 0 { &[] } else { &spec.actions }, done, *actions, &encoding.action_padding()),
    ])
}

fn stream(fields: &[Field], scalings: &[InputScaling], frames: usize, padding: &[f32]) -> Stream {
    let (mut parts, mut rest) = (Vec::new(), scalings);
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

/// A file of the size that the policy's will have, with every weight zero.
pub(crate) fn mock_up(policy: &FloatPolicy, widths: &[Width]) -> Result<PolicyFile> {
    let (inputs, scale) = (policy.spec.observations.len(), Scale::new(0, 0));
    let (mut operations, outputs) = (Vec::new(), policy.spec.actions.len());
    for (index, (layer, &width)) in policy.layers.iter().zip(widths).enumerate() {
        // Two layers with equal parameters would share them.
        let row = |row: &[f32]| DenseRow { weights: vec![0; row.len()], bias: index as i32, scale };
        operations.push(Operation::Dense { width, rows: layer.rows().map(row).collect(), relu: false });
        let is_last = index + 1 == widths.len();
        operations
            .extend((is_last && policy.deviations.is_some()).then(|| Operation::Noise(vec![0.0; outputs])));
        let activation =
            if is_last && policy.head == Head::Tanh { Activation::Tanh } else { layer.activation };
        // Where the function has no flat ends, only calibration can tell the table's size.
        if let Some(range) = activation.flat_beyond() {
            let mut activations = Activations { steps: vec![range / FULL_SCALE], samples: Vec::new() };
            operations.push(table::apply(activation, width, &mut activations));
        }
    }
    let output = ActionScaling { low: 0, high: 0, offset: 0, multiplier: 1, shift: 0, fraction_bits: 0 };
    match policy.head {
        Head::Argmax => {
            operations.extend(policy.head_widths().map(|choices| Operation::Argmax { choices, step: 1.0 }))
        }
        Head::Clip | Head::Tanh => operations.push(Operation::Output(vec![output; outputs])),
    }
    let input = InputScaling { low: 0, high: 0, scale, lift: 0, fraction_bits: 0 };
    Ok(Files::encode(policy, vec![input; inputs], operations, &vec![vec![0.0; inputs]; TEST_VECTORS])?.whole)
}
