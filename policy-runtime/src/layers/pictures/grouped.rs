//! A grouped convolution: each filter reads only its own group of channels. With one channel in a group it is depthwise.
//!
//! The parameters are the geometry and the number of groups. Each filter then has a bias, a scale, and its `i16` weights,
//! padded to a word. The layer's option is 1 for a ReLU.

use super::are_apart;
#[cfg(feature = "encode")]
use crate::encoded::{Encoded, words};
use crate::fixed::{Number, Scale, saturate_noting, values_mut};
use crate::format::Layer;
use crate::geometry::ConvGeometry;
use crate::layers::{Frame, Kind, Sizes, name};
#[cfg(feature = "tract")]
use crate::tract_graph::*;
#[cfg(feature = "encode")]
use crate::work::{Step, Work};

/// Returns the layer. Each filter is its bias, its scale, and its weights by row, column and channel.
#[cfg(feature = "encode")]
pub fn encode(
    geometry: ConvGeometry,
    groups: usize,
    filters: &[(i32, Scale, &[i16])],
    relu: bool,
) -> Encoded {
    let mut parameters = words(&[geometry]);
    parameters.push(groups as u32);
    for &(bias, scale, weights) in filters {
        parameters.extend([bias as u32, bytemuck::must_cast(scale)]);
        parameters.extend(words(weights));
    }
    let outputs = Some(geometry.positions() as usize * filters.len());
    Encoded { kind: Grouped::NAME, option: relu.into(), parameters, outputs }
}

/// A layer with its parameters taken apart.
struct Filters<'a> {
    geometry: &'a ConvGeometry,
    count: usize,
    /// How many channels a group reads, and how many filters it has.
    depth: usize,
    per_group: usize,
    /// The words of one filter, and of them all.
    filter_words: usize,
    words: &'a [u32],
}

impl<'a> Filters<'a> {
    fn new(layer: &Layer, parameters: &'a [u32]) -> Option<Self> {
        let (geometry, rest) = ConvGeometry::split(parameters)?;
        let (&groups, words) = rest.split_first()?;
        let count = layer.outputs.checked_div(geometry.positions())?;
        let depth = geometry.channels.checked_div(groups)?;
        let weights =
            (u32::from(geometry.rows.kernel) * u32::from(geometry.columns.kernel)).checked_mul(depth)?;
        let [count, depth, per_group] = [count, depth, count / groups].map(|size| size as usize);
        Some(Self {
            geometry,
            count,
            depth,
            per_group,
            filter_words: 2 + weights.div_ceil(2) as usize,
            words,
        })
    }

    /// Returns each filter's bias, scale and weights.
    #[inline(always)]
    fn each(&self) -> impl Iterator<Item = (i32, Scale, &'a [i16])> {
        let mut rest = self.words;
        core::iter::from_fn(move || {
            let (&[bias, scale], weights) = rest.split_off(..self.filter_words)?.split_first_chunk()?;
            Some((bias as i32, bytemuck::must_cast(scale), bytemuck::must_cast_slice(weights)))
        })
    }
}

pub(crate) struct Grouped;

impl Kind for Grouped {
    const NAME: [u32; 2] = name("grouped");

    fn check(layer: &Layer, parameters: &[u32], sizes: &Sizes) -> bool {
        let Some(filters) = Filters::new(layer, parameters) else { return false };
        let (geometry, groups) = (filters.geometry, parameters.get(6).map_or(0, |&groups| groups as usize));
        let fits = |(bias, scale, weights): (i32, Scale, &[i16])| {
            let reach =
                |bound: u32, weight: &i16| bound.saturating_add(u32::from(weight.unsigned_abs()) << 15);
            weights.iter().fold(bias.unsigned_abs(), reach) <= i32::MAX as u32 && scale.is_valid()
        };
        are_apart(&[layer.reads(), layer.writes()], sizes.scratch)
            && layer.option <= 1
            && geometry.reads(layer.inputs)
            && geometry.positions() * filters.count as u32 == layer.outputs
            && (groups * filters.depth, groups * filters.per_group)
                == (geometry.channels as usize, filters.count)
            && filters.filter_words.checked_mul(filters.count) == Some(filters.words.len())
            && filters.each().all(fits)
    }

    #[inline(always)]
    fn run<N: Number>(layer: &Layer, parameters: &[u32], frame: &mut Frame<N>) -> Option<()> {
        frame.is_clamped = convolve(layer, parameters, values_mut(frame.scratch))?;
        Some(())
    }

