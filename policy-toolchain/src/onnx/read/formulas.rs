//! Values as formulas of a network's inputs, and the dense layers that they come to.

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};

use crate::activation::Activation;
use crate::foreign::{Ending, MAX_LAYER_WIDTH, Network};
use crate::graph::{Dense, Layer, Normalizer, Recurrent};

const UNBOUNDED: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];

/// A value of the form `origin * scale + offset`, clipped to bounds.
#[derive(Clone)]
pub(super) struct Value {
    origin: Origin,
    scale: f64,
    offset: f64,
    bounds: [f64; 2],
}

#[derive(Clone)]
enum Origin {
    Input(usize),
    Sum(Rc<Sum>, Activation),
}

/// A weighted sum of the units at one depth. The units at depth zero are the normalised inputs.
#[derive(Clone, Default)]
pub(super) struct Sum {
    depth: usize,
    terms: Vec<(usize, f64)>,
    bias: f64,
}

impl Value {
    pub(super) fn input(index: usize) -> Self {
        Self { origin: Origin::Input(index), scale: 1.0, offset: 0.0, bounds: UNBOUNDED }
    }

    /// Makes one of a trunk's outputs, which are the units at depth zero and have no normaliser.
    pub(super) fn feature(index: usize) -> Self {
        Self::of(Sum { terms: vec![(index, 1.0)], ..Sum::default() }, Activation::Identity)
    }

    pub(super) fn constant(value: f64) -> Self {
        Self::of(Sum { bias: value, ..Sum::default() }, Activation::Identity)
    }

    fn of(sum: Sum, activation: Activation) -> Self {
        Self { origin: Origin::Sum(Rc::new(sum), activation), ..Self::input(0) }
    }

    pub(super) fn stretched(self, factor: f64, term: f64) -> Self {
        if factor == 0.0 {
            return Self::constant(term);
        }
        let [low, high] = self.bounds.map(|bound| bound * factor + term);
        Self {
            scale: self.scale * factor,
            offset: self.offset * factor + term,
            bounds: [low.min(high), low.max(high)],
            ..self
        }
    }

    pub(super) fn clipped(self, low: f64, high: f64) -> Self {
        // Exporters write the largest float for a bound that is missing.
        let real = |bound: f64| if bound.abs() < 1e30 { bound } else { f64::INFINITY.copysign(bound) };
        Self { bounds: self.bounds.map(|bound| bound.max(real(low)).min(real(high))), ..self }
    }

    /// Returns whether both values come from the same sum.
    pub(super) fn is(&self, other: &Self) -> bool {
        matches!((&self.origin, &other.origin), (Origin::Sum(own, _), Origin::Sum(theirs, _)) if Rc::ptr_eq(own, theirs))
    }

    fn unclipped(&self) -> Self {
        Self { bounds: UNBOUNDED, ..self.clone() }
    }

    /// Returns the bounds of its origin that have the same effect as its own.
    fn origin_bounds(&self) -> [f64; 2] {
        let [low, high] = self.bounds.map(|bound| (bound - self.offset) / self.scale);
        [low.min(high), low.max(high)]
    }
}

/// Adds up sums, each times its factor. They must all be at one depth.
pub(super) fn combine<'a>(parts: impl Iterator<Item = (&'a Sum, f64)>, bias: f64) -> Result<Value> {
    let mut depth = None;
    let mut weights = Vec::new();
    let mut bias = bias;
    for (sum, factor) in parts {
        ensure!(
            sum.terms.is_empty() || *depth.get_or_insert(sum.depth) == sum.depth,
            "it joins values from different layers, and only networks with no branches that skip a layer can be imported"
        );
        bias += factor * sum.bias;
        for &(unit, weight) in &sum.terms {
            weights.resize(weights.len().max(unit + 1), 0.0);
            weights[unit] += factor * weight;
        }
    }
    let terms = weights.into_iter().enumerate().collect();
    Ok(Value::of(Sum { depth: depth.unwrap_or(0), terms, bias }, Activation::Identity))
}

