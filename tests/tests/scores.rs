//! Tests the scores of whole runs with the built-in settings.

use end_to_end::scores::{ALGORITHMS, TABLE, measure_cell, score};
use end_to_end::{Workshop, repository};

#[test]
fn each_shipped_model_reaches_the_highest_target_of_its_task() {
    for (env, cells) in TABLE {
        let found =
            score(&Workshop::default(), repository(&format!("models/{env}.policy")).to_str().unwrap());
        assert!(cells.iter().flatten().all(|(target, _)| found >= *target), "{env}: {found}");
    }
}

#[test]
fn the_default_lander_passes_the_gate_and_scores_270() {
    let workshop = Workshop::default();
    assert_eq!(workshop.json("trainer --env LunarLander-v2 --out run")["gate"], "passed");
    let mean_return = score(&workshop, "run/model.policy");
    assert!(mean_return >= 270.0, "{mean_return}");
}

#[test]
#[ignore = "a score table: `cargo xtask test --full` runs it"]
fn every_cell_of_the_table_reaches_its_target() {
    let mut misses = Vec::new();
    for (env, cells) in TABLE {
        for (algorithm, (target, _)) in
            ALGORITHMS.iter().zip(cells).filter_map(|(name, cell)| Some((name, cell?)))
        {
            let (median, _) = measure_cell(env, algorithm);
            misses.extend(
                (median < target).then(|| format!("{env} {algorithm}: {median:.1} against {target}")),
            );
        }
    }
    assert!(misses.is_empty(), "{misses:#?}");
}

#[test]
#[ignore = "a score table: `cargo xtask test --full` runs it"]
fn the_default_lander_scores_270_on_three_seeds_within_1_gib() {
    for seed in 1..=3 {
        let workshop = Workshop::default();
        let (_, cost) =
            workshop.watch(&format!("trainer --env LunarLander-v2 --seed {seed} --threads 2 --out run"));
        let mean_return = score(&workshop, "run/model.policy");
        println!(
            "seed {seed}: return {mean_return:.1} in {:.0} s and {:.0} MiB",
            cost.seconds, cost.mebibytes
        );
        assert!(mean_return >= 270.0 && (1.0..=1024.0).contains(&cost.mebibytes));
    }
}

#[test]
#[ignore = "a score table: `cargo xtask test --full` runs it"]
fn the_rltools_presets_have_a_median_return_of_minus_180() {
    for preset in ["rltools-ppo", "rltools-sac"] {
        let mut returns = [1, 2, 3, 4, 5].map(|seed| {
            let workshop = Workshop::default();
            workshop.run(&format!("trainer --preset {preset} --seed {seed} --out run"));
            score(&workshop, "run/model.policy")
        });
        println!("{preset}: {returns:.1?}");
        returns.sort_by(f64::total_cmp);
        assert!(returns[2] >= -180.0);
    }
}
