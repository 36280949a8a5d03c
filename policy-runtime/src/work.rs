//! Counts how often one `act` runs each piece of the runtime's code, from its layers alone.
//!
//! A piece takes a nearly fixed number of instructions on a core, so the toolchain has only to price them. A loop
//! that some core unrolls is counted in whole turns and a tail, which suits every core whose turn divides that one.

use alloc::collections::BTreeMap;

use crate::LayerKind;
use crate::format::{Layer, records};
use crate::geometry::{Axis, ConvGeometry, Run};
use crate::kernels::convolution::Pass;
use crate::layers::pictures::convolution::{Convolution, Filters};
use crate::layers::pictures::pixels::{PixelFormat, Pixels};
use crate::layers::pictures::{add::Add, copy::Copy, modulate::Modulate, pool};
use crate::layers::recurrent::{Gru, Lstm};
use crate::layers::{Kind, argmax, dense, history, input, one_hot, output, recall, table};
use crate::model::Model;
use crate::parameters::{ActionScaling, Width};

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
    /// Counts the work of a fixed-point `act` with no mask and no sampling.
    pub fn of(model: &Model) -> Self {
        let mut work = Self::default();
        work.add(Step::Act, 1);
        for layer in model.layers {
            let counted = layer.parameters(model.parameters).and_then(|own| work.layer(layer, own));
            counted.expect("the loader has checked the layer");
        }
        work
    }

    fn add(&mut self, step: Step, times: usize) {
        if times > 0 {
            *self.0.entry(step).or_default() += times as u64;
        }
    }

    fn divide(&mut self, quotient: usize) {
        self.add(Step::Quotient, usize::from(quotient > 0));
        if quotient.count_ones() > 1 {
            self.add(Step::LongQuotient, 1);
            self.add(Step::QuotientBit, quotient.ilog2() as usize);
        }
    }

    fn layer(&mut self, layer: &Layer, parameters: &[u32]) -> Option<()> {
        let (kind, inputs, outputs) = (layer.kind(), layer.inputs as usize, layer.outputs as usize);
        self.add(Step::Layer(kind), 1);
        let filters = |width, is_transposed| Filters::new(layer, parameters, width, is_transposed);
        let relu = layer.option != 0;
        match layer.kind {
            input::Input::NAME | recall::Recall::NAME | argmax::Argmax::NAME => {
                self.add(Step::Value(kind), inputs)
            }
            one_hot::OneHot::NAME | Gru::NAME | Lstm::NAME => {
                self.add(Step::Value(kind), outputs);
            }
            Copy::NAME => {
                self.add(Step::Unrolled(kind), usize::from(outputs >= 4));
                self.add(Step::Value(kind), outputs);
                self.add(Step::Rectified, if relu { outputs } else { 0 });
            }
            output::Output::NAME => {
                let scalings: &[ActionScaling] = records(parameters)?;
                let long = scalings.iter().filter(|scaling| scaling.shift < 16).count();
                self.add(Step::LongAction, long);
                self.add(Step::Value(kind), outputs - long);
            }
            history::History::NAME => {
                self.add(Step::Value(kind), inputs);
                self.add(Step::Aged, outputs - inputs);
            }
            table::Table::NAME => {
                self.add(Step::Unrolled(kind), usize::from(inputs >= 4));
                self.add(Step::TableQuad, inputs / 4);
                self.add(Step::Value(kind), inputs % 4);
            }
            dense::Dense8::NAME => self.dense(Width::Int8, [inputs / 4, outputs / 4], relu, 1),
            dense::Dense16::NAME => self.dense(Width::Int16, [inputs / 4, outputs / 4], relu, 1),
            Add::NAME | Modulate::NAME => {
                let channels = if layer.kind == Add::NAME { parameters.len() } else { inputs / 2 };
                self.add(Step::Pixel(kind), outputs / channels);
                self.add(Step::Value(kind), outputs);
            }
            Pixels::NAME => self.pixels(layer, records(parameters)?.first()?),
            Convolution::<false, false>::NAME => self.convolution(&filters(Width::Int8, false)?, false)?,
            Convolution::<false, true>::NAME => self.convolution(&filters(Width::Int8, true)?, true)?,
            Convolution::<true, false>::NAME => self.convolution(&filters(Width::Int16, false)?, false)?,
            Convolution::<true, true>::NAME => self.convolution(&filters(Width::Int16, true)?, true)?,
            pool::MaxPool::NAME => {
                let (geometry, _) = ConvGeometry::split(parameters)?;
                self.pooling(
                    if geometry.channels % 4 == 0 { Pooling::MaxOfQuads } else { Pooling::Max },
                    geometry,
                );
            }
            pool::AveragePool::NAME => self.pooling(Pooling::Average, ConvGeometry::split(parameters)?.0),
            // Noise is added only when the caller samples.
            _ => {}
        }
        Some(())
    }

    fn dense(&mut self, width: Width, [tiles, blocks]: [usize; 2], relu: bool, calls: usize) {
        self.add(if relu { Step::Block(width) } else { Step::LinearBlock(width) }, calls * blocks);
        self.add(Step::Turn(width), calls * blocks * (tiles / TURN_TILES));
        self.add(Step::Tail(width, tiles % TURN_TILES), calls * blocks * usize::from(tiles % TURN_TILES > 0));
        if width == Width::Int8 {
            self.add(Step::LoneBlock, calls * (blocks % 2));
            self.add(Step::LoneTile, calls * (blocks % 2) * tiles);
        }
    }

    fn pixels(&mut self, layer: &Layer, format: &PixelFormat) {
        let (kind, inputs, outputs) = (layer.kind(), layer.inputs as usize, layer.outputs as usize);
        self.divide(outputs / (format.height * format.width) as usize);
        if format.planes == 1 && inputs == outputs {
            self.add(Step::PlainPicture, 1);
            return self.add(Step::Value(kind), inputs);
        }
        self.add(Step::WovenChannel, (format.planes * format.channels) as usize);
        self.add(Step::WovenValue, inputs);
        self.add(Step::Aging, usize::from(outputs > inputs));
        self.add(
            Step::Pixel(kind),
            if outputs > inputs { (format.height * format.width) as usize } else { 0 },
        );
        self.add(Step::WovenAged, outputs - inputs);
    }

    fn convolution(&mut self, filters: &Filters, is_transposed: bool) -> Option<()> {
        self.add(Step::ClearedQuad, filters.workspace[1] as usize / 4);
        self.divide(filters.count);
        let geometry = filters.geometry;
        for axis in [geometry.rows, geometry.columns] {
            self.divide(axis.most_taps(is_transposed) as usize);
        }
        filters.passes(|runs @ [rows, columns], blocks, _| {
            self.divide(columns.last_whole());
            if is_transposed {
                self.phase(&geometry.columns, &columns);
                // The rows' phase is worked out once for all of the columns' phases.
                if columns.first == 0 {
                    self.phase(&geometry.rows, &rows);
                }
            }
            self.add(Step::Pass(is_transposed), 1);
            self.pass(&filters.pass(runs, blocks))
        })
    }

    fn phase(&mut self, axis: &Axis, &Run { first, step, .. }: &Run) {
        self.add(Step::Phase, 1);
        let shifted = first + usize::from(axis.padding);
        let reach = usize::from(axis.kernel).saturating_sub(shifted % step);
        for dividend in [shifted, reach, usize::from(axis.output) - first] {
            self.divide(dividend / step);
        }
    }

    fn pass(&mut self, pass: &Pass) -> Option<()> {
        let windows = pass.runs[0].count * pass.runs[1].count;
        self.add(Step::Window(pass.width), windows);
        self.dense(pass.width, [pass.patch_quads(), pass.filters.div_ceil(4)], pass.relu, windows);
        if !pass.filters.is_multiple_of(4) {
            self.add(Step::Scatter, windows);
            self.lines(windows, pass.filters);
        }
        pass.stretches(|stretch| {
            self.add(Step::Columns, stretch.is_topmost.into());
            self.add(Step::Stretch, 1);
            if stretch.needs_clearing {
                self.add(Step::Clear, 1);
                self.add(Step::ClearedQuad, pass.patch_quads());
            }
            if !stretch.lines.is_empty() {
                self.add(Step::Bounds, 1);
                self.add(Step::Gather, stretch.windows);
                self.lines(stretch.windows * stretch.lines.count, stretch.lines.length);
            }
            Some(())
        })
    }

    fn lines(&mut self, count: usize, length: usize) {
        self.add(Step::Line(length % 4), count);
        self.add(Step::LineTurn, count * (length / 16));
        self.add(Step::LineQuad, count * (length % 16 / 4));
    }

    fn pooling(&mut self, pooling: Pooling, geometry: &ConvGeometry) {
        let [rows, columns] = [geometry.rows.run(), geometry.columns.run()];
        let [lines, pixels] =
            [rows, columns].map(|run| (0..run.count).map(|at| run.clip(at).0.len()).sum::<usize>());
        let (windows, channels) = (rows.count * columns.count, geometry.channels as usize);
        for (turn, times) in [
            (Loop::Row, rows.count),
            (Loop::Window, windows),
            (Loop::Line, lines * columns.count),
            (Loop::Tap, lines * pixels),
            (Loop::Channel, windows * channels),
            (Loop::ChannelLine, lines * columns.count * channels),
            (Loop::ChannelTap, lines * pixels * channels),
        ] {
            self.add(Step::Pooled(pooling, turn), times);
        }
    }
}
