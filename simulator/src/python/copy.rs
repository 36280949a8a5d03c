//! The copies that live in one worker. Once each has been given its action by `step_async`, one message steps them all.

use std::sync::{Arc, Mutex, Weak};

use super::protocol::{Request, Worker, argument_value, parse_info};
use super::{Workers, lock, observation};
use crate::image::Frame;
use crate::scene::{Raster, Scene};
use crate::{Env, Error, Info, Spec, Step};

/// A row of a reply is the reward, whether the episode terminated or was truncated, whether it has any info, and the
/// observation.
const ROW_HEAD: usize = 8 + 3;

/// Returns the sizes of a row's observation and of its tail, which only an image or a mask has. The tail holds
/// whether a life was lost, and any mask.
fn observation_and_tail_bytes(spec: &Spec) -> [usize; 2] {
    [
        observation::size_in_bytes(spec),
        usize::from(spec.image.is_some() || spec.is_masked) + spec.mask_length(),
    ]
}

pub(super) fn in_one_worker(
    workers: &Workers,
    mut worker: Worker,
    copies: usize,
    is_tracked: bool,
) -> Result<Vec<PythonEnv>, Error> {
    let spec = workers.spec();

    worker.ask_with_start_up(Request::Make(copies), &mut [])?;
    if is_tracked {
        worker.ask_with_start_up(Request::Track, &mut [])?;
    }
    let [observation_bytes, tail_bytes] = observation_and_tail_bytes(spec);
    let shared = Arc::new(Mutex::new(Shared {
        worker: Some(worker),
        workers: workers.clone(),
        copies,
        actions: vec![0.0; copies * spec.actions.len()],
        rows: vec![0; copies * (ROW_HEAD + observation_bytes + tail_bytes)],
        queued: 0,
        is_watched: false,
    }));
    let latest = Latest {
        workers: workers.clone(),
        observation_bytes,
        frame: spec.image.map(|_| Frame::default()),
        mask: Vec::new(),
        has_info: false,
    };
    let copy = |index| PythonEnv {
        shared: shared.clone(),
        index,
        has_queued: false,
        latest: latest.clone(),
        starts: Arc::default(),
        arguments: Default::default(),
        info: Info::default(),
        stride: None,
        steps: 0,
        raster: None,
    };
    Ok((0..copies).map(copy).collect())
}

/// A handle on the plain attributes that use has changed in a Python copy, such as the level of a curriculum.
pub struct Attributes {
    shared: Weak<Mutex<Shared>>,
    index: usize,
}

impl Attributes {
    /// Returns the attributes as they were just before the copy's latest reset. The text is empty if none has changed.
    pub fn read(&self) -> Result<String, Error> {
        self.with_worker(|worker| worker.ask_for_text(Request::Read(self.index)))
    }

    /// Sets the attributes to what [`Self::read`] gave for any copy. It takes effect with the next reset.
    pub fn write(&self, text: &str) -> Result<(), Error> {
        if text.is_empty() {
            return Ok(());
        }
        self.with_worker(|worker| {
            worker.send(Request::Write(self.index), text.as_bytes())?;
            worker.receive(&mut [])
        })
    }

    fn with_worker<T>(&self, ask: impl FnOnce(&mut Worker) -> Result<T, Error>) -> Result<T, Error> {
        let shared = self.shared.upgrade().ok_or_else(|| Error::other("the copy has been closed"))?;
        ask(Shared::worker(&mut lock(&shared).worker))
    }
}

struct Shared {
    /// The worker is taken out only on drop, to go back to the pool.
    worker: Option<Worker>,
    workers: Workers,
    copies: usize,
    actions: Vec<f32>,
    rows: Vec<u8>,
    /// This many copies have handed over their actions. Once all have, their reply is on its way.
    queued: usize,
    /// A worker that renders is slower than the others, so it does not join the pool.
    is_watched: bool,
}

impl Shared {
    fn worker(worker: &mut Option<Worker>) -> &mut Worker {
        worker.as_mut().expect("the copies still live")
    }

    fn row(rows: &mut [u8], copies: usize, copy: usize) -> &mut [u8] {
        let length = rows.len() / copies;
        &mut rows[copy * length..][..length]
    }

    fn ask(&mut self, request: Request, body: &[u8], copy: usize) -> Result<&[u8], Error> {
        let worker = Self::worker(&mut self.worker);
        let row = Self::row(&mut self.rows, self.copies, copy);
        worker.send(request, body)?;
        worker.receive(row)?;
        Ok(row)
    }

    fn step_async(&mut self, action: &[f32], copy: usize) -> Result<(), Error> {
        self.actions[copy * action.len()..][..action.len()].copy_from_slice(action);
        self.queued += 1;
        if self.queued == self.copies {
            Self::worker(&mut self.worker)
                .send(Request::Step(0, self.copies), bytemuck::cast_slice(&self.actions))?;
        }
        Ok(())
    }

    fn collect(&mut self, copy: usize) -> Result<&[u8], Error> {
        if self.queued > 0 {
            Self::worker(&mut self.worker).receive(&mut self.rows)?;
            self.queued = 0;
        }
        Ok(Self::row(&mut self.rows, self.copies, copy))
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if let Some(worker) =
            self.worker.take().filter(|worker| !worker.has_failed() && self.queued == 0 && !self.is_watched)
        {
            self.workers.give_back(worker);
        }
    }
}

