//! The layers that have been read so far, each a block of units.
//!
//! Moving values about, and arithmetic with constants, make no layer. They wait in the [`Element`]s until a layer takes them
//! into its weights, and become one only where none can.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};

use super::elements::{Element, Map, Maps, Values, with_axes_last};
use super::linear::Linear;
use crate::activation::Activation;
use crate::foreign::Budget;
use crate::operators::{Affine, Identity, Operator};
use crate::tensor::Shape;

/// A dense layer of this many units costs too little for any other layer to be worth its code.
pub(super) const NARROW: usize = 32;
const MAX_BLOCKS: usize = 8000;

pub(super) struct Block {
    pub first: u32,
    pub shape: Shape,
    pub kind: Kind,
}

pub(super) enum Kind {
    Zero,
    /// The network's inputs as they are observed, and the same after the normaliser.
    Inputs,
    Features,
    /// The state with this index.
    State(usize),
    Linear(Linear),
    Node {
        operator: Arc<dyn Operator>,
        operands: Vec<Operand>,
        activation: Activation,
    },
    /// The probabilities or the log-probabilities of these logits, which keep their order. Each action has `width`.
    Probabilities {
        logits: Vec<Element>,
        width: usize,
    },
    /// The index of the greatest of each action's logits.
    Choices {
        logits: Vec<Element>,
        width: usize,
    },
    /// The cells of an LSTM, which only its own kernel can read.
    Cells,
}

/// The units that an operator reads, in the order row, column, channel.
#[derive(Clone)]
pub(super) struct Operand {
    pub units: Rc<[u32]>,
    pub shape: Shape,
}

/// The shortcuts that reading takes, until the graph shows that one does not hold.
#[derive(Clone, Copy)]
pub(super) struct Shortcuts {
    /// An input's clip becomes the normaliser's.
    pub clips_inputs: bool,
    /// A GRU or an LSTM keeps its own state.
    pub fuses_cells: bool,
}

/// The error that asks for the graph to be read again, with fewer shortcuts.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Retry {
    WithoutClips,
    WithoutFusedCells,
}

impl std::fmt::Display for Retry {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "it must be read again: {self:?}")
    }
}

impl std::error::Error for Retry {}

pub(super) struct Blocks {
    pub all: Vec<Block>,
    pub maps: Maps,
    /// What the normaliser does to each input, which is what its first reader did.
    pub normalizer: Vec<Option<Map>>,
    pub shortcuts: Shortcuts,
    pub budget: Budget,
}

impl Block {
    pub(super) fn units(&self) -> Range<u32> {
        self.first..self.first + self.shape.size() as u32
    }

    pub(super) fn elements(&self) -> Vec<Element> {
        self.units().map(Element::of).collect()
    }
}

impl Blocks {
    pub(super) const INPUTS: usize = 1;
    pub(super) const FEATURES: usize = 2;

    pub(super) fn new(inputs: usize, shortcuts: Shortcuts) -> Result<Self> {
        let zero = Block { first: 0, shape: Shape::vector(1), kind: Kind::Zero };
        let mut blocks = Self {
            all: vec![zero],
            maps: Maps::new(),
            normalizer: vec![None; inputs],
            shortcuts,
            budget: Budget::default(),
        };
        for kind in [Kind::Inputs, Kind::Features] {
            blocks.push(kind, Shape::vector(inputs))?;
        }
        Ok(blocks)
    }

    /// Adds a block, and returns its units.
    pub(super) fn push(&mut self, kind: Kind, shape: Shape) -> Result<Vec<Element>> {
        ensure!(self.all.len() < MAX_BLOCKS, "it comes to more than the limit of {MAX_BLOCKS} layers");
        self.budget.add_tensor(shape.size())?;
        let first = self.all[self.all.len() - 1].units().end;
        Ok(self.all.push_mut(Block { first, shape, kind }).elements())
    }

    pub(super) fn index_of(&self, unit: u32) -> usize {
        self.all.partition_point(|block| block.first <= unit) - 1
    }

    pub(super) fn of(&self, unit: u32) -> &Block {
        &self.all[self.index_of(unit)]
    }

