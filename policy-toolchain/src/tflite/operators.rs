//! Each TFLite operator as ONNX nodes. The file has every tensor's shape, so no shape is computed.

use anyhow::{Context, Result, bail, ensure};
use tract_tflite::tflite::{
    ActivationFunctionType as Fused, BuiltinOperator as Op, FullyConnectedOptionsWeightsFormat,
    MirrorPadMode, Operator, Padding,
};

use super::tensors::{Converter, is_float};
use crate::onnx::nodes::{float, integer, integers, text};

const MAX_OPERANDS: usize = 256;
const MAX_ALL_OPERANDS: usize = 20_000;

/// The operators that are one ONNX operator on the same operands.
const TWINS: [(Op, &str); 30] = [
    (Op::ABS, "Abs"),
    (Op::ADD, "Add"),
    (Op::ADD_N, "Sum"),
    (Op::COS, "Cos"),
    (Op::DEQUANTIZE, "Identity"),
    (Op::DIV, "Div"),
    (Op::ELU, "Elu"),
    (Op::EXP, "Exp"),
    (Op::GREATER, "Greater"),
    (Op::HARD_SWISH, "HardSwish"),
    (Op::LESS, "Less"),
    (Op::LOG, "Log"),
    (Op::LOGISTIC, "Sigmoid"),
    (Op::LOG_SOFTMAX, "LogSoftmax"),
    (Op::MAXIMUM, "Max"),
    (Op::MINIMUM, "Min"),
    (Op::MUL, "Mul"),
    (Op::NEG, "Neg"),
    (Op::POW, "Pow"),
    (Op::PRELU, "PRelu"),
    (Op::QUANTIZE, "Identity"),
    (Op::RELU, "Relu"),
    (Op::SELECT, "Where"),
    (Op::SELECT_V2, "Where"),
    (Op::SIN, "Sin"),
    (Op::SOFTMAX, "Softmax"),
    (Op::SQRT, "Sqrt"),
    (Op::SUB, "Sub"),
    (Op::TANH, "Tanh"),
    (Op::TILE, "Tile"),
];

/// A quantized tensor has room for all that these give, so it needs no clip.
const BOUNDED: [Op; 17] = [
    Op::EXPAND_DIMS,
    Op::GATHER,
    Op::L2_NORMALIZATION,
    Op::LOGISTIC,
    Op::LOG_SOFTMAX,
    Op::MAX_POOL_2D,
    Op::MIRROR_PAD,
    Op::PAD,
    Op::RESHAPE,
    Op::SLICE,
    Op::SOFTMAX,
    Op::SPLIT,
    Op::SPLIT_V,
    Op::SQUEEZE,
    Op::STRIDED_SLICE,
    Op::TANH,
    Op::TRANSPOSE,
];

/// An operator with the indices of its tensors.
struct Call<'a> {
    kind: Op,
    options: Operator<'a>,
    inputs: Vec<i32>,
    outputs: Vec<i32>,
}

impl Call<'_> {
    fn input(&self, index: usize) -> Result<i32> {
        self.inputs.get(index).copied().filter(|&tensor| tensor >= 0).context("an operand is missing")
    }

    fn fused_activation(&self) -> Fused {
        let own = self.options;
        [
            own.builtin_options_as_add_options().map(|own| own.fused_activation_function()),
            own.builtin_options_as_concatenation_options().map(|own| own.fused_activation_function()),
            own.builtin_options_as_conv_2_doptions().map(|own| own.fused_activation_function()),
            own.builtin_options_as_depthwise_conv_2_doptions().map(|own| own.fused_activation_function()),
            own.builtin_options_as_div_options().map(|own| own.fused_activation_function()),
            own.builtin_options_as_fully_connected_options().map(|own| own.fused_activation_function()),
            own.builtin_options_as_l2_norm_options().map(|own| own.fused_activation_function()),
            own.builtin_options_as_mul_options().map(|own| own.fused_activation_function()),
            own.builtin_options_as_pool_2_doptions().map(|own| own.fused_activation_function()),
            own.builtin_options_as_sub_options().map(|own| own.fused_activation_function()),
        ]
        .into_iter()
        .flatten()
        .next()
        .unwrap_or(Fused::NONE)
    }
}

fn signed(sizes: &[usize]) -> Vec<i64> {
    sizes.iter().map(|&size| size as i64).collect()
}

