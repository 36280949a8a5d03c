//! Follows a graph back from its output, and turns each node's result into formulas.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tract_onnx::pb::{ModelProto, NodeProto};
use tract_onnx::prelude::{Tensor, tensor0, tensor1};

use super::constants::ConstantFolder;
use super::formulas::{Layers, Value};
use super::images;
use super::operators::{self, ARITHMETIC, COPIES, MEASURES, MOVES, RECURRENT, WINDOWS, attribute, operand};
use super::subgraph::Subgraph;
use super::tensors::{Element, Formulas, check_size};
use super::trunk::{Trunk, View};
use crate::foreign::Network;
use crate::onnx::run::floats;

/// Reading recurses once for each node on a path, and takes at most this much stack for each.
const STACK_BYTES_PER_NODE: usize = 32 << 10;
/// Any thread has the stack to read a graph of this many nodes.
const MAX_SHALLOW_NODES: usize = 64;

/// Reads the network that the subgraph computes. `empty` has the model's operator sets, and `folder` any external weights.
pub(super) fn lower(subgraph: &Subgraph, empty: &ModelProto, folder: Option<&str>) -> Result<Network> {
    let nodes = subgraph.graph.node.len();
    if nodes <= MAX_SHALLOW_NODES {
        return follow(subgraph, empty, folder);
    }
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().stack_size(nodes * STACK_BYTES_PER_NODE);
        let reading = builder.spawn_scoped(scope, || follow(subgraph, empty, folder))?;
        reading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn follow(subgraph: &Subgraph, empty: &ModelProto, folder: Option<&str>) -> Result<Network> {
    let mut formulas = HashMap::new();
    let mut views = HashMap::new();
    let mut inputs = 0;
    let images = images::wires(subgraph)?;
    let mut trunk = Trunk::default();
    for input in &subgraph.inputs {
        if images.contains(input.name.as_str()) {
            views.insert(input.name.as_str(), View::input(&input.shape));
            trunk = Trunk::new(input.shape.iter().product());
            continue;
        }
        let indices = inputs..inputs + check_size(&input.shape)?;
        inputs = check_size(&[indices.end])?;
        let elements = indices.map(|index| Element::Value(Value::input(index))).collect();
        formulas.insert(input.name.as_str(), Rc::new(Formulas { shape: input.shape.clone(), elements }));
    }
    let mut folding = ConstantFolder::new(empty, folder);
    let weights =
        subgraph.graph.initializer.iter().map(|proto| Ok((proto.name.as_str(), folding.load(proto)?)));
    let constants = weights.collect::<Result<_>>()?;
    let producers = subgraph
        .graph
        .node
        .iter()
        .flat_map(|node| node.output.iter().map(move |wire| (wire.as_str(), node)))
        .collect();
    let mut reader = Reader {
        subgraph,
        producers,
        folding,
        constants,
        formulas,
        placeholders: HashMap::new(),
        layers: Layers::new(inputs),
        images,
        views,
        trunk,
        hidden_state: Vec::new(),
        failed_node: None,
    };
    let output = reader.formulas(&subgraph.graph.output[0].name);
    let output = output.with_context(|| {
        reader.failed_node.map_or("in the graph".into(), |node| format!("at {}", operators::named(node)))
    })?;
    let (image, trunk) = reader.trunk.finish();
    Ok(Network {
        image,
        trunk,
        probed_state: reader.hidden_state,
        ..Formulas::clone(&output).into_network(reader.layers)?
    })
}

/// The state of reading one graph. A wire is a named value of the graph, and it is live if it depends on the inputs.
pub(super) struct Reader<'a> {
    pub subgraph: &'a Subgraph,
    pub producers: HashMap<&'a str, &'a NodeProto>,
    pub folding: ConstantFolder<'a>,
    constants: HashMap<&'a str, Tensor>,
    formulas: HashMap<&'a str, Rc<Formulas>>,
    placeholders: HashMap<&'a str, Tensor>,
    pub layers: Layers,
    /// The wires that have views, and need no formulas until a dense layer reads them.
    pub images: HashSet<&'a str>,
    pub views: HashMap<&'a str, View>,
    pub trunk: Trunk,
    /// The initial hidden state of the recurrent layers that have been read so far.
    pub hidden_state: Vec<f32>,
    /// The first node that failed.
    failed_node: Option<&'a NodeProto>,
}

impl<'a> Reader<'a> {
    pub(super) fn is_live(&self, wire: &str) -> bool {
        self.subgraph.live.contains(wire)
    }

    pub(super) fn blame<T>(&mut self, node: &'a NodeProto, result: Result<T>) -> Result<T> {
        result.inspect_err(|_| self.failed_node = self.failed_node.or(Some(node)))
    }

    pub(super) fn constant(&mut self, wire: &'a str) -> Result<Tensor> {
        ensure!(!self.is_live(wire), "`{}` must be a constant", wire.escape_debug());
        if !self.constants.contains_key(wire) {
            let node = *self.producers.get(wire).context("an operand is missing")?;
            let results = self.calculate(node);
            let results = self.blame(node, results)?;
            self.constants.extend(node.output.iter().map(String::as_str).zip(results));
        }
        self.constants.get(wire).cloned().context("a result is missing")
    }

