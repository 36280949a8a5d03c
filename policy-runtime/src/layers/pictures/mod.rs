//! The kinds of layer that pictures need.

#![cfg_attr(not(feature = "convolution"), allow(dead_code))]

pub(crate) mod add;
pub(crate) mod convolution;
pub(crate) mod copy;
pub(crate) mod modulate;
pub(crate) mod pixels;
pub(crate) mod pool;

use super::{Frame, Kind, Sizes, are_apart};
use crate::ActOptions;
use crate::fixed::{Number, Quad};
use crate::format::Layer;

super::kinds! {
    pixels::Pixels,
    convolution::Convolution<false, false>,
    convolution::Convolution<false, true>,
    #[cfg(feature = "int16-weights")]
    convolution::Convolution<true, false>,
    #[cfg(feature = "int16-weights")]
    convolution::Convolution<true, true>,
    pool::MaxPool,
    pool::AveragePool,
    copy::Copy,
    add::Add,
    modulate::Modulate,
}

/// Out of line, so that other policies take no longer for it. Returns the frame's `saturated` and `is_clamped`.
#[cold]
#[inline(never)]
pub(super) fn run_apart<N: Number>(
    layer: &Layer,
    parameters: &[u32],
    observation: &[N],
    scratch: &mut [Quad],
) -> Option<(u32, bool)> {
    let mut frame = Frame {
        observation,
        action: &mut [],
        scratch,
        options: ActOptions::new(),
        saturated: 0,
        is_clamped: false,
    };
    run(layer, parameters, &mut frame).map(|()| (frame.saturated, frame.is_clamped))
}
