//! Dense layers as they are read. Those with no activation between them become one, where that is no dearer.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Result, ensure};

use super::blocks::{Blocks, Kind, NARROW};
use super::elements::{Element, Values};
use crate::activation::Activation;
use crate::foreign::MAX_LAYER_WIDTH;
use crate::tensor::Shape;

#[derive(Clone)]
pub(super) struct Linear {
    /// The units that it reads, in rising order.
    pub columns: Rc<[u32]>,
    /// A row for each of its own units.
    pub weights: Rc<[f32]>,
    pub bias: Rc<[f64]>,
    pub activation: Activation,
    /// Whether it only adds a few values up, so that it is no layer worth keeping.
    is_sparse: bool,
    /// Whether several nodes read it, so that taking it into each would compute it several times.
    is_shared: bool,
}

impl Linear {
    pub(super) fn row(&self, index: usize) -> &[f32] {
        &self.weights[index * self.columns.len()..][..self.columns.len()]
    }
}

/// Gives each term of one row: the index of a source, and its weight.
pub(super) type Terms<'a> = &'a mut dyn FnMut(usize, f64);

impl Blocks {
    /// Returns the block of a unit, if that is a plain sum.
    fn sum(&self, unit: u32) -> Option<&Linear> {
        match &self.of(unit).kind {
            Kind::Linear(linear) if linear.activation == Activation::Identity => Some(linear),
            _ => None,
        }
    }

    /// Returns whether a dense layer with other weights would give these elements, in the place of theirs.
    pub(super) fn are_sums(&self, elements: &[Element]) -> bool {
        let is_sum =
            |unit| unit == Element::ZERO.unit || self.sum(unit).is_some_and(|linear| !linear.is_shared);
        elements.len() <= MAX_LAYER_WIDTH
            && elements.iter().all(|&element| is_sum(element.unit) && !self.maps.of(element).clips())
    }

    /// Makes a wide tensor of sums a layer of its own, as several nodes read it.
    pub(super) fn share(&mut self, values: &Values) -> Result<Values> {
        let is_dense = |element: &Element| self.sum(element.unit).is_some_and(|linear| !linear.is_sparse);
        if values.elements.len() <= NARROW
            || !self.are_sums(&values.elements)
            || !values.elements.iter().all(is_dense)
        {
            return Ok(values.clone());
        }
        let shared = self.copy_rows(&values.elements, Activation::Identity)?;
        if let Some(Kind::Linear(linear)) = self.all.last_mut().map(|block| &mut block.kind) {
            linear.is_shared = true;
        }
        Ok(Values::new(&values.shape, shared))
    }

    /// Returns a dense layer that gives an activation of these elements.
    pub(super) fn copy_rows(&mut self, elements: &[Element], activation: Activation) -> Result<Vec<Element>> {
        self.linear(elements, elements.len(), true, activation, |row, term| term(row, 1.0))
    }

