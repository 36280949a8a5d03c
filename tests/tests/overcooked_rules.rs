//! Compares Overcooked's rules and encodings with the human games and the original's code.

use std::sync::Arc;

use end_to_end::overcooked::original;
use serde::Deserialize;
use simulator::tasks::overcooked::{
    Action, Game, HORIZON, HumanStep, Layout, Plan, Rules, Split, View, human_steps,
};

#[test]
fn every_step_of_the_human_games_is_reproduced() {
    let layouts: Vec<Plan> = Plan::classics().collect();
    let splits = [Split::Train, Split::Test].map(|split| human_steps(split, &layouts, &drop).unwrap());
    assert_eq!(splits.each_ref().map(Vec::len), [46_729, 44_373]);
    for (index, HumanStep { before, actions, after, score }) in splits.iter().flatten().enumerate() {
        let mut game = before.clone();
        let earned = game.step(*actions).score;
        assert_eq!((game.cooks, &game.items, earned), (after.cooks, &after.items, *score), "step {index}");
    }
}

#[derive(Deserialize)]
struct Played {
    file: String,
    steps: Vec<Step>,
}

#[derive(Deserialize)]
struct Step {
    actions: [usize; 2],
    score: u32,
    shaped: [u8; 2],
    features: Vec<f32>,
    grid: Vec<f32>,
}

#[test]
fn the_new_rules_the_shaping_and_both_encodings_are_the_originals() {
    let others = ["counter_circuit", "cramped_room_tomato", "bonus_order_test", "simple_o_t", "mdp_test"];
    let names: Vec<String> = Plan::classics().map(|plan| plan.name).chain(others.map(Into::into)).collect();
    let games: Vec<Played> = original("games", &names);
    for (name, Played { file, steps }) in names.iter().zip(&games) {
        let plan = Plan::parse(name, &std::fs::read_to_string(file).unwrap()).unwrap();
        assert!(Plan::classic(name).is_none_or(|classic| classic == plan), "{name}");
        let mut game = Game::new(Arc::new(Layout::new(plan).unwrap()), Rules::New, HORIZON);
        for (time, step) in steps.iter().enumerate() {
            let earnings = game.step(step.actions.map(|index| Action::ALL[index]));
            assert_eq!((earnings.score, earnings.shaped), (step.score, step.shaped), "{name} at {time}");
            for (view, expected) in [(View::Features, &step.features), (View::Grid, &step.grid)] {
                let mut rows = [Vec::new(), Vec::new()];
                rows.iter_mut().enumerate().for_each(|(seat, row)| view.observe(&game, seat, row));
                assert_eq!(&rows.concat(), expected, "{view:?} of {name} at {time}");
            }
        }
    }
    let mut scores: Vec<u32> = games.iter().flat_map(|game| &game.steps).map(|step| step.score).collect();
    scores.sort();
    scores.dedup();
    assert!(scores.len() >= 4, "the games served too few kinds of soup: {scores:?}");
}
