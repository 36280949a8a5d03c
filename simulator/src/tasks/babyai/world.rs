//! The grid and its rules, which are MiniGrid's.

use crate::Step;

/// The actions are to turn left, turn right, step forward, pick up, drop, toggle, and do nothing.
pub const ACTIONS: u32 = 7;
/// The colours are red, green, blue, purple, yellow and grey.
pub(super) const COLOURS: u8 = 6;
const GREY: u8 = 5;
/// Every episode is cut off here, whatever its horizon.
pub(super) const MAX_STEPS: u32 = 64;

/// A kind of item. Each has MiniGrid's number.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Kind {
    Key = 5,
    Ball,
    Box,
}

/// Something that can be carried.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Item {
    pub kind: Kind,
    pub colour: u8,
}

/// A door's state.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Door {
    Open,
    Closed,
    Locked,
}

/// What a cell holds.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Thing {
    Empty,
    Wall,
    /// A door has a state and a colour.
    Door(Door, u8),
    Item(Item),
}

impl Thing {
    /// Returns miniGrid's type, colour and state.
    pub fn code(self) -> [u8; 3] {
        match self {
            Self::Empty => [1, 0, 0],
            Self::Wall => [2, GREY, 0],
            Self::Door(state, colour) => [4, colour, state as u8],
            Self::Item(Item { kind, colour }) => [kind as u8, colour, 0],
        }
    }
}

/// One episode's state. Walls go all the way round.
#[derive(Clone, Debug, PartialEq)]
pub struct World {
    /// The grid has this many cells along a side.
    pub size: usize,
    /// The cells are listed row by row, from the north-west.
    pub cells: Vec<Thing>,
    /// The receiver stands on this cell.
    pub position: usize,
    /// The receiver faces east, south, west or north, numbered from 0.
    pub direction: u8,
    /// The receiver holds this item.
    pub carried: Option<Item>,
    /// Facing any such item ends the episode.
    pub target: Item,
    /// This many steps have been taken so far.
    pub steps: u32,
    /// Success after this many steps would earn a tenth of the full reward.
    pub horizon: u32,
}

impl World {
    /// Returns the cell that the receiver faces.
    pub fn ahead(&self) -> usize {
        let offsets = [1, self.size as isize, -1, -(self.size as isize)];
        self.position.wrapping_add_signed(offsets[usize::from(self.direction)])
    }

    /// Applies one of the receiver's actions, which must be below [`ACTIONS`].
    pub fn step(&mut self, action: u32) -> Step {
        let ahead = self.ahead();
        match (action, self.cells[ahead], self.carried) {
            (0, ..) => self.direction = (self.direction + 3) % 4,
            (1, ..) => self.direction = (self.direction + 1) % 4,
            (2, Thing::Empty | Thing::Door(Door::Open, _), _) => self.position = ahead,
            (3, Thing::Item(item), None) => (self.cells[ahead], self.carried) = (Thing::Empty, Some(item)),
            (4, Thing::Empty, Some(item)) => (self.cells[ahead], self.carried) = (Thing::Item(item), None),
            (5, Thing::Item(Item { kind: Kind::Box, .. }), _) => self.cells[ahead] = Thing::Empty,
            (5, Thing::Door(state, colour), carried) => {
                let state = match state {
                    Door::Open => Door::Closed,
                    Door::Locked if carried != Some(Item { kind: Kind::Key, colour }) => Door::Locked,
                    Door::Closed | Door::Locked => Door::Open,
                };
                self.cells[ahead] = Thing::Door(state, colour);
            }
            _ => {}
        }
        self.steps += 1;
        match self.reward() {
            Some(reward) => Step::new(reward, true, false),
            None => Step::new(0.0, false, self.steps >= MAX_STEPS),
        }
    }

    /// Returns the reward for success, if the mission is done.
    pub(super) fn reward(&self) -> Option<f64> {
        let is_done = self.cells[self.ahead()] == Thing::Item(self.target);
        is_done.then(|| 1.0 - 0.9 * (f64::from(self.steps) / f64::from(self.horizon)))
    }
}