    /// Adds a dense layer of `count` rows that reads `sources`. It `is_sparse` if each row has only a few of them.
    pub(super) fn linear(
        &mut self,
        sources: &[Element],
        count: usize,
        mut is_sparse: bool,
        activation: Activation,
        row: impl Fn(usize, Terms),
    ) -> Result<Vec<Element>> {
        let sources = self.without_clips(sources)?;
        let mut taken = BTreeMap::<usize, usize>::new();
        for source in sources.iter().filter(|source| self.sum(source.unit).is_some()) {
            *taken.entry(self.index_of(source.unit)).or_default() += 1;
        }
        // Each earlier layer is either taken in, or read.
        let earlier = |(&index, &rows): (&usize, &usize)| {
            let linear = self.sum(self.all[index].first)?;
            let columns = linear.columns.len();
            let is_cheaper = if linear.is_shared {
                !is_sparse && columns <= rows
            } else {
                is_sparse || count * columns <= rows * (columns + count)
            };
            (linear.is_sparse || is_cheaper).then(|| (index, linear.clone()))
        };
        let earlier: BTreeMap<usize, Linear> = taken.iter().filter_map(earlier).collect();
        is_sparse &= earlier.values().all(|linear| linear.is_sparse);
        let is_read =
            |unit: &u32| *unit != Element::ZERO.unit && !earlier.contains_key(&self.index_of(*unit));
        let mut columns: Vec<u32> = sources.iter().map(|source| source.unit).filter(is_read).collect();
        columns.extend(earlier.values().flat_map(|linear| linear.columns.iter()));
        columns.sort_unstable();
        columns.dedup();
        ensure!(
            columns.len().max(count) <= MAX_LAYER_WIDTH,
            "a layer is wider than the limit of {MAX_LAYER_WIDTH}"
        );
        self.budget.add_values(count * columns.len() / 2)?;
        let reach = earlier.values().map(|linear| linear.columns.len()).max().unwrap_or(0);
        let mut terms = 0;
        row(0, &mut |_, _| terms += 1);
        self.budget.add_work(count * terms * reach)?;

        let place = |unit: &u32| columns.binary_search(unit).unwrap_or(usize::MAX);
        let places: BTreeMap<usize, Vec<usize>> = earlier
            .iter()
            .map(|(&index, linear)| (index, linear.columns.iter().map(place).collect()))
            .collect();
        let expansion = |&source: &Element| {
            let index = self.index_of(source.unit);
            let own = (source.unit - self.all[index].first) as usize;
            let taken =
                earlier.get(&index).map(|linear| (linear.row(own), linear.bias[own], &places[&index]));
            (self.maps.of(source), place(&source.unit), taken)
        };
        let expansions: Vec<_> = sources.iter().map(expansion).collect();
        let (mut weights, mut bias) = (Vec::with_capacity(count * columns.len()), vec![0.0; count]);
        for (index, bias) in bias.iter_mut().enumerate() {
            let mut sums = vec![0.0f64; columns.len()];
            row(index, &mut |source, weight| {
                let (map, place, taken) = expansions[source];
                *bias += weight * map.offset;
                let weight = weight * map.scale;
                match taken {
                    Some((row, own_bias, places)) => {
                        *bias += weight * own_bias;
                        row.iter()
                            .zip(places)
                            .for_each(|(&own, &place)| sums[place] += weight * f64::from(own));
                    }
                    None => sums.get_mut(place).into_iter().for_each(|sum| *sum += weight),
                }
            });
            weights.extend(sums.into_iter().map(|sum| sum as f32));
        }
        if columns.is_empty() {
            return bias.into_iter().map(|bias| self.maps.constant(activation.apply(bias))).collect();
        }
        let linear = Linear {
            columns: columns.into(),
            weights: weights.into(),
            bias: bias.into(),
            activation,
            is_sparse,
            is_shared: false,
        };
        self.push(Kind::Linear(linear), Shape::vector(count))
    }

    /// Returns elements that weights can take in. Those with a clip get a layer for it.
    fn without_clips(&mut self, elements: &[Element]) -> Result<Vec<Element>> {
        let mut elements =
            elements.iter().map(|&element| self.readable(element)).collect::<Result<Vec<_>>>()?;
        let mut by_block = BTreeMap::<usize, Vec<usize>>::new();
        for (index, &element) in
            elements.iter().enumerate().filter(|(_, element)| self.maps.of(**element).clips())
        {
            by_block.entry(self.index_of(element.unit)).or_default().push(index);
        }
        for places in by_block.into_values() {
            let clipped = Values::vector(&places.iter().map(|&place| elements[place]).collect::<Vec<_>>());
            let (order, shape) = self.layout(&clipped);
            let operand = self.operand(&clipped.taken(&order), shape)?;
            order
                .iter()
                .zip(operand.units.iter())
                .for_each(|(&index, &unit)| elements[places[index]] = Element::of(unit));
        }
        Ok(elements)
    }
}