    fn calculate(&mut self, node: &'a NodeProto) -> Result<Vec<Tensor>> {
        ensure!(!operators::is(node, &[WINDOWS, RECURRENT]), "it does not read the input");
        let source = operand(node, 0);
        if operators::is(node, &[MEASURES]) && self.is_live(source) {
            let placeholder = self.placeholder(source)?;
            return self.folding.run(node, &[placeholder]);
        }
        if node.op_type == "CastLike" && self.is_live(operand(node, 1)) {
            return Ok(vec![self.constant(source)?.cast_to::<f32>()?.into_owned()]);
        }
        let operands = node.input.iter().map(|wire| self.optional(wire)).collect::<Result<Vec<_>>>()?;
        self.folding.run(node, &operands)
    }

    /// Returns what a wire holds when the inputs are zeros. It has the right shape, even if it has no formulas.
    fn placeholder(&mut self, wire: &'a str) -> Result<Option<Tensor>> {
        if !self.is_live(wire) {
            return self.optional(wire);
        }
        if self.images.contains(wire) {
            return Ok(Some(Tensor::zero::<f32>(&self.view(wire)?.shape)?));
        }
        if let Some(known) = self.formulas.get(wire) {
            return Ok(Some(Tensor::zero::<f32>(&known.shape)?));
        }
        if !self.placeholders.contains_key(wire) {
            let node = self.producers[wire];
            if operators::is(node, &[WINDOWS]) {
                return self.blame(node, Err(misplaced_window()));
            }
            if operators::is(node, &[RECURRENT]) {
                return Ok(Some(Tensor::zero::<f32>(&self.formulas(wire)?.shape)?));
            }
            let operands =
                node.input.iter().map(|wire| self.placeholder(wire)).collect::<Result<Vec<_>>>()?;
            let results = self.folding.run(node, &operands);
            let results = self.blame(node, results)?;
            self.placeholders.extend(node.output.iter().map(String::as_str).zip(results));
        }
        Ok(self.placeholders.get(wire).cloned())
    }

    pub(super) fn optional(&mut self, wire: &'a str) -> Result<Option<Tensor>> {
        (!wire.is_empty()).then(|| self.constant(wire)).transpose()
    }

    pub(super) fn formulas(&mut self, wire: &'a str) -> Result<Rc<Formulas>> {
        if !self.is_live(wire) {
            return Formulas::constant(&self.constant(wire)?).map(Rc::new);
        }
        if self.images.contains(wire) {
            return self.features(wire).map(Rc::new);
        }
        if !self.formulas.contains_key(wire) {
            let node = self.producers[wire];
            let results = if operators::is(node, &[MOVES]) {
                self.moved(node)
            } else if operators::is(node, &[RECURRENT]) {
                self.recurrent(node)
            } else {
                self.computed(node).map(|only| vec![only])
            };
            let results = self.blame(node, results)?;
            self.formulas
                .extend(node.output.iter().map(String::as_str).zip(results.into_iter().map(Rc::new)));
        }
        self.formulas.get(wire).cloned().context("only the first result of a node can be used")
    }

    /// Follows a node that only rearranges values, by having tract run it on the elements' indices.
    fn moved(&mut self, node: &'a NodeProto) -> Result<Vec<Formulas>> {
        let mut elements = Vec::new();
        let mut operands = Vec::new();
        for (index, wire) in node.input.iter().enumerate() {
            operands.push(if index == 0 || node.op_type == "Concat" {
                let moved = self.formulas(wire)?;
                let numbers: Vec<f32> =
                    (elements.len()..).take(moved.elements.len()).map(|number| number as f32).collect();
                elements.extend_from_slice(&moved.elements);
                Some(Tensor::from_shape(&moved.shape, &numbers)?)
            } else {
                self.optional(wire)?
            });
        }
        let result = |numbers: &Tensor| {
            if !(1..=self.layers.inputs()).contains(&numbers.len()) {
                check_size(numbers.shape())?;
            }
            let elements = floats(numbers)?.iter().map(|&number| elements[number as usize].clone()).collect();
            Ok(Formulas { shape: numbers.shape().into(), elements })
        };
        self.folding.run(node, &operands)?.iter().map(result).collect()
    }

