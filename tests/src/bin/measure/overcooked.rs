//! Measures how fast Overcooked steps, and how its agents score with each partner.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use end_to_end::overcooked::original;
use end_to_end::{Workshop, mean_return, repository};
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg64;
use simulator::tasks::overcooked::{Action, Game, HORIZON, Layout, Plan, Rules};

use crate::median;

const GAMES: u32 = 10_000;

/// Measures the native kitchen's speed. The time includes sampling the actions, as it does for the peer.
fn steps_per_second(plan: &Plan) -> f64 {
    let (layout, mut rng) = (Arc::new(Layout::new(plan.clone()).unwrap()), Pcg64::seed_from_u64(0));
    let start = Instant::now();
    for _ in 0..GAMES {
        let mut game = Game::new(layout.clone(), Rules::New, HORIZON);
        for _ in 0..HORIZON {
            black_box(game.step([(); 2].map(|()| *Action::ALL.choose(&mut rng).unwrap())));
        }
    }
    f64::from(GAMES * HORIZON) / start.elapsed().as_secs_f64()
}

pub fn speed() {
    println!("| Layout | Steps a second | `overcooked-ai` | Ratio |\n|---|---|---|---|");
    for plan in Plan::classics() {
        let rounds =
            [(); 3].map(|()| [steps_per_second(&plan), original("speed", std::slice::from_ref(&plan.name))]);
        let [ours, theirs] = [0, 1].map(|side| median(rounds.iter().map(|round| round[side])));
        let ratio = median(rounds.iter().map(|[ours, theirs]| ours / theirs));
        println!("| {} | {:.0} million | {theirs:.0} | {ratio:.0} |", plan.name, ours / 1e6);
    }
}

pub fn pairings() {
    println!(
        "| Layout | SP + SP | SP + HP | PPO_BC + HP | BC + HP | PPO_BC + BC |\n|---|---|---|---|---|---|"
    );
    for Plan { name, .. } in Plan::classics() {
        let workshop = Workshop::default();
        std::fs::copy(repository(&format!("models/{name}.policy")), workshop.path("sp")).unwrap();
        for flags in ["--algo bc --out bc", "--algo bc --split test --out hp", "--partner bc --out ppo_bc"] {
            workshop.run(&format!("trainer --env overcooked:{name} {flags}"));
        }
        let score = |line: String| mean_return(&workshop.json(&format!("policy eval {line}")));
        let beside = |(agent, partner)| {
            let [first, second] =
                [0, 1].map(|seat| score(format!("{agent} --partner {partner} --seat {seat}")));
            format!("{first:.0} / {second:.0}")
        };
        let cells = [("sp", "hp"), ("ppo_bc", "hp"), ("bc", "hp"), ("ppo_bc", "bc")].map(beside);
        println!("| {name} | {:.0} | {} |", score("sp".into()), cells.join(" | "));
    }
}
