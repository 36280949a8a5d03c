//! Measures how much of a core's peak arithmetic the Pendulum workloads use.

use std::hint::black_box;
use std::time::Instant;

use end_to_end::Workshop;
use pulp::{Simd, WithSimd};

use crate::median;

/// This many independent sums hide a multiply-add's latency, and still fit in AVX2's registers.
const CHAINS: usize = 12;
const TURNS: usize = 200_000_000;

/// Measures the multiply-adds per second of a loop that loads and stores nothing.
struct Peak;

impl WithSimd for Peak {
    type Output = f64;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f64 {
        let (factor, mut sums) = black_box((simd.splat_f32s(0.5), [simd.splat_f32s(1.0); CHAINS]));
        let start = Instant::now();
        for _ in 0..TURNS {
            for sum in &mut sums {
                *sum = simd.mul_add_e_f32s(factor, factor, *sum);
            }
        }
        black_box(sums);
        (TURNS * CHAINS * S::F32_LANES) as f64 / start.elapsed().as_secs_f64()
    }
}

/// Counts the multiply-adds for one sample in a 64-64 network.
struct Passes {
    forward: usize,
    /// The cost of backpropagating from the outputs to the first hidden layer.
    backward: usize,
}

impl Passes {
    fn new(inputs: usize, outputs: usize) -> Self {
        let backward = 64 * (64 + outputs);
        Self { forward: inputs * 64 + backward, backward }
    }

    /// Returns the cost of one training pass. The weights' gradient costs as much as the forward pass.
    fn training(&self) -> usize {
        2 * self.forward + self.backward
    }
}

/// Counts PPO's multiply-adds. Each step runs the actor and the critic once, and trains both for two epochs.
fn ppo_work() -> usize {
    let network = Passes::new(3, 1);
    300_000 * 2 * (network.forward + 2 * network.training())
}

/// Counts SAC's multiply-adds. Each sample gets a target, trains the critics, and trains the actor through them.
fn sac_work() -> usize {
    let (actor, critic) = (Passes::new(3, 2), Passes::new(4, 1));
    let per_critic = 2 * critic.forward + critic.training() + critic.backward;
    9_900 * 100 * (actor.forward + actor.training() + 2 * per_critic)
}

pub fn share_of_peak() {
    println!("| Workload | Multiply-adds | Each second | The core's peak | Share |\n|---|---|---|---|---|");
    for (preset, work) in [("rltools-ppo", ppo_work()), ("rltools-sac", sac_work())] {
        let rounds = [(); 5].map(|()| {
            let outcome = Workshop::default().json(&format!("trainer --preset {preset} --threads 1"));
            [work as f64 / outcome["train_seconds"].as_f64().unwrap(), pulp::Arch::new().dispatch(Peak)]
        });
        let [rate, peak] = [0, 1].map(|column| median(rounds.iter().map(|round| round[column])) / 1e9);
        let (work, share) = (work as f64 / 1e9, 100.0 * rate / peak);
        println!("| `{preset}` | {work:.1} G | {rate:.1} G | {peak:.1} G | {share:.0}% |");
    }
}
