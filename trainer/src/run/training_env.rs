//! The environment of a run, in each of the forms that the run needs.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use policy_toolchain::internal::{OwnedAgent, fold_adapter};
use policy_toolchain::tasks::overcooked::Partner;
use policy_toolchain::{FloatPolicy, PolicyFile};
use rand::Rng;
use simulator::internal::{Adapter, EnvFactory, Task, with_jerk_penalty};
use simulator::tasks::babyai::{Dialogue, Role};
use simulator::{Env, Error, Field};

use super::curriculum::UsedCopies;
use super::quiet_fields::QuietField;
use crate::algorithms::distill::teacher_wrapper;
use crate::algorithms::{Algorithm, AlgorithmChoice};
use crate::babyai;
use crate::config::Config;
use crate::engine::{Architecture, Engine, EngineChoice, Memory, Shape};
use crate::episodes::VecEnv;

pub(super) struct TrainingEnv<'a> {
    /// What the policy file acts in.
    pub task: Task<'a>,
    adapter: Adapter,
    /// Who has the other seat in its games.
    pub partner: Option<Partner>,
    /// Who advises in its training episodes.
    pub teacher: Option<Arc<PolicyFile>>,
    pub used: UsedCopies,
}

impl<'a> TrainingEnv<'a> {
    /// `run` is the folder of a run that has started.
    pub(super) fn new(
        mut task: Task<'a>,
        teacher: Option<Arc<PolicyFile>>,
        config: &Config,
        run: Option<&Path>,
    ) -> Result<Self> {
        ensure!(
            task.spec().agents == 1 || config.jerk_penalty == 0.0,
            "`jerk_penalty` is for environments of one agent"
        );
        ensure!(!task.spec().observations.is_empty(), "the environment observes nothing");
        let is_empty = |field: &&Field| field.domain.choices() == Some(0);
        if let Some(field) = task.spec().observations.iter().find(is_empty) {
            bail!("the space of `{}` holds no value", field.name);
        }
        let is_flat = config.learning.network.for_task(task.spec())? == Architecture::Mlp;
        let adapter =
            config.history.extend(if is_flat { task.adapter().flattened() } else { task.adapter() })?;
        let partner = config.overcooked.apply(&mut task, run)?;
        let samples = config.setup.sample_actions.unwrap_or(task.setup().sample_actions);
        Ok(Self { adapter, task: task.sampling(samples), partner, teacher, used: UsedCopies::default() })
    }

    /// Whether the environment's wrappers ask for observations to be normalised.
    pub(super) fn wants_normalizer(&self) -> bool {
        self.adapter.wants_normalizer
    }

    /// What is to compute the networks.
    pub(super) fn engine(&self, config: &Config) -> Result<Engine> {
        let spec = self.adapter.spec();
        if spec.image.is_some() || config.learning.network == Architecture::Film {
            return Engine::choose_for_convolutions(config.engine, config.device);
        }
        let prefers_torch =
            cfg!(feature = "torch") && config.engine == EngineChoice::Auto && config.grader.needs_torch();
        let outputs = spec.actions.iter().map(|field| field.domain.width()).sum();
        Engine::choose(
            if prefers_torch { EngineChoice::Torch } else { config.engine },
            config.device,
            Shape::new(&spec, &config.learning, outputs, false)?.parameters(),
        )
    }

    /// What each of the networks' inputs and actions means, in words. One that has no name is known by its scaling.
    pub(super) fn meanings(&self) -> Vec<[String; 2]> {
        let (encoding, Adapter { inputs, actions, .. }) = (&self.adapter.encoding, &self.adapter);
        let spec = &encoding.spec;
        if let Some(image) = encoding.image() {
            return vec![[String::new(), format!("{image:?}")]];
        }
        let sides = [
            (encoding.features(), inputs, &spec.observations),
            (spec.actions.clone(), actions, &spec.actions),
        ];
        let meanings = sides.into_iter().flat_map(|(fields, lines, own)| {
            let has_names = !own.iter().all(Field::is_unnamed);
            fields.into_iter().enumerate().map(move |(index, Field { name, unit, .. })| {
                let (scale, offset) = lines.get(index).map_or((1.0, 0.0), |line| (line.scale, line.offset));
                let name = if has_names { format!("`{name}` [{unit}]") } else { String::new() };
                [name, format!("a value times {scale} plus {offset}")]
            })
        });
        meanings.collect()
    }

