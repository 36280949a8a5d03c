//! One worker process, and the pipes to it.
//!
//! A request is its kind, a first copy, a count of copies and a seed as `u32`, and then any actions or text. A reply starts
//! with a zero byte. Anything else is the text of a failure, such as a traceback, and ends the worker.

use std::io::{self, BufReader, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use command_fds::{CommandFdExt, FdMapping};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::Error;

/// The current folder leaves the path before any import, as a file there could stand in for a standard module.
const BOOTSTRAP: &str =
    "import sys; sys.path[:] = filter(None, sys.path); import os; exec(os.environ.pop('POLICY_BRIDGE'))";
const LAUNCHER: &str = include_str!("../../python/policy_bridge/launcher.py");
/// Each module imports only those before it.
const MODULES: [(&str, &str); 9] = [
    ("spaces", include_str!("../../python/policy_bridge/spaces.py")),
    ("pictures", include_str!("../../python/policy_bridge/pictures.py")),
    ("folding", include_str!("../../python/policy_bridge/folding.py")),
    ("taps", include_str!("../../python/policy_bridge/taps.py")),
    ("attributes", include_str!("../../python/policy_bridge/attributes.py")),
    ("timing", include_str!("../../python/policy_bridge/timing.py")),
    ("wrappers", include_str!("../../python/policy_bridge/wrappers.py")),
    ("loading", include_str!("../../python/policy_bridge/loading.py")),
    ("worker", include_str!("../../python/policy_bridge/worker.py")),
];
/// This is added to the timeout while a worker imports its modules and makes its copies.
const START_UP: Duration = Duration::from_secs(30);
/// A worker has this long to say why it failed, or to close its environments.
const EXIT_GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub(super) enum Request {
    Describe,
    /// Have this many copies.
    Make(usize),
    /// Start an episode in this copy, from this seed.
    Reset(usize, u32),
    /// Step a range of copies, given as the first one and their count.
    Step(usize, usize),
    /// From now on, keep track of what use changes in each copy's attributes.
    Track,
    /// Give the changed attributes of this copy.
    Read(usize),
    /// Set this copy's attributes from the text that follows, which has so many bytes.
    Write(usize, usize),
}

/// A pipe whose reads time out. A socket has that built in, but makes the steps several percent slower.
struct Replies {
    pipe: PipeReader,
    timeout: Duration,
}

impl Read for Replies {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let timeout = self.timeout.try_into().map_err(io::Error::other)?;
        match poll(&mut [PollFd::new(&self.pipe, PollFlags::IN)], Some(&timeout))? {
            0 => Err(ErrorKind::TimedOut.into()),
            _ => self.pipe.read(buffer),
        }
    }
}

pub(super) struct Process {
    id: String,
    child: Child,
    /// Closing this pipe asks the worker to end.
    requests: Option<PipeWriter>,
    replies: BufReader<Replies>,
    /// When this closes, as it does however we end, the worker's watchdog kills it.
    _lifeline: PipeWriter,
    timeout: Duration,
    message: Vec<u8>,
    /// Once the worker has failed, every request fails with this message.
    failure: Option<String>,
}

impl Process {
    pub(super) fn start(
        id: &str,
        python: &Path,
        timeout: Duration,
        order: &serde_json::Value,
    ) -> Result<Self, Error> {
        let start = || -> io::Result<Self> {
            let (their_requests, requests) = io::pipe()?;
            let (replies, their_replies) = io::pipe()?;
            let (their_lifeline, lifeline) = io::pipe()?;
            let mut command = Command::new(python);
            command.args(["-c", BOOTSTRAP]).env("POLICY_BRIDGE", LAUNCHER);
            // There is a worker for each core already.
            if std::env::var_os("OMP_NUM_THREADS").is_none() {
                command.env("OMP_NUM_THREADS", "1");
            }
            let pipes = [(their_requests.into(), 3), (their_replies.into(), 4)];
            let pipes = pipes.map(|(parent_fd, child_fd)| FdMapping { parent_fd, child_fd });
            command
                .fd_mappings(pipes.into())
                .map_err(io::Error::other)?
                .stdin(their_lifeline)
                .stdout(io::stderr());
            Ok(Self {
                id: id.into(),
                // In a group of its own, Ctrl-C does not reach it before the run has stored a checkpoint.
                child: command.process_group(0).spawn()?,
                requests: Some(requests),
                replies: BufReader::new(Replies { pipe: replies, timeout }),
                _lifeline: lifeline,
                timeout,
                message: Vec::new(),
                failure: None,
            })
        };
        let mut process =
            start().map_err(|error| Error::other(format!("cannot run {}: {error}", python.display())))?;
        process.message = format!("{}\n", json!({ "modules": MODULES, "order": order })).into();
        process.flush()?;
        Ok(process)
    }

