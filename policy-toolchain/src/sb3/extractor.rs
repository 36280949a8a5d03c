//! The features extractors of Stable-Baselines3: `FlattenExtractor`, `NatureCNN`, and `CombinedExtractor`, which has one of
//! those for each key.

use anyhow::{Result, anyhow, bail};

use super::spaces::Part;
use super::weights::Weights;
use crate::activation::Activation;
use crate::foreign::Budget;
use crate::graph::{Graph, Source};
use crate::operators::{Affine, Convolution, Dense, Gather, Operator};
use crate::tensor::{ImageInput, Shape, Window};

/// The place of each of `NatureCNN`'s convolutions in its `Sequential`, and its stride.
const NATURE: [(usize, usize); 3] = [(0, 4), (2, 2), (4, 1)];
const BRIGHTEST: f64 = 255.0;

/// Returns the graph from an observation to its features. The extractor's weights are named from `prefix`.
pub(super) fn extractor(
    weights: &mut Weights,
    prefix: &str,
    parts: &[Part],
    divides_images: bool,
) -> Result<Graph> {
    let gain = |part: &Part| if part.is_image && divides_images { BRIGHTEST.recip() } else { 1.0 };
    let name =
        |part: &Part| part.key.as_ref().map_or(prefix.to_owned(), |key| format!("{prefix}extractors.{key}."));
    let has_convolutions =
        |weights: &Weights, part: &Part| part.shape.len() == 3 && weights.has(&format!("{}cnn.", name(part)));
    if let [part @ Part { key: None, .. }] = parts
        && (part.is_image || has_convolutions(weights, part))
    {
        let image = ImageInput { gain: gain(part), ..channels_first(part) };
        let mut graph = Graph::new(Source::Pixels { start: 0, image });
        if has_convolutions(weights, part) {
            nature(&mut graph, weights, prefix, image.shape())?;
        }
        return Ok(graph);
    }
    let mut graph = Graph::new(Source::Features(0..parts.iter().map(Part::width).sum()));
    if !parts.iter().any(|part| has_convolutions(weights, part)) {
        return Ok(graph);
    }
    let (mut values, mut sizes, mut start) = (Vec::new(), Vec::new(), 0);
    for part in parts {
        let inputs: Vec<u32> = (start..).take(part.width()).collect();
        if has_convolutions(weights, part) {
            let image = channels_first(part);
            graph.push(
                Gather { sources: image.arranged(&inputs, |input| Some([0, input])), shape: image.shape() },
                &[0],
            );
            graph.then(Affine::unclipped(vec![[gain(part), 0.0]]), Activation::Identity);
            sizes.push(nature(&mut graph, weights, &name(part), image.shape())?);
        } else {
            graph.push(Gather::slice(start as usize, Shape::vector(inputs.len())), &[0]);
            sizes.push(inputs.len());
        }
        values.push(graph.output());
        start += inputs.len() as u32;
    }
    graph.push(Gather::join(&sizes), &values);
    Ok(graph)
}

fn channels_first(part: &Part) -> ImageInput {
    ImageInput {
        planes: part.shape[0],
        plane: Shape { height: part.shape[1], width: part.shape[2], channels: 1 },
        gain: 1.0,
    }
}

/// Makes weights that read an image by channel, row and column read it as the graph has it.
pub(super) fn for_image(layer: Dense, shape: Shape) -> Dense {
    let image = ImageInput { planes: shape.channels, plane: Shape { channels: 1, ..shape }, gain: 1.0 };
    if layer.inputs() != shape.size() {
        return layer;
    }
    Dense {
        weights: layer
            .weights
            .chunks(shape.size())
            .flat_map(|row| image.arranged(row, |weight| weight))
            .collect(),
        ..layer
    }
}

/// Appends a `NatureCNN`, and returns the number of its features.
fn nature(graph: &mut Graph, weights: &mut Weights, prefix: &str, mut shape: Shape) -> Result<usize> {
    let mut budget = Budget::default();
    for (index, stride) in NATURE {
        let name = format!("{prefix}cnn.{index}");
        let (filters, sizes) = weights.take_layer(&format!("{name}.weight"), &format!("{name}.bias"))?;
        let [_, _, height, width] = sizes[..] else {
            bail!("`{}` is not a convolution", name.escape_debug())
        };
        let layer = Convolution {
            filters,
            window: Window { kernel: [height, width], ..Window::new(1, stride, 0) },
            output_padding: None,
        };
        shape = layer.output(&[shape]).map_err(|error| anyhow!("`{}` {error}", name.escape_debug()))?;
        budget.add_tensor(shape.size()).and(budget.add_products(layer.products(shape)))?;
        graph.then(layer, Activation::Relu);
    }
    let last = for_image(weights.take_linear(&format!("{prefix}linear.0"))?, shape);
    let features = last.bias.len();
    graph.then(last, Activation::Relu);
    Ok(features)
}
