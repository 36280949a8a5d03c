//! A dense layer that is applied to each window of a picture, in which all that lies outside is zero.
//!
//! The parameters are the geometry, the index of a workspace in the scratch, and a dense layer's blocks for
//! each pair of runs. The layer's option is 1 for a ReLU.

use super::are_apart;
use crate::fixed::{Number, Quad, values};
use crate::format::{Layer, span};
#[cfg(feature = "encode")]
use crate::geometry::Axis;
use crate::geometry::{ConvGeometry, Run};
use crate::kernels::convolution::{self as kernel, Pass};
use crate::layers::dense::Row;
use crate::layers::{Frame, Kind, Sizes, name};
use crate::parameters::Width;
#[cfg(feature = "tract")]
use crate::tract_graph::*;
#[cfg(feature = "encode")]
use crate::work::{Step, Work};

pub(crate) struct Convolution<const IS_WIDE: bool, const IS_TRANSPOSED: bool>;

impl<const IS_WIDE: bool, const IS_TRANSPOSED: bool> Convolution<IS_WIDE, IS_TRANSPOSED> {
    const WIDTH: Width = if IS_WIDE { Width::Int16 } else { Width::Int8 };
}

impl<const IS_WIDE: bool, const IS_TRANSPOSED: bool> Kind for Convolution<IS_WIDE, IS_TRANSPOSED> {
    const NAME: [u32; 2] = name(match (IS_TRANSPOSED, IS_WIDE) {
        (false, false) => "conv8",
        (false, true) => "conv16",
        (true, false) => "tconv8",
        (true, true) => "tconv16",
    });

    fn check(layer: &Layer, parameters: &[u32], sizes: &Sizes) -> bool {
        Filters::new(layer, parameters, Self::WIDTH, IS_TRANSPOSED).is_some_and(|filters| filters.fit(sizes))
    }

    #[inline(always)]
    fn run<N: Number>(layer: &Layer, parameters: &[u32], frame: &mut Frame<N>) -> Option<()> {
        frame.is_clamped = convolve(layer, parameters, Self::WIDTH, IS_TRANSPOSED, frame.scratch)?;
        Some(())
    }

    #[cfg(feature = "encode")]
    fn count(layer: &Layer, parameters: &[u32], work: &mut Work) -> Option<()> {
        work.convolution(&Filters::new(layer, parameters, Self::WIDTH, IS_TRANSPOSED)?, IS_TRANSPOSED)
    }

    #[cfg(feature = "tract")]
    fn translate(layer: &Layer, parameters: &[u32], graph: &mut Graph) -> TractResult<()> {
        let wire = graph.convolution(Self::WIDTH, IS_TRANSPOSED, layer, parameters)?;
        graph.write(layer.writes(), wire);
        Ok(())
    }
}

/// A layer with its parameters taken apart.
pub(crate) struct Filters<'a> {
    layer: &'a Layer,
    width: Width,
    is_transposed: bool,
    pub geometry: &'a ConvGeometry,
    /// The channels written.
    pub count: usize,
    /// Its start and its length.
    pub workspace: [u32; 2],
    blocks: &'a [u32],
}

impl<'a> Filters<'a> {
    pub(crate) fn new(
        layer: &'a Layer,
        parameters: &'a [u32],
        width: Width,
        is_transposed: bool,
    ) -> Option<Self> {
        let (geometry, rest) = ConvGeometry::split(parameters)?;
        let (&start, blocks) = rest.split_first()?;
        let count = layer.outputs.checked_div(geometry.positions())?;
        let workspace = [start, geometry.workspace(is_transposed, count)?];
        Some(Self { layer, width, is_transposed, geometry, count: count as usize, workspace, blocks })
    }

