//! A simulator that steps all its copies at once, such as Gymnasium's `VectorEnv`.
//!
//! It is made only once, as it may fill a GPU or refuse a second instance. So training and evaluation take turns in it.
//!
//! A reset or a step has two replies. The first holds every copy's reward, then every copy's flags, and then every
//! observation. The second holds the last observation of each episode whose copy has already started another.

use std::path::Path;
use std::sync::{Arc, Mutex};

use super::launch::Launcher;
use super::protocol::{Request, Worker};
use super::{lock, observation};
use crate::batch::{Batch, Lockstep};
use crate::factory::Concurrency;
use crate::family::Source;
use crate::image::Frame;
use crate::scene::{Raster, Scene};
use crate::wrappers::adapter::Adapter;
use crate::{Env, Error, Spec, Step};

const TERMINATED: u8 = 1;
const TRUNCATED: u8 = 2;
/// The copy's observation is the first of an episode.
const STARTED: u8 = 4;

pub(super) struct Simulator {
    launcher: Launcher,
    adapter: Adapter,
    spec: Arc<Spec>,
    shared: Arc<Mutex<Shared>>,
}

/// The worker, with the latest step of all its copies.
struct Shared {
    worker: Worker,
    copies: usize,
    observation_bytes: usize,
    /// This counts the restarts, so that one user's cannot pass for a step of another's.
    restarts: u64,
    actions: Vec<f32>,
    reply: Vec<u8>,
    last_observations: Vec<u8>,
    /// These copies, in order, have a row in `last_observations`.
    restarted: Vec<usize>,
}

impl Simulator {
    pub(super) fn new(launcher: Launcher, adapter: Adapter, worker: Worker) -> Self {
        let spec = Arc::new(adapter.encoding.spec.clone());
        Self { launcher, adapter, shared: Shared::new(worker, &spec), spec }
    }

    fn alone(&self, shared: Arc<Mutex<Shared>>, is_watched: bool) -> Box<dyn Env> {
        Box::new(Alone {
            copy: Row::new(&shared, &self.spec, 0),
            driver: Driver::new(shared),
            is_watched,
            raster: None,
        })
    }
}

impl Source for Simulator {
    fn adapter(&self) -> Result<Adapter, Error> {
        Ok(self.adapter.clone())
    }

    fn make(&self) -> Result<Box<dyn Env>, Error> {
        Ok(self.alone(self.shared.clone(), false))
    }

    fn make_watched(&self) -> Result<Box<dyn Env>, Error> {
        Ok(self.alone(Shared::new(self.launcher.start(true)?, &self.spec), true))
    }

    fn concurrency(&self) -> Concurrency {
        Concurrency::Lockstep(copies_in(&self.spec))
    }

    fn batch(&self) -> Option<Batch> {
        let copy = |index| Box::new(Row::new(&self.shared, &self.spec, index)) as _;
        let driver = Box::new(Driver::new(self.shared.clone()));
        Some(Batch::in_lockstep((0..copies_in(&self.spec)).map(copy).collect(), driver))
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn interpreter(&self) -> Option<&Path> {
        self.launcher.users_interpreter()
    }

    /// Evaluation plays in the copies that training has used, so they need not be compared with new ones.
    fn is_users_own(&self) -> bool {
        false
    }
}

fn copies_in(spec: &Spec) -> usize {
    spec.batched_copies.unwrap_or(1)
}

impl Shared {
    fn new(worker: Worker, spec: &Spec) -> Arc<Mutex<Self>> {
        let copies = copies_in(spec);
        let observation_bytes = observation::size_in_bytes(spec);
        Arc::new(Mutex::new(Self {
            worker,
            copies,
            observation_bytes,
            restarts: 0,
            actions: vec![0.0; copies * spec.actions.len()],
            reply: vec![0; copies * (size_of::<f64>() + 1 + observation_bytes)],
            last_observations: Vec::new(),
            restarted: Vec::new(),
        }))
    }

    fn flags(&self) -> &[u8] {
        &self.reply[self.copies * size_of::<f64>()..][..self.copies]
    }

    fn observation(&self, copy: usize) -> &[u8] {
        &self.reply[self.copies * (size_of::<f64>() + 1) + copy * self.observation_bytes..]
            [..self.observation_bytes]
    }

    /// Returns a copy's latest step, with the observation that followed it in the same episode.
    fn step_of(&self, copy: usize) -> (Step, &[u8]) {
        let flags = self.flags()[copy];
        let reward = f64::from_ne_bytes(self.reply.as_chunks().0[copy]);
        let step = Step::new(reward, flags & TERMINATED != 0, flags & TRUNCATED != 0);
        match step.is_last().then(|| self.restarted.binary_search(&copy)) {
            Some(Ok(row)) => {
                (step, &self.last_observations[row * self.observation_bytes..][..self.observation_bytes])
            }
            _ => (step, self.observation(copy)),
        }
    }