/// The units that have been read so far.
pub(super) struct Layers {
    /// Each input, as it was first read.
    inputs: Vec<Option<Value>>,
    hidden: Vec<(Activation, Vec<Rc<Sum>>)>,
    /// The place of each of those sums in its layer.
    places: HashMap<*const Sum, usize>,
    /// The recurrent layers, keyed by the depth of their input projection.
    recurrent: HashMap<usize, Recurrent>,
}

impl Layers {
    pub(super) fn new(inputs: usize) -> Self {
        Self {
            inputs: vec![None; inputs],
            hidden: Vec::new(),
            places: HashMap::new(),
            recurrent: HashMap::new(),
        }
    }

    pub(super) fn inputs(&self) -> usize {
        self.inputs.len()
    }

    /// Returns the value as something that a layer can read.
    pub(super) fn sum(&mut self, value: &Value) -> Result<Sum> {
        let &Value { scale, offset, bounds, .. } = value;
        let (depth, unit, scale, offset) = match &value.origin {
            &Origin::Input(index) => {
                let first =
                    self.inputs[index].get_or_insert_with(|| value.clone().stretched(scale.signum(), 0.0));
                ensure!(first.origin_bounds() == value.origin_bounds(), "an input is clipped in two ways");
                (0, index, scale / first.scale, offset - first.offset * scale / first.scale)
            }
            Origin::Sum(_, Activation::Identity) if bounds == [0.0, f64::INFINITY] => {
                let rectified = self.activate(&value.unclipped(), Activation::Relu)?;
                return self.sum(&rectified);
            }
            Origin::Sum(sum, activation) => {
                ensure!(
                    bounds == UNBOUNDED,
                    "it reads values that were clipped, and only inputs and actions can be"
                );
                if *activation == Activation::Identity {
                    let terms = sum.terms.iter().map(|&(unit, weight)| (unit, weight * scale)).collect();
                    return Ok(Sum { depth: sum.depth, terms, bias: sum.bias * scale + offset });
                }
                (sum.depth + 1, self.place(sum, *activation)?, scale, offset)
            }
        };
        Ok(Sum { depth, terms: vec![(unit, scale)], bias: offset })
    }

    fn place(&mut self, sum: &Rc<Sum>, activation: Activation) -> Result<usize> {
        if self.hidden.len() == sum.depth {
            self.hidden.push((activation, Vec::new()));
        }
        let (usual, units) = &mut self.hidden[sum.depth];
        ensure!(
            *usual == activation,
            "two branches have different activations, {usual:?} and {activation:?}"
        );
        let place = *self.places.entry(Rc::as_ptr(sum)).or_insert_with(|| {
            units.push(sum.clone());
            units.len() - 1
        });
        ensure!(place < MAX_LAYER_WIDTH, "a layer is wider than the limit of {MAX_LAYER_WIDTH}");
        Ok(place)
    }

    /// Returns the outputs of a recurrent layer whose gates are `given` these sums.
    pub(super) fn recur(&mut self, given: &[Value], layer: Recurrent) -> Result<Vec<Value>> {
        let sums = given.iter().map(|value| self.sum(value).map(Rc::new)).collect::<Result<Vec<_>>>()?;
        let depth = self.hidden.len();
        ensure!(sums.iter().all(|sum| sum.depth == depth), "a branch goes past it, and none can be imported");
        self.hidden.push((Activation::Identity, sums));
        let output = |unit| {
            Value::of(Sum { depth: depth + 1, terms: vec![(unit, 1.0)], bias: 0.0 }, Activation::Identity)
        };
        let outputs = (0..layer.units()).map(output).collect();
        self.recurrent.insert(depth, layer);
        Ok(outputs)
    }

    pub(super) fn activate(&mut self, value: &Value, activation: Activation) -> Result<Value> {
        // A monotonic function turns a clip before it into one after it.
        if let (Origin::Sum(..), Activation::Tanh | Activation::Sigmoid) = (&value.origin, activation) {
            let bounds =
                value.bounds.map(|bound| if bound.is_finite() { activation.apply(bound) } else { bound });
            return Ok(Value { bounds, ..Value::of(self.sum(&value.unclipped())?, activation) });
        }
        Ok(Value::of(self.sum(value)?, activation))
    }

