//! GRADER (Ding and others, 2022): plays with a planner, discovers a causal graph, and fits a model that follows it.
//!
//! It never learns from a reward. At the end, the planner teaches a small network within the model.

mod chi_square;
mod discovery;
mod model;
mod model_env;
mod part;
mod planner;
mod settings;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use anyhow::{Result, bail};
use policy_toolchain::FloatPolicy;
use policy_toolchain::internal::Agent;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};
use simulator::internal::Adapter;
use simulator::tasks::chemistry::{Colours, Edges, Size};
use simulator::{Spec, Step};

use super::{Algorithm, Metrics, distill};
use crate::checkpoint::Checkpoint;
use crate::config::{Config, Layers, Learning};
use crate::engine::Engine;
use crate::episodes::VecEnv;
use crate::observations::Observations;
use discovery::Structure;
pub(crate) use discovery::Test;
use model::{Model, colours_in};
use model_env::ModelEnv;
use planner::Planner;
use settings::{Discovery, Search};
pub(crate) use settings::{ModelKind, Settings};

/// Until it has this many steps, the agent acts at random.
const MIN_STEPS: usize = 50;
/// Beyond this many, a new step takes the place of a random one.
const MAX_STEPS: usize = 4000;
/// The episodes between the paper's rounds of tests.
const MARGINAL_INTERVAL: u64 = 10;
/// Of the beam that teaches for an agent that shoots, which would take hours over it.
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
    config: Config,
    model: Arc<Model>,
    steps: Vec<Transition>,
    state: State,
    student: Box<dyn Algorithm>,
    students_config: Config,
}

#[derive(Serialize, Deserialize)]
struct State {
    rng: Pcg64,
    /// The latest round.
    tests: Vec<Test>,
}

/// What a model starts with. Only the oracle is told anything of the world but its size.
fn first_graph(config: &Config, size: Size) -> Edges {
    match (config.grader.grader_model, config.grader.discovery) {
        (ModelKind::Oracle, _) => config.world().edges(),
        (ModelKind::Causal, Discovery::Conditional) => Edges::new(size.objects, |_, _| false),
        (ModelKind::Causal, Discovery::Marginal) => discovery::ascending(size),
        (ModelKind::Full | ModelKind::Gnn | ModelKind::Mlp, _) => Edges::new(size.objects, |_, _| true),
    }
}

/// The usual settings of distillation, for the network that this run asks for.
fn students_config(config: &Config, size: Size) -> Result<Config> {
    let usual = Layers::new(Some("distill"), None)?.resolve(&size.spec())?;
    let Learning { hidden, activation, .. } = config.learning.clone();
    let learning = Learning { hidden, activation, normalize_observations: false, ..usual.learning };
    Ok(Config { steps: config.grader.distill_steps, learning, ..usual })
}

impl Grader {
    pub(super) fn new(config: &Config, spec: &Spec, engine: Engine, mut rng: Pcg64) -> Result<Self> {
        let size = config.world().size;
        let model =
            Model::new(&config.grader, size, Structure::new(first_graph(config, size)), engine, &mut rng)?;
        let (students_config, students_engine) =
            (students_config(config, size)?, Engine::choose(config.engine, config.device, 0)?);
        Ok(Self {
            config: config.clone(),
            model: Arc::new(model),
            steps: Vec::new(),
            student: distill::student(&students_config, spec, students_engine, Pcg64::from_rng(&mut rng))?,
            students_config,
            state: State { rng, tests: Vec::new() },
        })
    }

    /// As it plays in tests.
    pub(crate) fn planner(&self) -> Planner {
        self.exploring(0.0)
    }

    fn exploring(&self, chance: f64) -> Planner {
        let chance = if self.steps.len() < MIN_STEPS { 1.0 } else { chance };
        Planner::new(self.model.clone(), self.config.grader.clone(), chance)
    }

    /// The graph that the model follows, and the tests that found it.
    pub(crate) fn graph(&self) -> (&Edges, &[Test]) {
        (&self.model.structure.edges, &self.state.tests)
    }

    fn play_episode(&mut self, episodes: &mut VecEnv) -> Result<()> {
        let (size, mut planner) = (self.model.size, self.exploring(self.config.grader.exploration));
        planner.reset(self.state.rng.random())?;
        let halves = |features: &[f32]| {
            [0, 1].map(|half| colours_in(size, &features[half * size.actions()..][..size.actions()]))
        };
        let (steps_left, mut last) = (self.config.steps - episodes.steps(), [Step::default()]);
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
        let (Settings { grader_model, discovery, significance, .. }, size) =
            (self.config.grader.clone(), self.model.size);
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

    /// Has the planner teach the network that is exported. `check` may stop it.
    pub(crate) fn teach(&mut self, mut check: impl FnMut() -> Result<()>) -> Result<()> {
        let teacher = match self.config.grader.clone() {
            beam @ Settings { planner: Search::Beam, .. } => beam,
            shooting => Settings { planner: Search::Beam, candidates: TEACHING_BEAM, ..shooting },
        };
        let (teacher, adapter) =
            (Planner::new(self.model.clone(), teacher, 0.0), Adapter::new(self.model.size.spec()));
        let seen: Arc<[Colours]> = self.steps.iter().map(|step| step.after).collect();
        let make = |_| {
            adapter.adapt(distill::teacher_wrapper(
                ModelEnv::boxed(self.model.clone(), seen.clone()),
                teacher.clone(),
                &[],
            ))
        };
        let envs = self.students_config.learning.envs;
        let mut model_envs =
            VecEnv::new(|copies| Ok((0..copies).map(make).collect()), envs, envs / 2, &mut self.state.rng)?;
        while model_envs.steps() < self.students_config.steps {
            check()?;
            self.student.iterate(&mut model_envs)?;
        }
        Ok(())
    }
}

impl Algorithm for Grader {
    /// One episode, and the tests and the fit that follow it.
    fn iterate(&mut self, episodes: &mut VecEnv) -> Result<Metrics> {
        self.play_episode(episodes)?;
        let (found, mut loss) = (self.discover(episodes.finished()), f32::NAN);
        let model = Self::model_mut(&mut self.model);
        found.map(|structure| model.restructure(structure)).transpose()?;
        if self.steps.len() >= MIN_STEPS {
            loss = model.fit(
                &self.steps,
                &self.config,
                self.config.progress(episodes.steps()),
                &mut self.state.rng,
            )?;
        }
        Ok(vec![("model_loss", loss), ("edges", model.structure.edges.pairs().len() as f32)])
    }

    /// It knows nothing until it has been [taught](Self::teach).
    fn policy(&self) -> Result<FloatPolicy> {
        self.student.policy()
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

    fn grader(&mut self) -> Option<&mut Grader> {
        Some(self)
    }
}
