//! GRADER (Ding and others, 2022): plays with a planner, discovers a causal graph, and fits a model that follows it.
//!
//! It never learns from a reward. At the end, the planner is distilled into a small network, inside the learned model.

mod chi_square;
mod discovery;
mod graph_net;
mod model;
mod model_env;
mod part;
mod planner;
mod settings;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use anyhow::{Result, bail};
use policy_toolchain::internal::{Agent, Progress, play_all};
use policy_toolchain::{FloatPolicy, Observer, Score};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};
use simulator::Step;
use simulator::internal::{Adapter, EnvFactory};
use simulator::tasks::chemistry::{Colours, Edges, Size, World};

use crate::algorithms::{Algorithm, AlgorithmConfig, AlgorithmEntry, Context, Metrics, Minibatches, distill};
use crate::checkpoint::Checkpoint;
use crate::config::{Layers, Schema};
use crate::nn::{Module, Observations, Work};
use crate::rollout::VecEnv;
use crate::settings::Group;
use discovery::{Structure, Test};
use model::{Model, colours_in};
use model_env::ModelEnv;
use planner::Planner;
pub(super) use settings::ModelKind;
use settings::{Discovery, GraderSettings, Search};

pub(super) const ENTRY: AlgorithmEntry = AlgorithmEntry {
    name: "grader",
    // Its presets are among the task's.
    presets: "",
    settings: &[Group::of::<Minibatches>(), Group::of::<GraderSettings>()],
    build: |context| Ok(Box::new(Grader::new(context)?)),
    unmet_need: |spec| Size::of(spec).is_none().then_some("Chemistry's objects and goals"),
    find_idle: |config, _, idle| config.settings::<GraderSettings>().find_idle(idle),
    needs_torch: |config| config.settings::<GraderSettings>().needs_torch(),
    learns_from_reward: false,
    ..AlgorithmEntry::BASE
};

/// The agent acts at random until it has stored this many transitions.
const MIN_STEPS: usize = 50;
/// The buffer holds this many transitions. Beyond that, a new one replaces a random one.
const MAX_STEPS: usize = 4000;
/// The number of episodes between rounds of the paper's marginal tests.
const MARGINAL_INTERVAL: u64 = 10;
/// Distilling a planner that uses random shooting would take hours, so a beam search of this width teaches in its place.
const TEACHING_BEAM: usize = 8;

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Transition {
    before: Colours,
    action: u8,
    after: Colours,
}

impl Transition {
    fn has_changed(&self, object: usize) -> bool {
        self.before[object] != self.after[object]
    }
}

pub(crate) struct Grader {
    config: AlgorithmConfig,
    settings: GraderSettings,
    model: Arc<Model>,
    steps: Vec<Transition>,
    state: State,
    student: Box<dyn Algorithm>,
    students_config: AlgorithmConfig,
}

#[derive(Serialize, Deserialize)]
struct State {
    rng: Pcg64,
    /// The latest round of independence tests.
    tests: Vec<Test>,
}

/// Returns the graph that a model starts with. Only the oracle is told anything of the world but its size.
fn first_graph(settings: &GraderSettings, world: World) -> Edges {
    let size = world.size;
    match (settings.grader_model, settings.discovery) {
        (ModelKind::Oracle, _) => world.edges(),
        (ModelKind::Causal, Discovery::Conditional) => Edges::new(size.objects, |_, _| false),
        (ModelKind::Causal, Discovery::Marginal) => discovery::ascending(size),
        (ModelKind::Full | ModelKind::Gnn | ModelKind::Mlp, _) => Edges::new(size.objects, |_, _| true),
    }
}

/// Returns the default settings of distillation, with the network that this run asks for.
fn students_config(config: &AlgorithmConfig, size: Size) -> Result<AlgorithmConfig> {
    let defaults = Layers::new(Schema::core(), Some(distill::ENTRY.name), None)?.resolve(&size.spec())?;
    let mut student = defaults.for_algorithm();
    student.total_steps = config.settings::<GraderSettings>().distill_steps;
    student.models.settings.hidden.clone_from(&config.models.settings.hidden);
    student.models.settings.activation = config.models.settings.activation;
    student.models.settings.layer_norm = config.models.settings.layer_norm;
    student.learning.normalize_observations = false;
    Ok(student)
}

impl Grader {
    fn new(context: Context) -> Result<Self> {
        let Context { config, spec, setup, engine, engine_request, mut rng, observer } = context;
        let settings = config.settings::<GraderSettings>().clone();
        let world = setup.tasks.chemistry.world.unwrap_or_default();
        let structure = Structure::new(first_graph(&settings, world));
        let model = Model::new(&settings, world.size, structure, engine, &mut rng)?;
        let students_config = students_config(&config, world.size)?;
        let student = (distill::ENTRY.build)(Context {
            config: students_config.clone(),
            spec,
            setup,
            engine: engine_request.choose(Work::default(), observer)?,
            engine_request,
            rng: Pcg64::from_rng(&mut rng),
            observer,
        })?;
        let state = State { rng, tests: Vec::new() };
        Ok(Self {
            config,
            settings,
            model: Arc::new(model),
            steps: Vec::new(),
            state,
            student,
            students_config,
        })
    }

    pub(super) fn model_kind(&self) -> ModelKind {
        self.settings.grader_model
    }

    /// Returns the planner without exploration, as it plays in evaluations.
    fn planner(&self) -> Planner {
        self.exploring(0.0)
    }

    fn exploring(&self, chance: f64) -> Planner {
        let chance = if self.steps.len() < MIN_STEPS { 1.0 } else { chance };
        Planner::new(self.model.clone(), self.settings.clone(), chance)
    }