impl<'a> Converter<'a> {
    pub(super) fn operator(&mut self, kind: Op, options: Operator<'a>) -> Result<()> {
        let [inputs, outputs] = [options.inputs(), options.outputs()]
            .map(|all| all.into_iter().flatten().take(MAX_OPERANDS + 1).collect::<Vec<_>>());
        ensure!(
            inputs.len() <= MAX_OPERANDS && (1..=MAX_OPERANDS).contains(&outputs.len()),
            "it has no result, or over {MAX_OPERANDS} operands"
        );
        // Each result becomes nodes of its own, which name all the operands.
        self.operands += inputs.len().max(1) * outputs.len();
        ensure!(
            self.operands <= MAX_ALL_OPERANDS,
            "the operators so far are past the limit of {MAX_ALL_OPERANDS} operands for all their results"
        );
        let name = self.tensor(outputs[0])?.name().unwrap_or_default();
        self.nodes.label = name[..name.floor_char_boundary(super::MAX_NAME_BYTES)].into();
        let call = Call { kind, options, inputs, outputs };
        for (place, &output) in call.outputs.iter().enumerate() {
            let wire = self.result(&call, place)?;
            let wire = self.activated(wire, call.fused_activation())?;
            self.define(output, wire, !BOUNDED.contains(&kind))?;
        }
        Ok(())
    }

    fn activated(&mut self, wire: String, activation: Fused) -> Result<String> {
        Ok(match activation {
            Fused::NONE => wire,
            Fused::RELU => self.nodes.add("Relu", &[&wire]),
            Fused::TANH => self.nodes.add("Tanh", &[&wire]),
            Fused::RELU6 => self.clipped(&wire, [0.0, 6.0]),
            Fused::RELU_N1_TO_1 => self.clipped(&wire, [-1.0, 1.0]),
            other => bail!("its activation {other:?} cannot be imported"),
        })
    }

    fn clipped(&mut self, wire: &str, [low, high]: [f32; 2]) -> String {
        let raised = self.nodes.with("Max", wire, low);
        self.nodes.with("Min", &raised, high)
    }

    fn reshaped(&mut self, wire: &str, shape: &[i64]) -> String {
        let shape = self.nodes.integers(shape);
        self.nodes.add("Reshape", &[wire, &shape])
    }

    fn transposed(&mut self, wire: &str, order: &[i64]) -> String {
        self.nodes.add_with("Transpose", &[wire], vec![integers("perm", order)])
    }

    /// Returns the wires of the operands that are not left out.
    fn operands(&mut self, call: &Call) -> Result<Vec<String>> {
        call.inputs.iter().filter(|&&tensor| tensor >= 0).map(|&tensor| self.wire(tensor)).collect()
    }

