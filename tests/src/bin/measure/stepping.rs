//! Steps a bridged environment at random, as the trainer does: with a thread and a worker for each core.

use std::time::Instant;

use rand::{RngExt, SeedableRng};
use simulator::Step;
use simulator::internal::{Batch, Task, Transitions};

pub const CORES: usize = 2;
/// Each copy takes this many steps.
pub const STEPS: usize = 2000;

/// The time includes starting each next episode.
pub fn bridged_steps_per_second(task: &Task, copies: usize) -> f64 {
    let mut groups: Vec<_> =
        (0..CORES).map(|_| Batch::new(task.copies(copies / CORES, 1).unwrap())).collect();
    let start = Instant::now();
    std::thread::scope(|scope| {
        groups.iter_mut().for_each(|group| drop(scope.spawn(|| step_at_random(group))))
    });
    (copies * STEPS) as f64 / start.elapsed().as_secs_f64()
}

fn step_at_random(batch: &mut Batch) {
    let (copies, spec, mut rng) = (batch.copies(), batch.spec().clone(), rand_pcg::Pcg64::seed_from_u64(0));
    let width = spec.observations.len();
    let (mut observations, mut steps) =
        (vec![0.0; copies * width], vec![Step::new(0.0, true, false); copies]);
    for _ in 0..STEPS {
        for copy in (0..copies).filter(|&copy| steps[copy].is_last()) {
            batch.start(copy, rng.random(), &mut observations[copy * width..][..width]).unwrap();
        }
        let fields = (0..copies).flat_map(|_| &spec.actions);
        let actions: Vec<f32> = fields.map(|field| field.domain.sample(&mut rng)).collect();
        batch
            .step_sequentially(Transitions {
                actions: &actions,
                observations: &mut observations,
                steps: &mut steps,
            })
            .unwrap();
    }
}
