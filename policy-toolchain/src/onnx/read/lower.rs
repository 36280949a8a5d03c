//! Follows a graph back from its outputs, and turns each node into layers, or into a change of the elements that they read.

use anyhow::{Context, Result, bail, ensure};
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::{Tensor, tensor0};

use super::arithmetic::Constant;
use super::constants::broadcast;
use super::elements::{Element, Values, broadcast_index, check_size, with_axes_last};
use super::operators::{self, COPIES, MOVES, RECURRENT, WINDOWS, attribute, operand};
use super::reader::Reader;
use crate::activation::Activation;
use crate::onnx::run::floats;
use crate::operators::{ONNX_READERS, OnnxNode, OnnxReader, Pooling};

impl<'a> Reader<'a> {
    /// Returns the elements of a node's operand.
    pub(super) fn read(&mut self, wire: &'a str) -> Result<Values> {
        self.read_by(wire, 1)
    }

    /// Does the same for a pattern in which this many nodes read the wire.
    pub(super) fn read_by(&mut self, wire: &'a str, readers: usize) -> Result<Values> {
        let mut values = self.lowered(wire)?;
        if self.is_live(wire) && self.readers(wire) > readers {
            values = self.blocks.share(&values)?;
            self.values.insert(wire, values.clone());
        }
        Ok(values)
    }

    pub(super) fn lowered(&mut self, wire: &'a str) -> Result<Values> {
        if !self.is_live(wire) {
            let tensor = self.constant(wire)?;
            self.blocks.budget.add_tensor(tensor.len())?;
            let elements = floats(&tensor)?.into_iter().map(|value| self.blocks.maps.constant(value.into()));
            return Ok(Values::new(tensor.shape(), elements.collect::<Result<Vec<_>>>()?));
        }
        if !self.values.contains_key(wire) {
            let (_, node) = *self.producers.get(wire).context("an input has no value")?;
            let results = self.results(node);
            let results = self.blame(node, results)?;
            self.values.extend(node.output.iter().map(String::as_str).zip(results));
        }
        self.values.get(wire).cloned().context("only the first result of a node can be used")
    }

    fn results(&mut self, node: &'a NodeProto) -> Result<Vec<Values>> {
        let results = if operators::is(node, &[MOVES])
            || (node.op_type == "Where" && !self.is_live(operand(node, 0)))
        {
            self.moved(node)?
        } else if operators::is(node, &[RECURRENT]) {
            self.recurrent(node)?
        } else {
            vec![self.computed(node)?]
        };
        for values in &results {
            self.blocks.budget.add_values(2 * check_size(&values.shape)?)?;
        }
        Ok(results)
    }

    /// Follows a node that only rearranges values, by having tract run it on the elements' indices.
    fn moved(&mut self, node: &'a NodeProto) -> Result<Vec<Values>> {
        // Padding is zero unless the node says otherwise.
        let mut elements = vec![Element::ZERO];
        let mut operands = Vec::new();
        for (index, wire) in node.input.iter().enumerate() {
            operands.push(if !wire.is_empty() && operators::moves_operand(node, index) {
                let moved = self.read(wire)?;
                let numbers: Vec<f32> =
                    (elements.len()..).take(moved.elements.len()).map(|number| number as f32).collect();
                elements.extend_from_slice(&moved.elements);
                check_size(&[elements.len() / 2])?;
                Some(Tensor::from_shape(&moved.shape, &numbers)?)
            } else {
                self.optional(wire)?
            });
        }
        let mut node = node.clone();
        if let Some(padding) = node.attribute.iter_mut().find(|attribute| attribute.name == "value") {
            elements.push(self.blocks.maps.constant(padding.f.into())?);
            padding.f = (elements.len() - 1) as f32;
        }
        let result = |numbers: &Tensor| {
            check_size(numbers.shape())?;
            let moved: Option<Vec<Element>> =
                floats(numbers)?.iter().map(|&number| elements.get(number as usize).copied()).collect();
            Ok(Values::new(numbers.shape(), moved.context("it does more than move values")?))
        };
        self.folding.run_briefly(&node, &operands)?.iter().map(result).collect()
    }

