//! Tensors of formulas, and the arithmetic on them.

use std::rc::Rc;

use anyhow::{Result, bail, ensure};
use tract_onnx::prelude::Tensor;

use super::constants::broadcast;
use super::formulas::{Layers, Sum, Value, combine};
use crate::foreign::{Ending, MAX_LAYER_WIDTH, Network};
use crate::onnx::run::floats;

#[derive(Clone)]
pub(super) enum Element {
    Constant(f32),
    Value(Value),
    /// A probability or a log-probability, which keeps the order of its logits. It holds those logits, and its index
    /// among them.
    Probability(Rc<[Value]>, usize),
    /// What is subtracted from each of these logits to normalise them, such as their log-sum-exp.
    Level(Rc<[Value]>),
    /// The index of the greatest of some logits.
    Choice(Rc<[Value]>),
}

impl Element {
    pub(super) fn value(&self) -> Result<Value> {
        match self {
            Self::Constant(constant) => Ok(Value::constant((*constant).into())),
            Self::Value(value) => Ok(value.clone()),
            _ => bail!("the network goes on after its softmax or argmax"),
        }
    }
}

#[derive(Clone)]
pub(super) struct Formulas {
    pub shape: Vec<usize>,
    pub elements: Vec<Element>,
}

impl Formulas {
    pub(super) fn constant(tensor: &Tensor) -> Result<Self> {
        check_size(tensor.shape())?;
        Ok(Self {
            shape: tensor.shape().into(),
            elements: floats(tensor)?.into_iter().map(Element::Constant).collect(),
        })
    }

    pub(super) fn map(&self, change: impl FnMut(&Element) -> Result<Element>) -> Result<Self> {
        Ok(Self {
            shape: self.shape.clone(),
            elements: self.elements.iter().map(change).collect::<Result<_>>()?,
        })
    }

    fn at(&self, shape: &[usize], index: usize) -> &Element {
        &self.elements[broadcast_index(&self.shape, shape, index)]
    }

    /// Applies an elementwise operator with broadcasting. `operator` is Add, Sub, Mul, Div, Min or Max.
    pub(super) fn with(&self, operator: &str, other: &Self, layers: &mut Layers) -> Result<Self> {
        let shape = broadcast([&self.shape[..], &other.shape].into_iter());
        let each = |index| arithmetic(operator, self.at(&shape, index), other.at(&shape, index), layers);
        let elements = (0..check_size(&shape)?).map(each).collect::<Result<_>>()?;
        Ok(Self { shape, elements })
    }

    /// Multiplies these values by a matrix. `weight` is given an output's index and an input's.
    pub(super) fn times(
        &self,
        [outputs, inputs]: [usize; 2],
        weight: impl Fn(usize, usize) -> f32,
        layers: &mut Layers,
    ) -> Result<Self> {
        ensure!(
            self.elements.len() == inputs,
            "a layer of {inputs} inputs follows values of the shape {:?}: export it with a batch axis first, and fixed sizes after that",
            self.shape
        );
        let mut shape = vec![1; self.shape.len().max(1) - 1];
        shape.push(outputs);
        check_size(&shape).and(check_size(&self.shape))?;
        let sums = self.sums(layers)?;
        let row = |output| {
            combine(sums.iter().enumerate().map(|(input, sum)| (sum, weight(output, input).into())), 0.0)
        };
        Ok(Self {
            shape,
            elements: (0..outputs).map(|output| row(output).map(Element::Value)).collect::<Result<_>>()?,
        })
    }

    fn sums(&self, layers: &mut Layers) -> Result<Vec<Sum>> {
        self.elements.iter().map(|element| layers.sum(&element.value()?)).collect()
    }

    /// Returns each run along the last axis, as the logits of one discrete action.
    pub(super) fn logits(&self) -> Result<Vec<Rc<[Value]>>> {
        let logit = |element: &Element| match element {
            Element::Probability(logits, index) => Ok(logits[*index].clone()),
            other => other.value(),
        };
        let width = self.shape.iter().rev().find(|&&size| size > 1).unwrap_or(&1);
        self.elements.chunks(*width).map(|run| run.iter().map(logit).collect()).collect()
    }

