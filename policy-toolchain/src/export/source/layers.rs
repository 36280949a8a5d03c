//! Turns each layer into constants and a call of its kernel. docs/reference/format.md gives the layouts that are read here.

use anyhow::{Result, bail};
use bytemuck::{cast_slice, pod_read_unaligned};
use policy_runtime::internal::{ConvGeometry, Layer, Model, PixelFormat, Run};

use super::constants::Number::{Hex, I8, I16, I32, U16, U32};
use super::constants::{Constants, Item};

const INT8: Item = Item("int8_t", &[I8]);
const INT16: Item = Item("int16_t", &[I16]);
const INPUT: Item = Item("input_t", &[I32, I32, Hex, U16, U16]);
const ROW: Item = Item("row_t", &[I32, Hex]);
const GEOMETRY_WORDS: usize = size_of::<ConvGeometry>() / 4;

/// The layers of a policy, in C.
#[derive(Default)]
pub(super) struct Program {
    /// The kernels that it calls, in the order of their first use.
    pub kernels: Vec<&'static str>,
    pub constants: Constants,
    /// These statements run the layers on `scratch`, and add to `clamped`.
    pub statements: Vec<String>,
}

/// What a kernel returns.
enum Returns {
    Nothing,
    /// The number of observed values that were out of range.
    Count,
    /// Whether it clamped a hidden value.
    Clamped,
    /// Whether the mask allowed a choice.
    Allowed,
}

impl Program {
    pub(super) fn new(model: &Model, prefix: &str) -> Result<Self> {
        let mut program = Self::default();
        for (index, layer) in model.layers().iter().enumerate() {
            let own = model.parameters_of(layer);
            let counts_clamps = model.counts_clamps(index);
            Writer { program: &mut program, prefix, layer, own, number: index + 1, counts_clamps }.write()?;
        }
        Ok(program)
    }
}

/// Adds one layer to a program.
struct Writer<'a> {
    program: &'a mut Program,
    /// The header's macros start with this.
    prefix: &'a str,
    layer: &'a Layer,
    own: &'a [u32],
    /// The layer's place, from 1, which its constants have in their names.
    number: usize,
    counts_clamps: bool,
}

fn at(index: u32) -> String {
    format!("scratch + {index}")
}

/// A block has four biases, four scales, and four weights for each input.
fn block_words(inputs: u32, weight: &Item) -> usize {
    8 + inputs as usize * weight.bytes()
}

