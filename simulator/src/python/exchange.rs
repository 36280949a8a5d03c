//! Passes each step of a batched simulator through memory that its worker maps, as a pipe would copy it twice more.
//!
//! That memory has a row for each copy in each of these parts: the rewards as `f64`, the actions, the observations, the
//! last observations, and three columns of flags. A request then holds only the arguments of the copies that
//! have started an episode, and its reply only the info of those that have ended one.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use super::observation;
use super::protocol::{Request, Worker, parse_info};
use crate::{Error, Info, Spec, Step};

/// The columns of flags.
const TERMINATED: usize = 0;
const TRUNCATED: usize = 1;
/// The copy's observation is the first of an episode.
const STARTED: usize = 2;
/// An episode that takes more steps than this has no time limit, and would hang an evaluation.
const MAX_EPISODE_STEPS: u64 = 100_000;
const STEPS_BETWEEN_CHECKS: u64 = 1000;

/// Makes a file that lives only in memory. A worker gives it its size.
pub(super) fn shared_memory() -> io::Result<File> {
    #[cfg(target_os = "linux")]
    return Ok(rustix::fs::memfd_create("batch", rustix::fs::MemfdFlags::CLOEXEC)?.into());
    #[cfg(not(target_os = "linux"))]
    tempfile::tempfile()
}

/// A worker that has a batched simulator, with the latest step of all its copies.
pub(super) struct Exchange {
    pub worker: Worker,
    copies: usize,
    row_bytes: usize,
    /// The actions, the observations, the last observations and the flags start here in the shared memory.
    offsets: [u64; 4],
    rewards: Vec<f64>,
    flags: Vec<u8>,
    /// Every row is current after [`Self::read_all`], and otherwise only those that start an episode are.
    observations: Vec<u8>,
    /// The observations of these copies are the first of an episode.
    started: Vec<usize>,
    /// These copies, in order, have ended an episode and started another. Each has a row in `last_observations`.
    restarted: Vec<usize>,
    last_observations: Vec<u8>,
    /// The steps so far, and the one at which each copy's episode started.
    steps: u64,
    starts: Vec<u64>,
    /// The latest step took this long.
    step_time: Duration,
    /// The next request sets these arguments, each to a value for each of some copies.
    pub arguments: BTreeMap<String, BTreeMap<usize, serde_json::Value>>,
    /// The episodes that the latest step ended had reported this, by their copies.
    pub infos: BTreeMap<usize, Info>,
}

impl Exchange {
    pub(super) fn new(worker: Worker, spec: &Spec, copies: usize) -> Self {
        let row_bytes = observation::size_in_bytes(spec);
        let mut end = 0;
        let offsets =
            [size_of::<f64>(), size_of::<f32>() * spec.actions.len(), row_bytes, row_bytes].map(|bytes| {
                end += (copies * bytes) as u64;
                end
            });
        Self {
            worker,
            copies,
            row_bytes,
            offsets,
            rewards: vec![0.0; copies],
            flags: vec![0; 3 * copies],
            observations: vec![0; copies * row_bytes],
            started: Vec::new(),
            restarted: Vec::new(),
            last_observations: Vec::new(),
            steps: 0,
            starts: vec![0; copies],
            step_time: Duration::ZERO,
            arguments: BTreeMap::new(),
            infos: BTreeMap::new(),
        }
    }

    pub(super) fn restart(&mut self, seed: u64) -> Result<(), Error> {
        let arguments = self.take_arguments();
        self.worker.tell_with_start_up(Request::Reset(0, seed), arguments.as_bytes(), &mut [])?;
        self.infos.clear();
        self.starts.fill(self.steps);
        self.read_outcomes()?;
        self.read_all()
    }

    /// Steps every copy. One of the two ways to read the observations must follow.
    pub(super) fn step(&mut self, actions: &[f32]) -> Result<(), Error> {
        self.worker.memory().write_all_at(bytemuck::cast_slice(actions), self.offsets[0]).map_err(failure)?;
        self.worker.expect_reply_in(self.step_time);
        let start = Instant::now();
        let arguments = self.take_arguments();
        self.worker.send(Request::Step(0, self.copies), arguments.as_bytes())?;
        let mut length = [0; 4];
        self.worker.receive(&mut length)?;
        self.step_time = start.elapsed();
        self.infos =
            if length == [0; 4] { BTreeMap::new() } else { parse_info(&self.worker.receive_text(length)?)? };
        self.read_outcomes()
    }

