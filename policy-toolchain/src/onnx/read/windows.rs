//! Convolutions and poolings in one or two dimensions, from their nodes' attributes.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use tract_onnx::pb::NodeProto;

use super::elements::{Element, Values, check_size, with_axes_last};
use super::operators::{attribute, operand};
use super::reader::Reader;
use crate::foreign::MAX_FILE_BYTES;
use crate::onnx::run::floats;
use crate::operators::{Convolution, Dense, Grouped, Operator, Pool, Pooling};
use crate::tensor::{Shape, Window};

/// The attributes of a node that has this many axes beside the batch and the channels. One axis counts as the columns.
struct Attributes<'a> {
    node: &'a NodeProto,
    axes: usize,
}

impl<'a> Reader<'a> {
    pub(super) fn windowed(&mut self, node: &'a NodeProto, source: &Values) -> Result<Values> {
        let (batch, input) = match source.shape[..] {
            [batch, channels, width] => (batch, Shape { height: 1, width, channels }),
            [batch, channels, height, width] => (batch, Shape { height, width, channels }),
            ref shape => bail!(
                "it reads the shape {shape:?}, and only windows of one or two dimensions can be imported"
            ),
        };
        let attributes = Attributes { node, axes: source.shape.len() - 2 };
        let elements = source.taken(&with_axes_last(&source.shape, &[1]));
        if attributes.axes == 2 {
            self.reads_picture = true;
            self.blocks.read_as_picture(&elements);
        }
        let mut results = Vec::new();
        for image in elements.chunks(input.size()) {
            let is_convolution = node.op_type.starts_with("Conv");
            results.extend(if is_convolution {
                self.convolve(&attributes, image, input)?
            } else {
                self.pool(&attributes, image, input)?
            });
        }
        let output = self.blocks.of(results[0].unit).shape;
        let mut shape = vec![batch, output.channels, output.height, output.width];
        if attributes.axes == 1 {
            shape.remove(2);
        }
        check_size(&shape)?;
        Ok(Values::placed(&shape, &with_axes_last(&shape, &[1]), &results))
    }

    fn convolve(
        &mut self,
        attributes: &Attributes<'a>,
        image: &[Element],
        input: Shape,
    ) -> Result<Vec<Element>> {
        let node = attributes.node;
        let weights = self.constant(operand(node, 1))?;
        let ([first, second], kernel) = match (weights.shape(), attributes.axes) {
            (&[first, second, width], 1) => ([first, second], [1, width]),
            (&[first, second, height, width], 2) => ([first, second], [height, width]),
            (shape, _) => bail!("its weights have the shape {shape:?}, which does not fit its input"),
        };
        ensure!(weights.len() > 0, "it has no weights");
        let (weights, kernel) = dilated(&floats(&weights)?, kernel, attributes.pair("dilations", 1)?)?;
        let mut window = attributes.window(kernel, input)?;
        let groups = attribute(node, "group").map_or(1, |group| group.i as usize);
        let is_transposed = node.op_type == "ConvTranspose";
        ensure!(groups == 1 || !is_transposed, "only group=1 can be imported");
        let count = if is_transposed { second } else { first };
        let filters = Dense {
            weights,
            bias: self.optional(operand(node, 2))?.map_or(Ok(vec![0.0; count]), |bias| floats(&bias))?,
        };
        let (image, input) =
            if is_transposed { (image.to_vec(), input) } else { without_borders(image, input, &mut window) };
        let output_padding = is_transposed.then(|| attributes.pair("output_padding", 0)).transpose()?;
        let layer: Arc<dyn Operator> = match groups {
            1 => Arc::new(Convolution { filters, window, output_padding }),
            _ => Arc::new(Grouped { filters, window, groups }),
        };
        self.blocks.apply(layer, &image, input)
    }

    /// A pooling with no kernel of its own covers the whole image.
    fn pool(&mut self, attributes: &Attributes, image: &[Element], input: Shape) -> Result<Vec<Element>> {
        let node = attributes.node;
        let is_set = |name| attribute(node, name).is_some_and(|flag| flag.i != 0);
        ensure!(attributes.pair("dilations", 1)? == [1; 2], "a pooling's dilations cannot be imported");
        let sizes = [input.height, input.width];
        let kernel = if attribute(node, "kernel_shape").is_some() {
            attributes.pair("kernel_shape", 1)?
        } else {
            sizes
        };
        let given = attributes.window(kernel, input)?;
        let mut window = given;
        for side in (0..2).filter(|_| is_set("ceil_mode")) {
            // One more window may hang over the end, as long as it starts before the padding there.
            let ([before, after], stride) = (given.padding[side], given.stride[side].max(1));
            let room = (before + sizes[side] + after).saturating_sub(kernel[side]);
            if room.next_multiple_of(stride) < before + sizes[side] {
                window.padding[side][1] += room.next_multiple_of(stride) - room;
            }
        }
        let pooling = if node.op_type.contains("Max") { Pooling::Max } else { Pooling::Average };
        let mut results = self.blocks.apply(Arc::new(Pool { pooling, window }), image, input)?;
        if pooling == Pooling::Average {
            // The kernel divides by the whole window, where the graph may count only a part.
            let share = |side: usize, position: usize| {
                let [before, after] = given.padding[side];
                let counted = if is_set("count_include_pad") {
                    0..before + sizes[side] + after
                } else {
                    before..before + sizes[side]
                };
                let start = position * given.stride[side];
                ((start + kernel[side]).min(counted.end) - start.max(counted.start)) as f64
                    / kernel[side] as f64
            };
            let output = self.blocks.of(results[0].unit).shape;
            for (index, result) in results.iter_mut().enumerate() {
                let pixel = index / output.channels;
                let factor = (share(0, pixel / output.width) * share(1, pixel % output.width)).recip();
                *result = self.blocks.maps.changed(*result, |map| map.stretched(factor, 0.0))?;
            }
        }
        Ok(results)
    }
}

