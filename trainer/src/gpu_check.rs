//! Shows that a device computes what the CPU does, and that a policy can be trained on it.

use anyhow::{Result, ensure};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::config::HiddenActivation;
use crate::engine::{Descent, DeviceChoice, Engine, EngineChoice, Mlp, NetworkState};
use crate::observations::Rows;
use crate::{TrainOptions, train};

const ADAM_STEPS: usize = 10;
const TOLERANCE: f32 = 1e-3;
const SOLVED_RETURN: f64 = 475.0;

pub(crate) fn gpu_check(device: DeviceChoice) -> Result<()> {
    let (found, expected) = (fitted_outputs(device)?, fitted_outputs(DeviceChoice::Cpu)?);
    let differences = || found.iter().zip(&expected).map(|(found, expected)| (found - expected).abs());
    println!(
        "agreement    within {:.1e} of the CPU after {ADAM_STEPS} Adam steps",
        differences().fold(0.0, f32::max)
    );
    ensure!(
        differences().all(|difference| difference <= TOLERANCE),
        "the device differs from the CPU by more than {TOLERANCE}"
    );

    let folder = tempfile::tempdir()?;
    let settings = vec!["engine=torch".into(), format!("device={}", String::from(device))];
    let options =
        TrainOptions { out: Some(folder.path().into()), settings, quiet: true, ..TrainOptions::default() };
    let outcome = train(|| simulator::make("CartPole-v1"), &options)?;
    println!("training     CartPole-v1 returns {:.1} on {}", outcome.mean_return, outcome.device);
    println!("speed        {:.0} steps per second", outcome.steps as f64 / outcome.train_seconds);
    ensure!(outcome.mean_return >= SOLVED_RETURN, "the policy should return at least {SOLVED_RETURN}");
    Ok(())
}

/// A network's outputs after it has been pulled towards zero, the same way on any device.
fn fitted_outputs(device: DeviceChoice) -> Result<Vec<f32>> {
    let shape = Mlp { constants: 6, ..Mlp::plain(&[17, 256, 256, 6], HiddenActivation::Tanh) };
    let mut rng = Pcg64::seed_from_u64(0);
    let state = NetworkState::untrained(shape.initial_parameters(1.0, 0.5, &mut rng));
    let inputs: Vec<f32> = (0..64 * shape.inputs()).map(|_| rng.random_range(-1.0..1.0)).collect();
    let mut network = Engine::choose(EngineChoice::Torch, device, 0)?.network(&shape, &state)?;
    for _ in 0..ADAM_STEPS {
        let gradient = network.forward(Rows::of(&inputs))?.to_vec();
        network.descend(&gradient, Descent::adam(1e-3, 0.5))?;
    }
    Ok(network.forward(Rows::of(&inputs))?.to_vec())
}
