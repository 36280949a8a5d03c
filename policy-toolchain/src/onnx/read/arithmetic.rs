//! Sums, products, extremes and means of tensors.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::blocks::{Blocks, Kind, NARROW};
use super::constants::broadcast;
use super::elements::{Element, Map, Values, broadcast_index, check_size, with_axes_last};
use super::linear::Terms;
use crate::activation::Activation;
use crate::foreign::MAX_LAYER_WIDTH;
use crate::operators::{Add, Convolution, Dense, Multiply, Pool, Pooling};
use crate::tensor::{Shape, Window};

/// Sums of the inputs alone are left to the first layer's weights, if there are at most this many.
const MAX_SUMMED_INPUTS: usize = 1024;
/// The runtime's pooling takes windows of at most this many values.
const MAX_POOLED: usize = 1 << 15;

/// A tensor that does not depend on the inputs.
#[derive(Clone, Copy)]
pub(super) struct Constant<'a> {
    pub shape: &'a [usize],
    pub values: &'a [f32],
}

/// Two tensors in one order, with that order, their shape in it, and their shape in the graph.
type Paired = ([Vec<Element>; 2], Vec<usize>, Shape, Vec<usize>);

impl Constant<'_> {
    pub(super) fn scalar(value: &f32) -> Constant<'_> {
        Constant { shape: &[], values: std::slice::from_ref(value) }
    }
}

impl Blocks {
    pub(super) fn are_probabilities(&self, values: &Values) -> bool {
        values.elements.iter().all(|element| matches!(self.of(element.unit).kind, Kind::Probabilities { .. }))
    }

    /// Changes each element's map by the constant that broadcasting pairs it with.
    pub(super) fn with(
        &mut self,
        values: &Values,
        constant: Constant,
        change: impl Fn(Map, f64) -> Map,
    ) -> Result<Values> {
        ensure!(!constant.values.is_empty(), "its constant is empty");
        let shape = broadcast([&values.shape[..], constant.shape].into_iter());
        let values = values.broadcast(&shape)?;
        // What is done to probabilities is taken to keep their order, which is later verified against the graph itself.
        if self.are_probabilities(&values) {
            ensure!(
                constant.values.iter().all(|&value| value == constant.values[0]),
                "it weighs the probabilities of a softmax, and a softmax can only end a network"
            );
            return Ok(values);
        }
        let changed = |(index, &element): (usize, &Element)| {
            let constant = constant.values
                [if constant.values.len() == 1 { 0 } else { broadcast_index(constant.shape, &shape, index) }];
            self.maps.changed(element, |map| change(map, constant.into()))
        };
        Ok(Values::new(&shape, values.elements.iter().enumerate().map(changed).collect::<Result<Vec<_>>>()?))
    }

    pub(super) fn stretched(&mut self, values: &Values, factor: f64, term: f64) -> Result<Values> {
        self.with(values, Constant::scalar(&0.0), |map, _| map.stretched(factor, term))
    }

    /// Returns the values of a tensor that turned out not to depend on the inputs.
    pub(super) fn constants(&self, values: &Values) -> Option<Vec<f32>> {
        let constant = |&element: &Element| {
            (element.unit == Element::ZERO.unit).then(|| self.maps.of(element).offset as f32)
        };
        values.elements.iter().map(constant).collect()
    }

    /// Applies Add, Sub, Mul, Div, Min or Max to a tensor and a constant.
    pub(super) fn with_constant(
        &mut self,
        operator: &str,
        values: &Values,
        constant: Constant,
    ) -> Result<Values> {
        self.with(values, constant, |map, constant| match operator {
            "Add" => map.stretched(1.0, constant),
            "Sub" => map.stretched(1.0, -constant),
            "Mul" => map.stretched(constant, 0.0),
            "Div" => map.stretched(constant.recip(), 0.0),
            "Min" => map.clipped(f64::NEG_INFINITY, constant),
            _ => map.clipped(constant, f64::INFINITY),
        })
    }

