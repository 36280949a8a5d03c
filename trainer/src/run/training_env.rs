//! The environment of a run, in each of the forms that the run needs.

use anyhow::{Result, bail, ensure};

use policy_toolchain::internal::{OwnedAgent, fold_adapter};
use rand::Rng;
use simulator::internal::{
    Adapter, Batch, Concurrency, EnvFactory, MakeEnv, Task, select, with_jerk_penalty,
};
use simulator::{Env, Error, Field, Spec};

use super::Learned;
use super::curriculum::UsedCopies;
use super::quiet_fields::QuietField;
use super::teacher::Teacher;
use crate::algorithms::Algorithm;
use crate::algorithms::distill::teacher_wrapper;
use crate::config::{Config, Transfer};
use crate::nn::Engine;
use crate::rollout::VecEnv;

/// The native engine steps at most this many copies as a group: enough to keep the vector units busy, and few enough
/// to spread the work evenly over the threads.
const MAX_NATIVE_GROUP: usize = 16;
/// With fewer copies than this, and no images, a second call into libtorch at each step costs more than the overlap saves.
const MIN_COPIES_FOR_HALVES: usize = 256;
/// Each half is then made of groups of this size, which all the threads share.
const GROUP_IN_HALF: usize = 32;

pub(crate) struct TrainingEnv<'a> {
    /// The environment that the exported policy acts in.
    pub task: Task<'a>,
    /// The scaling and the history that stand between that and the networks.
    adapter: Adapter,
    /// The policy that a student imitates.
    pub(super) teacher: Option<Teacher>,
    /// Whether the algorithm has a critic to read the privileged fields.
    has_critic: bool,
    pub(super) used: UsedCopies,
}

impl<'a> TrainingEnv<'a> {
    pub(super) fn new(task: Task<'a>, teacher: Option<Teacher>, config: &Config) -> Result<Self> {
        ensure!(
            task.spec().agents == 1 || config.get::<Transfer>().jerk_penalty == 0.0,
            "`jerk_penalty` is for environments of one agent"
        );
        ensure!(!task.spec().observations.is_empty(), "the environment observes nothing");
        let is_empty = |field: &&Field| field.domain.choices() == Some(0);
        if let Some(field) = task.spec().observations.iter().find(is_empty) {
            bail!("the space of `{}` holds no value", field.name);
        }
        let adapter =
            if config.architecture.has_convolutions() { task.adapter() } else { task.adapter().flattened() };
        let angles = config.get::<Transfer>().angles();
        let mut adapter = config.history().extend(adapter)?.with_angles(&angles)?;
        if config.learning().scale_actions {
            adapter = adapter.with_unit_actions();
        }
        let samples = config.env().sample_actions.unwrap_or(task.setup().sample_actions);
        Ok(Self {
            adapter,
            task: task.sampling(samples).with_angles(angles),
            teacher,
            has_critic: config.algorithm.has_critic,
            used: UsedCopies::default(),
        })
    }

    /// Whether the environment's wrappers ask for observations to be normalised.
    pub(super) fn wants_normalizer(&self) -> bool {
        self.adapter.wants_normalizer
    }

    /// Returns the spec as the networks see it.
    pub(super) fn adapted_spec(&self) -> Spec {
        let mut spec = self.adapter.spec();
        spec.privileged.retain(|_| self.has_critic);
        spec
    }

