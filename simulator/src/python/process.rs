//! One worker process, and the pipes to it.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::ops::Range;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use command_fds::{CommandFdExt, FdMapping};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::protocol::{LAUNCHER, Link, greeting};
use crate::Error;

/// The current folder leaves the path before any import, as a file there could stand in for a standard module.
const BOOTSTRAP: &str =
    "import sys; sys.path[:] = filter(None, sys.path); import os; exec(os.environ.pop('POLICY_BRIDGE'))";
/// A worker gets each of these variables that the user has not set.
const DEFAULT_VARIABLES: [(&str, &str); 3] = [
    // There is a worker for each core already.
    ("OMP_NUM_THREADS", "1"),
    // Otherwise glibc gives NumPy's temporary arrays back to the system in every step, which can take a quarter of its time.
    // These are the limits to which it would raise itself, once the process had freed one large array.
    ("MALLOC_MMAP_THRESHOLD_", "33554432"),
    ("MALLOC_TRIM_THRESHOLD_", "67108864"),
];
/// This is added to the timeout while a worker imports its modules and makes its copies.
const START_UP: Duration = Duration::from_secs(30);
/// Waking up would cost a tenth of a quick simulator's step, so a reply is awaited awake this long on each side of its time.
const AWAKE: Duration = Duration::from_millis(1);
/// A worker has this long to say why it failed, or to close its environments.
const EXIT_GRACE: Duration = Duration::from_secs(2);

/// A pipe whose reads time out. A socket has that built in, but makes the steps several percent slower.
struct Replies {
    pipe: PipeReader,
    timeout: Duration,
    /// A read stays awake during this time, in which the reply is expected.
    expected: Option<Range<Instant>>,
}

impl Read for Replies {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let is_ready = |timeout: Duration| -> io::Result<bool> {
            let timeout = timeout.try_into().map_err(io::Error::other)?;
            Ok(poll(&mut [PollFd::new(&self.pipe, PollFlags::IN)], Some(&timeout))? > 0)
        };
        if let Some(expected) = &self.expected {
            while Instant::now() < expected.end {
                if is_ready(expected.start.saturating_duration_since(Instant::now()))? {
                    return self.pipe.read(buffer);
                }
                std::thread::yield_now();
            }
        }
        if is_ready(self.timeout)? { self.pipe.read(buffer) } else { Err(ErrorKind::TimedOut.into()) }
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
    /// Once the worker has failed, every request fails with this message.
    failure: Option<String>,
}

impl Process {
    /// The worker has the shared memory as this file descriptor.
    pub(super) const MEMORY: i32 = 5;

    pub(super) fn start(
        id: &str,
        python: &Path,
        timeout: Duration,
        order: &serde_json::Value,
        memory: &File,
    ) -> Result<Self, Error> {
        let start = || -> io::Result<Self> {
            let (their_requests, requests) = io::pipe()?;
            let (replies, their_replies) = io::pipe()?;
            let (their_lifeline, lifeline) = io::pipe()?;
            let mut command = Command::new(python);
            command.args(["-c", BOOTSTRAP]).env("POLICY_BRIDGE", LAUNCHER);
            command.envs(DEFAULT_VARIABLES.into_iter().filter(|(name, _)| std::env::var_os(name).is_none()));
            let pipes = [
                (their_requests.into(), 3),
                (their_replies.into(), 4),
                (memory.try_clone()?.into(), Self::MEMORY),
            ];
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
                replies: BufReader::new(Replies { pipe: replies, timeout, expected: None }),
                _lifeline: lifeline,
                timeout,
                failure: None,
            })
        };
        let mut process =
            start().map_err(|error| Error::other(format!("cannot run {}: {error}", python.display())))?;
        process.write(greeting(order).as_bytes())?;
        Ok(process)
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

impl Link for Process {
    fn write(&mut self, message: &[u8]) -> Result<(), Error> {
        let written =
            self.requests.as_mut().map_or(Err(ErrorKind::BrokenPipe.into()), |pipe| pipe.write_all(message));
        written.map_err(|error| self.fail(Vec::new(), Some(error)))
    }

    fn receive(&mut self, reply: &mut [u8]) -> Result<(), Error> {
        let mut first = [0];
        match self.replies.read_exact(&mut first) {
            Ok(()) if first == [0] => {
                self.replies.read_exact(reply).map_err(|error| self.fail(Vec::new(), Some(error)))
            }
            Ok(()) => Err(self.fail(first.into(), None)),
            Err(error) => Err(self.fail(Vec::new(), Some(error))),
        }
    }

    fn allow_start_up(&mut self, is_allowed: bool) {
        self.wait_at_most(if is_allowed { self.timeout + START_UP } else { self.timeout });
    }

    fn expect_reply_in(&mut self, time: Duration) {
        let due = Instant::now() + time;
        self.replies.get_mut().expected = Some(due.checked_sub(AWAKE).unwrap_or(due)..due + AWAKE);
    }

    fn has_failed(&self) -> bool {
        self.failure.is_some()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if !self.has_failed() {
            self.stop();
        }
    }
}
