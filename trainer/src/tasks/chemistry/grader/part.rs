//! One network of the model, which predicts some of the objects.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use rand_pcg::Pcg64;
use simulator::tasks::chemistry::{Colours, Size};

use super::Transition;
use super::graph_net::GraphNet;
use super::model::hot;
use super::settings::Prediction;
use crate::algorithms::{Criterion, Dataset};
use crate::checkpoint::Checkpoint;
use crate::nn::HiddenActivation;
use crate::nn::distribution::{Categorical, Distribution, argmax};
use crate::nn::{Engine, Init, Mlp, Model, Module, OptimizerSettings};
use crate::nn::{Observations, Rows};

const HIDDEN: usize = 64;

pub(super) enum Layout {
    /// An MLP, with a mask for each action that is 1 in the input columns that it may see and 0 in the others.
    Dense(Mlp, Vec<f32>),
    Graph(GraphNet),
}

impl Layout {
    /// Makes a masked MLP. `is_read` is given the painted object and an input, which is an object or `None` for
    /// the action.
    pub(super) fn dense(size: Size, is_read: impl Fn(usize, Option<usize>) -> bool, outputs: usize) -> Self {
        let width = size.actions();
        let object_of = |column| size.parts(column).0;
        let nodes = (0..2 * width).map(|column| (column < width).then(|| object_of(column)));
        let cells = (0..width).flat_map(|action| nodes.clone().map(move |node| (object_of(action), node)));
        let masks = cells.map(|(painted, node)| f32::from(is_read(painted, node))).collect();
        Self::Dense(Mlp::plain(&[2 * width, HIDDEN, HIDDEN, outputs], HiddenActivation::Relu), masks)
    }

    fn model(&self) -> Arc<dyn Model> {
        match self {
            Self::Dense(mlp, _) => Arc::new(mlp.clone()),
            Self::Graph(net) => Arc::new(net.clone()),
        }
    }

    fn masked_inputs(&self, rows: &[f32]) -> Vec<f32> {
        let mut seen = rows.to_vec();
        if let Self::Dense(mlp, masks) = self {
            for row in seen.chunks_mut(mlp.inputs()) {
                let mask = &masks[argmax(&row[row.len() / 2..]) * row.len()..];
                row.iter_mut().zip(mask).for_each(|(value, mask)| *value *= mask);
            }
        }
        seen
    }
}

pub(super) struct Part {
    layout: Layout,
    network: Module,
    target: Target,
}

/// The meaning of a network's outputs, which decides its loss.
struct Target {
    objects: Range<usize>,
    size: Size,
    prediction: Prediction,
}

impl Target {
    fn width(&self) -> usize {
        self.objects.len() * self.size.colours
    }

    /// The loss is the cross-entropy of the next colours, or the squared error of the change.
    fn criterion(&self) -> Criterion {
        let choices = vec![self.size.colours; self.objects.len()];
        match self.prediction {
            Prediction::Colour => Criterion::CrossEntropy(Distribution::Categorical(Categorical { choices })),
            Prediction::Change => Criterion::SquaredError,
        }
    }

    /// Returns what the network should give for a step.
    fn of(&self, step: &Transition) -> Vec<f32> {
        if self.prediction == Prediction::Colour {
            return step.after.map(f32::from)[self.objects.clone()].into();
        }
        let values = |state: Colours| {
            self.objects.clone().flat_map(move |object| hot(self.size.colours, state[object].into()))
        };
        values(step.after).zip(values(step.before)).map(|(after, before)| after - before).collect()
    }
}

impl Part {
    pub(super) fn new(
        layout: Layout,
        objects: Range<usize>,
        (size, prediction): (Size, Prediction),
        engine: Engine,
        rng: &mut Pcg64,
    ) -> Result<Self> {
        let target = Target { objects, size, prediction };
        Ok(Self { network: Module::new(layout.model(), engine, Init::VALUE, rng)?, layout, target })
    }

    pub(super) fn lay_out(&mut self, layout: Layout) -> Result<()> {
        self.network.set_model(layout.model())?;
        self.layout = layout;
        Ok(())
    }

    /// Writes the outputs for this network's objects into their columns of each row of `states`.
    pub(super) fn predict(&self, rows: &[f32], states: &mut [f32]) -> Result<()> {
        let whole = self.target.size.actions();
        let width = self.target.width();
        let mut outputs = vec![0.0; states.len() / whole * width];
        self.network.infer(Rows::of(&self.layout.masked_inputs(rows)), &mut outputs)?;
        for (state, own) in states.chunks_mut(whole).zip(outputs.chunks(width)) {
            state[self.target.objects.start * self.target.size.colours..][..width].copy_from_slice(own);
        }
        Ok(())
    }

    /// Trains for these epochs, and keeps the weights of the one that does best on the `held_out` steps, or else
    /// of the last. Returns the last epoch's training loss.
    pub(super) fn fit(
        &mut self,
        (steps, rows): (&[Transition], &[f32]),
        epochs: &[Vec<u32>],
        held_out: &[u32],
        (optimizer, batch_size): (OptimizerSettings, usize),
    ) -> Result<f32> {
        let inputs = Observations::of(self.layout.masked_inputs(rows), rows.len() / steps.len());
        let targets = steps.iter().flat_map(|step| self.target.of(step)).collect();
        let examples = Dataset::new(inputs, targets, self.target.criterion(), &self.network)?;
        let mut loss = f32::NAN;
        let mut least = f32::INFINITY;
        let mut kept = None;
        for epoch in epochs {
            loss = examples.fit(&mut self.network, epoch, batch_size, optimizer)?;
            if !held_out.is_empty() {
                let total = examples.total_loss(&self.network, held_out)?;
                if total < least {
                    (least, kept) = (total, Some(self.network.state()?));
                }
            }
        }
        if let Some(state) = kept {
            self.network.set_state(&state)?;
        }
        Ok(loss)
    }

    pub(super) fn save(&self, name: &str, checkpoint: &mut Checkpoint) -> Result<()> {
        self.network.save(name, checkpoint)
    }

    pub(super) fn restore(&mut self, name: &str, checkpoint: &Checkpoint) -> Result<()> {
        self.network.restore(name, checkpoint)
    }
}