impl Writer<'_> {
    fn write(&mut self) -> Result<()> {
        let &Layer { source, inputs, target, outputs, option, words, .. } = self.layer;
        let (x, y, own, relu) = (at(source), at(target), self.own, option & 1 == 1);
        let observation = format!("call->observation, call->format, {source}");
        let action = format!("call->action, action_format(call), {source}");
        match self.layer.kind().to_string().as_str() {
            "input" => {
                let scalings = self.array("scalings", &INPUT, own);
                self.call("input", format!("{y}, {outputs}, {observation}, {scalings}"), Returns::Count);
            }
            "recall" => {
                let scalings = self.array("scalings", &INPUT, own);
                self.uses("input");
                self.statement(format!("input({y}, {outputs}, {action}, {scalings}) != 0"), Returns::Clamped);
            }
            "onehot" => {
                let choices = self.array("choices", &Item("choice_t", &[I16, I16]), own);
                let index = if option == 0 { observation } else { action };
                self.call("onehot", format!("{y}, {outputs}, {index}, {choices}"), Returns::Count);
            }
            "history" => {
                let padding: Vec<i16> = own.iter().map(|&word| word as i16).collect();
                let (padding, flag) = (self.array("padding", &INT16, &padding), at(option));
                self.call(
                    "history",
                    format!("{y}, {outputs}, {x}, {inputs}, {flag}, {padding}, {words}"),
                    Returns::Nothing,
                );
            }
            "pixels" => self.pixels(),
            "dense8" => self.dense("dense8", &INT8),
            "dense16" => self.dense("dense16", &INT16),
            "conv8" => self.convolution("dense8", &INT8, false),
            "conv16" => self.convolution("dense16", &INT16, false),
            "tconv8" => self.convolution("dense8", &INT8, true),
            "tconv16" => self.convolution("dense16", &INT16, true),
            "grouped" => self.grouped(),
            kind @ ("maxpool" | "avgpool") => {
                let window = self.plain_window();
                self.call("pool", format!("{y}, {x}, {window}, {}", kind == "maxpool"), Returns::Nothing);
            }
            "copy" => self.call("copy", format!("{y}, {x}, {outputs}, {relu}"), Returns::Nothing),
            "add" => {
                let factors = self.array("factors", &Item("factors_t", &[I16, I16]), own);
                self.call("add", format!("{y}, {x}, {outputs}, {factors}, {words}"), Returns::Clamped);
            }
            "multiply" => {
                let scales = self.array("scales", &Item("scale_t", &[Hex]), own);
                self.call(
                    "multiply",
                    format!("{y}, {outputs}, {x}, {inputs}, {scales}, {words}"),
                    Returns::Clamped,
                );
            }
            "modulate" => {
                let scales = self.array("scales", &Item("modulation_t", &[Hex, Hex]), own);
                self.call(
                    "modulate",
                    format!("{y}, {outputs}, {x}, {scales}, {}", words / 2),
                    Returns::Clamped,
                );
            }
            "gather" => {
                if option == 1 {
                    self.statement(format!("clear({y}, {outputs})"), Returns::Nothing);
                }
                let runs = self.array("runs", &Item("run_t", &[U32, U32, I32, I32, U32]), own);
                self.call("gather", format!("{y}, {x}, {runs}, {}", words / 5), Returns::Nothing);
            }
            "affine" => {
                let channels =
                    self.array("channels", &Item("affine_t", &[I16, I16, I32, U32, I16, I16]), own);
                self.call("affine", format!("{y}, {outputs}, {channels}, {}", words / 4), Returns::Clamped);
            }
            "norm" => {
                let epsilon: u64 = pod_read_unaligned(cast_slice(&own[..2]));
                let columns = self.array("columns", &Item("column_t", &[I32, I16, U16]), &own[2..]);
                let (length, is_centred) = (words / 2 - 1, option & 2 == 2);
                let arguments =
                    format!("{y}, {outputs}, {columns}, {length}, {epsilon}u, {is_centred}, {relu}");
                self.call("norm", arguments, Returns::Clamped);
            }
            "phase" => {
                let angles = self.array("angles", &Item("angle_t", &[U32, U16, I16, Hex, Hex]), own);
                let values = if option == 0 { "scratch" } else { "NULL" };
                self.call(
                    "phase",
                    format!("{y}, {outputs}, {values}, call, {source}, {angles}"),
                    Returns::Nothing,
                );
            }
            "gru" => self.recurrent("gru", Returns::Nothing),
            "lstm" => self.recurrent("lstm", Returns::Clamped),
            "table" => {
                let ends = self.array("table", &INT16, &cast_slice::<_, i16>(own)[..=1 << option]);
                self.call("table", format!("{y}, {outputs}, {ends}, {}", 16 - option), Returns::Nothing);
            }
            "noise" => {
                let deviations = self.array("deviations", &Item("uint32_t", &[Hex]), own);
                self.call("noise", format!("call, {y}, {outputs}, {deviations}"), Returns::Nothing);
            }
            "argmax" => {
                self.call(
                    "argmax",
                    format!("call, {target}, {x}, {inputs}, {option}, {:#010x}", own[0]),
                    Returns::Allowed,
                );
            }
            "output" => {
                let scalings =
                    self.array("scalings", &Item("output_t", &[I32, I32, I32, I32, U16, U16]), own);
                self.call("output", format!("call, {target}, {x}, {outputs}, {scalings}"), Returns::Nothing);
            }
            kind => bail!("the C source has no kernel for a `{kind}` layer"),
        }
        Ok(())
    }

    fn pixels(&mut self) {
        let &Layer { source, target, outputs, option, .. } = self.layer;
        let PixelFormat { height, width, .. } = cast_slice(self.own)[0];
        let picture =
            self.array("picture", &Item("picture_t", &[U32, U32, U32, U32, I32, I32, U16, U16]), self.own);
        let flag = if option == 0 { "NULL".into() } else { at(option) };
        let depth = outputs / (height * width);
        self.call(
            "pixels",
            format!("{}, {depth}, call, {source}, {picture}, {flag}", at(target)),
            Returns::Count,
        );
    }

    fn dense(&mut self, kernel: &'static str, weight: &Item) {
        let &Layer { source, inputs, target, outputs, .. } = self.layer;
        let matrix = self.matrix("", weight, self.own, [source, inputs, target, outputs]);
        self.call(kernel, format!("scratch, {matrix}"), Returns::Clamped);
    }

    /// Takes a dense layer's blocks apart into its weights and its rows, and returns what points to the whole.
    fn matrix(&mut self, suffix: &str, weight: &Item, blocks: &[u32], places: [u32; 4]) -> String {
        let [source, inputs, target, outputs] = places;
        let (mut tiles, mut rows) = (Vec::<u32>::new(), Vec::new());
        for block in blocks.chunks(block_words(inputs, weight)) {
            let (biases, rest) = block.split_at(4);
            let (own, scales) = rest.split_at(rest.len() - 4);
            tiles.extend(own);
            rows.extend(biases.iter().zip(scales).map(|(&bias, &scale)| [bias, scale]));
        }
        let weights = self.array(&format!("weights{suffix}"), weight, &tiles);
        let rows = self.array(&format!("rows{suffix}"), &ROW, &rows);
        let fields =
            format!("{source}, {inputs}, {target}, {outputs}, {weights}, {rows}, {}", self.layer.option == 1);
        self.program.constants.record(format!("layer{}_matrix{suffix}", self.number), "dense_t", &fields)
    }

    fn convolution(&mut self, dense: &'static str, weight: &Item, is_transposed: bool) {
        let (geometry, filters) = self.geometry();
        let (x, y) = (at(self.layer.source), at(self.layer.target));
        let (workspace, mut rest) = (self.own[GEOMETRY_WORDS], &self.own[GEOMETRY_WORDS + 1..]);
        let (outputs, mut passes) = (filters.next_multiple_of(4), Vec::new());
        for rows in geometry.rows.runs(is_transposed) {
            for columns in geometry.columns.runs(is_transposed) {
                let suffix = if is_transposed { (passes.len() + 1).to_string() } else { String::new() };
                let patch = ((rows.taps * columns.taps) as u32 * geometry.channels).next_multiple_of(4);
                let words = outputs as usize / 4 * block_words(patch, weight);
                let blocks = rest.split_off(..words).expect("the layer was checked");
                let window = self.window(&suffix, [rows, columns]);
                let matrix =
                    self.matrix(&suffix, weight, blocks, [workspace, patch, workspace + patch, outputs]);
                passes.push(format!("convolve({y}, {x}, {window}, {dense}, scratch, {matrix})"));
            }
        }
        self.uses(dense);
        self.uses("convolve");
        match &passes[..] {
            [only] => self.statement(only.clone(), Returns::Clamped),
            // The passes share the workspace, so each is a statement of its own. Together they count as one layer.
            _ => {
                self.program.statements.extend(["{".into(), "  bool any = false;".into()]);
                self.program.statements.extend(passes.iter().map(|pass| format!("  any |= {pass};")));
                let last = if self.counts_clamps { "  clamped += any;" } else { "  (void)any;" };
                self.program.statements.extend([last.into(), "}".into()]);
            }
        }
        let length = geometry.workspace(is_transposed, filters).expect("the layer was checked");
        self.statement(format!("clear({}, {length})", at(workspace)), Returns::Nothing);
    }

    fn grouped(&mut self) {
        let (geometry, filters) = self.geometry();
        let (groups, words) = (self.own[GEOMETRY_WORDS], &self.own[GEOMETRY_WORDS + 1..]);
        let depth = geometry.channels / groups;
        let length =
            usize::from(geometry.rows.kernel) * usize::from(geometry.columns.kernel) * depth as usize;
        let (mut weights, mut rows) = (Vec::<i16>::new(), Vec::<u32>::new());
        for filter in words.chunks(words.len() / filters as usize) {
            rows.extend(&filter[..2]);
            weights.extend(&cast_slice::<_, i16>(&filter[2..])[..length]);
        }
        let window = self.plain_window();
        let (weights, rows) = (self.array("weights", &INT16, &weights), self.array("rows", &ROW, &rows));
        let (x, y, relu) = (at(self.layer.source), at(self.layer.target), self.layer.option == 1);
        let arguments =
            format!("{y}, {x}, {window}, {depth}, {}, {weights}, {rows}, {relu}", filters / groups);
        self.call("grouped", arguments, Returns::Clamped);
    }

    /// Returns the layer's geometry, and the number of channels that it writes.
    fn geometry(&self) -> (ConvGeometry, u32) {
        let geometry: ConvGeometry = cast_slice(&self.own[..GEOMETRY_WORDS])[0];
        let positions = u32::from(geometry.rows.output) * u32::from(geometry.columns.output);
        (geometry, self.layer.outputs / positions)
    }

    fn plain_window(&mut self) -> String {
        let (geometry, _) = self.geometry();
        self.window("", [geometry.rows.run(), geometry.columns.run()])
    }

    fn window(&mut self, suffix: &str, runs: [Run; 2]) -> String {
        let (ConvGeometry { channels, columns, .. }, filters) = self.geometry();
        let [down, across] = runs.map(|Run { origin, input, taps, stride, count, first, step }| {
            format!("{{{origin}, {input}, {taps}, {stride}, {count}, {first}, {step}}}")
        });
        let fields = format!("{down}, {across}, {channels}, {filters}, {}", columns.output);
        self.program.constants.record(format!("layer{}_window{suffix}", self.number), "window_t", &fields)
    }

    fn recurrent(&mut self, kernel: &'static str, returns: Returns) {
        let &Layer { source, target, outputs, .. } = self.layer;
        let (&[recalled, given_shift, recalled_shift], table) =
            self.own.split_first_chunk().expect("the layer was checked");
        let ends = self.array("tanh", &Item("uint16_t", &[U16]), table);
        let sums = format!("{}, {given_shift}, {}, {recalled_shift}", at(source), at(recalled));
        self.call(kernel, format!("{}, {outputs}, {sums}, {ends}", at(target)), returns);
    }

    fn array<T: bytemuck::Pod>(&mut self, what: &str, item: &Item, contents: &[T]) -> String {
        self.program.constants.array(format!("layer{}_{what}", self.number), item, cast_slice(contents))
    }

    fn uses(&mut self, kernel: &'static str) {
        if !self.program.kernels.contains(&kernel) {
            self.program.kernels.push(kernel);
        }
    }

    fn call(&mut self, kernel: &'static str, arguments: String, returns: Returns) {
        self.uses(kernel);
        self.statement(format!("{kernel}({arguments})"), returns);
    }

    fn statement(&mut self, call: String, returns: Returns) {
        self.program.statements.push(match returns {
            Returns::Allowed => format!("if (!{call}) return {}_ERROR_NOTHING_ALLOWED;", self.prefix),
            Returns::Count => format!("clamped += {call};"),
            Returns::Clamped if self.counts_clamps => format!("clamped += {call};"),
            Returns::Clamped => format!("(void)({call});"),
            Returns::Nothing => format!("{call};"),
        });
    }
}