    fn take_arguments(&mut self) -> String {
        if self.arguments.is_empty() {
            String::new()
        } else {
            serde_json::json!(std::mem::take(&mut self.arguments)).to_string()
        }
    }

    /// Reads the observations, for each copy to take its own.
    pub(super) fn read_all(&mut self) -> Result<(), Error> {
        self.worker.memory().read_exact_at(&mut self.observations, self.offsets[1]).map_err(failure)
    }

    /// Reads into `rows` what each copy observed after its step, in the same episode.
    pub(super) fn read_into(&mut self, rows: &mut [u8]) -> Result<(), Error> {
        self.worker.memory().read_exact_at(rows, self.offsets[1]).map_err(failure)?;
        let row = |copy: usize| copy * self.row_bytes..(copy + 1) * self.row_bytes;
        for &copy in &self.started {
            self.observations[row(copy)].copy_from_slice(&rows[row(copy)]);
        }
        for (&copy, last) in self.restarted.iter().zip(self.last_observations.chunks(self.row_bytes)) {
            rows[row(copy)].copy_from_slice(last);
        }
        Ok(())
    }

    /// Returns every copy's latest step.
    pub(super) fn steps(&self) -> impl Iterator<Item = Step> {
        let endings = self.flags(TERMINATED).iter().zip(self.flags(TRUNCATED));
        let step = |(&reward, (&terminated, &truncated))| Step::new(reward, terminated != 0, truncated != 0);
        self.rewards.iter().zip(endings).map(step)
    }

    /// Returns a copy's latest step, with what it then observed in the same episode.
    pub(super) fn step_of(&self, copy: usize) -> (Step, &[u8]) {
        let step = Step::new(
            self.rewards[copy],
            self.flags(TERMINATED)[copy] != 0,
            self.flags(TRUNCATED)[copy] != 0,
        );
        match step.is_last().then(|| self.restarted.binary_search(&copy)) {
            Some(Ok(row)) => (step, &self.last_observations[row * self.row_bytes..][..self.row_bytes]),
            _ => (step, self.observation(copy)),
        }
    }

    pub(super) fn observation(&self, copy: usize) -> &[u8] {
        &self.observations[copy * self.row_bytes..][..self.row_bytes]
    }

    pub(super) fn has_started(&self, copy: usize) -> bool {
        self.flags(STARTED)[copy] != 0
    }

    fn flags(&self, column: usize) -> &[u8] {
        &self.flags[column * self.copies..][..self.copies]
    }

    fn read_outcomes(&mut self) -> Result<(), Error> {
        let memory = self.worker.memory();
        memory.read_exact_at(bytemuck::cast_slice_mut(&mut self.rewards), 0).map_err(failure)?;
        memory.read_exact_at(&mut self.flags, self.offsets[3]).map_err(failure)?;
        let [terminated, truncated, started] =
            [TERMINATED, TRUNCATED, STARTED].map(|column| &self.flags[column * self.copies..][..self.copies]);
        self.started.clear();
        self.started.extend(memchr::memchr_iter(1, started));
        self.restarted.clear();
        self.restarted.extend(self.started.iter().filter(|&&copy| terminated[copy] | truncated[copy] != 0));
        self.last_observations.resize(self.restarted.len() * self.row_bytes, 0);
        memory.read_exact_at(&mut self.last_observations, self.offsets[2]).map_err(failure)?;

        self.steps += 1;
        self.started.iter().for_each(|&copy| self.starts[copy] = self.steps);
        let is_overdue = |start: &u64| self.steps - start > MAX_EPISODE_STEPS;
        if self.steps.is_multiple_of(STEPS_BETWEEN_CHECKS) && self.starts.iter().any(is_overdue) {
            return Err(Error::other(format!(
                "an episode has not ended after {MAX_EPISODE_STEPS} steps: give it a time limit"
            )));
        }
        Ok(())
    }
}

fn failure(error: io::Error) -> Error {
    Error::other(format!("cannot share memory with the simulator: {error}"))
}
