//! Behaviour cloning from recorded human games. One step of such a run is one human action.

use anyhow::{Context as _, Result, ensure};
use policy_toolchain::internal::one_of;
use policy_toolchain::{FloatPolicy, Head};
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};
use simulator::Spec;
use simulator::tasks::overcooked::{CREDIT, PREFIX, Plan, Rules, Split, View, human_steps};

use crate::algorithms::{
    Algorithm, AlgorithmConfig, AlgorithmEntry, Context, Criterion, Dataset, Metrics, Minibatches,
    exported_columns, exported_outputs,
};
use crate::checkpoint::Checkpoint;
use crate::nn::distribution::{Categorical, Distribution};
use crate::nn::{Init, Module, Normalizer, ObservationStatistics, Observations, OutputLayout};
use crate::rollout::VecEnv;
use crate::settings::{Group, Settings};

pub(super) const ENTRY: AlgorithmEntry = AlgorithmEntry {
    name: "bc",
    // Its preset is among the task's.
    presets: "",
    settings: &[Group::of::<Minibatches>(), Group::of::<CloningSettings>()],
    build: |context| Ok(Box::new(BehaviourCloning::new(context)?)),
    unmet_need: |spec| (!spec.id.starts_with(PREFIX)).then_some("Overcooked's human games"),
    find_idle: |_, _, idle| {
        idle.add(
            &["envs", "noise_steps", "partner_ramp"],
            "in bc, which learns from recorded games: leave it out",
        );
    },
    learns_from_reward: false,
    ..AlgorithmEntry::BASE
};

/// This fraction of the examples, taken from the end, is held out for validation.
const VALIDATION_SHARE: f64 = 0.15;
/// The learning rate is cut tenfold after this many epochs in which the loss has not fallen by the margin.
const PATIENCE: u32 = 3;
const MARGIN: f32 = 1e-4;

#[derive(clap::Args, Serialize, Deserialize, Clone, Debug)]
#[command(next_help_heading = "Behaviour cloning")]
struct CloningSettings {
    /// Which half of the human games to clone
    #[arg(long, default_value = "train", value_parser = one_of::<Split>(&["train", "test"]), hide_short_help = true)]
    split: Split,
}

impl Settings for CloningSettings {}

/// The training data, with a row for every action that a person took.
#[derive(Default)]
struct Examples {
    observations: Vec<f32>,
    actions: Vec<f32>,
}

impl Examples {
    /// Loads both cooks' choices in the human games on the run's layout.
    fn of_people(Context { config, spec, setup, observer, .. }: &Context) -> Result<Self> {
        let options = &setup.tasks.overcooked;
        let plan = spec.id.strip_prefix(PREFIX).and_then(Plan::classic);
        let plan = plan
            .with_context(|| format!("people played only the five classic layouts, and not {}", spec.id))?;
        ensure!(options.rules != Some(Rules::New), "people played by the old rules: leave `rules` out");
        ensure!(options.encoding != Some(View::Grid), "a clone observes the features: leave `encoding` out");
        observer.status(CREDIT);
        let split = config.settings::<CloningSettings>().split;
        let mut examples = Self::default();
        let mut row = Vec::new();
        for step in human_steps(split, &[plan], &|notice| observer.status(notice))? {
            for (seat, action) in step.actions.into_iter().enumerate() {
                View::Features.observe(&step.before, seat, &mut row);
                examples.observations.extend(&row);
                examples.actions.push(f32::from(action as u8));
            }
        }
        Ok(examples)
    }
}

struct BehaviourCloning {
    config: AlgorithmConfig,
    spec: Spec,
    actor: Module,
    statistics: ObservationStatistics,
    normalizer: Option<Normalizer>,
    /// Any normaliser has been applied to these.
    examples: Dataset,
    state: State,
}

#[derive(Serialize, Deserialize)]
struct State {
    rng: Pcg64,
    least_loss: f32,
    stale_epochs: u32,
    /// The factor on the learning rate, which falls tenfold at each plateau.
    share: f32,
}

impl BehaviourCloning {
    fn new(context: Context) -> Result<Self> {
        let Examples { mut observations, actions } = Examples::of_people(&context)?;
        let Context { config, spec, engine, mut rng, .. } = context;
        let mut statistics = ObservationStatistics::new(spec, spec.observations.len());
        statistics.add(&observations);
        let normalizer = config.learning.normalize_observations.then(|| statistics.normalizer());
        if let Some(normalizer) = &normalizer {
            normalizer.apply(&mut observations);
        }
        let model = config.models.build(spec, OutputLayout::plain(exported_columns(spec)))?;
        let actor = Module::new(model, engine, Init::POLICY, &mut rng)?;
        let criterion = Criterion::CrossEntropy(Distribution::Categorical(Categorical::of(spec)));
        Ok(Self {
            config,
            spec: spec.clone(),
            examples: Dataset::new(
                Observations::of(observations, spec.observations.len()),
                actions,
                criterion,
                &actor,
            )?,
            actor,
            statistics,
            normalizer,

            state: State { rng, least_loss: f32::MAX, stale_epochs: 0, share: 1.0 },
        })
    }
}

impl Algorithm for BehaviourCloning {
    /// Learns for one epoch.
    fn iterate(&mut self, envs: &mut VecEnv) -> Result<Metrics> {
        let count = self.examples.len() as u32;
        let first_held_out = count - (VALIDATION_SHARE * f64::from(count)) as u32;
        let mut epoch: Vec<u32> = (0..first_held_out).collect();
        epoch.shuffle(&mut self.state.rng);
        epoch.truncate((self.config.total_steps - envs.steps()) as usize);

        let mut optimizer = self.config.optimizer(envs.steps());
        optimizer.learning_rate *= self.state.share;
        let batch_size = self.config.settings::<Minibatches>().batch_size;
        let training_loss = self.examples.fit(&mut self.actor, &epoch, batch_size, optimizer)?;
        envs.count(epoch.len() as u64);

        let State { least_loss, stale_epochs, share, .. } = &mut self.state;
        *stale_epochs += 1;
        if training_loss < *least_loss - MARGIN {
            (*least_loss, *stale_epochs) = (training_loss, 0);
        } else if *stale_epochs == PATIENCE {
            (*share, *stale_epochs) = (*share / 10.0, 0);
        }

        let held_out: Vec<u32> = (first_held_out..count).collect();
        let validation_loss = self.examples.total_loss(&self.actor, &held_out)? / held_out.len() as f32;
        Ok(vec![("policy_loss", training_loss), ("validation_loss", validation_loss)])
    }

    fn actor(&self) -> &Module {
        &self.actor
    }

    fn policy(&self) -> Result<FloatPolicy> {
        let policy = FloatPolicy::new(self.spec.clone(), Head::Argmax);
        let parameters = self.actor.parameters()?;
        let add_layers =
            |policy| self.actor.model().export(policy, &parameters, exported_columns(&self.spec));
        self.statistics.export(policy, self.normalizer.clone(), add_layers)
    }

    fn outputs(&self, observations: &Observations) -> Result<Vec<f32>> {
        exported_outputs(&self.actor, &self.spec, self.normalizer.as_ref(), observations)
    }

    fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        self.actor.save("actor", checkpoint)?;
        checkpoint.put("bc", &self.state)
    }

    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.state = checkpoint.get("bc")?;
        self.actor.restore("actor", checkpoint)
    }

    fn adopt(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        ensure!(self.normalizer.is_none(), "a clone's normaliser comes from its own examples");
        self.actor.restore("actor", checkpoint)
    }
}