/// Returns the weights of a kernel that has zeros where a dilated one skips, and its size.
fn dilated(weights: &[f32], kernel: [usize; 2], steps: [usize; 2]) -> Result<(Vec<f32>, [usize; 2])> {
    let [height, width] = [0, 1].map(|side| (kernel[side] - 1) * steps[side] + 1);
    let planes = weights.len() / (kernel[0] * kernel[1]);
    let count = planes.saturating_mul(height).saturating_mul(width);
    ensure!(
        count as u64 <= MAX_FILE_BYTES / 4,
        "its dilated kernel is over the limit of {} weights",
        MAX_FILE_BYTES / 4
    );
    let mut spread = vec![0.0; count];
    for (index, &weight) in weights.iter().enumerate() {
        let (plane, row, column) =
            (index / (kernel[0] * kernel[1]), index / kernel[1] % kernel[0], index % kernel[1]);
        spread[(plane * height + row * steps[0]) * width + column * steps[1]] = weight;
    }
    Ok((spread, [height, width]))
}

/// Makes the rows and the columns of zeros around an image the window's own padding, and returns what is left.
fn without_borders(image: &[Element], shape: Shape, window: &mut Window) -> (Vec<Element>, Shape) {
    let pixels = image
        .chunks(shape.channels)
        .enumerate()
        .filter(|(_, pixel)| pixel.iter().any(|&element| element != Element::ZERO));
    let hull = |[rows, columns]: [[usize; 2]; 2], (index, _)| {
        let within = |[start, end]: [usize; 2], at: usize| [start.min(at), end.max(at + 1)];
        [within(rows, index / shape.width), within(columns, index % shape.width)]
    };
    let [[top, bottom], [left, right]] = pixels.fold([[usize::MAX, 0]; 2], hull);
    if bottom == 0 {
        return (image.into(), shape);
    }
    for (padding, extra) in window.padding.as_flattened_mut().iter_mut().zip([
        top,
        shape.height - bottom,
        left,
        shape.width - right,
    ]) {
        *padding += extra;
    }
    let lines = image.chunks(shape.width * shape.channels).take(bottom).skip(top);
    let inner =
        lines.flat_map(|line| &line[left * shape.channels..right * shape.channels]).copied().collect();
    (inner, Shape { height: bottom - top, width: right - left, ..shape })
}

impl Attributes<'_> {
    fn sizes(&self, name: &str, count: usize) -> Result<Option<Vec<usize>>> {
        let Some(values) = attribute(self.node, name).map(|attribute| &attribute.ints) else {
            return Ok(None);
        };
        let sizes: Option<Vec<usize>> =
            values.iter().map(|&value| Some(u16::try_from(value).ok()?.into())).collect();
        sizes
            .filter(|sizes| sizes.len() == count)
            .map(Some)
            .with_context(|| format!("`{name}` must be {count} sizes, and is {values:?}"))
    }

    /// Returns an attribute's sizes for the rows and for the columns.
    fn pair(&self, name: &str, default: usize) -> Result<[usize; 2]> {
        Ok(match self.sizes(name, self.axes)?.as_deref() {
            Some(&[rows, columns]) => [rows, columns],
            Some(&[columns]) => [default, columns],
            _ => [default; 2],
        })
    }

    fn window(&self, kernel: [usize; 2], input: Shape) -> Result<Window> {
        let node = self.node;
        let stride = self.pair("strides", 1)?;
        let mode = attribute(node, "auto_pad").map_or(&[][..], |mode| &mode.s);
        let keeps_size = mode.starts_with(b"SAME");
        ensure!(
            node.op_type != "ConvTranspose" || !keeps_size && attribute(node, "output_shape").is_none(),
            "its padding must be given as `pads`"
        );
        let same = |side: usize, size: usize| {
            let total = ((size - 1) / stride[side].max(1) * stride[side] + kernel[side]).saturating_sub(size);
            let before = if mode == b"SAME_LOWER" { total.div_ceil(2) } else { total / 2 };
            [before, total - before]
        };
        let padding = match self.sizes("pads", 2 * self.axes)?.as_deref() {
            _ if keeps_size => [same(0, input.height), same(1, input.width)],
            Some(&[top, left, bottom, right]) => [[top, bottom], [left, right]],
            Some(&[left, right]) => [[0; 2], [left, right]],
            _ => [[0; 2]; 2],
        };
        Ok(Window { kernel, stride, padding })
    }
}
