//! Tests that a damaged file or an absurd number gives an error, and never a panic.
//!
//! xtask builds the unit tests with overflow checks, so a size that wraps round fails here too.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};

use clap::{Args, FromArgMatches};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use crate::algorithms::BUILT_IN;
use crate::checkpoint::Checkpoint;
use crate::config::Schema;
use crate::{Event, Observer, TrainOptions, plot, train_with};

const EXTREMES: [i64; 3] = [0, -1, i64::MAX];

/// Stops a run after its first update.
#[derive(Default)]
struct OneUpdate(AtomicBool);

impl Observer for OneUpdate {
    fn on_event(&self, event: &Event) {
        self.0.fetch_or(matches!(event, Event::Update { .. }), Ordering::Relaxed);
    }

    fn should_stop(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

#[test]
fn a_config_with_an_extreme_number_is_refused_or_trains() {
    let mut panics = Vec::new();
    let mut trained = 0;
    for algorithm in BUILT_IN.iter().filter(|algorithm| algorithm.is_suggested) {
        let spec = simulator::make("Pendulum-v1").unwrap().spec();
        let env = if (algorithm.unmet_need)(&spec).is_none() { "Pendulum-v1" } else { "CartPole-v1" };
        let keys: Vec<_> = Schema::core().keys_of(algorithm).collect();
        let small =
            [("hidden", 4), ("envs", 2), ("rollout_steps", 8), ("warmup_steps", 8), ("buffer_size", 64)];
        for (key, value) in keys.iter().flat_map(|key| EXTREMES.map(|value| (key, value))) {
            let folder = tempfile::tempdir().unwrap();
            let mut config = toml::Table::from_iter([("algo".into(), algorithm.name.into())]);
            let settings = small.into_iter().filter(|(key, _)| keys.contains(key)).chain([(*key, value)]);
            config.extend(settings.map(|(key, value)| (key.into(), value.into())));
            let path = folder.path().join("config.toml");
            fs::write(&path, config.to_string()).unwrap();
            let options = TrainOptions {
                config: Some(path),
                out: Some(folder.path().join("run")),
                ..Default::default()
            };
            let observer = OneUpdate::default();
            if catch_unwind(AssertUnwindSafe(|| train_with(env.into(), &options, &observer))).is_err() {
                panics.push(format!("{} with {key} = {value}", algorithm.name));
            }
            trained += usize::from(observer.should_stop());
        }
    }
    assert!(panics.is_empty(), "{panics:#?}");
    assert!(trained > 100, "only {trained} of the configs were accepted");
}

#[test]
fn a_checkpoint_that_is_cut_short_or_changed_is_refused_or_reads_as_before() {
    let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    let mut checkpoint = Checkpoint::default();
    checkpoint.put("steps", &7).unwrap();
    checkpoint.put_tensor("weights", vec![0.5; 9]).unwrap();
    let whole = checkpoint.into_bytes().unwrap();
    let mut rng = Pcg64::seed_from_u64(1);
    for position in 0..whole.len() {
        fs::write(&path, &whole[..position]).unwrap();
        assert!(Checkpoint::read(&path).is_err());

        let mut changed = whole.clone();
        changed[position] ^= rng.random_range(1..=u8::MAX);
        fs::write(&path, changed).unwrap();
        if let Ok(read) = Checkpoint::read(&path) {
            assert_eq!(
                (read.get::<u8>("steps").unwrap(), read.tensor("weights", 9).unwrap()),
                (7, vec![0.5; 9])
            );
        }
    }
}

#[test]
fn curves_with_extreme_numbers_are_refused_or_drawn() {
    let folder = tempfile::tempdir().unwrap();
    let [curves, figure] = ["curves.csv", "figure.svg"].map(|name| folder.path().join(name));
    for extreme in ["0", "-1", "18446744073709551615", "1e308", "-1e308", "nan"] {
        for row in [format!("{extreme},1,a,1"), format!("9,{extreme},a,1"), format!("9,1,a,{extreme}")] {
            fs::write(&curves, format!("Env,TotalEnvInteracts,AvgEpRet,SurrObj,Seed\nA,5,2,a,1\nA,{row}\n"))
                .unwrap();
            let words = [
                "plot".as_ref(),
                "--learning-curve-csv".as_ref(),
                curves.as_os_str(),
                "--save-figure-path".as_ref(),
                figure.as_os_str(),
            ];
            let matches = plot::Arguments::augment_args(clap::Command::new("plot")).get_matches_from(words);
            fs::remove_file(&figure).ok();
            let is_drawn = plot::run(plot::Arguments::from_arg_matches(&matches).unwrap()).is_ok();
            assert_eq!(is_drawn, figure.exists(), "{row}");
        }
    }
}