    /// Returns the network whose outputs are these continuous actions.
    pub(super) fn finish(mut self, actions: &[Value]) -> Result<Network> {
        let narrow = |bounds: [f64; 2]| bounds.map(|bound| bound as f32);
        let squashed = actions.iter().map(|action| match &action.origin {
            Origin::Sum(sum, Activation::Tanh) if action.scale > 0.0 => Some(Sum::clone(sum)),
            _ => None,
        });
        if let Some(sums) = squashed.collect::<Option<Vec<_>>>() {
            let spans = actions
                .iter()
                .map(|action| narrow([-1.0, 1.0].map(|end| action.offset + end * action.scale)));
            let limits = actions.iter().map(|action| narrow(action.origin_bounds())).collect();
            return self.network(&sums, Ending::Tanh { spans: spans.collect(), limits });
        }
        let unclipped = |action: &Value| {
            if let Origin::Input(_) = action.origin { action.clone() } else { action.unclipped() }
        };
        let sums = actions.iter().map(|action| self.sum(&unclipped(action))).collect::<Result<Vec<_>>>()?;
        self.network(&sums, Ending::Clip(actions.iter().map(|action| narrow(action.bounds)).collect()))
    }

    /// Returns the network whose last layer gives these sums.
    pub(super) fn network(mut self, outputs: &[Sum], ending: Ending) -> Result<Network> {
        let depth = outputs.iter().map(|sum| sum.depth).max().context("the output is empty")?;
        let is_handed_on = |(index, sum): (usize, &Sum)| sum.terms == [(index, 1.0)] && sum.bias == 0.0;
        let is_trunk = self.inputs.iter().all(Option::is_none) && outputs.len() == self.inputs.len();
        if depth == 0 && is_trunk && outputs.iter().enumerate().all(is_handed_on) {
            return Ok(Network { ending, ..Network::default() });
        }
        ensure!(
            outputs.len().max(self.inputs.len()) <= MAX_LAYER_WIDTH,
            "a layer is wider than the limit of {MAX_LAYER_WIDTH}"
        );
        ensure!(
            outputs.iter().all(|sum| sum.depth == depth || sum.terms.is_empty()),
            "the outputs come from different layers, or only some of them have an activation"
        );
        let mut layers = Vec::new();
        let mut width = self.inputs.len();
        for (depth, (activation, units)) in self.hidden[..depth].iter().enumerate() {
            layers.push(dense(units.iter().map(Rc::as_ref), width, *activation));
            let recurrent = self.recurrent.remove(&depth);
            width = recurrent.as_ref().map_or(units.len(), Recurrent::units);
            layers.extend(recurrent.map(Layer::Recurrent));
        }
        layers.push(dense(outputs.iter(), width, Activation::Identity));

        let inputs: Vec<Value> =
            self.inputs.into_iter().map(|input| input.unwrap_or(Value::input(0))).collect();
        let normalizer = Normalizer {
            mean: inputs.iter().map(|input| -input.offset / input.scale).collect(),
            std_dev: inputs.iter().map(|input| input.scale.recip()).collect(),
            bounds: inputs.iter().map(|input| input.bounds).collect(),
        };
        let is_needed =
            inputs.iter().any(|input| (input.scale, input.offset, input.bounds) != (1.0, 0.0, UNBOUNDED));
        Ok(Network { normalizer: is_needed.then_some(normalizer), layers, ending, ..Network::default() })
    }
}

fn dense<'a>(sums: impl Iterator<Item = &'a Sum>, inputs: usize, activation: Activation) -> Layer {
    let mut layer = Dense { weights: Vec::new(), bias: Vec::new(), activation };
    for sum in sums {
        let mut row = vec![0.0; inputs];
        sum.terms.iter().for_each(|&(unit, weight)| row[unit] = weight as f32);
        layer.weights.extend(row);
        layer.bias.push(sum.bias as f32);
    }
    Layer::Dense(layer)
}
