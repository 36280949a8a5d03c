//! The tensors of an ONNX graph, as references to the values that layers give.

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Result, ensure};

use crate::foreign::MAX_IMAGE_VALUES;
use crate::integer::UNBOUNDED;

/// Arithmetic with constants may make this many different maps.
const MAX_MAPS: usize = 1 << 20;

/// One value of a tensor: a [`Map`] of a unit, which is one output of one layer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Element {
    pub unit: u32,
    map: u32,
}

impl Element {
    /// The unit that is always zero, of which constants are made.
    pub(super) const ZERO: Self = Self::of(0);

    pub(super) const fn of(unit: u32) -> Self {
        Self { unit, map: 0 }
    }

    /// Returns whether it is its unit as it is.
    pub(super) fn is_plain(self) -> bool {
        self.map == 0
    }
}

/// The function `unit * scale + offset`, clipped to bounds.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Map {
    pub scale: f64,
    pub offset: f64,
    pub bounds: [f64; 2],
}

impl Map {
    pub(super) const IDENTITY: Self = Self { scale: 1.0, offset: 0.0, bounds: UNBOUNDED };

    pub(super) fn stretched(self, factor: f64, term: f64) -> Self {
        let [low, high] =
            if factor == 0.0 { UNBOUNDED } else { self.bounds.map(|bound| bound * factor + term) };
        Self {
            scale: self.scale * factor,
            offset: self.offset * factor + term,
            bounds: [low.min(high), low.max(high)],
        }
    }

    pub(super) fn clipped(self, low: f64, high: f64) -> Self {
        // Exporters write the largest float for a bound that is missing.
        let real = |bound: f64| if bound.abs() < 1e30 { bound } else { f64::INFINITY.copysign(bound) };
        Self { bounds: self.bounds.map(|bound| bound.max(real(low)).min(real(high))), ..self }
    }

    pub(super) fn unclipped(self) -> Self {
        Self { bounds: UNBOUNDED, ..self }
    }

    pub(super) fn clips(self) -> bool {
        self.bounds != UNBOUNDED
    }

    /// Returns the bounds of the unit that have the same effect as its own.
    pub(super) fn unit_bounds(self) -> [f64; 2] {
        let [low, high] = self.bounds.map(|bound| (bound - self.offset) / self.scale);
        [low.min(high), low.max(high)]
    }
}

/// Keeps each map once, so that an element stays small however large its tensor is.
pub(super) struct Maps {
    all: Vec<Map>,
    known: HashMap<[u64; 4], u32>,
}

impl Maps {
    pub(super) fn new() -> Self {
        Self { all: vec![Map::IDENTITY], known: HashMap::new() }
    }

    pub(super) fn of(&self, element: Element) -> Map {
        self.all[element.map as usize]
    }

    pub(super) fn element(&mut self, mut unit: u32, mut map: Map) -> Result<Element> {
        if unit == Element::ZERO.unit || map.scale == 0.0 {
            (unit, map) = (
                Element::ZERO.unit,
                Map { offset: map.offset.max(map.bounds[0]).min(map.bounds[1]), ..Map::IDENTITY },
            );
        }
        // A scale that is undone leaves a rounding error, which must not become a layer.
        if (map.scale - 1.0).abs() < 1e-12 && map.offset.abs() < 1e-12 && !map.clips() {
            return Ok(Element::of(unit));
        }
        if self.all.last() == Some(&map) {
            return Ok(Element { unit, map: self.all.len() as u32 - 1 });
        }
        ensure!(self.all.len() < MAX_MAPS, "it rescales values in more than the limit of {MAX_MAPS} ways");
        let key = [map.scale, map.offset, map.bounds[0], map.bounds[1]].map(f64::to_bits);
        let map = *self.known.entry(key).or_insert_with(|| {
            self.all.push(map);
            self.all.len() as u32 - 1
        });
        Ok(Element { unit, map })
    }

    pub(super) fn constant(&mut self, value: f64) -> Result<Element> {
        self.element(Element::ZERO.unit, Map { offset: value, ..Map::IDENTITY })
    }

    pub(super) fn changed(&mut self, element: Element, change: impl FnOnce(Map) -> Map) -> Result<Element> {
        self.element(element.unit, change(self.of(element)))
    }
}

/// A tensor whose elements are in row-major order.
#[derive(Clone)]
pub(super) struct Values {
    pub shape: Vec<usize>,
    pub elements: Rc<[Element]>,
}

impl Values {
    pub(super) fn new(shape: &[usize], elements: impl IntoIterator<Item = Element>) -> Self {
        Self { shape: shape.into(), elements: elements.into_iter().collect() }
    }

    pub(super) fn vector(elements: &[Element]) -> Self {
        Self { shape: vec![elements.len()], elements: elements.into() }
    }

    pub(super) fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        if self.shape == shape {
            return Ok(self.clone());
        }
        Ok(Self::new(
            shape,
            (0..check_size(shape)?).map(|index| self.elements[broadcast_index(&self.shape, shape, index)]),
        ))
    }

    /// Returns the elements with these indices.
    pub(super) fn taken(&self, order: &[usize]) -> Vec<Element> {
        order.iter().map(|&index| self.elements[index]).collect()
    }

    /// Undoes [`Self::taken`], for a tensor of this shape.
    pub(super) fn placed(shape: &[usize], order: &[usize], taken: &[Element]) -> Self {
        let mut elements = vec![Element::ZERO; order.len()];
        order.iter().zip(taken).for_each(|(&index, &element)| elements[index] = element);
        Self::new(shape, elements)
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

/// Returns the indices of a tensor's elements in the order that has these axes last.
pub(super) fn with_axes_last(shape: &[usize], axes: &[usize]) -> Vec<usize> {
    let others = (0..shape.len()).filter(|axis| !axes.contains(axis));
    others.chain(axes.iter().copied()).fold(vec![0], |starts, axis| {
        let stride: usize = shape[axis + 1..].iter().product();
        starts.iter().flat_map(|start| (0..shape[axis]).map(move |step| start + step * stride)).collect()
    })
}

pub(super) fn check_size(shape: &[usize]) -> Result<usize> {
    let size = shape.iter().fold(1, |all: usize, &size| all.saturating_mul(size));
    ensure!(
        (1..=MAX_IMAGE_VALUES).contains(&size),
        "it has values of the shape {shape:?}, and the limit is from 1 to {MAX_IMAGE_VALUES}"
    );
    Ok(size)
}
