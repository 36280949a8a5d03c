//! The hot end of a 3D printer: a heater block whose sensor lags behind it.

use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use simulator::{Env, Error, Field, Spec, Step};

const PERIOD: Duration = Duration::from_millis(500);
const STEPS: u32 = 240;
const ROOM: f64 = 22.0;
/// In kelvin each second, at full power.
const HEATING: f64 = 5.0;
const SENSOR_LAG_SECONDS: f64 = 3.0;

#[derive(Default)]
pub struct HotEnd {
    block: f64,
    sensor: f64,
    target: f64,
    /// The share of its excess heat that the block loses each second. The policy is not told.
    cooling: f64,
    steps: u32,
}

impl HotEnd {
    fn observe(&self, observation: &mut [f32]) {
        observation.copy_from_slice(&[(self.sensor - self.target) as f32, self.target as f32]);
    }
}

impl Env for HotEnd {
    /// These names, units and bounds become the policy's interface.
    fn spec(&self) -> Spec {
        let observations = vec![
            Field::continuous("excess", "K", -250.0, 250.0),
            Field::continuous("target", "°C", 180.0, 240.0),
        ];
        Spec::new("HotEnd-v0", PERIOD, observations, vec![Field::continuous("power", "", 0.0, 1.0)])
    }

    /// All that is random comes from the seed, so that a run can be repeated and resumed.
    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        let mut rng = Pcg64::seed_from_u64(seed);
        let (block, target) = (rng.random_range(120.0..240.0), rng.random_range(180.0..240.0));
        *self = Self { block, sensor: block, target, cooling: rng.random_range(0.01..0.015), steps: 0 };
        self.observe(observation);
        Ok(())
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        let seconds = PERIOD.as_secs_f64();
        self.block += seconds * (HEATING * f64::from(action[0]) - self.cooling * (self.block - ROOM));
        self.sensor += seconds * (self.block - self.sensor) / SENSOR_LAG_SECONDS;
        self.steps += 1;
        self.observe(observation);
        // Running out of time is a truncation: the task itself would go on.
        Ok(Step::new(-(self.block - self.target).abs().sqrt(), false, self.steps >= STEPS))
    }
}
