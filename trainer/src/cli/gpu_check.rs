//! Shows that a device computes what the CPU does, and that a policy can be trained on it.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use policy_toolchain::PrintMessages;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use simulator::internal::Frame;
use simulator::{Field, Image, Spec};

use crate::api::train;
use crate::config::{Layers, Schema};
use crate::nn::{
    DeviceChoice, EngineChoice, EngineRequest, HiddenActivation, Init, Mlp, Model, Module, Network,
    NetworkState, OptimizerSettings, OutputLayout, Rows,
};
use crate::run::TrainOptions;

const ADAM_STEPS: usize = 10;
const TOLERANCE: f32 = 1e-3;
/// The tolerance for convolutions is wider, as cuDNN may multiply in TF32, which has ten bits of mantissa.
const CONVOLUTION_TOLERANCE: f32 = 2e-2;
const BATCH: usize = 256;
const TIMED_UPDATES: usize = 21;
const SOLVED_RETURN: f64 = 475.0;

pub(crate) fn gpu_check(device: DeviceChoice) -> Result<()> {
    let fitted = [fitted_outputs(device)?, fitted_outputs(DeviceChoice::Cpu)?];
    check_agreement(fitted, TOLERANCE, &format!("after {ADAM_STEPS} Adam steps"))?;
    let convolved = [convolved_outputs(device)?, convolved_outputs(DeviceChoice::Cpu)?];
    check_agreement(convolved, CONVOLUTION_TOLERANCE, "through the Nature network")?;

    let folder = tempfile::tempdir()?;
    let settings = vec!["engine=torch".into(), format!("device={}", String::from(device))];
    let options =
        TrainOptions { out: Some(folder.path().into()), settings, quiet: true, ..TrainOptions::default() };
    let outcome = train(|| simulator::make("CartPole-v1"), &options)?;
    println!("training     CartPole-v1 returns {:.1} on {}", outcome.mean_return, outcome.device);
    println!("speed        {:.0} steps per second", outcome.steps as f64 / outcome.train_seconds);
    ensure!(outcome.mean_return >= SOLVED_RETURN, "the policy should return at least {SOLVED_RETURN}");
    println!("Nature       {:.2} ms for an update on {BATCH} stacks", 1e3 * seconds_per_update(device)?);
    Ok(())
}

fn check_agreement([found, expected]: [Vec<f32>; 2], tolerance: f32, case: &str) -> Result<()> {
    let differences = || found.iter().zip(&expected).map(|(found, expected)| (found - expected).abs());
    println!("agreement    within {:.1e} of the CPU {case}", differences().fold(0.0, f32::max));
    ensure!(
        differences().all(|difference| difference <= tolerance),
        "the device differs from the CPU by more than {tolerance}"
    );
    Ok(())
}

/// Returns the median time of an update, from frames in host memory to Adam's step.
/// `tests/peers/nature_update.py` times the same in PyTorch.
fn seconds_per_update(device: DeviceChoice) -> Result<f64> {
    let (mut network, frames) = nature(device)?;
    let mut seconds = Vec::new();
    for _ in 0..TIMED_UPDATES {
        let start = Instant::now();
        pull_towards_zero(&mut *network, Rows { frames: &frames, ..Rows::default() }, 1)?;
        seconds.push(start.elapsed().as_secs_f64());
    }
    seconds.sort_by(f64::total_cmp);
    Ok(seconds[TIMED_UPDATES / 2])
}

/// Returns PPO's network for Pong, and a batch of random frames for it.
fn nature(device: DeviceChoice) -> Result<(Module, Vec<Frame>)> {
    let image = Image::new(84, 84, 1).with_planes(4);
    let spec = Spec::of_image("", Duration::ZERO, image, vec![Field::discrete("", 6)]);
    let models = Layers::new(Schema::core(), Some("suite-ppo-atari"), None)?.resolve(&spec)?.models();
    let model = models.build(&spec, OutputLayout { has_value: true, ..OutputLayout::plain(6) })?;
    let engine =
        EngineRequest { engine: EngineChoice::Torch, device }.choose_for_convolutions(&PrintMessages)?;
    let mut rng = Pcg64::seed_from_u64(0);
    let network = Module::new(model, engine, Init::VALUE, &mut rng)?;
    let frame = |_| (0..image.height * image.width).map(|_| rng.random::<u8>()).collect();
    Ok((network, (0..BATCH * image.planes).map(frame).collect()))
}

fn pull_towards_zero(network: &mut dyn Network, inputs: Rows, steps: usize) -> Result<()> {
    for _ in 0..steps {
        let gradient = network.forward(inputs)?.to_vec();
        network.optimizer_step(&gradient, OptimizerSettings::adam(1e-3, 0.5))?;
    }
    Ok(())
}

/// Returns the Nature network's outputs before any step.
fn convolved_outputs(device: DeviceChoice) -> Result<Vec<f32>> {
    let (mut network, frames) = nature(device)?;
    Ok(network.forward(Rows { frames: &frames, ..Rows::default() })?.to_vec())
}

/// Returns a network's outputs after it has been pulled towards zero, the same way on any device.
fn fitted_outputs(device: DeviceChoice) -> Result<Vec<f32>> {
    let shape = Mlp { constants: 6, ..Mlp::plain(&[17, 256, 256, 6], HiddenActivation::Tanh) };
    let mut rng = Pcg64::seed_from_u64(0);
    let state =
        NetworkState::untrained(shape.initial_parameters(Init { log_std: 0.5, ..Init::VALUE }, &mut rng));
    let inputs: Vec<f32> = (0..64 * shape.inputs()).map(|_| rng.random_range(-1.0..1.0)).collect();
    let engine = EngineRequest { engine: EngineChoice::Torch, device }.choose(0, &PrintMessages)?;
    let mut network = shape.instantiate(engine, &state)?;
    pull_towards_zero(network.as_mut(), Rows::of(&inputs), ADAM_STEPS)?;
    Ok(network.forward(Rows::of(&inputs))?.to_vec())
}
