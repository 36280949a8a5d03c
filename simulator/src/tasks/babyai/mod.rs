//! BabyAI with two agents (Unger and Bruni, 2020): a sender sees the grid, and a nearly blind receiver acts in it.

mod conversation;
mod dialogue;
mod family;
mod levels;
mod picture;
mod protocol;
mod seat;
mod sight;
#[cfg(test)]
mod tests;
mod turns;
mod world;

pub use dialogue::Dialogue;
pub use family::{OpenedLevel, Options};
pub use levels::Level;
pub use protocol::{Origin, Protocol, Role};
pub use seat::{Partner, PartnerFactory, Seat};
pub use sight::{Sight, WORDS};
pub use world::{ACTIONS, Door, Item, Kind, Thing, World};