    #[cfg(feature = "encode")]
    fn count(layer: &Layer, parameters: &[u32], work: &mut Work) -> Option<()> {
        let Filters { geometry, count, depth, per_group, .. } = Filters::new(layer, parameters)?;
        let [rows, columns] = [geometry.rows.run(), geometry.columns.run()];
        let [lines, pixels] =
            [rows, columns].map(|run| (0..run.count).map(|at| run.clip(at).0.len()).sum::<usize>());
        let windows = rows.count * columns.count;
        // A window that holds only padding takes shorter ways through the loops.
        let [met_rows, met_columns] =
            [rows, columns].map(|run| (0..run.count).filter(|&at| !run.clip(at).0.is_empty()).count());
        for (part, times) in [
            ("row", rows.count),
            ("window", windows),
            ("group", windows * count / per_group),
            ("filter", windows * count),
            ("channel", windows * count * depth),
            ("first line", met_rows * columns.count * count * depth),
            ("first tap", met_rows * met_columns * count * depth),
            ("line", lines * met_columns * count * depth),
            ("empty line", lines * (columns.count - met_columns) * count * depth),
            ("tap", lines * pixels * count * depth),
        ] {
            work.add(Step::Part(layer.kind(), part), times);
        }
        [count, depth, per_group].into_iter().for_each(|quotient| work.divide(quotient));
        Some(())
    }

    #[cfg(feature = "tract")]
    fn translate(layer: &Layer, parameters: &[u32], graph: &mut Graph) -> TractResult<()> {
        let filters = Filters::new(layer, parameters).context("filters")?;
        let Filters { geometry, count, depth, per_group, .. } = filters;
        let runs @ [rows, columns] = [geometry.rows.run(), geometry.columns.run()];
        let (positions, taps, groups) =
            (rows.count * columns.count, rows.taps * columns.taps, count / per_group);
        let (mut weights, mut biases) = (Vec::new(), Vec::new());
        for (bias, scale, own) in filters.each() {
            weights.extend(
                own[..taps * depth].iter().map(|&weight| (f64::from(weight) * scale.factor()) as f32),
            );
            biases.push((f64::from(bias) * scale.factor() - 0.5) as f32);
        }
        let windows = graph.windows(layer, geometry, runs, 0.0)?;
        let windows = graph.reshape(windows, &[positions, taps, groups, depth])?;
        let weights = graph.constant(Tensor::from_shape(&[groups, per_group, taps, depth], &weights)?)?;
        let mut wire =
            graph.wire(EinSum::new("ptgc,gftc->pgf".parse()?, f32::datum_type()), &[windows, weights])?;
        wire = graph.reshape(wire, &[positions * count])?;
        wire = graph.with(math::add(), wire, &biases.repeat(positions))?;
        wire = graph.clamp(wire, layer.option != 0)?;
        graph.write(layer.writes(), wire);
        Ok(())
    }
}

/// The part of a window that lies within the picture.
struct Window {
    lines: usize,
    pixels: usize,
    /// From one pixel to the next and from one line to the next, in the picture and then among a filter's weights.
    steps: [[usize; 2]; 2],
}

/// Returns whether a result was clamped.
#[inline(never)]
fn convolve(layer: &Layer, parameters: &[u32], scratch: &mut [i16]) -> Option<bool> {
    let filters = Filters::new(layer, parameters)?;
    let [input, output] = scratch.get_disjoint_mut([layer.reads(), layer.writes()]).ok()?;
    let (rows, columns) = (filters.geometry.rows.run(), filters.geometry.columns.run());
    let (channels, depth) = (filters.geometry.channels as usize, filters.depth);
    let steps = [[channels, columns.input * channels], [depth, columns.taps * depth]];
    let floor = if layer.option == 0 { i32::MIN } else { 0 };
    let (mut results, mut is_clamped) = (output.iter_mut(), false);
    for (lines, above) in (0..rows.count).map(|row| rows.clip(row)) {
        for (pixels, before) in (0..columns.count).map(|column| columns.clip(column)) {
            let window = Window { lines: lines.len(), pixels: pixels.len(), steps };
            let mut group = lines.start * steps[0][1] + pixels.start * channels;
            let first_tap = above.wrapping_mul(steps[1][1]).wrapping_add(before * depth);
            let mut left = filters.per_group;
            for (mut sum, scale, weights) in filters.each() {
                for channel in 0..depth {
                    sum += window.dot(input, weights, [group + channel, first_tap.wrapping_add(channel)])?;
                }
                *results.next()? = saturate_noting(scale.times(sum).max(floor), &mut is_clamped);
                left -= 1;
                if left == 0 {
                    (group, left) = (group + depth, filters.per_group);
                }
            }
        }
    }
    Some(is_clamped)
}

impl Window {
    /// Returns the sum of the products in one channel, which starts at these places.
    #[inline(never)]
    fn dot(&self, input: &[i16], weights: &[i16], mut line: [usize; 2]) -> Option<i32> {
        let [[value_step, value_pitch], [weight_step, weight_pitch]] = self.steps;
        let mut sum = 0;
        for _ in 0..self.lines {
            let [mut value, mut weight] = line;
            for _ in 0..self.pixels {
                sum += i32::from(*input.get(value)?) * i32::from(*weights.get(weight)?);
                (value, weight) = (value + value_step, weight + weight_step);
            }
            line = [line[0] + value_pitch, line[1].wrapping_add(weight_pitch)];
        }
        Some(sum)
    }
}