    /// Returns the graph that the model follows, and the tests that found it.
    pub(crate) fn graph(&self) -> (&Edges, &[Test]) {
        (&self.model.structure.edges, &self.state.tests)
    }

    fn play_episode(&mut self, episodes: &mut VecEnv) -> Result<()> {
        let size = self.model.size;
        let mut planner = self.exploring(self.settings.exploration);
        planner.reset(self.state.rng.random())?;
        let halves = |features: &[f32]| {
            [0, 1].map(|half| colours_in(size, &features[half * size.actions()..][..size.actions()]))
        };
        let steps_left = self.config.total_steps - episodes.steps();
        let mut last = [Step::default()];
        episodes.play(|groups| {
            for _ in 0..steps_left {
                let seen @ [before, _] = halves(&groups[0].observations().values);
                let action = planner.choose(seen)? as u8;
                groups[0].step(&[action.into()], &mut last, |_, _, next| {
                    self.keep(Transition { before, action, after: halves(next.values)[0] });
                })?;
                if last[0].is_last() {
                    break;
                }
            }
            Ok(())
        })
    }

    fn keep(&mut self, step: Transition) {
        match self.steps.len() {
            MAX_STEPS => self.steps[self.state.rng.random_range(0..MAX_STEPS)] = step,
            _ => self.steps.push(step),
        }
    }

    /// Returns the new structure, if tests are due after this many episodes.
    fn discover(&mut self, episodes: u64) -> Option<Structure> {
        let GraderSettings { grader_model, discovery, significance, .. } = self.settings.clone();
        let size = self.model.size;
        let earlier = (!self.state.tests.is_empty()).then_some(&self.model.structure);
        let structure;
        (structure, self.state.tests) = match discovery {
            _ if grader_model != ModelKind::Causal => return None,
            Discovery::Conditional => discovery::conditional(&self.steps, size, significance),
            Discovery::Marginal if episodes > 1 && episodes % MARGINAL_INTERVAL == 1 => {
                discovery::marginal(&self.steps, size, significance, earlier)
            }
            Discovery::Marginal => return None,
        };
        Some(structure)
    }

    fn model_mut(model: &mut Arc<Model>) -> &mut Model {
        Arc::get_mut(model).expect("no planner outlives its episodes")
    }

    /// Distils the planner into the network that is exported.
    fn teach(&mut self, progress: &Progress) -> Result<()> {
        let teacher = match self.settings.clone() {
            beam @ GraderSettings { planner: Search::Beam, .. } => beam,
            shooting => GraderSettings { planner: Search::Beam, candidates: TEACHING_BEAM, ..shooting },
        };
        let teacher = Planner::new(self.model.clone(), teacher, 0.0);
        let adapter = Adapter::new(self.model.size.spec());
        let seen: Arc<[Colours]> = self.steps.iter().map(|step| step.after).collect();
        let make = |_| {
            adapter.adapt(distill::teacher_wrapper(
                ModelEnv::boxed(self.model.clone(), seen.clone()),
                teacher.clone(),
                None,
                &[],
            ))
        };
        let envs = self.students_config.learning.envs;
        let mut model_envs =
            VecEnv::new(|copies| Ok((0..copies).map(make).collect()), envs, envs / 2, &mut self.state.rng)?;
        while model_envs.steps() < self.students_config.total_steps {
            progress.tick()?;
            self.student.iterate(&mut model_envs)?;
        }
        Ok(())
    }
}

impl Algorithm for Grader {
    /// Plays one episode, and then tests the graph and fits the model.
    fn iterate(&mut self, episodes: &mut VecEnv) -> Result<Metrics> {
        self.play_episode(episodes)?;
        let found = self.discover(episodes.finished());
        let mut loss = f32::NAN;
        let model = Self::model_mut(&mut self.model);
        if let Some(structure) = found {
            model.restructure(structure)?;
        }
        if self.steps.len() >= MIN_STEPS {
            loss = model.fit(
                &self.steps,
                self.config.optimizer(episodes.steps()),
                self.config.settings::<Minibatches>().batch_size,
                &mut self.state.rng,
            )?;
        }
        Ok(vec![("model_loss", loss), ("edges", model.structure.edges.pairs().len() as f32)])
    }

    /// Returns the student's policy, which is untrained until [`Self::teach`] has run.
    fn policy(&self) -> Result<FloatPolicy> {
        self.student.policy()
    }

    fn actor(&self) -> &Module {
        self.student.actor()
    }

    fn outputs(&self, observations: &Observations) -> Result<Vec<f32>> {
        self.student.outputs(observations)
    }

    fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        self.model.save(checkpoint)?;
        checkpoint.put_blob("grader.steps", bytemuck::cast_slice(&self.steps).into());
        checkpoint.put("grader", &self.state)
    }

    fn restore(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        self.steps =
            bytemuck::try_cast_slice(checkpoint.blob("grader.steps")?).map_err(anyhow::Error::msg)?.into();
        self.state = checkpoint.get("grader")?;
        Self::model_mut(&mut self.model).restore(checkpoint)
    }

    fn adopt(&mut self, _: &Checkpoint) -> Result<()> {
        bail!("each trial starts with a fresh agent")
    }

    fn evaluate(&self, make: &EnvFactory, seeds: &[u64]) -> Option<Result<Score>> {
        Some(play_all(make, &self.planner(), seeds.iter().copied()).map(|episodes| Score::new(&episodes)))
    }

    fn prepare_export(&mut self, observer: &dyn Observer) -> Result<()> {
        observer.status("the planner is teaching a network, within its model");
        let progress = Progress::new(observer);
        progress.start("teaching")?;
        self.teach(&progress)
    }
}
