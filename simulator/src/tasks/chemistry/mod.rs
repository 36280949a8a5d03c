//! Chemistry (Ke and others, 2021), as GRADER uses it: colour some objects, each of which recolours its children.

mod edges;
mod env;
mod family;
mod laws;
mod picture;
#[cfg(test)]
mod tests;
mod world;

pub use edges::Edges;
use env::ChemistryEnv;
pub use family::Options;
use laws::Laws;
pub use world::{Colours, Graph, ID, Mode, Size, World};
