//! The kinds of layer that pictures need.
#![cfg_attr(not(feature = "convolution"), allow(dead_code))]

pub(crate) mod convolution;
pub mod grouped;
pub(crate) mod modulate;
pub(crate) mod pixels;
pub(crate) mod pool;

use super::{Frame, Kind, Sizes, are_apart, graph};
use crate::fixed::Number;
use crate::format::Layer;

super::family! {
    pixels::Pixels,
    convolution::Convolution<false, false>,
    convolution::Convolution<false, true>,
    #[cfg(feature = "int16-weights")]
    convolution::Convolution<true, false>,
    #[cfg(feature = "int16-weights")]
    convolution::Convolution<true, true>,
    pool::MaxPool,
    pool::AveragePool,
    modulate::Modulate,
    grouped::Grouped,
    // Residual blocks reach these two sooner from here.
    graph::copy::Copy,
    graph::add::Add,
    ;
    graph
}
