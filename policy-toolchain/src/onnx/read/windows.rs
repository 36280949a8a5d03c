//! Convolutions and poolings, from their nodes' attributes.

use anyhow::{Context, Result, bail, ensure};
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::Tensor;

use super::operators::attribute;
use crate::activation::Activation;
use crate::graph::{Dense, Layer, Pooling, Shape, Window};
use crate::onnx::run::floats;

pub(super) fn convolution(
    node: &NodeProto,
    weights: &Tensor,
    bias: Option<&Tensor>,
    input: Shape,
) -> Result<Layer> {
    let &[first, second, height, width] = weights.shape() else {
        bail!(
            "its weights have the shape {:?}, and only two-dimensional convolutions can be imported",
            weights.shape()
        )
    };
    let (outputs, output_padding) = match node.op_type.as_str() {
        "Conv" => (first, None),
        _ => (second, Some(sizes(node, "output_padding")?.unwrap_or([0; 2]))),
    };
    let bias = bias.map_or_else(|| Ok(vec![0.0; outputs]), floats)?;
    let filters = Dense { weights: floats(weights)?, bias, activation: Activation::Identity };
    Ok(Layer::Convolution { filters, window: window(node, [height, width], input)?, output_padding })
}

/// Reads a pooling node. One with no kernel of its own covers the whole image.
pub(super) fn pooling(node: &NodeProto, input: Shape) -> Result<Layer> {
    let window = window(node, sizes(node, "kernel_shape")?.unwrap_or([input.height, input.width]), input)?;
    if node.op_type.contains("Max") {
        return Ok(Layer::Pool(Pooling::Max, window));
    }
    ensure!(
        window.padding == [[0; 2]; 2] || attribute(node, "count_include_pad").is_some_and(|flag| flag.i != 0),
        "its padding is left out of the mean, and only count_include_pad=1 can be imported"
    );
    Ok(Layer::Pool(Pooling::Average, window))
}

fn window(node: &NodeProto, kernel: [usize; 2], input: Shape) -> Result<Window> {
    for (name, plain) in [("group", 1), ("ceil_mode", 0)] {
        ensure!(
            attribute(node, name).is_none_or(|own| own.i == plain),
            "only {name}={plain} can be imported"
        );
    }
    ensure!(sizes(node, "dilations")?.is_none_or(|steps| steps == [1; 2]), "dilations cannot be imported");
    let stride = sizes(node, "strides")?.unwrap_or([1; 2]);
    let [top, left, bottom, right] = sizes(node, "pads")?.unwrap_or([0; 4]);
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
    let padding = if keeps_size {
        [same(0, input.height), same(1, input.width)]
    } else {
        [[top, bottom], [left, right]]
    };
    Ok(Window { kernel, stride, padding })
}

fn sizes<const COUNT: usize>(node: &NodeProto, name: &str) -> Result<Option<[usize; COUNT]>> {
    let read = |values: &[i64]| {
        let sizes = values.iter().map(|&value| Some(u16::try_from(value).ok()?.into()));
        sizes.collect::<Option<Vec<usize>>>()?.try_into().ok()
    };
    let given = attribute(node, name).map(|attribute| &attribute.ints);
    given
        .map(|values| {
            read(values).with_context(|| format!("`{name}` must be {COUNT} sizes, and is {values:?}"))
        })
        .transpose()
}