    /// Adds a layer, and returns its units.
    pub(super) fn node(
        &mut self,
        operator: Arc<dyn Operator>,
        operands: Vec<Operand>,
        activation: Activation,
    ) -> Result<Vec<Element>> {
        let inputs: Vec<Shape> = operands.iter().map(|operand| operand.shape).collect();
        let shape = operator.output(&inputs).map_err(|error| anyhow!("it {error}"))?;
        self.budget.add_products(operator.products(shape))?;
        self.push(Kind::Node { operator, operands, activation }, shape)
    }

    /// Adds a layer that has one operand and no activation.
    pub(super) fn apply(
        &mut self,
        operator: Arc<dyn Operator>,
        elements: &[Element],
        shape: Shape,
    ) -> Result<Vec<Element>> {
        let operand = self.operand(elements, shape)?;
        self.node(operator, vec![operand], Activation::Identity)
    }

    /// Returns an element that a layer can read. An input becomes a feature, and gives the normaliser its map if it is the first.
    pub(super) fn readable(&mut self, element: Element) -> Result<Element> {
        let index = self.index_of(element.unit);
        match self.all[index].kind {
            Kind::Inputs => {}
            Kind::Probabilities { .. } | Kind::Choices { .. } => {
                bail!("the network goes on after its softmax or argmax")
            }
            Kind::Cells => bail!(Retry::WithoutFusedCells),
            Kind::Zero | Kind::Features | Kind::State(_) | Kind::Linear(_) | Kind::Node { .. } => {
                return Ok(element);
            }
        }
        let (column, own) = (element.unit - self.all[index].first, self.maps.of(element));
        let wanted = if self.shortcuts.clips_inputs { own } else { own.unclipped() };
        let first =
            *self.normalizer[column as usize].get_or_insert(wanted.stretched(own.scale.signum(), 0.0));
        let ([low, high], [least, greatest]) = (own.unit_bounds(), first.unit_bounds());
        ensure!(least <= low && high <= greatest, Retry::WithoutClips);
        let scale = own.scale / first.scale;
        let rest = Map { scale, offset: own.offset - first.offset * scale, ..own };
        let rest = if [low, high] == [least, greatest] { rest.unclipped() } else { rest };
        self.maps.element(self.all[Self::FEATURES].first + column, rest)
    }

    /// Keeps the normaliser from taking more of an image's scaling than one gain, as pixels can have no other.
    pub(super) fn read_as_picture(&mut self, elements: &[Element]) {
        let inputs = self.all[Self::INPUTS].units();
        let pixels = || elements.iter().filter(|element| inputs.contains(&element.unit));
        let Some(first) = pixels().next().map(|&pixel| self.maps.of(pixel)) else { return };
        let gain = Map { scale: first.scale.abs(), ..Map::IDENTITY };
        let shared = if pixels().all(|&pixel| self.maps.of(pixel) == gain) { gain } else { Map::IDENTITY };
        pixels().for_each(|pixel| {
            _ = self.normalizer[(pixel.unit - inputs.start) as usize].get_or_insert(shared)
        });
    }

    /// Returns these elements as units, with a layer for their maps if they need one.
    pub(super) fn operand(&mut self, elements: &[Element], shape: Shape) -> Result<Operand> {
        let elements = elements.iter().map(|&element| self.readable(element)).collect::<Result<Vec<_>>>()?;
        let units = |elements: &[Element]| Operand {
            units: elements.iter().map(|element| element.unit).collect(),
            shape,
        };
        self.budget.add_values(elements.len())?;
        let maps = || elements.iter().map(|&element| self.maps.of(element));
        let made = if elements.iter().all(|element| element.is_plain()) {
            elements
        } else if self.are_sums(&elements)
            && elements.iter().any(|element| element.unit != Element::ZERO.unit)
        {
            self.copy_rows(&elements, Activation::Identity)?
        } else if maps().all(|map| map.bounds[0] == 0.0) {
            // The layer before can apply a ReLU itself, and then spends no range on what that cuts off.
            let ceilings: Vec<f64> = maps().map(|map| map.bounds[1]).collect();
            let unclipped = self.unclipped(&elements)?;
            let rectified = self.activate_in_order(&unclipped, shape, Activation::Relu)?;
            if ceilings.iter().all(|ceiling| ceiling.is_infinite()) {
                rectified
            } else {
                let clip = Affine::new(
                    vec![[1.0, 0.0]],
                    ceilings.into_iter().map(|ceiling| [0.0, ceiling]).collect(),
                );
                self.apply(Arc::new(clip), &rectified, shape)?
            }
        } else {
            let affine = Affine::new(
                maps().map(|map| [map.scale, map.offset]).collect(),
                maps().map(|map| map.bounds).collect(),
            );
            self.node(Arc::new(affine), vec![units(&elements)], Activation::Identity)?
        };
        Ok(units(&made))
    }

