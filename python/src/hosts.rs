//! A Python environment and a Python model, as the Rust API takes them.

use std::ffi::CString;
use std::sync::Arc;

use numpy::{PyArray1, PyReadonlyArray1};
use policy_toolchain::{Environment, Error, ErrorKind, Original};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use simulator::{PythonAnswers, PythonHost};

use crate::caller::Caller;

/// An environment's id, or the name, the `make` and the `on_failure` of one in this interpreter.
#[derive(FromPyObject)]
pub(crate) enum Env {
    Id(String),
    Hosted(String, Py<PyAny>, Py<PyAny>),
}

impl Env {
    pub(crate) fn served_by(self, caller: &Caller) -> Environment<'static> {
        match self {
            Self::Id(id) => Environment::Id(id),
            Self::Hosted(name, make, on_failure) => Environment::Python(Arc::new(Host {
                name,
                functions: Arc::new([make, on_failure]),
                caller: caller.clone(),
            })),
        }
    }
}

struct Host {
    name: String,
    functions: Arc<[Py<PyAny>; 2]>,
    caller: Caller,
}

impl PythonHost for Host {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn start(&self, source: &str, greeting: &str) -> Result<PythonAnswers, simulator::Error> {
        let failure = |error: PyErr| simulator::Error::Other(error.into());
        let source = source.to_owned();
        let greeting = greeting.to_owned();
        let functions = self.functions.clone();
        let answer = self.caller.call(move |py| {
            let module =
                PyModule::from_code(py, &CString::new(source)?, c"<bridge>", c"policy_bridge_launcher")?;
            Ok(module.call_method1("hosted", (greeting, &functions[0], &functions[1]))?.unbind())
        });
        let answer = Arc::new(answer.map_err(failure)?);
        let caller = self.caller.clone();
        Ok(Box::new(move |request, reply| {
            let answer = answer.clone();
            // One buffer carries the request there, and the reply back.
            let mut buffer = std::mem::take(reply);
            request.clone_into(&mut buffer);
            let answered = caller.call(move |py| {
                let answered = answer.bind(py).call1((PyBytes::new(py, &buffer),))?;
                answered.cast::<PyBytes>()?.as_bytes().clone_into(&mut buffer);
                Ok(buffer)
            });
            answered.map(|buffer| *reply = buffer).map_err(failure)
        }))
    }
}

/// A Python function that takes the flat inputs and the episodes' lengths, and returns the flat outputs.
pub(crate) struct LiveModel<'a> {
    pub outputs: Arc<Py<PyAny>>,
    pub caller: &'a Caller,
    /// This is given any exception that the function raises.
    pub on_failure: &'a (dyn Fn(PyErr) + Sync),
}

impl Original for LiveModel<'_> {
    fn outputs(&self, inputs: &[f32], episodes: &[usize]) -> Result<Vec<f32>, Error> {
        let function = self.outputs.clone();
        let inputs = inputs.to_vec();
        let episodes = episodes.to_vec();
        let outputs = self.caller.call(move |py| {
            let outputs = function.bind(py).call1((PyArray1::from_vec(py, inputs), episodes))?;
            Ok(outputs.extract::<PyReadonlyArray1<f32>>()?.as_array().to_vec())
        });
        outputs.map_err(|error| {
            (self.on_failure)(error);
            Error::message(ErrorKind::InvalidInput, "the model raised an exception")
        })
    }
}