    fn computed(&mut self, node: &'a NodeProto) -> Result<Values> {
        if let Some(values) = self.recognised_activation(node)? {
            return Ok(values);
        }
        if let Some(values) = self.recognised_normalization(node)? {
            return Ok(values);
        }
        let operator = node.op_type.as_str();
        if let Some(reader) = ONNX_READERS.iter().find(|reader| reader.names.contains(&operator)) {
            return self.registered(node, reader);
        }
        match operator {
            "Gemm" | "MatMul" => return self.dense(node),
            "Add" | "Sub" | "Mul" | "Div" | "Min" | "Max" | "Sum" => return self.arithmetic(node),
            "Where" => return Err(operators::unsupported()),
            _ => {}
        }
        let source = self.read(operand(node, 0))?;
        let number = |name, default| attribute(node, name).map_or(default, |number| f64::from(number.f));
        match operator {
            _ if operators::is(node, &[COPIES]) => Ok(source),
            _ if operators::is(node, &[WINDOWS]) => self.windowed(node, &source),
            "Log" | "Exp" if self.blocks.are_probabilities(&source) => Ok(source),
            "Exp" => self.blocks.activate(&source, Activation::Exp),
            "Neg" => self.blocks.stretched(&source, -1.0, 0.0),
            "Pow" if floats(&self.constant(operand(node, 1))?)? == [2.0] => {
                self.blocks.multiply(&source, &source)
            }
            "Clip" => [(1, "min", "Max"), (2, "max", "Min")].into_iter().try_fold(
                source,
                |values, (index, name, operator)| {
                    let bound = self
                        .optional(operand(node, index))?
                        .or(attribute(node, name).map(|bound| tensor0(bound.f)));
                    bound.map_or(Ok(values.clone()), |bound| self.with_tensor(operator, &values, &bound))
                },
            ),
            "HardSigmoid" | "HardSwish" => {
                let [slope, middle] = if operator == "HardSwish" {
                    [1.0 / 6.0, 0.5]
                } else {
                    [number("alpha", 0.2), number("beta", 0.5)]
                };
                let gate = self.blocks.with(&source, Constant::scalar(&0.0), |map, _| {
                    map.stretched(slope, middle).clipped(0.0, 1.0)
                })?;
                if operator == "HardSwish" { self.blocks.multiply(&source, &gate) } else { Ok(gate) }
            }
            "Celu" => {
                let scaled = self.blocks.stretched(&source, number("alpha", 1.0).recip(), 0.0)?;
                let activated = self.blocks.activate(&scaled, Activation::Elu(1.0))?;
                self.blocks.stretched(&activated, number("alpha", 1.0), 0.0)
            }
            "BatchNormalization" => {
                let variances = floats(&self.constant(operand(node, 4))?)?;
                let std_devs: Vec<f32> = variances
                    .iter()
                    .map(|variance| (variance + number("epsilon", 1e-5) as f32).sqrt())
                    .collect();
                let means = floats(&self.constant(operand(node, 3))?)?;
                let centred = self.by_channel("Sub", &source, &means)?;
                let normalized = self.by_channel("Div", &centred, &std_devs)?;
                self.scaled_by_channel(node, &normalized)
            }
            "InstanceNormalization" | "GroupNormalization" => self.grouped_normalization(node, &source),
            "Softmax" | "LogSoftmax" => {
                let rank = source.shape.len().max(1) as i64;
                let axis = attribute(node, "axis")
                    .map_or(if self.opset < 13 { 1 } else { -1 }, |axis| axis.i)
                    .rem_euclid(rank) as usize;
                let axes: Vec<usize> =
                    (axis..source.shape.len()).take(if self.opset < 13 { usize::MAX } else { 1 }).collect();
                self.blocks.softmax(&source, &axes)
            }
            "ArgMax" | "ReduceMax" | "ReduceMean" | "ReduceSum" => self.reduced(node, &source),
            _ => Err(operators::unsupported()),
        }
    }

    fn with_tensor(&mut self, operator: &str, values: &Values, constant: &Tensor) -> Result<Values> {
        self.blocks.with_constant(
            operator,
            values,
            Constant { shape: constant.shape(), values: &floats(constant)? },
        )
    }

    /// Applies an operator with a constant for each channel, which is the second axis.
    fn by_channel(&mut self, operator: &str, values: &Values, constants: &[f32]) -> Result<Values> {
        let axis = values.shape.len().min(2).saturating_sub(1);
        ensure!(values.shape.get(axis) == Some(&constants.len()), "it has no statistics for each channel");
        let shape = [vec![constants.len()], vec![1; values.shape.len() - axis - 1]].concat();
        self.blocks.with_constant(operator, values, Constant { shape: &shape, values: constants })
    }

    /// Applies a normalisation's gain and bias, which are its second and third operands.
    pub(super) fn scaled_by_channel(&mut self, node: &'a NodeProto, values: &Values) -> Result<Values> {
        let [gains, biases] =
            [floats(&self.constant(operand(node, 1))?)?, floats(&self.constant(operand(node, 2))?)?];
        let scaled = self.by_channel("Mul", values, &gains)?;
        self.by_channel("Add", &scaled, &biases)
    }

    fn arithmetic(&mut self, node: &'a NodeProto) -> Result<Values> {
        let operator = if node.op_type == "Sum" { "Add" } else { node.op_type.as_str() };
        let [first, second] = [0, 1].map(|index| operand(node, index));
        // Logits less their log-sum-exp, or their greatest, are in the order of their probabilities.
        if let Some(&(_, level)) = self.producers.get(second).filter(|_| operator == "Sub")
            && operators::is(level, &[&["ReduceLogSumExp", "ReduceMax"]])
            && operand(level, 0) == first
        {
            let logits = self.lowered(first)?;
            let (axes, _) = self.reduction(level, &logits.shape)?;
            return self.blocks.softmax(&logits, &axes);
        }
        // A sample's noise has become zeros, and its deviation need not be read.
        for [zeros, other] in [[first, second], [second, first]].into_iter().filter(|_| operator == "Mul") {
            if !self.is_live(zeros) && floats(&self.constant(zeros)?)?.iter().all(|&value| value == 0.0) {
                let shapes = [self.shape(zeros)?, self.shape(other)?];
                let shape = broadcast(shapes.iter().map(Vec::as_slice));
                return Ok(Values::new(&shape, vec![Element::ZERO; check_size(&shape)?]));
            }
        }
        let start = self.read(first)?;
        node.input[1..].iter().try_fold(start, |left, right| match self.is_live(right) {
            true => self.read(right).and_then(|right| self.blocks.arithmetic(operator, &left, &right)),
            false => self.constant(right).and_then(|right| self.with_tensor(operator, &left, &right)),
        })
    }