    pub(super) fn unclipped(&mut self, elements: &[Element]) -> Result<Vec<Element>> {
        elements.iter().map(|&element| self.maps.changed(element, Map::unclipped)).collect()
    }

    /// Returns the order and the shape in which a layer that works on each value alone had best read a tensor. An image keeps
    /// the order that it has in the scratch, whatever the graph has done to its axes.
    pub(super) fn layout(&self, values: &Values) -> (Vec<usize>, Shape) {
        let block = self.of(values.elements[0].unit);
        if block.shape.pixels() > 1 && block.shape.size() == values.elements.len() {
            let mut order = vec![usize::MAX; values.elements.len()];
            for (index, element) in values
                .elements
                .iter()
                .enumerate()
                .filter(|(_, element)| block.units().contains(&element.unit))
            {
                order[(element.unit - block.first) as usize] = index;
            }
            if !order.contains(&usize::MAX) {
                return (order, block.shape);
            }
        }
        match values.shape[..] {
            [1, channels, height, width] if height.min(width) > 1 => {
                (with_axes_last(&values.shape, &[1]), Shape { height, width, channels })
            }
            _ => ((0..values.elements.len()).collect(), Shape::vector(values.elements.len())),
        }
    }

    pub(super) fn activate(&mut self, values: &Values, activation: Activation) -> Result<Values> {
        let (order, shape) = self.layout(values);
        let mut elements = values.taken(&order);
        if shape.height > 1 {
            self.read_as_picture(&elements);
        }
        // A monotonic function turns a clip before it into one after it, where a head can take it.
        let is_input = |element: &Element| self.index_of(element.unit) == Self::INPUTS;
        let moves_clip =
            matches!(activation, Activation::Tanh | Activation::Sigmoid) && !elements.iter().any(is_input);
        let bounds: Vec<[f64; 2]> =
            elements.iter().filter(|_| moves_clip).map(|&element| self.maps.of(element).bounds).collect();
        if moves_clip {
            elements = self.unclipped(&elements)?;
        }
        let mut results = self.activate_in_order(&elements, shape, activation)?;
        for (result, bounds) in results.iter_mut().zip(bounds) {
            // A clip where the function has levelled off changes nothing.
            let flat = activation.flat_beyond().unwrap_or(f64::INFINITY);
            let low = if bounds[0] > -flat { activation.apply(bounds[0]) } else { f64::NEG_INFINITY };
            let high = if bounds[1] < flat { activation.apply(bounds[1]) } else { f64::INFINITY };
            *result = self.maps.changed(*result, |map| map.clipped(low, high))?;
        }
        Ok(Values::placed(&values.shape, &order, &results))
    }

    fn activate_in_order(
        &mut self,
        elements: &[Element],
        shape: Shape,
        activation: Activation,
    ) -> Result<Vec<Element>> {
        if elements.iter().all(|element| element.unit == Element::ZERO.unit) {
            return elements
                .iter()
                .map(|&element| self.maps.constant(activation.apply(self.maps.of(element).offset)))
                .collect();
        }
        let is_dense = |element: &Element| {
            matches!(self.of(element.unit).kind, Kind::Inputs | Kind::Features | Kind::Linear(_))
        };
        if self.are_sums(elements)
            || (elements.len() <= NARROW && shape.pixels() == 1 && elements.iter().all(is_dense))
        {
            return self.copy_rows(elements, activation);
        }
        let operand = self.operand(elements, shape)?;
        self.node(Arc::new(Identity), vec![operand], activation)
    }
}
