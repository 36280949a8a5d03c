//! Behaviour cloning: learns to choose what people chose. A step of such a run is one of their choices.

use anyhow::{Result, ensure};
use policy_toolchain::internal::one_of;
use policy_toolchain::{FloatPolicy, Head};
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};
use simulator::Spec;
use simulator::tasks::overcooked::Split;

use super::steps::GradientSteps;
use super::{Algorithm, Metrics, exported_columns, exported_outputs};
use crate::checkpoint::Checkpoint;
use crate::config::Config;
use crate::distribution::{Categorical, Distribution};
use crate::engine::{Engine, Network, Shape};
use crate::episodes::VecEnv;
use crate::moments::Normalizer;
use crate::observations::Observations;
use crate::statistics::ObservationStatistics;

/// The last examples are never learned from, and show how well the clone does on others.
const VALIDATION_SHARE: f64 = 0.15;
/// The step size is cut tenfold after this many epochs in which the loss has not fallen by the margin.
const PATIENCE: u32 = 3;
const MARGIN: f32 = 1e-4;

#[derive(clap::Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "Behaviour cloning")]
#[group(id = "bc")]
pub(crate) struct Settings {
    /// Which half of the human games to clone
    #[arg(long, default_value = "train", value_parser = one_of::<Split>(&["train", "test"]), hide_short_help = true)]
    pub split: Split,
}

/// A row of each for every choice that was made.
pub(crate) struct Examples {
    pub observations: Vec<f32>,
    pub actions: Vec<f32>,
}

pub(super) struct BehaviourCloning {
    config: Config,
    spec: Spec,
    engine: Engine,
    distribution: Distribution,
    shape: Shape,
    actor: Box<dyn Network>,
    statistics: ObservationStatistics,
    normalizer: Option<Normalizer>,
    /// Normalised.
    observations: Observations,
    actions: Vec<f32>,
    state: State,
}

#[derive(Serialize, Deserialize)]
struct State {
    rng: Pcg64,
    least_loss: f32,
    stale_epochs: u32,
    /// Of the step size that is left.
    share: f32,
}

impl BehaviourCloning {
    pub(super) fn new(config: &Config, spec: &Spec, engine: Engine, mut rng: Pcg64) -> Result<Self> {
        let Examples { mut observations, actions } = crate::overcooked::human_examples(config, spec)?;
        let mut statistics = ObservationStatistics::new(spec, spec.observations.len());
        statistics.add(&observations);
        let normalizer = config.learning.normalize_observations.then(|| statistics.normalizer());
        normalizer.iter().for_each(|normalizer| normalizer.apply(&mut observations));
        let shape = Shape::new(spec, &config.learning, exported_columns(spec), false)?;
        Ok(Self {
            config: config.clone(),
            spec: spec.clone(),
            engine,
            distribution: Distribution::Categorical(Categorical::of(spec)),
            actor: shape.network(engine, &shape.untrained(0.01, 0.0, &mut rng))?,
            shape,
            statistics,
            normalizer,
            observations: Observations::of(observations, spec.observations.len()),
            actions,
            state: State { rng, least_loss: f32::MAX, stale_epochs: 0, share: 1.0 },
        })
    }

    fn restore_actor(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.actor =
            self.shape.network(self.engine, &checkpoint.network("actor", self.shape.parameters())?)?;
        Ok(())
    }
}

impl Algorithm for BehaviourCloning {
    /// One epoch.
    fn iterate(&mut self, episodes: &mut VecEnv) -> Result<Metrics> {
        let (count, outputs, width) =
            (self.observations.len(), self.spec.actions.len(), self.shape.outputs());
        let loss = |example: usize, row: &[f32], gradient: &mut [f32]| {
            self.distribution.cross_entropy(row, &self.actions[example * outputs..][..outputs], gradient)
        };
        let held_out = count - (VALIDATION_SHARE * count as f64) as usize..count;
        let mut epoch: Vec<u32> = (0..held_out.start as u32).collect();
        epoch.shuffle(&mut self.state.rng);
        epoch.truncate((self.config.steps - episodes.steps()) as usize);

        let mut optimizer = self.config.optimizer(self.config.progress(episodes.steps()));
        optimizer.learning_rate *= self.state.share;
        let mut steps = GradientSteps::new(&self.observations, self.actor.as_mut(), optimizer);
        for batch in epoch.chunks(self.config.minibatches.batch_size) {
            steps.take(batch, |place, row, gradient| [loss(batch[place] as usize, row, gradient)])?;
        }
        let [training_loss] = steps.means();
        episodes.count(epoch.len() as u64);

        let State { least_loss, stale_epochs, share, .. } = &mut self.state;
        *stale_epochs += 1;
        if training_loss < *least_loss - MARGIN {
            (*least_loss, *stale_epochs) = (training_loss, 0);
        } else if *stale_epochs == PATIENCE {
            (*share, *stale_epochs) = (*share / 10.0, 0);
        }

        let (mut rows, mut unused) = (vec![0.0; held_out.len() * width], vec![0.0; width]);
        self.actor.infer(self.observations.rows(held_out.clone()), &mut rows)?;
        let losses =
            held_out.clone().zip(rows.chunks(width)).map(|(example, row)| loss(example, row, &mut unused));
        Ok(vec![
            ("policy_loss", training_loss),
            ("validation_loss", losses.sum::<f32>() / held_out.len() as f32),
        ])
    }

    fn policy(&self) -> Result<FloatPolicy> {
        let policy = FloatPolicy::new(self.spec.clone(), Head::Argmax);
        let parameters = self.actor.state()?.parameters;
        let add_layers = |policy| self.shape.extend(policy, &parameters, self.shape.outputs());
        Ok(self.statistics.export(policy, self.normalizer.clone(), add_layers))
    }

    fn outputs(&self, observations: &Observations) -> Result<Vec<f32>> {
        let actor = (self.actor.as_ref(), &self.shape);
        exported_outputs(actor, self.normalizer.as_ref(), observations, self.shape.outputs())
    }

    fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        checkpoint.put_network("actor", self.actor.state()?)?;
        checkpoint.put("bc", &self.state)
    }

    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.state = checkpoint.get("bc")?;
        self.restore_actor(checkpoint)
    }

    fn adopt(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        ensure!(self.normalizer.is_none(), "a clone's normaliser comes from its own examples");
        self.restore_actor(checkpoint)
    }
}
