//! Chemistry (Ke and others, 2021), as GRADER uses it: colour some objects, each of which recolours its children.

mod edges;
mod env;
mod laws;
mod picture;
#[cfg(test)]
mod tests;
mod world;

pub use edges::Edges;
pub(crate) use env::ChemistryEnv;
pub(crate) use laws::Laws;
pub use world::{Colours, Graph, ID, Mode, Size, World};
