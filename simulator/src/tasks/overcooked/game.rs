//! The rules.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::layout::{Layout, Tile};

pub(super) const POT_SIZE: u8 = 3;
const FOR_FILLING_A_POT: u8 = 3;
const FOR_A_NEEDED_DISH: u8 = 3;
const FOR_COLLECTING_SOUP: u8 = 5;

/// How a soup starts to cook.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, Default, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Rules {
    /// A soup starts by itself, once the pot is full.
    #[default]
    Old,
    /// A cook with empty hands must start it.
    New,
}

impl fmt::Display for Rules {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(if *self == Self::Old { "old" } else { "new" })
    }
}

/// A cook's action. The variants are in the order of a policy's choices.
#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Action {
    North,
    South,
    East,
    West,
    Stay,
    Interact,
}

impl Action {
    /// The actions are listed by their indices.
    pub const ALL: [Self; 6] = [Self::North, Self::South, Self::East, Self::West, Self::Stay, Self::Interact];
}

/// A way to face. The variants are in the order of the actions that lead that way.
#[derive(Serialize, Clone, Copy, Debug, PartialEq)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Direction {
    North,
    South,
    East,
    West,
}

impl Direction {
    pub(super) const ALL: [Self; 4] = [Self::North, Self::South, Self::East, Self::West];

    /// Returns how far one step goes eastward and southward.
    pub(super) fn offset(self) -> [isize; 2] {
        [[0, -1], [0, 1], [1, 0], [-1, 0]][self as usize]
    }

    pub(super) fn from(self, cell: usize, width: usize) -> usize {
        let [x, y] = self.offset();
        cell.wrapping_add_signed(y * width as isize + x)
    }
}

/// What a cook, a counter or a pot holds.
#[derive(Serialize, Clone, Copy, Debug, PartialEq)]
#[serde(tag = "item", rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Item {
    Onion,
    Tomato,
    Dish,
    Soup(Soup),
}

/// A pot's contents, or a dish of them.
#[derive(Serialize, Clone, Copy, Debug, Default, PartialEq)]
#[allow(missing_docs)]
pub struct Soup {
    pub onions: u8,
    pub tomatoes: u8,
    /// This is `None` until the soup starts to cook, and zero once it is finished.
    pub ticks_left: Option<u8>,
}

impl Soup {
    pub(super) fn is_full(self) -> bool {
        self.ticks_left.is_some() || self.onions + self.tomatoes == POT_SIZE
    }
}

/// One of the two cooks.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Cook {
    pub cell: usize,
    pub facing: Direction,
    pub held: Option<Item>,
}

/// What one step earned.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Earnings {
    /// The team scored this much.
    pub score: u32,
    /// Each cook earned this shaped reward, for getting nearer to a soup.
    pub shaped: [u8; 2],
}

/// A kitchen at one moment.
#[derive(Clone, Debug)]
pub struct Game {
    pub(super) layout: Arc<Layout>,
    pub(super) rules: Rules,
    /// The cooks are listed by seat.
    pub cooks: [Cook; 2],
    /// Each cell has whatever lies on its counter or in its pot.
    pub items: Vec<Option<Item>>,
    /// No rule depends on the steps that are left, but a cook sees the end coming.
    pub steps_left: u32,
}

impl Game {
    /// Starts a game that lasts this many steps.
    pub fn new(layout: Arc<Layout>, rules: Rules, steps: u32) -> Self {
        let cooks = layout.starts.map(|cell| Cook { cell, facing: Direction::North, held: None });
        Self { cooks, items: vec![None; layout.tiles.len()], steps_left: steps, layout, rules }
    }

    /// Returns the layout that it is played in.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Both cooks act, and then the pots cook.
    pub fn step(&mut self, actions: [Action; 2]) -> Earnings {
        let mut earnings = Earnings::default();
        if actions.contains(&Action::Interact) {
            let busy_pots = self.busy_pots();
            for seat in (0..2).filter(|&seat| actions[seat] == Action::Interact) {
                self.interact(seat, busy_pots, &mut earnings);
            }
        }
        self.walk(actions);
        self.simmer();
        self.steps_left = self.steps_left.saturating_sub(1);
        earnings
    }