    /// Reads the replies to a reset or a step, once the first has been received.
    fn receive_last_observations(&mut self) -> Result<(), Error> {
        let has_restarted = |(_, flags): &(usize, &u8)| **flags & STARTED != 0 && **flags != STARTED;
        self.restarted =
            self.flags().iter().enumerate().filter(has_restarted).map(|(copy, _)| copy).collect();
        self.last_observations.resize(self.restarted.len() * self.observation_bytes, 0);
        self.worker.receive(&mut self.last_observations)
    }
}

/// One user's control of the simulator, which lasts until another restarts it.
struct Driver {
    shared: Arc<Mutex<Shared>>,
    restarts: u64,
}

impl Driver {
    fn new(shared: Arc<Mutex<Shared>>) -> Self {
        Self { shared, restarts: u64::MAX }
    }
}

impl Lockstep for Driver {
    fn restart(&mut self, seed: u64) -> Result<(), Error> {
        let shared = &mut *lock(&self.shared);
        shared.restarts += 1;
        self.restarts = shared.restarts;
        shared.worker.ask_with_start_up(Request::Reset(0, seed), &mut shared.reply)?;
        shared.receive_last_observations()
    }

    fn advance(&mut self) -> Result<(), Error> {
        let shared = &mut *lock(&self.shared);
        if shared.restarts != self.restarts {
            return Err(Error::other("a batched simulator was restarted in the middle of other episodes"));
        }
        shared.worker.send(Request::Step(0, shared.copies), bytemuck::cast_slice(&shared.actions))?;
        shared.worker.receive(&mut shared.reply)?;
        shared.receive_last_observations()
    }

    fn has_started(&self, copy: usize) -> bool {
        lock(&self.shared).flags()[copy] & STARTED != 0
    }
}

/// One copy, which reads its row once a [`Driver`] has restarted or stepped them all.
struct Row {
    shared: Arc<Mutex<Shared>>,
    spec: Arc<Spec>,
    index: usize,
    frame: Option<Frame>,
}

impl Row {
    fn new(shared: &Arc<Mutex<Shared>>, spec: &Arc<Spec>, index: usize) -> Self {
        Self {
            shared: shared.clone(),
            spec: spec.clone(),
            index,
            frame: spec.image.map(|_| Frame::default()),
        }
    }
}

impl Env for Row {
    fn spec(&self) -> Spec {
        Spec::clone(&self.spec)
    }

    fn reset(&mut self, _seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        observation::read(
            &self.spec,
            lock(&self.shared).observation(self.index),
            &mut self.frame,
            observation,
        )
    }

    fn step_async(&mut self, action: &[f32]) -> Result<(), Error> {
        lock(&self.shared).actions[self.index * action.len()..][..action.len()].copy_from_slice(action);
        Ok(())
    }

    fn step(&mut self, _action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        let shared = lock(&self.shared);
        let (step, bytes) = shared.step_of(self.index);
        observation::read(&self.spec, bytes, &mut self.frame, observation).map(|()| step)
    }

    fn frames(&self) -> &[Frame] {
        self.frame.as_slice()
    }
}

/// One copy as an ordinary environment, while all the others rest.
struct Alone {
    driver: Driver,
    copy: Row,
    is_watched: bool,
    raster: Option<Raster>,
}

impl Alone {
    fn render(&mut self) -> Result<(), Error> {
        self.raster =
            self.is_watched.then(|| lock(&self.copy.shared).worker.render(self.copy.index)).transpose()?;
        Ok(())
    }
}

impl Env for Alone {
    fn spec(&self) -> Spec {
        self.copy.spec()
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        let copies = copies_in(&self.copy.spec);
        let (batch_seed, index) = Batch::place_of(seed, copies);
        self.copy.index = index;
        lock(&self.copy.shared).actions = self.copy.spec.resting_action().repeat(copies);
        self.driver.restart(batch_seed)?;
        while !self.driver.has_started(index) {
            self.driver.advance()?;
        }
        self.copy.reset(seed, observation)?;
        self.render()
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        self.copy.step_async(action)?;
        self.driver.advance()?;
        // A copy that has already restarted would show its next episode.
        if !self.driver.has_started(self.copy.index) {
            self.render()?;
        }
        self.copy.step(action, observation)
    }

    fn frames(&self) -> &[Frame] {
        self.copy.frames()
    }

    fn scene(&self) -> Option<Scene> {
        self.raster.clone().map(Scene::of_raster)
    }
}
