//! A simulator that steps all its copies at once, such as Gymnasium's `VectorEnv`.
//!
//! It is made only once, as it may fill a GPU or refuse a second instance. So training and evaluation take turns in it.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use super::exchange::Exchange;
use super::launch::Launcher;
use super::protocol::{Worker, argument_value};
use super::{lock, observation};
use crate::batch::{Batch, Lockstep, Transitions};
use crate::factory::Concurrency;
use crate::family::Source;
use crate::image::Frame;
use crate::scene::{Raster, Scene};
use crate::wrappers::adapter::Adapter;
use crate::{Env, Error, Info, Spec, Step};

pub(super) struct Simulator {
    launcher: Launcher,
    adapter: Adapter,
    spec: Arc<Spec>,
    shared: Arc<Mutex<Shared>>,
}

struct Shared {
    exchange: Exchange,
    spec: Arc<Spec>,
    /// This counts the restarts, so that one user's cannot pass for a step of another's.
    restarts: u64,
    /// The actions that the copies have handed over one by one.
    actions: Vec<f32>,
    /// These arguments have been set at some time.
    varied: BTreeSet<String>,
}

impl Simulator {
    pub(super) fn new(launcher: Launcher, adapter: Adapter, worker: Worker) -> Self {
        let spec = Arc::new(adapter.encoding.spec.clone());
        Self { launcher, adapter, shared: Shared::new(worker, &spec), spec }
    }

    /// Returns the simulator for a new user, who finds the nominal arguments whatever the last one has set.
    fn handed_over(&self) -> Arc<Mutex<Shared>> {
        let Shared { exchange, varied, .. } = &mut *lock(&self.shared);
        for argument in self.spec.arguments.iter().filter(|argument| varied.contains(&argument.name)) {
            let Some(value) = argument.value.map(|value| argument_value(&self.spec, &argument.name, value))
            else {
                continue;
            };
            let each = (0..copies_in(&self.spec)).map(|copy| (copy, value.clone()));
            exchange.arguments.insert(argument.name.clone(), each.collect());
        }
        self.shared.clone()
    }

    fn alone(&self, shared: Arc<Mutex<Shared>>, is_watched: bool) -> Box<dyn Env> {
        Box::new(Alone {
            copy: Row::new(&shared, &self.spec, 0),
            driver: Driver::new(shared),
            is_watched,
            arguments: Vec::new(),
            raster: None,
        })
    }
}

impl Source for Simulator {
    fn adapter(&self) -> Result<Adapter, Error> {
        Ok(self.adapter.clone())
    }

    fn make(&self) -> Result<Box<dyn Env>, Error> {
        Ok(self.alone(self.handed_over(), false))
    }

    fn why_not_watched(&self) -> Option<&str> {
        Some("drawing it would take a second instance of the batched simulator")
    }

    fn make_watched(&self, _stride: u64) -> Result<Box<dyn Env>, Error> {
        Ok(self.alone(Shared::new(self.launcher.start(true)?, &self.spec), true))
    }

    fn concurrency(&self) -> Concurrency {
        Concurrency::Lockstep(copies_in(&self.spec))
    }

    fn batch(&self) -> Option<Batch> {
        let copy = |index| Box::new(Row::new(&self.shared, &self.spec, index)) as _;
        let driver = Box::new(Driver::new(self.handed_over()));
        Some(Batch::in_lockstep((0..copies_in(&self.spec)).map(copy).collect(), driver))
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn interpreter(&self) -> Option<&Path> {
        self.launcher.users_interpreter()
    }

    fn is_users_own(&self) -> bool {
        self.launcher.is_users_own()
    }
}

fn copies_in(spec: &Spec) -> usize {
    spec.batched_copies.unwrap_or(1)
}

impl Shared {
    fn new(worker: Worker, spec: &Arc<Spec>) -> Arc<Mutex<Self>> {
        let copies = copies_in(spec);
        let actions = vec![0.0; copies * spec.actions.len()];
        Arc::new(Mutex::new(Self {
            exchange: Exchange::new(worker, spec, copies),
            spec: spec.clone(),
            restarts: 0,
            actions,
            varied: BTreeSet::new(),
        }))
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

    fn control(&self) -> Result<MutexGuard<'_, Shared>, Error> {
        let shared = Some(lock(&self.shared)).filter(|shared| shared.restarts == self.restarts);
        shared
            .ok_or_else(|| Error::other("a batched simulator was restarted in the middle of other episodes"))
    }
}

impl Lockstep for Driver {
    fn restart(&mut self, seed: u64) -> Result<(), Error> {
        let mut shared = lock(&self.shared);
        shared.restarts += 1;
        self.restarts = shared.restarts;
        shared.exchange.restart(seed)
    }

    fn advance(&mut self) -> Result<(), Error> {
        let Shared { exchange, actions, .. } = &mut *self.control()?;
        exchange.step(actions)?;
        exchange.read_all()
    }

    fn step_all(&mut self, Transitions { actions, observations, steps }: Transitions) -> Result<(), Error> {
        let Shared { exchange, spec, .. } = &mut *self.control()?;
        exchange.step(actions)?;
        exchange.read_into(bytemuck::cast_slice_mut(observations))?;
        observation::check_finite(spec, observations)?;
        let mut are_finite = true;
        for (step, latest) in steps.iter_mut().zip(exchange.steps()) {
            *step = latest;
            are_finite &= latest.reward.is_finite();
        }
        if are_finite { Ok(()) } else { Err(Error::NotFinite("reward")) }
    }

    fn has_new_arguments(&self) -> bool {
        !lock(&self.shared).exchange.arguments.is_empty()
    }

    fn has_started(&self, copy: usize) -> bool {
        lock(&self.shared).exchange.has_started(copy)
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
            lock(&self.shared).exchange.observation(self.index),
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
        let (step, bytes) = shared.exchange.step_of(self.index);
        observation::read(&self.spec, bytes, &mut self.frame, observation).map(|()| step)
    }

    /// The simulator has already started the episode, and gets the value before its first step.
    fn set_argument(&mut self, name: &str, value: f64) -> Result<(), Error> {
        let value = argument_value(&self.spec, name, value);
        let mut shared = lock(&self.shared);
        shared.varied.insert(name.into());
        shared.exchange.arguments.entry(name.into()).or_default().insert(self.index, value);
        Ok(())
    }

    fn info(&self, info: &mut Info) {
        if let Some(own) = lock(&self.shared).exchange.infos.get(&self.index) {
            info.extend(own);
        }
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
    /// The next reset sets these, once its seed has chosen the copy.
    arguments: Vec<(String, f64)>,
    raster: Option<Raster>,
}

impl Alone {
    fn render(&mut self) -> Result<(), Error> {
        self.raster = self
            .is_watched
            .then(|| lock(&self.copy.shared).exchange.worker.render(self.copy.index))
            .transpose()?;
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
        self.arguments.drain(..).try_for_each(|(name, value)| self.copy.set_argument(&name, value))?;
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

    fn set_argument(&mut self, name: &str, value: f64) -> Result<(), Error> {
        self.arguments.push((name.into(), value));
        Ok(())
    }

    fn info(&self, info: &mut Info) {
        self.copy.info(info);
    }

    fn frames(&self) -> &[Frame] {
        self.copy.frames()
    }

    fn scene(&self) -> Option<Scene> {
        self.raster.clone().map(Scene::of_raster)
    }
}