    /// Does the same for any two tensors.
    pub(super) fn arithmetic(&mut self, operator: &str, left: &Values, right: &Values) -> Result<Values> {
        if let Some(values) = self.constants(right) {
            return self.with_constant(operator, left, Constant { shape: &right.shape, values: &values });
        }
        let negated = |blocks: &mut Self| blocks.stretched(right, -1.0, 0.0);
        match operator {
            "Sub" => negated(self).and_then(|right| self.arithmetic("Add", left, &right)),
            "Div" => bail!(
                "it divides by values that vary with the input, and makes no normalisation that is known"
            ),
            _ if self.constants(left).is_some() => self.arithmetic(operator, right, left),
            "Add" => self.add(left, right),
            "Mul" => self.multiply(left, right),
            // The greater of two values is the second plus a ReLU of their difference.
            _ => {
                let sign = if operator == "Max" { 1.0 } else { -1.0 };
                let difference = self.arithmetic("Sub", left, right)?;
                let difference = self.stretched(&difference, sign, 0.0)?;
                let excess = self.activate(&difference, Activation::Relu)?;
                let excess = self.stretched(&excess, sign, 0.0)?;
                self.add(right, &excess)
            }
        }
    }

    fn paired(&self, left: &Values, right: &Values) -> Result<Paired> {
        let shape = broadcast([&left.shape[..], &right.shape].into_iter());
        let both = [left.broadcast(&shape)?, right.broadcast(&shape)?];
        let is_whole =
            |values: &Values| self.of(values.elements[0].unit).shape.size() == values.elements.len();
        let [first, second] = both.each_ref().map(|values| self.layout(values));
        let (order, own) = if first.1.pixels() > 1 && (is_whole(&both[0]) || second.1.pixels() == 1) {
            first
        } else {
            second
        };
        Ok((both.map(|values| values.taken(&order)), order, own, shape))
    }

    pub(super) fn add(&mut self, left: &Values, right: &Values) -> Result<Values> {
        let ([left, right], order, own, shape) = self.paired(left, right)?;
        let count = left.len();
        let is_linear = |side: &[Element]| {
            self.are_sums(side)
                || (count <= MAX_SUMMED_INPUTS
                    && side.iter().all(|element| self.index_of(element.unit) <= Self::FEATURES))
        };
        let [first, second] = [&left, &right].map(|side| is_linear(side));
        let sums = if own.pixels() == 1 && (first && second || count <= NARROW && (first || second)) {
            self.linear(&[left, right].concat(), count, true, Activation::Identity, |row, term| {
                term(row, 1.0);
                term(count + row, 1.0);
            })?
        } else {
            let operands = vec![self.operand(&left, own)?, self.operand(&right, own)?];
            self.node(Arc::new(Add), operands, Activation::Identity)?
        };
        Ok(Values::placed(&shape, &order, &sums))
    }

    pub(super) fn multiply(&mut self, left: &Values, right: &Values) -> Result<Values> {
        let (mut sides, order, own, shape) = self.paired(left, right)?;
        let repeats =
            |side: &[Element]| own.pixels() > 1 && side[own.channels..] == side[..side.len() - own.channels];
        if repeats(&sides[0]) {
            sides.reverse();
        }
        let factors = if repeats(&sides[1]) { Shape::vector(own.channels) } else { own };
        let operands =
            vec![self.operand(&sides[0], own)?, self.operand(&sides[1][..factors.size()], factors)?];
        Ok(Values::placed(&shape, &order, &self.node(Arc::new(Multiply), operands, Activation::Identity)?))
    }

