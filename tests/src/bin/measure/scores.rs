//! Measures how well each algorithm and each of PPO's objectives learns.

use end_to_end::benchmarks::{GOALS, Returns, Trial, random_return};
use end_to_end::scores::{ALGORITHMS, TABLE, measure_cell};
use end_to_end::{Workshop, repository};

pub fn table() {
    println!("| | {} |\n|---|{}", ALGORITHMS.join(" | ").to_uppercase(), "---|".repeat(ALGORITHMS.len()));
    let mut longest: f64 = 0.0;
    for (env, cells) in TABLE {
        let mut row = format!("| {env} |");
        for (algorithm, cell) in ALGORITHMS.iter().zip(cells) {
            if let Some((_, zoo)) = cell {
                let (median, seconds) = measure_cell(env, algorithm);
                longest = longest.max(seconds);
                row +=
                    &format!(" **{median:.1}**{}", zoo.map(|zoo| format!(" ({zoo:.1})")).unwrap_or_default());
            }
            row += " |";
        }
        println!("{row}");
    }
    println!("\nThe longest run took {longest:.0} seconds.");
}

pub fn tasks() {
    println!("| Task | Flags | Episodes | Return |\n|---|---|---|---|");
    let row = |Trial { env, episodes, .. }: &Trial, flags: &str, Returns { mean_return, std_return, .. }| {
        println!("| {env} | {flags} | {episodes} | {mean_return:.1} ± {std_return:.1} |");
    };
    for trial in GOALS.iter().map(|(trial, _)| trial).chain(&Trial::MINING).chain([&Trial::PROCGEN]) {
        row(trial, trial.flags, trial.run());
    }
    row(&Trial::PROCGEN, "random play", random_return(&Trial::PROCGEN));
}

/// Compares PPO's objectives, and writes the log and the figure into `docs/figures`.
pub fn objectives() {
    let workshop = Workshop::default();
    for env in ["Pendulum-v1", "LunarLanderContinuous-v2"] {
        for objective in ["no-clipping-penalty", "clipping", "kl-penalty"] {
            for seed in 1..=3 {
                workshop.run(&format!(
                    "trainer -e {env} --hyperparams mujoco --surrogate-objective {objective} --seed {seed} \
                     --normalize-advantages none --normalize-rewards false --value-lambda 1 \
                     --log-csv-path objectives.csv --log-interval 8 --weights int16 --force"
                ));
            }
        }
    }
    print!(
        "{}",
        workshop.run("trainer plot --learning-curve-csv objectives.csv --save-figure-path objectives.png")
    );
    for name in ["objectives.csv", "objectives.png"] {
        std::fs::write(repository("docs/figures").join(name), workshop.read(name)).unwrap();
    }
}
