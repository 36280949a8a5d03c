//! The kinds of layer that a network needs once it is more than a chain of dense ones.
#![cfg_attr(not(feature = "graph"), allow(dead_code))]

pub mod add;
pub mod affine;
pub(crate) mod copy;
pub(crate) mod gather;
pub mod multiply;
pub mod norm;
pub mod phase;

use super::{Frame, Kind, Sizes};
use crate::fixed::Number;
use crate::format::Layer;

super::family! {
    add::Add,
    affine::Affine,
    copy::Copy,
    gather::Gather,
    multiply::Multiply,
    norm::Norm,
    phase::Phase,
}
