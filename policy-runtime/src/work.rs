//! Counts how often one `act` runs each piece of the runtime's code, from its layers alone.
//!
//! A piece takes a nearly fixed number of instructions on a core, so the toolchain has only to price them. A loop
//! that some core unrolls is counted in whole turns and a tail, which suits every core whose turn divides that one.

use alloc::collections::BTreeMap;

use crate::error::LayerKind;
use crate::parameters::Width;

/// The most tiles in one turn of a dense kernel's loop.
const TURN_TILES: usize = 8;

/// A piece of the runtime's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    /// Entering and leaving `act`.
    Act,
    /// Choosing a layer of this kind, and setting it up.
    Layer(LayerKind),
    /// The work of such a layer on one value, or one unit.
    Value(LayerKind),
    /// Starting its unrolled loop, which fewer than four values skip.
    Unrolled(LayerKind),
    /// Its work on one pixel, beside that on the pixel's values.
    Pixel(LayerKind),
    /// Any other part of such a layer's work, which the layer's own file names.
    Part(LayerKind, &'static str),
    /// Scaling an action in 64 bits, as its shift is short.
    LongAction,
    /// What copying a value takes beside that, if it is also rectified.
    Rectified,
    /// Finding the top bit of a quotient, on a core that divides in software.
    Quotient,
    /// Starting on its other bits, unless they are all zero.
    LongQuotient,
    /// One of those.
    QuotientBit,
    /// Four values through a table.
    TableQuad,
    /// Moving one value of a history to an older frame.
    Aged,
    /// Starting on a picture that has neither planes nor a history.
    PlainPicture,
    /// Starting to move a picture's frames.
    Aging,
    /// Starting on one channel of a picture that has planes or a history.
    WovenChannel,
    /// One value of such a picture.
    WovenValue,
    /// Moving one of those to an older frame.
    WovenAged,
    /// Loading four rows' biases, and scaling and storing their sums, with a ReLU.
    Block(Width),
    /// The same with no ReLU.
    LinearBlock(Width),
    /// A whole turn of a block's loop over its tiles.
    Turn(Width),
    /// This many tiles that make no whole turn.
    Tail(Width, usize),
    /// What the last of an odd number of 8-bit blocks takes on a core that runs them in pairs.
    LoneBlock,
    /// The same for each of its tiles.
    LoneTile,
    /// One pair of runs of a convolution, and whether that is transposed.
    Pass(bool),
    /// Working out a phase of one axis of a transposed convolution.
    Phase,
    /// A group of columns whose windows the edges cut alike.
    Columns,
    /// One row of such a group.
    Stretch,
    /// Starting to clear the workspace.
    Clear,
    /// Clearing one quad of it.
    ClearedQuad,
    /// Calling a dense kernel for a window.
    Window(Width),
    /// Checking that the windows of a stretch lie within the picture.
    Bounds,
    /// Starting to copy some lines.
    Gather,
    /// Starting to copy the outputs of a pixel that makes no whole quads.
    Scatter,
    /// Starting on a line, with the values that make no whole quad.
    Line(usize),
    /// Sixteen values of a line.
    LineTurn,
    /// Four more.
    LineQuad,
    /// One of a pooling's nested loops.
    Pooled(Pooling, Loop),
}

/// The pooling kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pooling {
    Max,
    /// Of channels that make whole quads.
    MaxOfQuads,
    Average,
}

/// A turn of a pooling's loop over these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loop {
    Row,
    Window,
    Line,
    Tap,
    Channel,
    ChannelLine,
    ChannelTap,
}

/// How often each piece runs.
#[derive(Default)]
pub struct Work(pub BTreeMap<Step, u64>);

impl Work {
    pub(crate) fn add(&mut self, step: Step, times: usize) {
        if times > 0 {
            *self.0.entry(step).or_default() += times as u64;
        }
    }

    pub(crate) fn divide(&mut self, quotient: usize) {
        self.add(Step::Quotient, usize::from(quotient > 0));
        if quotient.count_ones() > 1 {
            self.add(Step::LongQuotient, 1);
            self.add(Step::QuotientBit, quotient.ilog2() as usize);
        }
    }

    pub(crate) fn dense(&mut self, width: Width, [tiles, blocks]: [usize; 2], relu: bool, calls: usize) {
        self.add(if relu { Step::Block(width) } else { Step::LinearBlock(width) }, calls * blocks);
        self.add(Step::Turn(width), calls * blocks * (tiles / TURN_TILES));
        self.add(Step::Tail(width, tiles % TURN_TILES), calls * blocks * usize::from(tiles % TURN_TILES > 0));
        if width == Width::Int8 {
            self.add(Step::LoneBlock, calls * (blocks % 2));
            self.add(Step::LoneTile, calls * (blocks % 2) * tiles);
        }
    }
}
