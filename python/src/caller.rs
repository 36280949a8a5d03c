//! Runs long work on other threads, while the thread that called serves its requests for Python.
//!
//! So an environment, a model and a callback only ever run on the caller's thread, as a simulator with a window or a
//! GPU context needs, and that thread stays free to hear Ctrl-C.

use std::panic::resume_unwind;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

const BETWEEN_SIGNAL_CHECKS: Duration = Duration::from_millis(50);
/// Waking a thread takes longer than a small environment's step, so a thread stays awake this long first.
const AWAKE: Duration = Duration::from_micros(100);
/// The importers recurse, and so get the stack of a main thread.
const STACK_BYTES: usize = 8 << 20;

type Job = Box<dyn FnOnce(Python) + Send>;

/// The way back to the thread that called. `None` says that the work is done.
#[derive(Clone)]
pub(crate) struct Caller(Sender<Option<Job>>);

impl Caller {
    /// Has the calling thread run `job`, and waits for the result.
    pub(crate) fn call<T: Send + 'static>(
        &self,
        job: impl FnOnce(Python) -> PyResult<T> + Send + 'static,
    ) -> PyResult<T> {
        let (reply, replies) = channel();
        self.0.send(Some(Box::new(move |py| drop(reply.send(job(py)))))).ok();
        receive(&replies, Duration::MAX)
            .unwrap_or_else(|_| Err(PyRuntimeError::new_err("the call has already returned")))
    }
}

/// Says that the work is done, even if it panics.
struct Done(Caller);

impl Drop for Done {
    fn drop(&mut self) {
        self.0.0.send(None).ok();
    }
}

/// Runs `work`, and serves it until it ends. `on_signal` is given any exception that a signal's handler raises.
pub(crate) fn serving<T: Send>(
    py: Python,
    work: impl FnOnce(&Caller) -> T + Send,
    on_signal: impl Fn(PyErr),
) -> PyResult<T> {
    // The pool ends with the call, as a process that forks later would get a global one without its threads.
    let pool = rayon::ThreadPoolBuilder::new().stack_size(STACK_BYTES).build();
    let pool = pool.map_err(|error| PyRuntimeError::new_err(error.to_string()))?;
    let (sender, mut jobs) = channel();
    thread::scope(|scope| {
        let worker = scope.spawn(move || {
            let done = Done(Caller(sender));
            pool.install(|| work(&done.0))
        });
        loop {
            let waiting = &mut jobs;
            match py.detach(move || receive(waiting, BETWEEN_SIGNAL_CHECKS)) {
                Ok(Some(job)) => job(py),
                Err(RecvTimeoutError::Timeout) => {}
                Ok(None) | Err(RecvTimeoutError::Disconnected) => break,
            }
            py.check_signals().unwrap_or_else(&on_signal);
        }
        drop(jobs);
        Ok(py.detach(|| worker.join()).unwrap_or_else(|panic| resume_unwind(panic)))
    })
}

fn receive<T>(receiver: &Receiver<T>, timeout: Duration) -> Result<T, RecvTimeoutError> {
    let start = Instant::now();
    while start.elapsed() < AWAKE {
        if let Ok(received) = receiver.try_recv() {
            return Ok(received);
        }
        thread::yield_now();
    }
    receiver.recv_timeout(timeout)
}
