//! BabyAI with two agents (Unger and Bruni, 2020): a sender sees the grid, and a nearly blind receiver acts in it.

mod conversation;
mod dialogue;
mod levels;
mod picture;
mod protocol;
mod seat;
mod sight;
mod turns;
mod world;

pub use dialogue::Dialogue;
pub use levels::Level;
pub use protocol::{Origin, Protocol, Role};
pub use seat::{Partner, PartnerFactory, Seat};
pub use sight::{Sight, WORDS};
pub use world::{ACTIONS, Door, Item, Kind, Thing, World};