    /// Returns the wire of the operator's result with this index.
    fn result(&mut self, call: &Call, place: usize) -> Result<String> {
        let own = call.options;
        let shape = signed(&self.shape(call.outputs[place])?);
        match call.kind {
            Op::CONV_2D | Op::DEPTHWISE_CONV_2D | Op::AVERAGE_POOL_2D | Op::MAX_POOL_2D => {
                return self.windowed(call);
            }
            Op::SLICE | Op::STRIDED_SLICE | Op::SPLIT | Op::SPLIT_V | Op::UNPACK => {
                let slice = self.sliced(call, place, &shape)?;
                return Ok(self.reshaped(&slice, &shape));
            }
            Op::SHAPE => return Ok(self.nodes.integers(&signed(&self.shape(call.input(0)?)?))),
            _ => {}
        }
        let mut wires = self.operands(call)?;
        ensure!(
            !wires.is_empty() || !TWINS.iter().any(|(kind, _)| *kind == call.kind),
            "an operand is missing"
        );
        if let Some(beta) =
            own.builtin_options_as_softmax_options().map(|own| own.beta()).filter(|_| !wires.is_empty())
        {
            wires[0] = self.nodes.with("Mul", &wires[0], beta);
        }
        let wires: Vec<&str> = wires.iter().map(String::as_str).collect();
        let at = |index: usize| wires.get(index).copied().context("an operand is missing");
        if let Some((_, twin)) = TWINS.iter().find(|(kind, _)| *kind == call.kind) {
            return Ok(self.nodes.add(twin, &wires));
        }
        Ok(match call.kind {
            Op::FULLY_CONNECTED => {
                let format = own.builtin_options_as_fully_connected_options().map(|own| own.weights_format());
                ensure!(
                    format.is_none_or(|format| format == FullyConnectedOptionsWeightsFormat::DEFAULT),
                    "its weights are shuffled"
                );
                let inputs = self.shape(call.input(1)?)?.pop().context("its weights are no matrix")?;
                let rows = self.reshaped(at(0)?, &[-1, inputs as i64]);
                let sums = self.nodes.add_with(
                    "Gemm",
                    &[&[rows.as_str()], &wires[1..]].concat(),
                    vec![integer("transB", 1)],
                );
                self.reshaped(&sums, &shape)
            }
            Op::BATCH_MATMUL => {
                let flips = own
                    .builtin_options_as_batch_mat_mul_options()
                    .map_or([false; 2], |own| [own.adj_x(), own.adj_y()]);
                let mut sides = [at(0)?.to_owned(), at(1)?.to_owned()];
                for side in (0..2).filter(|&side| flips[side]) {
                    let rank = self.shape(call.input(side)?)?.len() as i64;
                    sides[side] = self.transposed(
                        &sides[side],
                        &(0..rank - 2).chain([rank - 1, rank - 2]).collect::<Vec<_>>(),
                    );
                }
                self.nodes.add("MatMul", &[&sides[0], &sides[1]])
            }
            // A cast from floats to anything else rounds, so the reader is left to refuse it.
            Op::CAST
                if !is_float(self.tensor(call.input(0)?)?) || is_float(self.tensor(call.outputs[place])?) =>
            {
                at(0)?.into()
            }
            Op::RESHAPE | Op::SQUEEZE | Op::EXPAND_DIMS => self.reshaped(at(0)?, &shape),
            Op::CONCATENATION => {
                let axis = own.builtin_options_as_concatenation_options().map_or(0, |own| own.axis());
                self.nodes.add_with("Concat", &wires, vec![integer("axis", axis.into())])
            }
            Op::PACK => {
                let axis = own.builtin_options_as_pack_options().map_or(0, |own| i64::from(own.axis()));
                let axes = self.nodes.integers(&[axis]);
                let parts: Vec<String> =
                    wires.iter().map(|wire| self.nodes.add("Unsqueeze", &[wire, &axes])).collect();
                self.nodes.add_with(
                    "Concat",
                    &parts.iter().map(String::as_str).collect::<Vec<_>>(),
                    vec![integer("axis", axis)],
                )
            }
            Op::TRANSPOSE => {
                let order = self.integers(call.input(1)?)?;
                self.transposed(at(0)?, &order)
            }
            Op::GATHER if own.builtin_options_as_gather_options().is_none_or(|own| own.batch_dims() == 0) => {
                let axis = own.builtin_options_as_gather_options().map_or(0, |own| own.axis());
                self.nodes.add_with("Gather", &wires, vec![integer("axis", axis.into())])
            }
            Op::PAD | Op::PADV2 | Op::MIRROR_PAD => {
                let mode = own
                    .builtin_options_as_mirror_pad_options()
                    .map_or(MirrorPadMode::REFLECT, |own| own.mode());
                ensure!(mode == MirrorPadMode::REFLECT, "symmetric padding cannot be imported");
                let pads = self.integers(call.input(1)?)?;
                let sides: Vec<i64> =
                    (0..2).flat_map(|side| pads.iter().skip(side).step_by(2).copied()).collect();
                let sides = self.nodes.integers(&sides);
                let mode = text("mode", if call.kind == Op::MIRROR_PAD { "reflect" } else { "constant" });
                self.nodes.add_with("Pad", &[&[at(0)?, &sides], &wires[2..]].concat(), vec![mode])
            }
            Op::MEAN | Op::REDUCE_MAX | Op::SUM | Op::ARG_MAX => {
                let axes = self.integers(call.input(1)?)?;
                let reduced = match call.kind {
                    Op::MEAN => self.nodes.add_with("ReduceMean", &[at(0)?], vec![integers("axes", &axes)]),
                    Op::REDUCE_MAX => {
                        self.nodes.add_with("ReduceMax", &[at(0)?], vec![integers("axes", &axes)])
                    }
                    Op::ARG_MAX => self.nodes.add_with(
                        "ArgMax",
                        &[at(0)?],
                        vec![integer("axis", *axes.first().context("it has no axis")?)],
                    ),
                    _ => {
                        let axes = self.nodes.integers(&axes);
                        self.nodes.add("ReduceSum", &[at(0)?, &axes])
                    }
                };
                self.reshaped(&reduced, &shape)
            }
            Op::L2_NORMALIZATION => {
                self.nodes.add_with("LpNormalization", &[at(0)?], vec![integer("axis", -1), integer("p", 2)])
            }
            Op::LEAKY_RELU => {
                let slope = own.builtin_options_as_leaky_relu_options().map_or(0.0, |own| own.alpha());
                self.nodes.add_with("LeakyRelu", &[at(0)?], vec![float("alpha", slope)])
            }
            Op::GELU => {
                let scaled = self.nodes.with("Mul", at(0)?, std::f32::consts::FRAC_1_SQRT_2);
                let mut gate = self.nodes.add("Erf", &[&scaled]);
                gate = self.nodes.with("Add", &gate, 1.0);
                gate = self.nodes.with("Mul", &gate, 0.5);
                self.nodes.add("Mul", &[at(0)?, &gate])
            }
            Op::RELU6 => self.clipped(at(0)?, [0.0, 6.0]),
            Op::RELU_0_TO_1 => self.clipped(at(0)?, [0.0, 1.0]),
            Op::RELU_N1_TO_1 => self.clipped(at(0)?, [-1.0, 1.0]),
            Op::SQUARE => self.nodes.add("Mul", &[at(0)?, at(0)?]),
            Op::SQUARED_DIFFERENCE => {
                let difference = self.nodes.add("Sub", &wires);
                self.nodes.add("Mul", &[&difference, &difference])
            }
            Op::RSQRT => {
                let root = self.nodes.add("Sqrt", &[at(0)?]);
                self.nodes.add("Reciprocal", &[&root])
            }
            Op::FILL | Op::BROADCAST_TO => {
                let shape = self.nodes.integers(&shape);
                self.nodes.add("Expand", &[at(usize::from(call.kind == Op::FILL))?, &shape])
            }
            Op::ZEROS_LIKE => self.nodes.with("Mul", at(0)?, 0.0),
            Op::MULTINOMIAL => self.nodes.add("Multinomial", &[at(0)?]),
            Op::RANDOM_STANDARD_NORMAL => {
                self.nodes.add_with("RandomNormal", &[], vec![integers("shape", &shape)])
            }
            Op::RANDOM_UNIFORM => self.nodes.add_with("RandomUniform", &[], vec![integers("shape", &shape)]),
            // The reader refuses a node that it does not know, but only if the action needs it.
            other => self.nodes.add(&format!("TFLite {other:?}"), &wires),
        })
    }

