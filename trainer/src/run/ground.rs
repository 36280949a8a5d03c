//! The environment of a run, in each of the forms that the run needs.

use anyhow::{Result, bail, ensure};
use policy_toolchain::FloatPolicy;
use policy_toolchain::internal::fold_adapter;
use rand::Rng;
use simulator::internal::{Adapter, Task, penalizing_jerks};
use simulator::{Env, Error, Field, Spec};

use crate::config::Config;
use crate::engine::Engine;
use crate::episodes::Episodes;

pub(super) struct Ground<'a> {
    /// What the policy file acts in.
    pub task: Task<'a>,
    adapter: Adapter,
}

impl<'a> Ground<'a> {
    pub(super) fn new(task: Task<'a>, config: &Config) -> Result<Self> {
        ensure!(!task.spec().observations.is_empty(), "the environment observes nothing");
        let is_empty = |field: &&Field| field.domain.choices() == Some(0);
        if let Some(field) = task.spec().observations.iter().find(is_empty) {
            bail!("the space of `{}` holds no value", field.name);
        }
        Ok(Self { adapter: config.history.extend(task.adapter())?, task })
    }

    /// Whether the environment's wrappers ask for observations to be normalised.
    pub(super) fn wants_normalizer(&self) -> bool {
        self.adapter.wants_normalizer
    }

    /// What the networks see and do.
    pub(super) fn spec(&self) -> Spec {
        self.adapter.spec()
    }

    /// What each of the networks' inputs and actions means, in words. One that has no name is known by its scaling.
    pub(super) fn meanings(&self) -> Vec<[String; 2]> {
        let (encoding, Adapter { inputs, actions, .. }) = (&self.adapter.encoding, &self.adapter);
        let spec = &encoding.spec;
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

    /// A copy for the networks to be judged in, with the task's own reward.
    pub(super) fn adapted(&self) -> Result<Box<dyn Env>, Error> {
        Ok(self.adapter.adapt(self.task.make()?))
    }

    /// The copies that they learn in.
    pub(super) fn episodes(&self, config: &Config, engine: Engine, rng: &mut impl Rng) -> Result<Episodes> {
        let envs = config.learning.envs;
        let group_size = engine.group_size(envs, self.task.is_remote());
        let processes = if group_size < envs { 1 } else { rayon::current_num_threads() };
        let prepare = |env| self.adapter.adapt(penalizing_jerks(env, config.jerk_penalty));
        let make = |copies| Ok(self.task.copies(copies, processes)?.into_iter().map(prepare).collect());
        Episodes::new(make, envs, group_size, rng)
    }

    /// What the networks have learned, as a policy for the task itself.
    pub(super) fn fold(&self, learned: FloatPolicy) -> FloatPolicy {
        fold_adapter(learned, &self.adapter, self.task.setup())
    }
}
