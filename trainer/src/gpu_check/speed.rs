//! Times the two kinds of work that a GPU is for: a large batch, and a network that reads pictures.

use std::time::{Duration, Instant};

use anyhow::Result;
use policy_toolchain::Silent;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde::Serialize;
use simulator::internal::Frame;
use simulator::{Field, Image, Spec};

use super::{Check, options, request};
use crate::config::{Layers, Schema};
use crate::nn::torch::transfer::download;
use crate::nn::torch::{Loss, brief, row_sums};
use crate::nn::{Init, Module, OptimizerSettings, OutputLayout, Rows};
use crate::run::{Extras, short_run};

/// The policy has 163,592 parameters, and the critic about as many. Each sample is learned from once.
const LARGE_BATCH: &str = "preset=large-batch-quadrotor hidden=384,384 epochs=1";
const NATURE_BATCH: usize = 256;

#[derive(Serialize)]
pub(super) struct Speed {
    /// PPO's environment steps in a second on `Quadrotor-v0`, with its learning.
    pub ppo_steps_per_second: f64,
    /// The median time of one gradient step of the Nature network, on frames that are on the device.
    pub nature_update_seconds: f64,
}

pub(super) fn measure(check: &Check) -> Result<Speed> {
    let (size, steps, updates) =
        if check.is_short { ("rollout_steps=8", 60_000, 3) } else { ("", 20_000_000, 51) };
    let options = options(&format!("{LARGE_BATCH} {size} {}", check.on_device()));
    let timed =
        short_run(check.registry, &request(None, &options, &Extras::default(), &Silent), None, steps)?;
    Ok(Speed {
        ppo_steps_per_second: timed.steps as f64 / timed.seconds,
        nature_update_seconds: time_nature(check, updates).map_err(brief)?,
    })
}

/// `tests/peers/nature_update.py` times the same in PyTorch.
fn time_nature(check: &Check, updates: usize) -> Result<f64> {
    let image = Image::new(84, 84, 1).with_planes(4);
    let spec = Spec::of_image("", Duration::ZERO, image, vec![Field::discrete("", 6)]);
    let models = Layers::new(Schema::core(), Some("suite-ppo-atari"), None)?.resolve(&spec)?.models();
    let model = models.build(&spec, OutputLayout { has_value: true, ..OutputLayout::plain(6) })?;
    let mut rng = Pcg64::seed_from_u64(0);
    let mut network = Module::new(model, check.engine, Init::VALUE, &mut rng)?;
    let network = network.torch_mut();
    let frame = |_| (0..image.height * image.width).map(|_| rng.random::<u8>()).collect();
    let frames: Vec<Frame> = (0..NATURE_BATCH * image.planes).map(frame).collect();
    let inputs = network.upload(Rows { frames: &frames, ..Rows::default() }, NATURE_BATCH)?;

    let mut seconds = Vec::new();
    for _ in 0..updates {
        let start = Instant::now();
        let stepped = network.step(&inputs, [], OptimizerSettings::adam(1e-3, 0.5), |outputs, _, []| {
            row_sums(&outputs.f_square()?).map(Loss::reported)
        })?;
        download(&stepped.norm)?;
        seconds.push(start.elapsed().as_secs_f64());
    }
    seconds.sort_by(f64::total_cmp);
    Ok(seconds[updates / 2])
}
