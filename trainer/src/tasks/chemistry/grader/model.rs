//! The learned dynamics model. A row of its inputs holds the one-hot colours, and then the one-hot action.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;
use rayon::prelude::*;
use simulator::tasks::chemistry::{Colours, Size};

use super::Transition;
use super::discovery::Structure;
use super::graph_net::GraphNet;
use super::part::{Layout, Part};
use super::settings::{GraderSettings, ModelKind, NodeNetwork, Prediction};
use crate::checkpoint::Checkpoint;
use crate::nn::distribution::argmax;
use crate::nn::{Engine, OptimizerSettings};

/// The cache of successors is cleared when it holds this many states.
const MAX_CACHED: usize = 1 << 16;

pub(super) struct Model {
    pub size: Size,
    pub structure: Structure,
    settings: GraderSettings,
    parts: Vec<Part>,
    /// The successors that have been predicted since the model last changed.
    cache: Mutex<HashMap<Colours, Arc<[Colours]>>>,
}

/// Returns a network for each object, or one for all, with the objects that it predicts.
fn layouts(settings: &GraderSettings, size: Size, structure: &Structure) -> Vec<(Layout, Range<usize>)> {
    let whole = |layout| vec![(layout, 0..size.objects)];
    match (settings.grader_model, settings.node_network) {
        (ModelKind::Mlp, _) => whole(Layout::dense(size, |_, _| true, size.actions())),
        (ModelKind::Gnn, _) => whole(Layout::Graph(GraphNet::convolutional(size))),
        (_, NodeNetwork::Gru) => whole(Layout::Graph(GraphNet::recurrent(
            size,
            structure.edges.clone(),
            structure.is_acted_on.clone(),
        ))),
        (_, NodeNetwork::Mlp) => {
            let layout = |child| {
                Layout::dense(size, |painted, node| is_read(structure, child, painted, node), size.colours)
            };
            (0..size.objects).map(|child| (layout(child), child..child + 1)).collect()
        }
    }
}

/// Whether an object's network reads another's colour, or the action, in a step that paints `painted`.
///
/// Parents are hidden unless one of them is painted. Otherwise a network learns to predict a colour from spurious
/// correlations, and fails where they no longer hold.
fn is_read(structure: &Structure, child: usize, painted: usize, node: Option<usize>) -> bool {
    let is_parent = |object| structure.edges.joins(object, child);
    match node {
        Some(object) => object == child || (is_parent(object) && is_parent(painted)),
        None => structure.is_acted_on[child] && (painted == child || is_parent(painted)),
    }
}

pub(super) fn one_hot(size: Size, state: &Colours) -> impl Iterator<Item = f32> {
    state[..size.objects].iter().flat_map(move |&colour| hot(size.colours, colour.into()))
}

pub(super) fn hot(choices: usize, choice: usize) -> impl Iterator<Item = f32> {
    (0..choices).map(move |other| f32::from(other == choice))
}

/// Returns each object's likeliest colour.
pub(super) fn colours_in(size: Size, values: &[f32]) -> Colours {
    let mut state = Colours::default();
    state.iter_mut().zip(values.chunks(size.colours)).for_each(|(colour, own)| *colour = argmax(own) as u8);
    state
}

impl Model {
    pub(super) fn new(
        settings: &GraderSettings,
        size: Size,
        structure: Structure,
        engine: Engine,
        rng: &mut Pcg64,
    ) -> Result<Self> {
        let part = |(layout, objects)| Part::new(layout, objects, (size, settings.prediction), engine, rng);
        let parts = layouts(settings, size, &structure).into_iter().map(part).collect::<Result<_>>()?;
        Ok(Self { size, structure, settings: settings.clone(), parts, cache: Mutex::default() })
    }

    /// Changes the graph that the model follows, and keeps the weights.
    pub(super) fn restructure(&mut self, structure: Structure) -> Result<()> {
        if structure != self.structure {
            let layouts = layouts(&self.settings, self.size, &structure);
            self.parts.iter_mut().zip(layouts).try_for_each(|(part, (layout, _))| part.lay_out(layout))?;
            (self.structure, self.cache) = (structure, Mutex::default());
        }
        Ok(())
    }

    fn row(&self, state: &Colours, action: usize) -> impl Iterator<Item = f32> {
        one_hot(self.size, state).chain(hot(self.size.actions(), action))
    }

    /// Returns the next state for each row, which need not be one-hot if the model predicts changes.
    pub(super) fn predict(&self, rows: &[f32]) -> Result<Vec<f32>> {
        let width = self.size.actions();
        let colours = self.size.colours;
        let mut states = vec![0.0; rows.len() / 2];
        self.parts.iter().try_for_each(|part| part.predict(rows, &mut states))?;
        match self.settings.prediction {
            Prediction::Colour => states.chunks_mut(colours).for_each(|own| {
                hot(colours, argmax(own)).zip(own).for_each(|(value, logit)| *logit = value);
            }),
            Prediction::Change => {
                let before = rows.chunks(2 * width).flat_map(|row| &row[..width]);
                states.iter_mut().zip(before).for_each(|(change, before)| *change += before);
            }
        }
        Ok(states)
    }

    /// Returns the likeliest next state for each action. All are computed in one batch, so that caching changes
    /// no result.
    pub(super) fn successors(&self, state: &Colours) -> Result<Arc<[Colours]>> {
        let cache = || self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = cache().get(state) {
            return Ok(known.clone());
        }
        let actions = self.size.actions();
        let rows: Vec<f32> = (0..actions).flat_map(|action| self.row(state, action)).collect();
        let all: Arc<[_]> =
            self.predict(&rows)?.chunks(actions).map(|next| colours_in(self.size, next)).collect();
        let mut cache = cache();
        if cache.len() == MAX_CACHED {
            cache.clear();
        }
        cache.insert(*state, all.clone());
        Ok(all)
    }

    /// Continues training from the current weights. Returns the mean loss per object.
    pub(super) fn fit(
        &mut self,
        steps: &[Transition],
        optimizer: OptimizerSettings,
        batch_size: usize,
        rng: &mut Pcg64,
    ) -> Result<f32> {
        let mut order: Vec<u32> = (0..steps.len() as u32).collect();
        order.shuffle(rng);
        let (held_out, rest) =
            order.split_at_mut((self.settings.validation_share * steps.len() as f64) as usize);
        let epoch = |_| {
            rest.shuffle(rng);
            rest.to_vec()
        };
        let epochs: Vec<_> = (0..self.settings.fit_epochs).map(epoch).collect();
        let rows: Vec<f32> =
            steps.iter().flat_map(|step| self.row(&step.before, step.action.into())).collect();
        let fits = self
            .parts
            .par_iter_mut()
            .map(|part| part.fit((steps, &rows), &epochs, held_out, (optimizer, batch_size)));
        let losses = fits.collect::<Result<Vec<_>>>()?;
        self.cache = Mutex::default();
        Ok(losses.iter().sum::<f32>() / self.size.objects as f32)
    }

    pub(super) fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        checkpoint.put("model.structure", &self.structure)?;
        (0..).zip(&self.parts).try_for_each(|(index, part)| part.save(&format!("model{index}"), checkpoint))
    }

    pub(super) fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.restructure(checkpoint.get("model.structure")?)?;
        self.cache = Mutex::default();
        (0..)
            .zip(&mut self.parts)
            .try_for_each(|(index, part)| part.restore(&format!("model{index}"), checkpoint))
    }
}
