//! Overcooked (Carroll and others, 2019): two cooks make soup in a grid kitchen.

mod family;
mod features;
mod game;
mod grid;
mod human;
mod kitchen;
mod layout;
mod layout_file;
mod picture;
mod plan;
mod routes;
#[cfg(test)]
mod tests;

pub use family::Options;
pub use game::{Action, Cook, Direction, Game, Item, Rules, Soup};
pub use human::{CREDIT, HumanStep, Split, human_steps, package};
pub use kitchen::{Annealing, FEATURES, HORIZON, Kitchen, PartnerSeat, Player, STEPS_PER_SECOND, View};
pub use layout::Layout;
pub use plan::Plan;

/// Every id starts with this. A classic layout's name or a file's path follows.
pub const PREFIX: &str = "overcooked:";

/// The ids of the classic layouts, and then their aliases.
pub const IDS: [&str; 7] = [
    "overcooked:cramped_room",
    "overcooked:asymmetric_advantages",
    "overcooked:coordination_ring",
    "overcooked:forced_coordination",
    "overcooked:counter_circuit_o_1order",
    "overcooked:random0",
    "overcooked:random3",
];