    pub(super) fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    pub(super) fn describe<T: DeserializeOwned>(&mut self) -> Result<T, Error> {
        serde_json::from_str(&self.ask_for_text(Request::Describe)?)
            .map_err(|error| Error::other(format!("cannot read the spaces of {}: {error}", self.id)))
    }

    pub(super) fn ask_for_text(&mut self, request: Request) -> Result<String, Error> {
        let mut length = [0; 4];
        self.ask_with_start_up(request, &mut length)?;
        let mut text = vec![0; u32::from_ne_bytes(length) as usize];
        self.receive(&mut text)?;
        Ok(String::from_utf8_lossy(&text).into_owned())
    }

    /// Asks for something that may have to wait for imports.
    pub(super) fn ask_with_start_up(&mut self, request: Request, reply: &mut [u8]) -> Result<(), Error> {
        self.wait_at_most(self.timeout + START_UP);
        self.send(request, &[])?;
        self.receive(reply)?;
        self.wait_at_most(self.timeout);
        Ok(())
    }

    pub(super) fn send(&mut self, request: Request, body: &[u8]) -> Result<(), Error> {
        let words = match request {
            Request::Describe => [0; 4],
            Request::Make(copies) => [1, 0, copies as u32, 0],
            Request::Reset(copy, seed) => [2, copy as u32, 1, seed],
            Request::Step(first, copies) => [3, first as u32, copies as u32, 0],
            Request::Track => [4, 0, 0, 0],
            Request::Read(copy) => [5, copy as u32, 0, 0],
            Request::Write(copy, bytes) => [6, copy as u32, bytes as u32, 0],
        };
        self.message.clear();
        self.message.extend(bytemuck::cast_slice(&words));
        self.message.extend(body);
        self.flush()
    }

    fn flush(&mut self) -> Result<(), Error> {
        let written = self
            .requests
            .as_mut()
            .map_or(Err(ErrorKind::BrokenPipe.into()), |pipe| pipe.write_all(&self.message));
        written.map_err(|error| self.fail(Vec::new(), Some(error)))
    }

    pub(super) fn receive(&mut self, reply: &mut [u8]) -> Result<(), Error> {
        let mut first = [0];
        match self.replies.read_exact(&mut first) {
            Ok(()) if first == [0] => {
                self.replies.read_exact(reply).map_err(|error| self.fail(Vec::new(), Some(error)))
            }
            Ok(()) => Err(self.fail(first.into(), None)),
            Err(error) => Err(self.fail(Vec::new(), Some(error))),
        }
    }

    fn wait_at_most(&mut self, time: Duration) {
        self.replies.get_mut().timeout = time;
    }

    /// Ends the worker, and returns an error with its last output, of which `said` is the start.
    fn fail(&mut self, mut said: Vec<u8>, error: Option<io::Error>) -> Error {
        if self.failure.is_none() {
            let hangs = error.is_some_and(|error| error.kind() == ErrorKind::TimedOut);
            let waited = self.replies.get_ref().timeout;
            if hangs {
                // It answers with where it is.
                kill_process(Pid::from_child(&self.child), Signal::USR1).ok();
            }
            self.wait_at_most(EXIT_GRACE);
            self.replies.read_to_end(&mut said).ok();
            let what = match self.stop() {
                _ if hangs => {
                    format!("has not answered for {} s (--env-timeout allows more)", waited.as_secs_f64())
                }
                Some(status) if said.is_empty() || status.code().is_none() => format!("died ({status})"),
                _ => "failed".into(),
            };
            let said = String::from_utf8_lossy(&said);
            let colon = if said.is_empty() { "" } else { ":\n" };
            self.failure = Some(format!("{} {what}{colon}{}", self.id, said.trim_end()));
        }
        Error::other(self.failure.clone().unwrap_or_default())
    }

    /// Gives the worker a moment to end by itself, and then kills it with all that it started.
    fn stop(&mut self) -> Option<ExitStatus> {
        self.requests = None;
        let start = Instant::now();
        while start.elapsed() < EXIT_GRACE && matches!(self.child.try_wait(), Ok(None)) {
            std::thread::sleep(Duration::from_millis(2));
        }
        // The watchdog is still in the group, so its number cannot have passed to another.
        kill_process_group(Pid::from_child(&self.child), Signal::KILL).ok();
        self.child.wait().ok()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if !self.has_failed() {
            self.stop();
        }
    }
}