    fn computed(&mut self, node: &'a NodeProto) -> Result<Formulas> {
        if let Some((base, activation, factor)) = self.recognised_activation(node)? {
            return self.formulas(base)?.map(|element| {
                Ok(Element::Value(
                    self.layers.activate(&element.value()?, activation)?.stretched(factor, 0.0),
                ))
            });
        }
        if operators::is(node, &[WINDOWS]) {
            return Err(misplaced_window());
        }
        let operator = node.op_type.as_str();
        let first = operand(node, 0);
        if ["Gemm", "MatMul"].contains(&operator) {
            return self.dense(node);
        }
        if operator == "Where" {
            return Err(operators::unsupported());
        }
        let source = self.formulas(first)?;
        let scalar = |value: f32| Formulas::constant(&tensor0(value));
        match operator {
            _ if operators::is(node, &[COPIES]) => Ok(Formulas::clone(&source)),
            "Log" | "Exp"
                if source.elements.iter().all(|element| matches!(element, Element::Probability(..))) =>
            {
                Ok(Formulas::clone(&source))
            }
            "Neg" => source.with("Mul", &scalar(-1.0)?, &mut self.layers),
            "Clip" => [(1, "min", "Max"), (2, "max", "Min")].into_iter().try_fold(
                Formulas::clone(&source),
                |values, (index, name, operator)| {
                    let bound = self
                        .optional(operand(node, index))?
                        .or(attribute(node, name).map(|bound| tensor0(bound.f)));
                    bound.map_or(Ok(values.clone()), |bound| {
                        values.with(operator, &Formulas::constant(&bound)?, &mut self.layers)
                    })
                },
            ),
            _ if operators::is(node, &[ARITHMETIC]) => {
                node.input[1..].iter().try_fold(Formulas::clone(&source), |left, right| {
                    let right = self.formulas(right)?;
                    left.with(operator, &right, &mut self.layers)
                })
            }
            "BatchNormalization" => self.batch_normalization(node)?.iter().try_fold(
                Formulas::clone(&source),
                |values, (operator, constants)| {
                    values.with(operator, &Formulas::constant(constants)?, &mut self.layers)
                },
            ),
            "Softmax" | "LogSoftmax" => {
                let probabilities = |logits: Rc<[Value]>| {
                    (0..logits.len()).map(move |index| Element::Probability(logits.clone(), index))
                };
                Ok(Formulas {
                    shape: source.shape.clone(),
                    elements: source.logits()?.into_iter().flat_map(probabilities).collect(),
                })
            }
            "ArgMax" => {
                self.reduced(node, &source, source.logits()?.into_iter().map(Element::Choice).collect())
            }
            "ReduceLogSumExp" | "ReduceMax" => {
                self.reduced(node, &source, source.logits()?.into_iter().map(Element::Level).collect())
            }
            "ReduceMean" => {
                let count = source.elements.len();
                let mean = source.times([1, count], |_, _| 1.0 / count as f32, &mut self.layers)?;
                self.reduced(node, &source, mean.elements)
            }
            _ => Err(operators::unsupported()),
        }
    }

    /// Gives `elements` the shape that the node's result has.
    fn reduced(
        &mut self,
        node: &'a NodeProto,
        source: &Formulas,
        elements: Vec<Element>,
    ) -> Result<Formulas> {
        let operands = [Some(Tensor::zero::<f32>(&source.shape)?), self.optional(operand(node, 1))?];
        let shape = self.folding.run(node, &operands)?.remove(0).shape().to_vec();
        ensure!(check_size(&shape)? == elements.len(), "it does not run along the last axis");
        Ok(Formulas { shape, elements })
    }

    fn dense(&mut self, node: &'a NodeProto) -> Result<Formulas> {
        let is_set = |name| attribute(node, name).is_some_and(|flag| flag.i != 0);
        let (values, weights, has_row_for_each_output) = match self.is_live(operand(node, 0)) {
            true => (operand(node, 0), operand(node, 1), is_set("transB")),
            false => (operand(node, 1), operand(node, 0), !is_set("transA")),
        };
        let values = self.formulas(values)?;
        let weights = self.constant(weights)?;
        let &[rows, columns] = weights.shape() else {
            bail!("its weights have the shape {:?}, and are no matrix", weights.shape())
        };
        let [alpha, beta] =
            ["alpha", "beta"].map(|name| attribute(node, name).map_or(1.0, |factor| factor.f));
        let weights = floats(&weights)?;
        let layers = &mut self.layers;
        let products = match has_row_for_each_output {
            true => values.times(
                [rows, columns],
                |output, input| alpha * weights[output * columns + input],
                layers,
            )?,
            false => values.times(
                [columns, rows],
                |output, input| alpha * weights[input * columns + output],
                layers,
            )?,
        };
        let Some(bias) = self.optional(operand(node, 2))? else { return Ok(products) };
        let bias: Vec<f32> = floats(&bias)?.iter().map(|bias| beta * bias).collect();
        products.with("Add", &Formulas::constant(&tensor1(&bias))?, &mut self.layers)
    }

    /// Returns a batch normalisation as four arithmetic operations with constants.
    pub(super) fn batch_normalization(&mut self, node: &'a NodeProto) -> Result<[(&'static str, Tensor); 4]> {
        let epsilon = attribute(node, "epsilon").map_or(1e-5, |epsilon| epsilon.f);
        let variances = floats(&self.constant(operand(node, 4))?)?;
        let std_devs =
            tensor1(&variances.iter().map(|variance| (variance + epsilon).sqrt()).collect::<Vec<_>>());
        Ok([
            ("Sub", self.constant(operand(node, 3))?),
            ("Div", std_devs),
            ("Mul", self.constant(operand(node, 1))?),
            ("Add", self.constant(operand(node, 2))?),
        ])
    }
}

fn misplaced_window() -> anyhow::Error {
    anyhow!(
        "it follows a dense layer, a join or a clip, and only a plain run of layers from the picture can be imported"
    )
}