    pub(super) fn soup_in(&self, pot: usize) -> Option<Soup> {
        if let Some(Item::Soup(soup)) = self.items[pot] { Some(soup) } else { None }
    }

    /// Counts the pots that are part filled, cooking or finished. A full one that waits to be started does not count.
    fn busy_pots(&self) -> usize {
        let soups = self.layout.pots.iter().filter_map(|&pot| self.soup_in(pot));
        soups.filter(|soup| soup.ticks_left.is_some() || !soup.is_full()).count()
    }

    fn interact(&mut self, seat: usize, busy_pots: usize, earnings: &mut Earnings) {
        let Cook { cell, facing, held } = self.cooks[seat];
        let target = self.layout.ahead(cell, facing);
        self.cooks[seat].held = match (self.layout.tiles[target], held) {
            (Tile::Counter, _) if held.is_some() != self.items[target].is_some() => {
                std::mem::replace(&mut self.items[target], held)
            }
            (Tile::Onions, None) => Some(Item::Onion),
            (Tile::Tomatoes, None) => Some(Item::Tomato),
            (Tile::Dishes, None) => {
                let carried = self.cooks.iter().filter(|cook| cook.held == Some(Item::Dish)).count();
                if carried < busy_pots && !self.items.contains(&Some(Item::Dish)) {
                    earnings.shaped[seat] = FOR_A_NEEDED_DISH;
                }
                Some(Item::Dish)
            }
            (Tile::Pot, _) => self.use_pot(target, held, &mut earnings.shaped[seat]),
            (Tile::Hatch, Some(Item::Soup(soup))) => {
                earnings.score += u32::from(self.layout.value(soup));
                None
            }
            _ => held,
        };
    }

    /// Returns what the cook then holds.
    fn use_pot(&mut self, pot: usize, held: Option<Item>, shaped: &mut u8) -> Option<Item> {
        let mut soup = self.soup_in(pot).unwrap_or_default();
        match (held, soup.ticks_left) {
            (Some(Item::Dish), Some(0)) => {
                *shaped = FOR_COLLECTING_SOUP;
                return self.items[pot].take();
            }
            (Some(item @ (Item::Onion | Item::Tomato)), _) if !soup.is_full() => {
                *shaped = FOR_FILLING_A_POT;
                *if item == Item::Onion { &mut soup.onions } else { &mut soup.tomatoes } += 1;
            }
            (None, None) if self.rules == Rules::New && self.items[pot].is_some() => {
                soup.ticks_left = Some(self.layout.ticks(soup));
            }
            _ => return held,
        }
        self.items[pot] = Some(Item::Soup(soup));
        None
    }

    fn walk(&mut self, actions: [Action; 2]) {
        let before = self.cooks.map(|cook| cook.cell);
        let mut after = before;
        for ((cook, action), cell) in self.cooks.iter_mut().zip(actions).zip(&mut after) {
            let Some(&way) = Direction::ALL.get(action as usize) else { continue };
            cook.facing = way;
            let next = self.layout.ahead(*cell, way);
            *cell = if self.layout.tiles[next] == Tile::Floor { next } else { *cell };
        }
        if after[0] != after[1] && after != [before[1], before[0]] {
            [self.cooks[0].cell, self.cooks[1].cell] = after;
        }
    }

    fn simmer(&mut self) {
        for &pot in &self.layout.pots {
            let Some(Item::Soup(soup)) = &mut self.items[pot] else { continue };
            if self.rules == Rules::Old && soup.is_full() && soup.ticks_left.is_none() {
                soup.ticks_left = Some(self.layout.ticks(*soup));
            }
            soup.ticks_left = soup.ticks_left.map(|ticks| ticks.saturating_sub(1));
        }
    }
}
