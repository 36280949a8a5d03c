//! Puts integer layers into a file, behind the layers that prepare their inputs.

use anyhow::Result;
use policy_runtime::internal::{
    Blueprint, InputScaling, Node, Number, Operation, Part, PixelFormat, Stream, phase,
};
use simulator::internal::Encoding;
use simulator::{Field, Spec};

use super::sources::observed_angle;
use crate::fields::stored;
use crate::file::{PolicyFile, stored_env};
use crate::graph::{Angle, FloatPolicy, Source};
use crate::operators::Sine;

/// Returns how many self-test vectors a policy's file has. One image is as much of a test as many vectors, and takes
/// more flash.
pub(super) fn test_vectors(policy: &FloatPolicy) -> usize {
    if policy.has_image() { 1 } else { 8 }
}

/// Turns the layer that is given all of the network's inputs at once into the one that builds them from observations.
fn encoded(at_once: &Operation, encoding: &Encoding) -> Operation {
    match at_once {
        Operation::Input(scalings) => streams(encoding, scalings),
        &Operation::Pixels { format, .. } => Operation::Pixels {
            format: PixelFormat { planes: format.planes / encoding.observations as u32, ..format },
            frames: encoding.observations,
            repeats_first: encoding.padding.is_none(),
        },
        _ => unreachable!("a graph starts with its inputs"),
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
    pub(super) fn encode(policy: &FloatPolicy, mut nodes: Vec<Node>, tests: &[Vec<f32>]) -> Result<Self> {
        let env = stored_env(&policy.spec.id, &policy.setup);
        let has_image = policy.has_image();
        let file = |spec: &Spec, nodes: Vec<Node>, tests: &[Vec<f32>]| -> Result<_> {
            let fixed = |row: &Vec<f32>| {
                let values = row.iter().zip(&spec.observations);
                values.map(|(value, field)| value.to_fixed(field.fraction_bits.into())).collect()
            };
            let blueprint = Blueprint {
                env: &env,
                period: spec.period,
                observations: stored(&spec.observations, has_image),
                actions: stored(&spec.actions, has_image),
                nodes,
                test_observations: tests.iter().map(fixed).collect(),
            };
            Ok(PolicyFile::encoded(blueprint.encode()?))
        };
        let encoding = &policy.encoding;
        let network = file(&policy.spec, nodes.clone(), tests)?;
        if encoding.is_plain() {
            return Ok(Self { whole: network.clone(), network });
        }
        let observations: Vec<_> = tests.iter().map(|inputs| encoding.latest(inputs)).collect();
        nodes[0].operation = encoded(&nodes[0].operation, encoding);
        let phases = nodes
            .iter_mut()
            .filter(|node| node.inputs.is_empty() && matches!(node.operation, Operation::Layer(_)));
        let angles = policy.graph.nodes().iter().filter_map(|node| match node.source() {
            Some(Source::Angles(angles)) => Some(angles),
            _ => None,
        });
        phases.zip(angles).for_each(|(node, angles)| node.operation = angle_history(policy, angles));
        Ok(Self { whole: file(&encoding.spec, nodes, &observations)?, network })
    }
}

/// Returns the layer that makes these angles of the present observation, and keeps those of earlier ones. Every frame
/// must have the same angles, and the oldest frame's must come first.
fn angle_history(policy: &FloatPolicy, angles: &[Angle]) -> Operation {
    let Encoding { spec, observations: frames, padding, .. } = &policy.encoding;
    let oldest = &angles[..angles.len() / frames];
    let field_of_feature: Vec<usize> = spec
        .observations
        .iter()
        .enumerate()
        .flat_map(|(index, field)| vec![index; field.domain.width()])
        .collect();
    let observed: Vec<_> =
        oldest.iter().map(|angle| observed_angle(policy, angle, field_of_feature[angle.column])).collect();
    let layer = phase::encode(&observed, true);
    if *frames == 1 {
        return Operation::Layer(layer);
    }
    let before_episode = |angle: &Angle| {
        let value = f64::from(padding.as_ref()?[angle.column]);
        Some(Sine::angle(0, 0.0, value * angle.rate + angle.offset, 0).offset)
    };
    Operation::LayerHistory {
        layer,
        frames: *frames,
        padding: oldest.iter().filter_map(before_episode).collect(),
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
