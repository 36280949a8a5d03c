//! The sine of each value, or its cosine.

use std::f64::consts::{FRAC_PI_2, TAU};
use std::sync::Arc;

use anyhow::Result;
use policy_runtime::internal::{Operation, phase};

use super::{OnnxReader, Operator, Step};
use crate::integer::{Activations, Quantizing};
use crate::onnx_writer::{Builder, Wire};
use crate::tensor::{Shape, cyclic};

pub(super) const READER: OnnxReader = OnnxReader {
    names: &["Sin", "Cos"],
    axes: |_| Ok(Vec::new()),
    build: |node, _, _| Ok(Arc::new(Sine { phase: if node.name == "Cos" { FRAC_PI_2 } else { 0.0 } })),
};

#[derive(Clone, Debug)]
pub(crate) struct Sine {
    /// What is added to each value first.
    pub phase: f64,
}

impl Sine {
    /// The scale of an angle: 16 bits hold one whole turn.
    pub(crate) const ANGLE_SCALE: f64 = TAU / 65536.0;

    /// Returns how a `phase` layer makes an angle of the number at `index`, each step of which adds `rate` radians.
    pub(crate) fn angle(index: usize, rate: f64, offset: f64, fraction_bits: u8) -> phase::Angle {
        // Whole turns make no difference, so the numbers wrap.
        let turns = |radians: f64| (radians / TAU - (radians / TAU).round()) * 2f64.powi(64);
        phase::Angle {
            index: index as u32,
            fraction_bits: fraction_bits.into(),
            offset: ((turns(offset) / 2f64.powi(48)).round() as i64) as i16,
            rate: bytemuck::cast(turns(rate) as i64),
        }
    }
}

impl Operator for Sine {
    fn output(&self, inputs: &[Shape]) -> Result<Shape> {
        Ok(inputs[0])
    }

    fn forward(&self, step: &mut Step) -> Vec<f64> {
        step.operand(0).iter().map(|value| libm::sin(value + self.phase)).collect()
    }

    fn quantize(&self, q: &mut Quantizing, inputs: &[Activations]) -> Result<Activations> {
        let mut angles = inputs[0].clone();
        if (&angles.scales[..], &angles.offsets[..], self.phase) != (&[Self::ANGLE_SCALE], &[0.0], 0.0) {
            let angle = |index| {
                Self::angle(
                    index,
                    cyclic(&angles.scales, index),
                    cyclic(&angles.offsets, index) + self.phase,
                    0,
                )
            };
            let layer = phase::encode(&(0..angles.length).map(angle).collect::<Vec<_>>(), false);
            angles = q.emit(Operation::Layer(layer), &[&angles], angles.length, vec![Self::ANGLE_SCALE])?;
        }
        q.tabulate(&angles, libm::sin, 1.0)
    }

    fn onnx(&self, onnx: &mut Builder, inputs: &[Wire], _: Shape) -> Wire {
        let angles = onnx.with("Add", &inputs[0].name, &[self.phase as f32]);
        inputs[0].renamed(onnx.node("Sin", &[&angles], vec![]))
    }

    fn measured(&self, _: Shape) -> Option<Shape> {
        None
    }
}