    /// A copy for the networks to be watched in, with the task's own reward.
    pub(super) fn adapted(&self) -> Result<Box<dyn Env>, Error> {
        Ok(self.adapter.adapt(self.task.make()?))
    }

    /// The copies that they learn in.
    pub(super) fn episodes(&self, config: &Config, engine: Engine, rng: &mut impl Rng) -> Result<VecEnv> {
        let envs = config.learning.envs;
        // While one half's pictures go through the network, the other half's games step. It is a
        // fixed share, as libtorch's sums depend on the size of a batch.
        let is_halved = self.adapter.encoding.spec.image.is_some() && config.algo != AlgorithmChoice::Dqn;
        let is_dear =
            self.task.is_remote() || config.learning.memory != Memory::None || config.dialogue().is_some();
        let group_size = if is_halved { envs.div_ceil(2) } else { engine.group_size(envs, is_dear) };
        let processes = rayon::current_num_threads().div_ceil(envs.div_ceil(group_size));
        let prepare = |env| {
            let env = with_jerk_penalty(env, config.jerk_penalty);
            self.adapter.adapt_as_bytes(match self.teacher.clone() {
                Some(file) => {
                    teacher_wrapper(env, OwnedAgent::set_up(file, self.task.setup()), &self.adapter.actions)
                }
                None => env,
            })
        };
        let make =
            |copies| Ok(self.used.make(&self.task, copies, processes)?.into_iter().map(prepare).collect());
        VecEnv::new(make, envs, group_size, rng)
    }

    /// What the networks have learned, as policies for the task itself.
    pub(super) fn learned(&self, algorithm: &dyn Algorithm, config: &Config) -> Result<Learned> {
        let (policy, setup) = (algorithm.policy()?, self.task.setup());
        Ok(match config.dialogue().zip(algorithm.sender()?) {
            None => Learned {
                policy: fold_adapter(policy, &self.adapter, setup),
                sender: None,
                quiet_fields: self.quiet_fields(algorithm),
            },
            pair => Learned { policy: policy.set_up(setup.clone()), sender: pair, quiet_fields: Vec::new() },
        })
    }

    /// The observed fields whose newest values have hardly varied.
    fn quiet_fields(&self, algorithm: &dyn Algorithm) -> Vec<QuietField> {
        let (encoding, [width, _]) = (&self.adapter.encoding, self.adapter.encoding.widths());
        let newest = (encoding.observations - 1) * width..encoding.observations * width;
        let field = |(column, mean): (usize, f32)| QuietField {
            columns: (column % width..=column).step_by(width).collect(),
            usual: self.adapter.inputs.get(column).map_or(mean, |line| line.undo(mean)),
        };
        algorithm
            .quiet_columns()
            .into_iter()
            .filter(|(column, _)| newest.contains(column))
            .map(field)
            .collect()
    }

    /// Makes the environments that judge a float policy.
    pub(super) fn evaluation_envs(&self, learned: &Learned) -> Box<EnvFactory<'_>> {
        match learned.sender.clone() {
            Some((dialogue, sender)) => {
                Box::new(babyai::beside(dialogue, Role::Receiver, babyai::in_floats(sender)))
            }
            None => Box::new(|| self.used.make_for_evaluation(&self.task)),
        }
    }
}

pub(super) struct Learned {
    /// Of a pair, it is the receiver.
    pub policy: FloatPolicy,
    pub sender: Option<(Dialogue, FloatPolicy)>,
    pub quiet_fields: Vec<QuietField>,
}
