//! An environment with a teacher in it, who sees each raw observation and says what it would do.

use policy_toolchain::internal::Agent;
use simulator::internal::Affine;
use simulator::{Env, Error, Step};

/// Wraps an environment. `action_scaling` leads from the student's actions to the environment's.
///
/// A teacher that reads privileged fields has `columns`, which count through the observation and then those fields.
pub(crate) fn teacher_wrapper(
    env: Box<dyn Env>,
    teacher: impl Agent + Send + 'static,
    columns: Option<Vec<usize>>,
    action_scaling: &[Affine],
) -> Box<dyn Env> {
    let spec = env.spec();
    let [observation, teacher_action] =
        [&spec.observations, &spec.actions].map(|fields| vec![0.0; spec.agents * fields.len()]);
    let mask = spec.is_masked.then(|| vec![true; spec.mask_length()]);
    Box::new(TeacherWrapper {
        env,
        teacher,
        columns,
        action_scaling: action_scaling.into(),
        agents: spec.agents,
        observation,
        mask,
        teacher_action,
    })
}

struct TeacherWrapper<T> {
    env: Box<dyn Env>,
    teacher: T,
    columns: Option<Vec<usize>>,
    action_scaling: Vec<Affine>,
    agents: usize,
    /// The teacher needs the whole observation, even if the caller takes only its frames.
    observation: Vec<f32>,
    mask: Option<Vec<bool>>,
    teacher_action: Vec<f32>,
}

impl<T: Agent> TeacherWrapper<T> {
    fn consult(&mut self) -> anyhow::Result<()> {
        self.mask.iter_mut().for_each(|mask| self.env.mask(mask));
        let read = |&column: &usize| {
            self.observation
                .get(column)
                .copied()
                .unwrap_or_else(|| self.env.privileged()[column - self.observation.len()])
        };
        let own: Option<Vec<f32>> = self.columns.as_ref().map(|columns| columns.iter().map(read).collect());
        let observations = own.as_ref().unwrap_or(&self.observation);
        let [seen, done] = [observations.len(), self.teacher_action.len()].map(|length| length / self.agents);
        for (agent, (observation, teacher_action)) in
            observations.chunks(seen).zip(self.teacher_action.chunks_mut(done)).enumerate()
        {
            self.teacher.select_agent(agent)?;
            self.teacher.act(observation, self.mask.as_deref(), teacher_action)?;
            teacher_action
                .iter_mut()
                .zip(&self.action_scaling)
                .for_each(|(value, affine)| *value = affine.undo(*value));
        }
        Ok(())
    }
}

fn failure(error: anyhow::Error) -> Error {
    Error::Other(error.context("the teacher cannot act").into())
}

#[warn(clippy::missing_trait_methods)]
impl<T: Agent + Send> Env for TeacherWrapper<T> {
    simulator::forward_to_env!(
        spec,
        mask,
        step_async,
        set_progress,
        shaped_reward,
        is_controlled,
        frames,
        scene,
        set_argument,
        info,
        privileged
    );

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        self.env.reset(seed, &mut self.observation)?;
        observation.copy_from_slice(&self.observation[..observation.len()]);
        self.teacher.reset(seed).and_then(|()| self.consult()).map_err(failure)
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        let step = self.env.step(action, &mut self.observation)?;
        observation.copy_from_slice(&self.observation[..observation.len()]);
        if step.is_last() { Ok(step) } else { self.consult().map(|()| step).map_err(failure) }
    }

    fn teacher_action(&self, agent: usize) -> &[f32] {
        let width = self.teacher_action.len() / self.agents;
        &self.teacher_action[agent * width..][..width]
    }
}
