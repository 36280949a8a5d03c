//! Compares BabyAI's grid with the `minigrid` package, step for step.

use end_to_end::python;
use serde::Deserialize;
use simulator::tasks::babyai::{Door, Item, Kind, Thing, World};

type Code = [u8; 3];

#[derive(Deserialize)]
struct Played {
    target: Code,
    first: State,
    /// Each step holds the action, the reward, `terminated`, `truncated`, and the next state.
    steps: Vec<(u32, f64, bool, bool, State)>,
}

#[derive(Deserialize)]
struct State {
    cells: Vec<Code>,
    position: usize,
    direction: u8,
    carried: Option<Code>,
}

fn thing(code @ [_, colour, _]: Code) -> Thing {
    let doors = [Door::Open, Door::Closed, Door::Locked].map(|state| Thing::Door(state, colour));
    let items = [Kind::Key, Kind::Ball, Kind::Box].map(|kind| Thing::Item(Item { kind, colour }));
    [Thing::Empty, Thing::Wall]
        .into_iter()
        .chain(doors)
        .chain(items)
        .find(|thing| thing.code() == code)
        .unwrap()
}

fn world(State { cells, position, direction, carried }: &State, target: Code, steps: u32) -> World {
    let item = |code| if let Thing::Item(item) = thing(code) { item } else { panic!("{code:?} is no item") };
    let (cells, carried, target) =
        (cells.iter().copied().map(thing).collect(), carried.map(item), item(target));
    World { size: 8, cells, position: *position, direction: *direction, carried, target, steps, horizon: 64 }
}

#[test]
fn every_step_is_minigrids() {
    let (mut successes, mut unlockings, mut refusals) = (0, 0, 0);
    for (seed, Played { target, first, steps }) in
        python::<Vec<Played>>("minigrid_episodes.py", [""; 0]).into_iter().enumerate()
    {
        let mut ours = world(&first, target, 0);
        for (time, (action, reward, terminated, truncated, after)) in (1..).zip(steps) {
            let (faced, step) = (ours.cells[ours.ahead()], ours.step(action));
            assert_eq!(ours, world(&after, target, time), "seed {seed} at {time}");
            assert_eq!(
                (step.reward, step.terminated, step.is_last()),
                (reward, terminated, terminated || truncated)
            );
            successes += u32::from(terminated);
            if let (5, Thing::Door(Door::Locked, _)) = (action, faced) {
                *if ours.cells[ours.ahead()] == faced { &mut refusals } else { &mut unlockings } += 1;
            }
        }
    }
    assert!(successes.min(unlockings).min(refusals) >= 20, "{successes}, {unlockings} and {refusals}");
}
