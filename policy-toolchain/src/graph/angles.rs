//! Moves the sines and cosines that a network has learned from into its graph, which then reads the angles themselves.

use std::f64::consts::FRAC_PI_2;
use std::sync::Arc;

use super::{Angle, FloatPolicy, Node, Normalizer, Source};
use crate::integer::UNBOUNDED;
use crate::operators::{Affine, Gather, Sine};
use crate::tensor::Shape;

impl FloatPolicy {
    /// The network must read all its inputs as features: each angle's sine in its place, and the cosines after the rest.
    pub(crate) fn fold_angles(&mut self, angles: &[simulator::internal::Angle]) {
        let inputs = self.graph.inputs();
        let features = inputs - angles.len();
        let normalizer = self.normalizer.get_or_insert_with(|| Normalizer::identity(inputs));
        let mut phases = Vec::new();
        let mut maps = Vec::new();
        let mut bounds = Vec::new();
        let mut sources: Vec<_> = (0..inputs as u32).map(|column| Some([0, column])).collect();
        for (angle, cosine) in angles.iter().zip(features..) {
            for (column, offset) in [(angle.feature, 0.0), (cosine, FRAC_PI_2)] {
                sources[column] = Some([1, phases.len() as u32]);
                phases.push(Angle { column: angle.feature, rate: angle.radians, offset });
                let mean = std::mem::replace(&mut normalizer.mean[column], 0.0);
                let std_dev = std::mem::replace(&mut normalizer.std_dev[column], 1.0);
                maps.push([1.0 / std_dev, -mean / std_dev]);
                bounds.push(std::mem::replace(&mut normalizer.bounds[column], UNBOUNDED));
            }
        }
        normalizer.mean.truncate(features);
        normalizer.std_dev.truncate(features);
        normalizer.bounds.truncate(features);
        self.spec.observations.truncate(features);

        let first_nodes = [
            Node::of_source(Source::Features(0..features)),
            Node::of_source(Source::Angles(phases)),
            Node::new(Arc::new(Sine { phase: 0.0 }), &[1]),
            Node::new(Arc::new(Affine::new(maps, bounds)), &[2]),
            Node::new(Arc::new(Gather { sources, shape: Shape::vector(inputs) }), &[0, 3]),
        ];
        self.graph.rename(|value| value + first_nodes.len() - 1);
        self.graph.nodes.splice(..1, first_nodes);
    }
}