    /// TFLite has an image's channels last, and ONNX has them first.
    fn windowed(&mut self, call: &Call) -> Result<String> {
        let own = call.options;
        let mut wires = self.operands(call)?;
        ensure!(
            wires.len() > usize::from([Op::CONV_2D, Op::DEPTHWISE_CONV_2D].contains(&call.kind)),
            "an operand is missing"
        );
        wires[0] = self.transposed(&wires[0], &[0, 3, 1, 2]);
        let pair = |name, sizes: [i32; 2]| integers(name, &sizes.map(i64::from));
        let (operator, padding, strides, mut attributes) = match call.kind {
            Op::CONV_2D => {
                let own = own.builtin_options_as_conv_2_doptions().context("it has no options")?;
                wires[1] = self.transposed(&wires[1], &[0, 3, 1, 2]);
                let [channels, read] = [self.shape(call.input(0)?)?.pop(), self.shape(call.input(1)?)?.pop()]
                    .map(|size| size.unwrap_or(1).max(1));
                let attributes = vec![
                    pair("dilations", [own.dilation_h_factor(), own.dilation_w_factor()]),
                    integer("group", (channels / read) as i64),
                ];
                ("Conv", own.padding(), [own.stride_h(), own.stride_w()], attributes)
            }
            Op::DEPTHWISE_CONV_2D => {
                let own = own.builtin_options_as_depthwise_conv_2_doptions().context("it has no options")?;
                wires[1] = self.transposed(&wires[1], &[3, 0, 1, 2]);
                let channels = self.shape(call.input(0)?)?.pop().unwrap_or(1);
                let attributes = vec![
                    pair("dilations", [own.dilation_h_factor(), own.dilation_w_factor()]),
                    integer("group", channels as i64),
                ];
                ("Conv", own.padding(), [own.stride_h(), own.stride_w()], attributes)
            }
            kind => {
                let own = own.builtin_options_as_pool_2_doptions().context("it has no options")?;
                let operator = if kind == Op::MAX_POOL_2D { "MaxPool" } else { "AveragePool" };
                (
                    operator,
                    own.padding(),
                    [own.stride_h(), own.stride_w()],
                    vec![pair("kernel_shape", [own.filter_height(), own.filter_width()])],
                )
            }
        };
        attributes.extend([
            pair("strides", strides),
            text("auto_pad", if padding == Padding::SAME { "SAME_UPPER" } else { "VALID" }),
        ]);
        let image =
            self.nodes.add_with(operator, &wires.iter().map(String::as_str).collect::<Vec<_>>(), attributes);
        Ok(self.transposed(&image, &[0, 2, 3, 1]))
    }