    /// Returns what each of the networks' inputs and actions means, in words. One that has no name is known by its scaling.
    pub(super) fn meanings(&self) -> Vec<[String; 2]> {
        let encoding = &self.adapter.encoding;
        let Adapter { inputs, actions, .. } = &self.adapter;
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

    /// Makes a copy for the networks to be watched in, with the task's own reward.
    pub(super) fn watched(&self) -> Result<Box<dyn Env>, Error> {
        Ok(self.adapter.adapt(self.task.make_watched(1)?))
    }

    /// Returns how many copies one thread steps together.
    fn group_size(&self, config: &Config, engine: Engine) -> usize {
        let envs = config.learning().envs;
        let threads = rayon::current_num_threads();
        if !matches!(self.task.concurrency(), Concurrency::Threads) {
            return envs;
        }
        if engine.is_native() {
            // A message to another process, or a pass through several networks, has a high fixed cost.
            let has_overhead = self.task.is_remote()
                || config.network().is_recurrent()
                || config.overrides.on_policy.is_some();
            return if has_overhead {
                envs.div_ceil(threads)
            } else {
                (envs / threads).clamp(1, MAX_NATIVE_GROUP)
            };
        }
        // libtorch's sums depend on the size of a batch, so its halves must not depend on the threads.
        let has_images = self.adapter.encoding.spec.image.is_some();
        match config.algorithm.acts_in_halves && (has_images || envs >= MIN_COPIES_FOR_HALVES) {
            false => envs,
            // Each half has processes of its own, which share its copies.
            true if self.task.is_remote() => envs.div_ceil(2),
            true if has_images => 1,
            true => GROUP_IN_HALF,
        }
    }

    /// Makes the copies that the networks learn in.
    pub(super) fn vec_env(&self, config: &Config, engine: Engine, rng: &mut impl Rng) -> Result<VecEnv> {
        let envs = config.learning().envs;
        let group_size = self.group_size(config, engine);
        let processes = rayon::current_num_threads().div_ceil(envs.div_ceil(group_size));
        let Spec { observations, privileged, .. } = self.adapted_spec();
        let columns: Vec<usize> = (0..observations.len() + privileged.len()).collect();
        let prepare = |env| {
            let mut env = with_jerk_penalty(env, config.get::<Transfer>().jerk_penalty);
            if let Some(Teacher { file, columns }) = &self.teacher {
                let teacher = OwnedAgent::set_up(file.clone(), self.task.setup());
                env = teacher_wrapper(env, teacher, columns.clone(), &self.adapter.actions);
            }
            env = self.adapter.adapt_as_bytes(env);
            if self.task.spec().privileged.is_empty() { env } else { select(env, &columns, &[]) }
        };
        if self.task.spec().batched_copies.is_some() {
            return VecEnv::of_batch(self.task.make_batch()?.wrapped(prepare), rng);
        }
        let make =
            |copies| Ok(self.used.make(&self.task, copies, processes)?.into_iter().map(prepare).collect());
        VecEnv::new(make, envs, group_size, rng)
    }

    /// Returns the algorithm's policy with the adapter folded in, so that it acts in the environment itself.
    pub(super) fn learned(&self, algorithm: &dyn Algorithm) -> Result<Learned> {
        let policy = fold_adapter(algorithm.policy()?, &self.adapter, self.task.setup());
        Ok(Learned { policies: vec![policy], quiet_fields: self.quiet_fields(algorithm) })
    }

    /// Returns the observed fields whose newest values have hardly varied.
    fn quiet_fields(&self, algorithm: &dyn Algorithm) -> Vec<QuietField> {
        let encoding = &self.adapter.encoding;
        let [width, _] = self.adapter.encoding.widths();
        let newest = (encoding.observations - 1) * width..encoding.observations * width;
        let field = |(column, mean): (usize, f32)| QuietField {
            columns: (column % width..=column).step_by(width).collect(),
            mean: self.adapter.inputs.get(column).map_or(mean, |affine| affine.undo(mean)),
        };
        algorithm
            .quiet_columns()
            .into_iter()
            .filter(|(column, _)| {
                newest.contains(column) && self.adapter.angles.iter().all(|angle| angle.feature != *column)
            })
            .map(field)
            .collect()
    }

    /// Returns what makes the environments in which a policy is evaluated.
    pub(super) fn evaluation_envs(&self) -> Box<EnvFactory<'_>> {
        Box::new(EvaluationEnvs(self))
    }
}

struct EvaluationEnvs<'a, 'b>(&'a TrainingEnv<'b>);

impl MakeEnv for EvaluationEnvs<'_, '_> {
    fn make(&self) -> Result<Box<dyn Env>, Error> {
        self.0.used.make_for_evaluation(&self.0.task)
    }

    fn make_watched(&self, stride: u64) -> Result<Box<dyn Env>, Error> {
        self.0.task.make_watched(stride)
    }

    fn why_not_watched(&self) -> Option<&str> {
        let is_changed = !self.0.used.are_like_new();
        let reason = is_changed
            .then_some("a new copy of the environment is not like those that the policy was judged in");
        reason.or(self.0.task.why_not_watched())
    }

    fn concurrency(&self) -> Concurrency {
        self.0.task.concurrency()
    }

    fn make_batch(&self) -> Result<Batch, Error> {
        self.0.task.make_batch()
    }
}
