//! The latest images of an episode, kept as the bytes in which they came.

use std::ops::Range;

use super::{Adapter, apply_each};
use crate::image::Frame;
use crate::{Env, Error, Spec, Step};

pub(super) struct FrameStack {
    env: Box<dyn Env>,
    adapter: Adapter,
    /// This buffer is used if the environment has no frames of its own, and is empty otherwise.
    observation: Vec<f32>,
    action: Vec<f32>,
    /// The first agent's frames come first, and then the next one's.
    frames: Vec<Frame>,
    /// This stands for a frame from before the episode. Without it, the first one repeats.
    padding: Option<Frame>,
}

impl FrameStack {
    pub(super) fn new(env: Box<dyn Env>, adapter: &Adapter) -> Self {
        let encoding = &adapter.encoding;
        let agents = encoding.spec.agents;
        let floats = if env.frames().is_empty() { agents * encoding.spec.observations.len() } else { 0 };
        Self {
            env,
            adapter: adapter.clone(),
            observation: vec![0.0; floats],
            action: Vec::new(),
            frames: vec![Frame::default(); agents * encoding.observations],
            padding: encoding.padding.as_deref().map(bytes),
        }
    }

    /// Returns an agent's newest frame, and where its stack is.
    fn newest(&self, agent: usize) -> Result<(Frame, Range<usize>), Error> {
        let Spec { id, image, agents, .. } = &self.adapter.encoding.spec;
        let depth = self.adapter.encoding.observations;
        let brightest = image.map_or(u8::MAX, |image| image.brightest);
        let width = self.observation.len() / agents;
        let values = &self.observation[agent * width..][..width];
        let frame = self.env.frames().last().cloned().unwrap_or_else(|| bytes(values));
        let is_exact = values.iter().zip(&*frame).all(|(&value, &byte)| value == f32::from(byte));
        match is_exact && frame.iter().fold(0, |most, &byte| byte.max(most)) <= brightest {
            true => Ok((frame, agent * depth..(agent + 1) * depth)),
            false => Err(Error::other(format!(
                "{id} observed a pixel that is no whole number from 0 to {brightest}"
            ))),
        }
    }

    fn translate(&mut self, action: &[f32]) {
        action.clone_into(&mut self.action);
        apply_each(&mut self.action, &self.adapter.actions);
    }
}

fn bytes(values: &[f32]) -> Frame {
    values.iter().map(|&value| value as u8).collect()
}

#[warn(clippy::missing_trait_methods)]
impl Env for FrameStack {
    crate::forward_to_env!(mask, set_progress, shaped_reward, is_controlled, teacher_action, scene);
    crate::forward_to_env!(set_argument, info, privileged);

    fn spec(&self) -> Spec {
        self.adapter.spec()
    }

    fn reset(&mut self, seed: u64, _: &mut [f32]) -> Result<(), Error> {
        self.env.reset(seed, &mut self.observation)?;
        for agent in 0..self.adapter.encoding.spec.agents {
            let (first, stack) = self.newest(agent)?;
            self.frames[stack.clone()].fill(self.padding.clone().unwrap_or(first.clone()));
            self.frames[stack.end - 1] = first;
        }
        Ok(())
    }

    fn step_async(&mut self, action: &[f32]) -> Result<(), Error> {
        self.translate(action);
        self.env.step_async(&self.action)
    }

    fn step(&mut self, action: &[f32], _: &mut [f32]) -> Result<Step, Error> {
        self.translate(action);
        let step = self.env.step(&self.action, &mut self.observation)?;
        for agent in 0..self.adapter.encoding.spec.agents {
            let (newest, stack) = self.newest(agent)?;
            self.frames[stack.start] = newest;
            self.frames[stack].rotate_left(1);
        }
        Ok(step)
    }

    fn frames(&self) -> &[Frame] {
        &self.frames
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::wrappers::adapter::HistoryConfig;
    use crate::{Field, Image};

    /// Both pixels show the number of steps, plus the seed.
    struct Clock(f32);

    impl Env for Clock {
        fn spec(&self) -> Spec {
            Spec::of_image("clock", Default::default(), Image::new(1, 2, 1), vec![Field::discrete("wait", 1)])
        }

        fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
            self.0 = seed as f32 - 1.0;
            self.step(&[], observation).map(drop)
        }

        fn step(&mut self, _: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
            self.0 += 1.0;
            observation.fill(self.0);
            Ok(Step::default())
        }
    }

    fn adapter(pads_with_zeros: bool) -> Adapter {
        let wanted = HistoryConfig { observations: 3, actions: 0, pads_with_zeros };
        Adapter::new(Clock(0.0).spec()).with_history(wanted).unwrap()
    }

    #[test]
    fn the_frames_are_the_features_that_evaluation_sees() {
        for adapter in [false, true].map(adapter) {
            let [mut floats, mut frames] =
                [Adapter::adapt, Adapter::adapt_as_bytes].map(|adapt| adapt(&adapter, Box::new(Clock(0.0))));
            let mut features = [0.0; 6];
            for time in 0..8 {
                for (env, observation) in [(&mut floats, &mut features[..]), (&mut frames, &mut [])] {
                    match time % 4 {
                        0 => env.reset(10 + time, observation).unwrap(),
                        _ => _ = env.step(&[0.0], observation).unwrap(),
                    }
                }
                assert_eq!(frames.frames().concat(), *bytes(&features));
            }
        }
    }

    #[test]
    fn a_frame_is_shared_by_the_stacks_that_hold_it_and_must_fit_a_byte() {
        let mut env = adapter(false).adapt_as_bytes(Box::new(Clock(0.0)));
        env.reset(254, &mut []).unwrap();
        let first = env.frames()[2].clone();
        env.step(&[0.0], &mut []).unwrap();
        assert!(Arc::ptr_eq(&first, &env.frames()[1]));
        assert!(env.step(&[0.0], &mut []).unwrap_err().to_string().contains("from 0 to 255"));
    }
}