    fn reduced(&mut self, node: &'a NodeProto, source: &Values) -> Result<Values> {
        let (axes, shape) = self.reduction(node, &source.shape)?;
        let size = check_size(&shape)?;
        let elements = match node.op_type.as_str() {
            "ArgMax" => self.blocks.argmax(source, &axes)?,
            "ReduceSum" if self.blocks.are_probabilities(source) => {
                vec![self.blocks.maps.constant(1.0)?; size]
            }
            "ReduceMax" => self.blocks.reduce(source, &axes, Pooling::Max)?,
            _ => self.blocks.reduce(source, &axes, Pooling::Average)?,
        };
        let is_sum = node.op_type == "ReduceSum" && !self.blocks.are_probabilities(source);
        let count = if is_sum { source.elements.len() / size } else { 1 };
        self.blocks.stretched(&Values::new(&shape, elements), count as f64, 0.0)
    }

    fn dense(&mut self, node: &'a NodeProto) -> Result<Values> {
        let is_set = |name| attribute(node, name).is_some_and(|flag| flag.i != 0);
        let is_first = self.is_live(operand(node, 0));
        let (values, weights, has_row_for_each_output) = match is_first {
            true => (operand(node, 0), operand(node, 1), is_set("transB")),
            false => (operand(node, 1), operand(node, 0), !is_set("transA")),
        };
        ensure!(
            !self.is_live(weights),
            "it multiplies two tensors that both vary with the input, as attention does"
        );
        let values = self.read(values)?;
        let weights = self.constant(weights)?;
        let ([rows, columns], is_vector) = match *weights.shape() {
            [length] => (if has_row_for_each_output { [1, length] } else { [length, 1] }, true),
            [ref batch @ .., rows, columns] if batch.iter().all(|&size| size == 1) => {
                ([rows, columns], false)
            }
            ref shape => bail!("its weights have the shape {shape:?}, and are no matrix"),
        };
        let [alpha, beta] =
            ["alpha", "beta"].map(|name| attribute(node, name).map_or(1.0, |factor| factor.f));
        let weights = floats(&weights)?;
        let mut products = match has_row_for_each_output {
            true => self
                .blocks
                .times(&values, [rows, columns], |output, input| alpha * weights[output * columns + input])?,
            false => self
                .blocks
                .times(&values, [columns, rows], |output, input| alpha * weights[input * columns + output])?,
        };
        let rank = products.shape.len();
        if is_vector {
            products.shape.pop();
        } else if !is_first && rank > 1 {
            ensure!(
                products.shape[..rank - 1].iter().all(|&size| size == 1),
                "its weights come first, and it reads several columns"
            );
            products.shape.swap(rank - 2, rank - 1);
        }
        if operand(node, 2).is_empty() {
            return Ok(products);
        }
        let bias = self.read(operand(node, 2))?;
        let bias = self.blocks.stretched(&bias, beta.into(), 0.0)?;
        self.blocks.arithmetic("Add", &products, &bias)
    }

    /// Reads a node whose operator says itself how.
    fn registered(&mut self, node: &'a NodeProto, reader: &OnnxReader) -> Result<Values> {
        let source = self.read(operand(node, 0))?;
        // An attribute has only one of the two.
        let number = |name: &str| attribute(node, name).map(|own| own.i as f64 + f64::from(own.f));
        let described = OnnxNode { name: &node.op_type, rank: source.shape.len(), attribute: &number };
        let axes = (reader.axes)(&described)?;
        let (order, shape) = if axes.is_empty() {
            self.blocks.layout(&source)
        } else {
            let order = with_axes_last(&source.shape, &axes);
            let shape = self
                .blocks
                .in_rows(&source.taken(&order), axes.iter().map(|&axis| source.shape[axis]).product());
            (order, shape)
        };
        let mut constants = Vec::new();
        for wire in &node.input[1..] {
            let arranged = |tensor: Tensor| {
                let values = floats(&tensor)?;
                ensure!(!values.is_empty(), "its constant is empty");
                Ok(order
                    .iter()
                    .map(|&index| values[broadcast_index(tensor.shape(), &source.shape, index)])
                    .collect())
            };
            constants.push(self.optional(wire)?.map(arranged).transpose()?);
        }
        let results = self.blocks.apply(
            (reader.build)(&described, shape, &constants)?,
            &source.taken(&order),
            shape,
        )?;
        Ok(Values::placed(&source.shape, &order, &results))
    }
}
