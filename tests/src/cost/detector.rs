//! Builds a network shaped like MLPerf Tiny's anomaly detector, for which real chips have audited results.

use policy_runtime::internal::Step;
use policy_toolchain::internal::Chip;
use policy_toolchain::{Activation, Cost, Head, PolicyFile, Weights};
use simulator::Field;

use crate::networks;

const WIDTHS: [usize; 11] = [640, 128, 128, 128, 128, 8, 128, 128, 128, 128, 640];

/// Holds a ReLU network with the detector's layer widths, and a continuous action for each output.
pub struct AnomalyDetector(PolicyFile);

impl AnomalyDetector {
    /// Makes the network with random weights of this size.
    pub fn new(weights: Weights) -> Self {
        let [inputs, hidden @ .., outputs] = WIDTHS;
        let action = |index| Field::continuous(&format!("action_{index}"), "", -10.0, 10.0);
        let spec = networks::spec(inputs, (0..outputs).map(action).collect());
        Self(super::load(&networks::file(
            &networks::network(spec, &hidden, Activation::Relu, Head::Clip),
            weights,
        )))
    }

    /// Returns the number of multiply-accumulates in one `act`.
    pub fn products() -> f64 {
        WIDTHS.array_windows().map(|[inputs, outputs]| inputs * outputs).sum::<usize>() as f64
    }

    /// Returns the modelled cycles of a whole `act`, per multiply-accumulate.
    pub fn whole(&self, chip: &Chip) -> f64 {
        Cost::of(&self.0).cycles.on(chip).unwrap() as f64 / Self::products()
    }

    /// Returns the modelled cycles per multiply-accumulate, without the scaling of the 640 inputs and 640 outputs.
    pub fn dense_layers(&self, chip: &Chip) -> f64 {
        let mut work = self.0.model().work();
        work.0.retain(|step, _| !matches!(step, Step::Value(_) | Step::LongAction));
        Cost::price(&work, chip, "cycles") as f64 / Self::products()
    }
}
