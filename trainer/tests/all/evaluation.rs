//! Evaluations choose the best checkpoint, and do nothing else.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex};

use simulator::{Env, Error, Spec, Step};
use trainer::{Outcome, TrainOptions, train};

/// CartPole, noting the seed of each episode.
struct Noting(Box<dyn Env>, Arc<Mutex<Vec<u64>>>);

impl Env for Noting {
    fn spec(&self) -> Spec {
        self.0.spec()
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        self.1.lock().unwrap().push(seed);
        self.0.reset(seed, observation)
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        self.0.step(action, observation)
    }
}

/// Starts or resumes a run. Returns the seeds of its episodes too.
fn run(folder: &Path, settings: &str) -> (Outcome, Vec<u64>) {
    let (seeds, mut options) = (Arc::new(Mutex::new(Vec::new())), TrainOptions::default());
    (options.out, options.quiet) = (Some(folder.into()), true);
    options.resume = folder.exists().then(|| folder.into());
    // So large a step makes the policy better and worse by turns.
    let common =
        "learning_rate=0.05 learning_rate_schedule=none evaluate_every=1024 weights=int16 force=true";
    options.settings = format!("{common} {settings}").split_whitespace().map(Into::into).collect();
    let outcome =
        train(|| Ok(Box::new(Noting(simulator::make("CartPole-v1")?, seeds.clone()))), &options).unwrap();
    (outcome, std::mem::take(&mut seeds.lock().unwrap()))
}

fn exported(outcome: &Outcome) -> Vec<u8> {
    std::fs::read(outcome.run_dir.join("model.onnx")).unwrap()
}

#[test]
fn evaluating_changes_neither_the_networks_nor_the_normaliser() {
    let folder = tempfile::tempdir().unwrap();
    let [often, once] = [1024, 1_000_000].map(|steps| {
        exported(
            &run(&folder.path().join(steps.to_string()), &format!("steps=8192 evaluate_every={steps}")).0,
        )
    });
    assert!(often == once);
}

#[test]
fn the_best_checkpoint_is_the_one_with_the_highest_mean_less_deviation() {
    let folder = tempfile::tempdir().unwrap();
    let (last, _) = run(&folder.path().join("long"), "steps=30720");
    let evaluations =
        csv::Reader::from_path(last.run_dir.join("evaluations.csv")).unwrap().into_deserialize();
    let evaluations: Vec<(u64, f64, f64, f64)> = evaluations.map(Result::unwrap).collect();
    let merit = |&(_, mean, deviation, _): &(u64, f64, f64, f64)| mean - deviation;
    let setback = (1..evaluations.len()).find(|&at| merit(&evaluations[at]) < merit(&evaluations[at - 1]));
    let [(best_steps, ..), (worse_steps, ..)] = evaluations[setback.unwrap() - 1..][..2] else {
        unreachable!()
    };

    let (best, _) = run(&folder.path().join("past"), &format!("steps={worse_steps} export=best"));
    let (stopped_there, _) = run(&folder.path().join("short"), &format!("steps={best_steps}"));
    assert!(exported(&best) == exported(&stopped_there));
}

#[test]
fn the_reported_score_comes_from_episodes_that_chose_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (_, seeds) = run(&folder.path().join("run"), "steps=4096 export=best evaluation_episodes=150");
    // The quantized and the float policy each play a hundred, last of all, and the report plays one of those twice more.
    let (earlier, reported) = seeds.split_at(seeds.len() - 202);
    let reported: BTreeSet<_> = reported.iter().collect();
    assert!(reported.len() == 100 && !earlier.iter().any(|seed| reported.contains(seed)));
}
