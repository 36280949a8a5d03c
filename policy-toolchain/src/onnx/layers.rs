//! Writes the float graph's layers. ONNX keeps an image's channels before its rows.

use anyhow::Result;

use super::export::{Builder, integer};
use super::proto::{AttributeProto, INTS_ATTRIBUTE};
use crate::graph::FloatPolicy;
use crate::graph::{ImageInput, Layer, Pooling, Shape, Window};

impl Builder {
    /// Turns a row of observed values into the scaled image that the first layer reads.
    pub(super) fn image(&mut self, image: &ImageInput, wire: &str) -> String {
        let Shape { height, width, channels } = image.plane;
        let mut wire = wire.to_owned();
        if channels > 1 {
            wire = self.reshape(&wire, &[image.planes, height * width, channels]);
            wire = self.node("Transpose", &[&wire], vec![integers("perm", &[0, 1, 3, 2])]);
        }
        wire = self.reshape(&wire, &[image.planes * channels, height, width]);
        self.with("Div", &wire, &[image.gain.recip() as f32])
    }

    /// Adds the policy's layers. Returns the last one's outputs as a row, and the parts of the next hidden state.
    pub(super) fn layers(&mut self, policy: &FloatPolicy, mut wire: String) -> Result<(String, Vec<String>)> {
        let shapes = policy.shapes()?;
        let mut is_image = policy.image.is_some();
        let mut kept = Vec::new();
        let mut stored = Vec::<String>::new();
        let mut next_states = Vec::new();
        for (index, (layer, &input)) in policy.layers.iter().zip(&shapes).enumerate() {
            // A recurrent layer's input projection becomes a part of the GRU or LSTM operator.
            if let Some(Layer::Recurrent(_)) = policy.layers.get(index + 1) {
                continue;
            }
            let needs_image = match layer {
                Layer::Dense(_) | Layer::Recurrent(_) | Layer::Store => false,
                Layer::Convolution { .. } | Layer::Pool(..) | Layer::Modulate(_) => true,
                Layer::Add => kept.last().is_some_and(|(_, was_image)| *was_image),
                Layer::Activation(_) | Layer::Keep | Layer::Fetch(..) => is_image,
            };
            let input = if let Layer::Recurrent(_) = layer { shapes[index - 1] } else { input };
            wire = match (std::mem::replace(&mut is_image, needs_image), needs_image) {
                (true, false) => self.row(&wire, input),
                (false, true) => self.reshape(&wire, &[input.channels, 1, 1]),
                _ => wire,
            };
            match layer {
                Layer::Dense(dense) => {
                    let weights = self.floats(&[dense.bias.len(), input.size()], &dense.weights);
                    let bias = self.floats(&[dense.bias.len()], &dense.bias);
                    wire = self.node("Gemm", &[&wire, &weights, &bias], vec![integer("transB", 1)]);
                }
                Layer::Convolution { filters, window, output_padding } => {
                    let mut channels = [filters.bias.len(), input.channels];
                    let mut attributes = attributes(window);
                    if let Some(padding) = output_padding {
                        channels.reverse();
                        attributes.push(integers("output_padding", padding));
                    }
                    let weights = self.floats(&[channels, window.kernel].concat(), &filters.weights);
                    let bias = self.floats(&[filters.bias.len()], &filters.bias);
                    let operator = if layer.is_transposed() { "ConvTranspose" } else { "Conv" };
                    wire = self.node(operator, &[&wire, &weights, &bias], attributes);
                }
                Layer::Pool(Pooling::Max, window) => {
                    wire = self.node("MaxPool", &[&wire], attributes(window))
                }
                Layer::Pool(Pooling::Average, window) => {
                    let attributes = [attributes(window), vec![integer("count_include_pad", 1)]].concat();
                    wire = self.node("AveragePool", &[&wire], attributes);
                }
                Layer::Recurrent(recurrent) => {
                    let projection = policy.layers[index - 1].weighted().expect("the policy was validated");
                    let start = policy.layers[..index].iter().map(Layer::hidden_state_len).sum();
                    wire = self.recurrent((&wire, input), (projection, recurrent), start, &mut next_states);
                    is_image = recurrent.positions.is_some();
                }
                Layer::Store => stored.push(wire.clone()),
                Layer::Fetch(values, Shape { height, width, channels }) => {
                    wire = self.slice(&stored[values.tensor_id], values.start, values.count, 1);
                    wire = self.reshape(&wire, &[*height, *width, *channels]);
                    wire = self.node("Transpose", &[&wire], vec![integers("perm", &[0, 3, 1, 2])]);
                    is_image = true;
                }
                Layer::Modulate(values) => {
                    for (operator, start) in [("Mul", values.start), ("Add", values.start + input.channels)] {
                        let controls = self.slice(&stored[values.tensor_id], start, input.channels, 1);
                        let controls = self.reshape(&controls, &[input.channels, 1, 1]);
                        wire = self.node(operator, &[&wire, &controls], vec![]);
                    }
                }
                Layer::Keep => kept.push((wire.clone(), is_image)),
                Layer::Add => wire = self.node("Add", &[&kept.pop().unwrap_or_default().0, &wire], vec![]),
                Layer::Activation(_) => {}
            }
            wire = self.activation(layer.activation(), wire);
        }
        Ok((if is_image { self.row(&wire, shapes[policy.layers.len()]) } else { wire }, next_states))
    }

    /// Flattens an image in the order row, column, channel.
    fn row(&mut self, image: &str, shape: Shape) -> String {
        let moved = self.node("Transpose", &[image], vec![integers("perm", &[0, 2, 3, 1])]);
        self.reshape(&moved, &[shape.size()])
    }
}

fn attributes(
    &Window { kernel, stride, padding: [[top, bottom], [left, right]] }: &Window,
) -> Vec<AttributeProto> {
    vec![
        integers("kernel_shape", &kernel),
        integers("strides", &stride),
        integers("pads", &[top, left, bottom, right]),
    ]
}

pub(super) fn integers(name: &str, values: &[usize]) -> AttributeProto {
    let ints = values.iter().map(|&value| value as i64).collect();
    AttributeProto { name: name.into(), r#type: INTS_ATTRIBUTE, ints, ..Default::default() }
}