    /// Returns the network whose output this is.
    pub(super) fn into_network(self, mut layers: Layers) -> Result<Network> {
        let starts_choice = |element: &Element| match element {
            Element::Choice(logits) | Element::Probability(logits, 0) => Some(logits.clone()),
            _ => None,
        };
        let choices: Vec<_> = self.elements.iter().filter_map(starts_choice).collect();
        if choices.is_empty() {
            return layers.finish(&self.elements.iter().map(Element::value).collect::<Result<Vec<_>>>()?);
        }
        let widths = choices.iter().map(|logits| logits.len()).collect();
        let ending = match () {
            () if self.elements.iter().all(|element| matches!(element, Element::Choice(_))) => {
                Ending::ArgMax(widths)
            }
            () if self.elements.iter().all(|element| matches!(element, Element::Probability(..))) => {
                Ending::Softmax(widths)
            }
            () => bail!("the output mixes discrete and continuous actions"),
        };
        let sums = choices
            .iter()
            .flat_map(|logits| logits.iter())
            .map(|logit| layers.sum(logit))
            .collect::<Result<Vec<_>>>()?;
        layers.network(&sums, ending)
    }
}

/// Returns which element of a tensor broadcasting puts at `index` of `shape`.
pub(super) fn broadcast_index(own_shape: &[usize], shape: &[usize], mut index: usize) -> usize {
    let mut own = 0;
    let mut stride = 1;
    for (size, own_size) in shape.iter().rev().zip(own_shape.iter().rev()) {
        own += index % size % own_size * stride;
        (index, stride) = (index / size, stride * own_size);
    }
    own
}

pub(super) fn check_size(shape: &[usize]) -> Result<usize> {
    let size = shape.iter().fold(1, |all: usize, &size| all.saturating_mul(size));
    ensure!(
        (1..=MAX_LAYER_WIDTH).contains(&size),
        "it has values of the shape {shape:?}, and the limit is from 1 to {MAX_LAYER_WIDTH}"
    );
    Ok(size)
}

/// Applies an operator to two elements. What is assumed here of probabilities is later verified against the graph
/// itself.
fn arithmetic(operator: &str, left: &Element, right: &Element, layers: &mut Layers) -> Result<Element> {
    use Element::{Constant, Level, Probability};
    let value = match (operator, left, right) {
        (_, probabilities @ Probability(..), Constant(_) | Level(_))
        | ("Add" | "Mul", Constant(_), probabilities @ Probability(..)) => {
            return Ok(probabilities.clone());
        }
        ("Sub", Element::Value(logit), Level(logits)) => {
            let index = logits.iter().position(|known| known.is(logit));
            return index
                .map(|index| Probability(logits.clone(), index))
                .ok_or_else(super::operators::unsupported);
        }
        ("Sub", Constant(term), value) => value.value()?.stretched(-1.0, (*term).into()),
        ("Add" | "Sub" | "Mul" | "Div" | "Min" | "Max", value, Constant(constant))
        | ("Add" | "Mul" | "Min" | "Max", Constant(constant), value) => {
            let value = value.value()?;
            let constant = f64::from(*constant);
            match operator {
                "Add" => value.stretched(1.0, constant),
                "Sub" => value.stretched(1.0, -constant),
                "Mul" => value.stretched(constant, 0.0),
                "Div" => value.stretched(constant.recip(), 0.0),
                "Min" => value.clipped(f64::NEG_INFINITY, constant),
                _ => value.clipped(constant, f64::INFINITY),
            }
        }
        ("Add" | "Sub", left, right) => {
            let sums = [layers.sum(&left.value()?)?, layers.sum(&right.value()?)?];
            combine(sums.iter().zip([1.0, if operator == "Add" { 1.0 } else { -1.0 }]), 0.0)?
        }
        _ => bail!(
            "both operands vary with the input, and together they make no known activation. Export a recurrent cell as a GRU or an LSTM of one step"
        ),
    };
    Ok(Element::Value(value))
}
