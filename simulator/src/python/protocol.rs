//! What is said to a worker, whether it is a process or lives in the interpreter that has called us.
//!
//! A request is five `u32`: its kind, a first copy, a count of copies, a seed, and the length of the actions or the text that
//! follow. A reply starts with a zero byte. Anything else is the text of a failure, such as a traceback, and ends the worker.

use std::fs::File;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::json;

use crate::scene::Raster;
use crate::{Error, Spec};

pub(super) const LAUNCHER: &str = include_str!("../../python/policy_bridge/launcher.py");

macro_rules! modules {
    ($($name:literal),+) => {
        [$(($name, include_str!(concat!("../../python/policy_bridge/", $name, ".py")))),+]
    };
}

/// Each module imports only those before it.
const MODULES: &[(&str, &str)] = &modules!(
    "spaces",
    "pictures",
    "protocol",
    "rendering",
    "folding",
    "taps",
    "attributes",
    "arguments",
    "info",
    "timing",
    "wrappers",
    "batches",
    "batch_wrappers",
    "exchange",
    "loading",
    "worker",
    "batch_worker",
    "serving"
);

/// A worker loads these too for a MuJoCo model, as they need its package.
pub(super) const MJCF_MODULES: &[(&str, &str)] =
    &modules!("mjcf_fields", "mjcf_arguments", "mjcf_task", "mjcf_worker");

/// Returns an argument's value as a worker is to get it: a whole number as an `int` if the argument takes those.
pub(super) fn argument_value(spec: &Spec, name: &str, value: f64) -> serde_json::Value {
    let is_whole = spec.arguments.iter().any(|argument| argument.name == name && argument.is_whole);
    if is_whole && value.fract() == 0.0 { json!(value as i64) } else { json!(value) }
}

/// Returns the line that a worker starts from: the bridge's source, and the `order` that names its environment.
pub(super) fn greeting(order: &serde_json::Value) -> String {
    format!("{}\n", json!({ "modules": MODULES, "order": order }))
}

#[derive(Clone, Copy)]
pub(super) enum Request {
    Describe,
    /// Have this many copies.
    Make(usize),
    /// Start an episode in this copy, from this seed. A batched simulator starts all its copies. Any arguments follow as JSON.
    Reset(usize, u64),
    /// Step a range of copies, given as the first one and their count.
    Step(usize, usize),
    /// From now on, keep track of what use changes in each copy's attributes.
    Track,
    /// Give the changed attributes of this copy.
    Read(usize),
    /// Set this copy's attributes from the text that follows.
    Write(usize),
    /// Give an image of this copy.
    Render(usize),
    /// Give what this copy has reported in its episode.
    Info(usize),
}

/// The way to one worker.
pub(super) trait Link: Send {
    fn write(&mut self, message: &[u8]) -> Result<(), Error>;

    /// Fills `reply` from the next one, or fails with what the worker said instead.
    fn receive(&mut self, reply: &mut [u8]) -> Result<(), Error>;

    /// Says whether the replies that follow may have to wait for imports.
    fn allow_start_up(&mut self, _is_allowed: bool) {}

    /// Says when the next reply is likely to come.
    fn expect_reply_in(&mut self, _time: Duration) {}

    fn has_failed(&self) -> bool;
}

pub(super) struct Worker {
    link: Box<dyn Link>,
    memory: File,
    message: Vec<u8>,
}

impl Worker {
    pub(super) fn new(link: Box<dyn Link>, memory: File) -> Self {
        Self { link, memory, message: Vec::new() }
    }

    /// Returns the memory that the worker maps if it has a batched simulator.
    pub(super) fn memory(&self) -> &File {
        &self.memory
    }

    pub(super) fn has_failed(&self) -> bool {
        self.link.has_failed()
    }

    pub(super) fn expect_reply_in(&mut self, time: Duration) {
        self.link.expect_reply_in(time);
    }

    pub(super) fn describe<T: DeserializeOwned>(&mut self, id: &str) -> Result<T, Error> {
        serde_json::from_str(&self.ask_for_text(Request::Describe)?)
            .map_err(|error| Error::other(format!("cannot read the spaces of {id}: {error}")))
    }

    pub(super) fn ask_for_text(&mut self, request: Request) -> Result<String, Error> {
        let mut length = [0; 4];
        self.ask_with_start_up(request, &mut length)?;
        self.receive_text(length)
    }

    /// Reads the text whose length the previous reply gave.
    pub(super) fn receive_text(&mut self, length: [u8; 4]) -> Result<String, Error> {
        let mut text = vec![0; u32::from_ne_bytes(length) as usize];
        self.receive(&mut text)?;
        Ok(String::from_utf8_lossy(&text).into_owned())
    }

    pub(super) fn render(&mut self, copy: usize) -> Result<Raster, Error> {
        let mut size = [0u32; 2];
        self.ask_with_start_up(Request::Render(copy), bytemuck::cast_slice_mut(&mut size))?;
        let mut pixels = vec![0; 3 * size[0] as usize * size[1] as usize];
        self.receive(&mut pixels)?;
        Ok(Raster { size, pixels: pixels.into() })
    }

    /// Asks for something that may have to wait for imports.
    pub(super) fn ask_with_start_up(&mut self, request: Request, reply: &mut [u8]) -> Result<(), Error> {
        self.tell_with_start_up(request, &[], reply)
    }

    /// Does the same for a request that has a body.
    pub(super) fn tell_with_start_up(
        &mut self,
        request: Request,
        body: &[u8],
        reply: &mut [u8],
    ) -> Result<(), Error> {
        self.link.allow_start_up(true);
        self.send(request, body)?;
        self.receive(reply)?;
        self.link.allow_start_up(false);
        Ok(())
    }

    pub(super) fn send(&mut self, request: Request, body: &[u8]) -> Result<(), Error> {
        let (kind, first, count, seed) = match request {
            Request::Describe => (0, 0, 0, 0),
            Request::Make(copies) => (1, 0, copies, 0),
            Request::Reset(copy, seed) => (2, copy, 1, narrow(seed)),
            Request::Step(first, copies) => (3, first, copies, 0),
            Request::Track => (4, 0, 0, 0),
            Request::Read(copy) => (5, copy, 0, 0),
            Request::Write(copy) => (6, copy, 0, 0),
            Request::Render(copy) => (7, copy, 0, 0),
            Request::Info(copy) => (8, copy, 0, 0),
        };
        self.message.clear();
        self.message.extend(bytemuck::cast_slice(&[
            kind,
            first as u32,
            count as u32,
            seed,
            body.len() as u32,
        ]));
        self.message.extend(body);
        self.link.write(&self.message)
    }

    pub(super) fn receive(&mut self, reply: &mut [u8]) -> Result<(), Error> {
        self.link.receive(reply)
    }
}

/// Reads the JSON in which a worker gives what its copies have reported.
pub(super) fn parse_info<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    serde_json::from_str(text)
        .map_err(|error| Error::other(format!("cannot read the environment's info: {error}")))
}

/// Narrows a seed to 32 bits, as many environments take no more. Large ones stay far above those that people
/// type, and keep their top bit, which sets training's apart from all others.
fn narrow(seed: u64) -> u32 {
    u32::try_from(seed).unwrap_or(((seed >> 63) << 30 | 1 << 29 | (seed % 500_000_000)) as u32)
}