    /// Multiplies each row of `inputs` values by a matrix. `weight` is given an output's index and an input's.
    pub(super) fn times(
        &mut self,
        values: &Values,
        [outputs, inputs]: [usize; 2],
        weight: impl Fn(usize, usize) -> f32,
    ) -> Result<Values> {
        let rows = values.elements.len() / inputs.max(1);
        ensure!(
            values.elements.len() == inputs || values.shape.last() == Some(&inputs),
            "a layer of {inputs} inputs follows values of the shape {:?}: export it with a batch axis first, and fixed sizes after that",
            values.shape
        );
        ensure!(
            inputs.max(outputs) <= MAX_LAYER_WIDTH,
            "a layer is wider than the limit of {MAX_LAYER_WIDTH}"
        );
        let mut shape = if rows == 1 { vec![1; values.shape.len().max(1)] } else { values.shape.clone() };
        shape.pop();
        shape.push(outputs);
        check_size(&shape)?;
        if rows == 1 {
            let row =
                |output, term: Terms| (0..inputs).for_each(|input| term(input, weight(output, input).into()));
            return Ok(Values::new(
                &shape,
                self.linear(&values.elements, outputs, false, Activation::Identity, row)?,
            ));
        }
        let weights = (0..outputs * inputs).map(|index| weight(index / inputs, index % inputs)).collect();
        let layer = Convolution {
            filters: Dense { weights, bias: vec![0.0; outputs] },
            window: Window::new(1, 1, 0),
            output_padding: None,
        };
        Ok(Values::new(
            &shape,
            self.apply(Arc::new(layer), &values.elements, self.in_rows(&values.elements, inputs))?,
        ))
    }

    /// Returns the shape of some elements as rows of this length. It is their own block's if that has such rows.
    pub(super) fn in_rows(&self, elements: &[Element], channels: usize) -> Shape {
        let own = self.of(elements[0].unit).shape;
        if (own.size(), own.channels) == (elements.len(), channels) {
            own
        } else {
            Shape { height: 1, width: elements.len() / channels, channels }
        }
    }

    /// Returns the mean or the greatest value along these axes, in the order of the others.
    pub(super) fn reduce(
        &mut self,
        values: &Values,
        axes: &[usize],
        pooling: Pooling,
    ) -> Result<Vec<Element>> {
        let count: usize = axes.iter().map(|&axis| values.shape[axis]).product();
        let kept = values.elements.len() / count;
        let is_vector = |element: &Element| self.of(element.unit).shape.pixels() == 1;
        if count == 1 {
            return Ok(values.elements.to_vec());
        }
        if pooling == Pooling::Average
            && values.elements.len() <= MAX_LAYER_WIDTH
            && values.elements.iter().all(is_vector)
        {
            let elements = values.taken(&with_axes_last(&values.shape, axes));
            let row = |row: usize, term: Terms| {
                (row * count..(row + 1) * count).for_each(|index| term(index, 1.0 / count as f64))
            };
            return self.linear(&elements, kept, true, Activation::Identity, row);
        }
        ensure!(count <= MAX_POOLED, "it runs over {count} values, and the limit is {MAX_POOLED}");
        let others: Vec<usize> = (0..values.shape.len()).filter(|axis| !axes.contains(axis)).collect();
        let elements = values.taken(&with_axes_last(&values.shape, &others));
        let shape = self.in_rows(&elements, kept);
        let window = Window { kernel: [shape.height, shape.width], ..Window::new(1, 1, 0) };
        self.apply(Arc::new(Pool { pooling, window }), &elements, shape)
    }

    /// Returns the logits along these axes, one action after another, with their indices and each action's width.
    fn logits(&self, values: &Values, axes: &[usize]) -> (Vec<Element>, Vec<usize>, usize) {
        let logit = |element: Element| {
            let block = self.of(element.unit);
            if let Kind::Probabilities { logits, .. } = &block.kind {
                logits[(element.unit - block.first) as usize]
            } else {
                element
            }
        };
        let order = with_axes_last(&values.shape, axes);
        (
            values.taken(&order).into_iter().map(logit).collect(),
            order,
            axes.iter().map(|&axis| values.shape[axis]).product(),
        )
    }

    pub(super) fn softmax(&mut self, values: &Values, axes: &[usize]) -> Result<Values> {
        let (logits, order, width) = self.logits(values, axes);
        let probabilities = self.push(Kind::Probabilities { logits, width }, Shape::vector(order.len()))?;
        Ok(Values::placed(&values.shape, &order, &probabilities))
    }

    pub(super) fn argmax(&mut self, values: &Values, axes: &[usize]) -> Result<Vec<Element>> {
        let (logits, order, width) = self.logits(values, axes);
        self.push(Kind::Choices { logits, width }, Shape::vector(order.len() / width))
    }
}
