use end_to_end::Workshop;
use serde_json::Value;

use crate::median;

const ROUNDS: usize = 3;

fn train_seconds(outcome: &Value) -> f64 {
    outcome["train_seconds"].as_f64().unwrap()
}

/// Returns the median training time with each set of flags. The sets take turns.
fn race<const N: usize>(common: &str, flags: [&str; N]) -> [f64; N] {
    let time = |flags| train_seconds(&Workshop::default().json(&format!("trainer {common} {flags}")));
    let rounds = [(); ROUNDS].map(|()| flags.map(time));
    std::array::from_fn(|runner| median(rounds.iter().map(|round| round[runner])))
}

pub fn lander() {
    println!("| Seed | Quantized return | Float return | Seconds | MiB |\n|---|---|---|---|---|");
    for seed in 1..=3 {
        let (outcome, cost) =
            Workshop::default().watch(&format!("trainer --env LunarLander-v2 --seed {seed}"));
        let [quantized, float] =
            ["mean_return", "float_mean_return"].map(|key| outcome[key].as_f64().unwrap());
        println!("| {seed} | {quantized:.1} | {float:.1} | {:.1} | {:.0} |", cost.seconds, cost.mebibytes);
    }
}

pub fn engines() {
    println!(
        "| Hidden layers | Steps | `native`, seconds | `torch`, seconds | `auto` takes |\n|---|---|---|---|---|"
    );
    for (hidden, steps) in [("64,64", 262_144), ("256,256", 131_072), ("1024,1024", 12_288)] {
        let common = format!("--env CartPole-v1 --device cpu --hidden {hidden} --weights int16 --force");
        let [native, torch] =
            race(&format!("{common} --steps {steps}"), ["--engine native", "--engine torch"]);
        let chosen = &Workshop::default().json(&format!("trainer {common} --steps 1"))["engine"];
        println!("| {hidden} | {steps} | {native:.2} | {torch:.2} | `{}` |", chosen.as_str().unwrap());
    }
}

pub fn export() {
    println!(
        "| Steps trained | Seed | The gate's episodes | Their mean return | Seconds |\n|---|---|---|---|---|"
    );
    for (steps, seed) in [(1, 1), (12_288, 1), (12_288, 2), (12_288, 3)] {
        let workshop = Workshop::default();
        workshop.run(&format!(
            "trainer --env CartPole-v1 --device cpu --hidden 1024,1024 --steps {steps} --seed {seed} --out run"
        ));
        // Resuming a finished run only exports it again.
        let (_, cost) = workshop.watch("trainer --resume run");
        let report: serde_json::Value =
            serde_json::from_slice(&workshop.read("run/quantization.json")).unwrap();
        let played = &report["attempts"].as_array().unwrap().last().unwrap()["closed_loop"];
        let (episodes, mean_return) = (&played["episodes"], end_to_end::mean_return(played));
        println!("| {steps} | {seed} | {episodes} | {mean_return:.0} | {:.1} |", cost.seconds);
    }
}

pub fn scaling() {
    println!("| Run | One thread, seconds | Two threads | Ratio |\n|---|---|---|---|");
    // DQN learns one network, so only the engine can give a second thread its gradient steps.
    let wide = "--algo dqn --hidden 256,256 --weights int16 --force --gate-steps 1000 --batch-size";
    for (name, flags) in [
        ("the default lander", String::new()),
        ("DQN, one 256-256 network, batches of 256", format!("{wide} 256 --steps 40000")),
        ("the same with batches of 1,024", format!("{wide} 1024 --steps 10000")),
    ] {
        let [one, two] = race(&format!("--env LunarLander-v2 {flags}"), ["--threads 1", "--threads 2"]);
        println!("| {name} | {one:.2} | {two:.2} | {:.2} |", one / two);
    }

    println!("\n| Workload | Steps | Seconds | MiB |\n|---|---|---|---|");
    for (preset, steps) in [("rltools-ppo", 1_000_000), ("rltools-sac", 10_000)] {
        for steps in [steps, 10 * steps] {
            let line =
                format!("trainer --preset {preset} --steps {steps} --threads 1 --weights int16 --force");
            let (outcome, cost) = Workshop::default().watch(&line);
            println!("| `{preset}` | {steps} | {:.2} | {:.0} |", train_seconds(&outcome), cost.mebibytes);
        }
    }
}