pub(crate) struct PythonEnv {
    shared: Arc<Mutex<Shared>>,
    index: usize,
    has_queued: bool,
    latest: Latest,
    /// The attributes that an episode starts from, among which its seed chooses.
    starts: Arc<[String]>,
    /// The worker makes the copy again with these, if they have changed since its last episode.
    arguments: serde_json::Map<String, serde_json::Value>,
    /// The worker keeps an episode's info until its last step, after which it is here.
    info: Info,
    /// A copy that is watched is drawn once in this many steps, and at the ends of an episode.
    stride: Option<u64>,
    /// The episode has had this many steps.
    steps: u64,
    /// This is the latest drawing.
    raster: Option<Raster>,
}

impl PythonEnv {
    pub(crate) fn attributes(&self) -> Attributes {
        Attributes { shared: Arc::downgrade(&self.shared), index: self.index }
    }

    pub(crate) fn starting_from(self, starts: Arc<[String]>) -> Self {
        Self { starts, ..self }
    }

    pub(super) fn watched(self, stride: u64) -> Self {
        lock(&self.shared).is_watched = true;
        Self { stride: Some(stride), ..self }
    }

    fn render(&mut self, is_last: bool) -> Result<(), Error> {
        if self.stride.is_some_and(|stride| is_last || self.steps.is_multiple_of(stride)) {
            self.raster = Some(Shared::worker(&mut lock(&self.shared).worker).render(self.index)?);
        }
        Ok(())
    }
}

/// What a copy keeps of its last row.
#[derive(Clone)]
struct Latest {
    workers: Workers,
    observation_bytes: usize,
    frame: Option<Frame>,
    mask: Vec<u8>,
    has_info: bool,
}

impl Latest {
    fn read(&mut self, row: &[u8], observation: &mut [f32]) -> Result<Step, Error> {
        let ([reward @ .., terminated, truncated, has_info], rest) =
            row.split_first_chunk::<ROW_HEAD>().expect("a row has its head");
        let (values, tail) = rest.split_at(self.observation_bytes);
        let mut step = Step::new(f64::from_ne_bytes(*reward), *terminated != 0, *truncated != 0);
        self.has_info = *has_info != 0;
        if let [lost_life, mask @ ..] = tail {
            step.lost_life = *lost_life != 0;
            mask.clone_into(&mut self.mask);
        }
        observation::read(self.workers.spec(), values, &mut self.frame, observation).map(|()| step)
    }
}

impl Env for PythonEnv {
    fn spec(&self) -> Spec {
        self.latest.workers.spec().clone()
    }

    fn reset(&mut self, seed: u64, observation: &mut [f32]) -> Result<(), Error> {
        if let Some(start) = seed.checked_rem(self.starts.len() as u64) {
            self.attributes().write(&self.starts[start as usize])?;
        }
        let request = Request::Reset(self.index, seed);
        let body = if self.arguments.is_empty() {
            String::new()
        } else {
            serde_json::json!(self.arguments).to_string()
        };
        self.info = Info::default();
        self.latest.read(lock(&self.shared).ask(request, body.as_bytes(), self.index)?, observation)?;
        self.steps = 0;
        self.render(false)
    }

    fn step_async(&mut self, action: &[f32]) -> Result<(), Error> {
        self.has_queued = true;
        lock(&self.shared).step_async(action, self.index)
    }

    fn step(&mut self, action: &[f32], observation: &mut [f32]) -> Result<Step, Error> {
        let has_queued = std::mem::take(&mut self.has_queued);
        let mut shared = lock(&self.shared);
        let row = match has_queued {
            true => shared.collect(self.index)?,
            false => shared.ask(Request::Step(self.index, 1), bytemuck::cast_slice(action), self.index)?,
        };
        let step = self.latest.read(row, observation)?;
        if self.latest.has_info && step.is_last() {
            self.info =
                parse_info(&Shared::worker(&mut shared.worker).ask_for_text(Request::Info(self.index))?)?;
        }
        drop(shared);
        self.steps += 1;
        self.render(step.is_last()).map(|()| step)
    }

    fn set_argument(&mut self, name: &str, value: f64) -> Result<(), Error> {
        self.arguments.insert(name.into(), argument_value(self.latest.workers.spec(), name, value));
        Ok(())
    }

    fn info(&self, info: &mut Info) {
        info.extend(&self.info);
    }

    /// An action that is left no choice, as that of an empty cell is, takes its first.
    fn mask(&self, mut allowed: &mut [bool]) {
        allowed.iter_mut().zip(&self.latest.mask).for_each(|(allowed, &byte)| *allowed = byte != 0);
        for field in &self.latest.workers.spec().actions {
            let own =
                allowed.split_off_mut(..field.domain.width()).expect("a mask has an entry for each choice");
            own[0] |= !own.contains(&true);
        }
    }

    fn frames(&self) -> &[Frame] {
        self.latest.frame.as_slice()
    }

    fn scene(&self) -> Option<Scene> {
        self.raster.clone().map(Scene::of_raster)
    }
}