    /// Returns the values of a slice or of one part of a split, which is to have this shape.
    fn sliced(&mut self, call: &Call, place: usize, shape: &[i64]) -> Result<String> {
        let own = call.options;
        let source = call.input(usize::from(call.kind == Op::SPLIT))?;
        let sizes = signed(&self.shape(source)?);
        // Each entry is a start, an end and a step.
        let mut ranges: Vec<[i64; 3]> = sizes.iter().map(|&size| [0, size, 1]).collect();
        let along = |axis: Option<&i64>| {
            axis.map(|axis| axis.rem_euclid(sizes.len().max(1) as i64) as usize)
                .filter(|&axis| axis < sizes.len())
                .context("it has no axis")
        };
        match call.kind {
            Op::SLICE => {
                let starts = self.integers(call.input(1)?)?;
                ranges
                    .iter_mut()
                    .zip(starts)
                    .zip(shape)
                    .for_each(|((range, start), size)| *range = [start, start + size, 1]);
            }
            Op::STRIDED_SLICE => {
                let own = own.builtin_options_as_strided_slice_options().context("it has no options")?;
                let [starts, ends, steps] = [
                    self.integers(call.input(1)?)?,
                    self.integers(call.input(2)?)?,
                    self.integers(call.input(3)?)?,
                ];
                ensure!(
                    starts.len() <= 16 && [ends.len(), steps.len()] == [starts.len(); 2],
                    "its operands do not fit together"
                );
                let has = |mask: i32, entry: usize| mask >> entry & 1 == 1;
                let takes_axis = |entry: usize| !has(own.new_axis_mask() | own.ellipsis_mask(), entry);
                let mut axis = 0;
                for entry in 0..starts.len() {
                    if has(own.ellipsis_mask(), entry) {
                        axis = sizes
                            .len()
                            .saturating_sub((entry..starts.len()).filter(|&later| takes_axis(later)).count());
                    } else if takes_axis(entry) {
                        let (range, size) = ranges
                            .get_mut(axis)
                            .zip(sizes.get(axis))
                            .context("it names more axes than its operand has")?;
                        let [first, past] = if steps[entry] > 0 { [0, *size] } else { [size - 1, -size - 1] };
                        let start = if has(own.begin_mask(), entry) { first } else { starts[entry] };
                        let single = start.rem_euclid(*size.max(&1));
                        *range = match has(own.shrink_axis_mask(), entry) {
                            true => [single, single + 1, 1],
                            false => [
                                start,
                                if has(own.end_mask(), entry) { past } else { ends[entry] },
                                steps[entry],
                            ],
                        };
                        axis += 1;
                    }
                }
            }
            Op::UNPACK => {
                let axis = own.builtin_options_as_unpack_options().map_or(0, |own| own.axis().into());
                ranges[along(Some(&axis))?] = [place as i64, place as i64 + 1, 1];
            }
            kind => {
                let axis = along(self.integers(call.input(if kind == Op::SPLIT { 0 } else { 2 })?)?.first())?;
                let length = |&output: &i32| {
                    self.shape(output)?.get(axis).map(|&size| size as i64).context("a part lacks the axis")
                };
                let start = call.outputs[..place].iter().map(length).sum::<Result<i64>>()?;
                ranges[axis] = [start, start + length(&call.outputs[place])?, 1];
            }
        }
        let wire = self.wire(source)?;
        let [starts, ends, steps] = [0, 1, 2]
            .map(|part| self.nodes.integers(&ranges.iter().map(|range| range[part]).collect::<Vec<_>>()));
        let axes = self.nodes.integers(&(0..sizes.len() as i64).collect::<Vec<_>>());
        Ok(self.nodes.add("Slice", &[&wire, &starts, &ends, &axes, &steps]))
    }
}
