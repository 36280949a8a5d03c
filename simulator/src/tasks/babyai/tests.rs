//! BabyAI's levels, and what each agent sees of them. Parity with MiniGrid is tested in the `tests` package.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use super::{Dialogue, Door, Item, Kind, Level, Partner, PartnerFactory, Protocol, Role, Thing, World};
use crate::{Env, Error};

/// Returns the fewest turns and steps after which the receiver faces something that is `wanted`.
fn way_to(world: &World, wanted: impl Fn(Thing) -> bool) -> Option<Vec<u32>> {
    let mut seen = HashSet::new();
    let mut queue = VecDeque::from([(world.clone(), Vec::new())]);
    while let Some((world, way)) = queue.pop_front() {
        if wanted(world.cells[world.ahead()]) {
            return Some(way);
        }
        for action in 0..3 {
            let mut next = world.clone();
            next.step(action);
            if seen.insert((next.position, next.direction)) {
                queue.push_back((next, [&way[..], &[action]].concat()));
            }
        }
    }
    None
}

/// Goes to the target, or else does the next thing that stands between.
fn errand(world: &World) -> Vec<u32> {
    let then = |way: Option<Vec<u32>>, action| way.map(|way| [way, vec![action]].concat());
    let is_key = |thing| matches!(thing, Thing::Item(Item { kind: Kind::Key, .. }));
    let is_shut = |thing| matches!(thing, Thing::Door(Door::Closed | Door::Locked, _));
    way_to(world, |thing| thing == Thing::Item(world.target))
        .or_else(|| {
            then(way_to(world, is_key).filter(|_| world.cells.iter().any(|&thing| is_shut(thing))), 3)
        })
        .or_else(|| then(way_to(world, is_shut), 5))
        .or_else(|| then(way_to(world, |thing| thing == Thing::Empty).filter(|_| world.carried.is_some()), 4))
        .or_else(|| then(way_to(world, |thing| !is_key(thing) && matches!(thing, Thing::Item(_))), 3))
        .expect("something can be done")
}

#[test]
fn a_scripted_solver_finishes_ten_thousand_of_each_level() {
    for level in Level::ALL {
        let mut twins = 0;
        for seed in 0..10_000 {
            let mut world = level.generate(seed);
            twins += usize::from(
                world.cells.iter().filter(|&&thing| thing == Thing::Item(world.target)).count() > 1,
            );
            let last = loop {
                let mut steps = errand(&world).into_iter().map(|action| world.step(action));
                if let Some(last) = steps.find(|step| step.is_last()) {
                    break last;
                }
            };
            assert!(last.terminated && last.reward > 0.1, "{level:?} with seed {seed}");
        }
        // One time in twelve.
        assert!(if level == Level::Ambiguous { (730..940).contains(&twins) } else { twins == 0 }, "{twins}");
    }
}

/// Says how many times it has spoken, or else turns left.
struct Counter(f32);

impl Partner for Counter {
    fn reset(&mut self, _: u64) -> Result<(), Error> {
        self.0 = 0.0;
        Ok(())
    }

    fn act(&mut self, _: &[f32], action: &mut [f32]) -> Result<(), Error> {
        self.0 += 1.0;
        action.fill(if action.len() > 1 { self.0 } else { 0.0 });
        Ok(())
    }
}

fn counter() -> PartnerFactory {
    Arc::new(|| Ok(Box::new(Counter(0.0))))
}

#[test]
fn a_message_is_sent_every_n_steps_and_stays_in_force() {
    let usual = Protocol { n: 3, len_message: 2, ..Protocol::default() };
    for (protocol, heard) in [
        (usual, [1, 1, 1, 2, 2, 2, 3]),
        (Protocol { conventional: true, ..usual }, [1, 1, 1, 4, 4, 4, 7]),
        (Protocol { no_comm: true, ..usual }, [0; 7]),
    ] {
        let mut seat = Dialogue { level: Level::Locked, protocol }.seat(Role::Receiver, &counter()).unwrap();
        let mut observation = [0.0; 11];
        for (time, symbol) in heard.into_iter().enumerate() {
            match time {
                0 => seat.reset(1, &mut observation).unwrap(),
                _ => _ = seat.step(&[6.0], &mut observation).unwrap(),
            }
            let age = time as u8 % 3;
            let last_action = if time == 0 { 0 } else { 7 };
            assert_eq!(observation[7..], [symbol, symbol, age, last_action].map(f32::from));
        }
        assert_eq!(seat.transcript(), [0, 0, 3, 3, 6, 6].map(|time| heard[time]));
    }
}

#[test]
fn the_sender_sees_the_grid_turned_so_that_the_receiver_faces_up() {
    let dialogue = Dialogue { level: Level::Ambiguous, protocol: Protocol::default() };
    let mut seat = dialogue.seat(Role::Sender, &counter()).unwrap();
    let mut observation = vec![0.0; seat.spec().observations.len()];
    for seed in 0..40 {
        let world = dialogue.level.generate(seed);
        let mut expected = vec![[0; 3]; 81];
        for (cell, thing) in world.cells.iter().enumerate() {
            let [x, y] = (0..=world.direction).fold([cell % 9, cell / 9], |[x, y], _| [y, 8 - x]);
            expected[9 * y + x] = if cell == world.position { [11, 0, 0] } else { thing.code() };
        }
        seat.reset(seed, &mut observation).unwrap();
        let seen: Vec<u8> =
            dialogue.sight(Role::Sender).as_original(&observation).iter().map(|&value| value as u8).collect();
        assert_eq!(seen[..243], expected.concat());
        let own = expected.iter().position(|code| code[0] == 11).unwrap();
        assert_eq!(expected[own - 9], world.cells[world.ahead()].code());
    }
}

#[test]
fn only_the_receiver_knows_the_mission_unless_the_sender_is_informed() {
    let sizes = |protocol| {
        Role::BOTH.map(|role| Dialogue { level: Level::GoToObj, protocol }.spec_of(role).observations.len())
    };
    let near = 4;
    let grid = 72;
    let mission = 3;
    let message = 8;
    let reminders = 2;
    assert_eq!(sizes(Protocol::default()), [near + mission + message + reminders, grid + message]);
    assert_eq!(sizes(Protocol { informed_sender: true, ..Protocol::default() })[1], grid + mission + message);
    assert_eq!(
        sizes(Protocol { archimedean: true, ..Protocol::default() }),
        [grid + mission + message + reminders, near + message]
    );
}