    /// Shows `visit` each pair of runs, with its blocks and the length of one. Fails unless it uses them all.
    #[inline(always)]
    pub(crate) fn passes(
        &self,
        mut visit: impl FnMut([Run; 2], &'a [u32], usize) -> Option<()>,
    ) -> Option<()> {
        let mut rest = self.blocks;
        for rows in self.geometry.rows.runs(self.is_transposed) {
            for columns in self.geometry.columns.runs(self.is_transposed) {
                let patch = rows.taps * columns.taps * self.geometry.channels as usize;
                let block_words = self.width.block_words(patch.div_ceil(4));
                let blocks;
                (blocks, rest) = rest.split_at_checked(block_words.checked_mul(self.count.div_ceil(4))?)?;
                visit([rows, columns], blocks, block_words)?;
            }
        }
        rest.is_empty().then_some(())
    }

    /// What the kernel needs for one pair of runs.
    #[inline(always)]
    pub(crate) fn pass(&self, runs: [Run; 2], blocks: &'a [u32]) -> Pass<'a> {
        Pass {
            width: self.width,
            blocks,
            runs,
            channels: self.geometry.channels as usize,
            filters: self.count,
            output_width: self.geometry.columns.output.into(),
            relu: self.layer.option != 0,
        }
    }

    fn fit(&self, sizes: &Sizes) -> bool {
        let (layer, [start, length]) = (self.layer, self.workspace);
        let is_safe = |_, blocks, block_words| {
            Row::all(self.width, blocks, block_words).all(|row| row.is_valid()).then_some(())
        };
        are_apart(&[layer.reads(), layer.writes(), span(start, length)], sizes.scratch)
            && (layer.source | layer.target | start).is_multiple_of(4)
            && layer.option <= 1
            && self.geometry.reads(layer.inputs)
            && self.geometry.positions() * self.count as u32 == layer.outputs
            && self.passes(is_safe).is_some()
    }
}

/// Returns whether a result was clamped.
#[inline(never)]
fn convolve(
    layer: &Layer,
    parameters: &[u32],
    width: Width,
    is_transposed: bool,
    scratch: &mut [Quad],
) -> Option<bool> {
    let filters = Filters::new(layer, parameters, width, is_transposed)?;
    let quads = |[start, length]: [u32; 2]| span(start / 4, length.div_ceil(4));
    let spans =
        [quads([layer.source, layer.inputs]), quads([layer.target, layer.outputs]), quads(filters.workspace)];
    let [input, output, workspace] = scratch.get_disjoint_mut(spans).ok()?;
    let mut is_clamped = false;
    filters.passes(|runs, blocks, _| {
        is_clamped |= kernel::convolve(&filters.pass(runs, blocks), values(input), output, workspace)?;
        Some(())
    })?;
    // Kernels may use it in any way, and the self-test sees all of the scratch.
    workspace.fill(Quad::default());
    Some(is_clamped)
}

#[cfg(feature = "encode")]
impl Work {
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
}

#[cfg(feature = "tract")]
impl Graph {
    fn convolution(
        &mut self,
        width: Width,
        is_transposed: bool,
        layer: &Layer,
        parameters: &[u32],
    ) -> TractResult<OutletId> {
        let filters = Filters::new(layer, parameters, width, is_transposed).context("filters")?;
        let (geometry, mut passes) = (filters.geometry, Vec::new());
        let note = |runs, blocks, block_words| {
            passes.push((runs, Row::all(width, blocks, block_words).take(filters.count)));
            Some(())
        };
        filters.passes(note).context("blocks")?;

        // `order` says where among the passes' pixels each of the output's is.
        let (mut parts, mut order, mut next) = (Vec::new(), vec![0i64; geometry.positions() as usize], 0..);
        for ([rows, columns], own) in passes {
            let windows = self.windows(layer, geometry, [rows, columns], 0.0)?;
            let (count, patch) =
                (rows.count * columns.count, rows.taps * columns.taps * geometry.channels as usize);
            let patches = self.reshape(windows, &[count, patch])?;
            let (weights, biases) = self.matrix(width, own, patch)?;
            let products =
                self.wire(EinSum::new("pk,mk->pm".parse()?, f32::datum_type()), &[patches, weights])?;
            let biases = self.constant(Tensor::from_shape(&[1, biases.len()], &biases)?)?;
            parts.push(self.wire(math::add(), &[products, biases])?);
            for (position, index) in (0..count).zip(&mut next) {
                let line = rows.target(position / columns.count) * usize::from(geometry.columns.output);
                order[line + columns.target(position % columns.count)] = index;
            }
        }
        let [pixels, order] = [self.wire(TypedConcat::new(0), &parts)?, self.constant(tensor1(&order))?];
        let picture = self.wire(Gather::new(0), &[pixels, order])?;
        let sums = self.reshape(picture, &[layer.outputs as usize])?;
        self.clamp(sums, layer.option != 0)
    }
}
