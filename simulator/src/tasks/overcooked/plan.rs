//! What defines a layout. A policy file records it.

use serde::{Deserialize, Serialize};

use crate::Error;

pub(super) const DEFAULT_VALUE: u16 = 20;
pub(super) const DEFAULT_TICKS: u8 = 20;

const CLASSICS: [(&[&str], &str); 5] = [
    (&["cramped_room"], "XXPXX O..2O X1..X XDXSX"),
    (&["asymmetric_advantages"], "XXXXXXXXX O.XSXOX.S X...P.1.X X2..P...X XXXDXDXXX"),
    (&["coordination_ring"], "XXXPX X.1.P D2X.X O...X XOSXX"),
    (&["forced_coordination", "random0"], "XXXPX O.X1P O2X.X D.X.X XXXSX"),
    (&["counter_circuit_o_1order", "random3"], "XXXPPXXX X..2...X D.XXXX.S X..1...X XXXOOXXX"),
];

/// A layout's grid and its orders.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
pub struct Plan {
    /// People know the layout by this name.
    pub name: String,
    /// The rows are listed from the north, with `.` for floor.
    pub rows: Vec<String>,
    /// A soup that is not listed earns nothing, and takes the default time.
    pub(super) recipes: Vec<Recipe>,
}

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
pub(super) struct Recipe {
    pub onions: u8,
    pub tomatoes: u8,
    pub value: u16,
    pub ticks: u8,
}

impl Plan {
    /// Makes a plan in which only onion soup is ordered.
    pub(super) fn plain(name: &str, rows: Vec<String>) -> Self {
        let recipe = Recipe { onions: 3, tomatoes: 0, value: DEFAULT_VALUE, ticks: DEFAULT_TICKS };
        Self { name: name.into(), rows, recipes: vec![recipe] }
    }

    /// Returns the five classic layouts.
    pub fn classics() -> impl Iterator<Item = Self> {
        CLASSICS.iter().map(|(names, rows)| Self::plain(names[0], rows.split(' ').map(Into::into).collect()))
    }

    /// Returns the classic layout with this name or alias.
    pub fn classic(name: &str) -> Option<Self> {
        Self::classics().nth(CLASSICS.iter().position(|(names, _)| names.contains(&name))?)
    }

    /// Returns whether the two plans differ in their names at most.
    pub fn is_same_kitchen(&self, other: &Self) -> bool {
        (&self.rows, &self.recipes) == (&other.rows, &other.recipes)
    }

    /// Checks that an agent which learned here may play in `other`.
    pub fn check_is(&self, other: &Self) -> Result<(), Error> {
        let ours = &self.name;
        let theirs = &other.name;
        match () {
            () if self.is_same_kitchen(other) => Ok(()),
            () if ours == theirs => Err(Error::Mismatch(format!(
                "it was trained for another layout named {ours}, with other tiles or orders"
            ))),
            () => Err(Error::Mismatch(format!("it was trained for the layout {ours}, and not for {theirs}"))),
        }
    }
}
