//! The four levels, and how a seed lays one out.

use std::ops::RangeInclusive;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::world::{COLOURS, Door, Item, Kind, Thing, World};

/// The walls between the four rooms lie on this row and this column.
const MIDDLE: u32 = 4;
/// The columns and the rows of a room's floor.
type Room = [RangeInclusive<u32>; 2];
const ONLY_ROOM: Room = [1..=6, 1..=6];
const FIRST_ROOM: Room = [1..=3, 1..=3];
const SECOND_ROOM: Room = [5..=7, 1..=3];

/// One of the four levels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Level {
    /// There is one room, with the target in it.
    GoToObj,
    /// The target is behind a closed door.
    Unlocked,
    /// The door needs the key that lies in the first room.
    Locked,
    /// The second room also holds another object, and the sender is not told which is the target.
    Ambiguous,
}

impl Level {
    /// The levels are listed from the easiest.
    pub const ALL: [Self; 4] = [Self::GoToObj, Self::Unlocked, Self::Locked, Self::Ambiguous];

    /// Returns the id of the level's environment.
    pub fn id(self) -> &'static str {
        match self {
            Self::GoToObj => "BabyAI-GoToObj-v0",
            Self::Unlocked => "BabyAI-GoToObjUnlocked-v0",
            Self::Locked => "BabyAI-GoToObjLocked-v0",
            Self::Ambiguous => "BabyAI-GoToObjLocked_ambiguous-v0",
        }
    }

    /// Returns the level's short name, which is the middle of its id.
    pub fn name(self) -> &'static str {
        self.id().split('-').nth(1).expect("an id has three parts")
    }

    /// Returns the level with this id.
    pub fn named(id: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|level| level.id() == id)
    }

    pub(super) fn size(self) -> usize {
        if self == Self::GoToObj { 8 } else { 9 }
    }

    /// Lays out the start of the episode with this seed.
    pub fn generate(self, seed: u64) -> World {
        let size = self.size();
        let has_rooms = self != Self::GoToObj;
        let is_wall = |line: usize| line == 0 || line == size - 1 || (has_rooms && line == MIDDLE as usize);
        let cell =
            |cell| if is_wall(cell % size) || is_wall(cell / size) { Thing::Wall } else { Thing::Empty };
        let world = World {
            size,
            cells: (0..size * size).map(cell).collect(),
            position: 0,
            direction: 0,
            carried: None,
            target: Item { kind: Kind::Key, colour: 0 },
            steps: 0,
            horizon: if has_rooms { 100 } else { 64 },
        };
        let mut builder = LevelBuilder { world, rng: Pcg64::seed_from_u64(seed) };
        match self {
            Self::GoToObj => builder.one_room(),
            Self::Unlocked => builder.two_rooms(Door::Closed, 1),
            Self::Locked => builder.two_rooms(Door::Locked, 1),
            Self::Ambiguous => builder.two_rooms(Door::Locked, 2),
        }
        builder.world
    }
}

struct LevelBuilder {
    world: World,
    rng: Pcg64,
}

impl LevelBuilder {
    fn one_room(&mut self) {
        self.place_receiver(ONLY_ROOM);
        let size = self.world.size;
        let position = self.world.position;
        let distance =
            |cell: usize| (cell % size).abs_diff(position % size) + (cell / size).abs_diff(position / size);
        self.world.target = self.item(&[Kind::Key, Kind::Ball, Kind::Box]);
        let cell = std::iter::repeat_with(|| self.free_cell(ONLY_ROOM)).find(|&cell| distance(cell) >= 2);
        self.world.cells[cell.expect("the draws do not end")] = Thing::Item(self.world.target);
    }

    /// The objects are drawn alike, so the last may as well be the target.
    fn two_rooms(&mut self, door: Door, objects: usize) {
        let key = self.item(&[Kind::Key]);
        let doorway = self.cell([MIDDLE..=MIDDLE, 1..=3]);
        self.world.cells[doorway] = Thing::Door(door, key.colour);
        if door == Door::Locked {
            self.place(key, FIRST_ROOM);
        }
        self.place_receiver(FIRST_ROOM);
        for _ in 0..objects {
            self.world.target = self.item(&[Kind::Ball, Kind::Box]);
            self.place(self.world.target, SECOND_ROOM);
        }
    }

    fn item(&mut self, kinds: &[Kind]) -> Item {
        Item {
            kind: *kinds.choose(&mut self.rng).expect("there is a kind"),
            colour: self.rng.random_range(0..COLOURS),
        }
    }

    fn cell(&mut self, room: Room) -> usize {
        let [x, y] = room.map(|range| self.rng.random_range(range) as usize);
        y * self.world.size + x
    }

    fn free_cell(&mut self, room: Room) -> usize {
        loop {
            let cell = self.cell(room.clone());
            if self.world.cells[cell] == Thing::Empty {
                return cell;
            }
        }
    }

    fn place(&mut self, item: Item, room: Room) {
        let cell = self.free_cell(room);
        self.world.cells[cell] = Thing::Item(item);
    }

    fn place_receiver(&mut self, room: Room) {
        loop {
            self.world.position = self.free_cell(room.clone());
            self.world.direction = self.rng.random_range(0..4);
            if matches!(self.world.cells[self.world.ahead()], Thing::Empty | Thing::Wall) {
                return;
            }
        }
    }
}
