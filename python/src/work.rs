//! The long calls: each reports to a Python object, and can be stopped.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use numpy::PyReadonlyArray2;
use policy_toolchain::cli::{EvalFlags, ImportFlags, Keyword, StressFlags};
use policy_toolchain::{
    Error, ErrorKind, Event, Observer, Original, PolicyFile, Rows, Score, evaluate, import,
};
use pyo3::prelude::*;
use trainer::cli::{play_with_keywords, train_with_keywords};

use crate::caller::{Caller, serving};
use crate::errors::{exception, guarded};
use crate::hosts::{Env, LiveModel};
use crate::model::{Model, to_json};

/// One long call.
#[pyclass(frozen, module = "policy_toolkit._native")]
pub(crate) struct Work {
    reporter: Arc<Py<PyAny>>,
    is_stopped: AtomicBool,
    is_training_ended: AtomicBool,
    /// The first exception of a callback, a model or a signal's handler stops the work, and is raised once it has.
    pending: Mutex<Option<PyErr>>,
}

/// A score as JSON, and each episode's return.
type Scored = (String, Vec<f64>);

#[pymethods]
impl Work {
    #[new]
    fn new(reporter: Py<PyAny>) -> Self {
        Self {
            reporter: Arc::new(reporter),
            is_stopped: false.into(),
            is_training_ended: false.into(),
            pending: Mutex::default(),
        }
    }

    /// Asks the work to store what it can, and to fail as interrupted.
    fn stop(&self) {
        self.is_stopped.store(true, Ordering::Relaxed);
    }

    /// Returns the policy, and what `trainer --json` prints.
    fn train(&self, py: Python, env: Option<Env>, keywords: Vec<Keyword>) -> PyResult<(Model, String)> {
        self.run(py, |observer| {
            let outcome = train_with_keywords(observer.serve(env), &keywords, observer)?;
            let json = to_json(serde_json::to_value(&outcome))?;
            // A stress test finds the report by this path, and the program may change its folder before then.
            let path = std::path::absolute(&outcome.policy).unwrap_or(outcome.policy);
            Ok((
                Model { file: PolicyFile::read(path)?, float: Some(outcome.float_policy), report: None },
                json,
            ))
        })
    }

    /// Returns the policy, and the gate's report as JSON.
    fn quantize(
        &self,
        path: PathBuf,
        env: Option<Env>,
        calibration: Option<PyReadonlyArray2<f32>>,
        original: Option<Py<PyAny>>,
        keywords: Vec<Keyword>,
        py: Python,
    ) -> PyResult<(Model, String)> {
        let rows: Option<Vec<_>> =
            calibration.map(|rows| rows.as_array().outer_iter().map(|row| row.to_vec()).collect());
        self.run(py, |observer| {
            let on_failure = &|error| self.stop_with(error);
            let live = original.map(|outputs| LiveModel {
                outputs: Arc::new(outputs),
                caller: observer.caller,
                on_failure,
            });
            let flags = ImportFlags::from_keywords(&keywords)?;
            let mut options = flags.options(&path, observer.serve(env))?;
            options.calibration = rows.as_deref().map(Rows::InMemory).or(options.calibration);
            options.original = live.as_ref().map(|live| live as &dyn Original);
            options.observer = observer;
            let imported = import(&path, &options)?;
            let remedies = flags.remedies(options.env.is_some());
            let refusal = |error| Error::message(ErrorKind::Refused, format!("{error:#} (try {remedies})"));
            let file = imported.quantized.policy_file().map_err(refusal)?.clone();
            let model =
                Model { file, float: Some(imported.float_policy), report: Some(imported.report.into()) };
            Ok((model, imported.quantized.report_json()))
        })
    }

    fn evaluate(
        &self,
        py: Python,
        model: &Model,
        in_floats: bool,
        env: Option<Env>,
        keywords: Vec<Keyword>,
    ) -> PyResult<Scored> {
        self.run(py, |observer| {
            let flags = EvalFlags::from_keywords(&keywords)?;
            let mut options = flags.options();
            options.env = observer.serve(env);
            options.observer = observer;
            scored(match model.float.as_ref().filter(|_| in_floats) {
                Some(policy) => policy_toolchain::evaluate_float(policy, &options),
                None => evaluate(&model.file, &options),
            }?)
        })
    }

    /// Returns what was found as JSON and as text, and its figure.
    fn stress(
        &self,
        py: Python,
        model: &Model,
        env: Option<Env>,
        keywords: Vec<Keyword>,
    ) -> PyResult<[String; 3]> {
        self.run(py, |observer| {
            let flags = StressFlags::from_keywords(&keywords)?;
            let mut options = flags.options();
            options.env = observer.serve(env);
            options.observer = observer;
            let found = policy_toolchain::stress(&model.file, &options)?;
            let added = match model.report() {
                Some(mut report) => found.add_to(&mut report),
                None => found.add_to_report_of(&model.file).map(drop),
            };
            options.observer.warn_on(added);
            Ok([to_json(serde_json::to_value(&found))?, found.to_string(), found.to_svg()?])
        })
    }

    fn play(&self, py: Python, model: &Model, env: Option<Env>, keywords: Vec<Keyword>) -> PyResult<Scored> {
        self.run(py, |observer| {
            scored(play_with_keywords(&model.file, observer.serve(env), &keywords, observer)?)
        })
    }

    /// Panics, so that a test can show what becomes of a panic.
    fn plant_panic(&self, py: Python) -> PyResult<()> {
        self.run(py, |_| panic!("planted"))
    }
}

impl Work {
    fn run<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&Reporting) -> Result<T, Error> + Send,
    ) -> PyResult<T> {
        let result = guarded(|| {
            serving(py, |caller| work(&Reporting { work: self, caller }), |error| self.stop_with(error))
        });
        match self.pending.lock().unwrap_or_else(PoisonError::into_inner).take() {
            Some(error) => Err(error),
            None => result?.map_err(exception),
        }
    }

    fn stop_with(&self, error: PyErr) {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
        self.stop();
    }
}

fn scored(score: Score) -> Result<Scored, Error> {
    Ok((to_json(serde_json::to_value(&score))?, score.returns))
}

/// Passes events to the methods of `policy_toolkit._reporting.Reporter`.
struct Reporting<'a> {
    work: &'a Work,
    caller: &'a Caller,
}

impl Reporting<'_> {
    fn serve(&self, env: Option<Env>) -> Option<policy_toolchain::Environment<'static>> {
        env.map(|env| env.served_by(self.caller))
    }

    /// Calls a method, and returns whether its result is true.
    fn tell(
        &self,
        method: &'static str,
        arguments: impl for<'py> pyo3::call::PyCallArgs<'py> + Send + 'static,
    ) -> bool {
        let reporter = self.work.reporter.clone();
        let told = self.caller.call(move |py| reporter.bind(py).call_method1(method, arguments)?.is_truthy());
        told.map_err(|error| self.work.stop_with(error)).unwrap_or_default()
    }
}

impl Observer for Reporting<'_> {
    fn on_event(&self, event: &Event) {
        let ends_training = match *event {
            Event::TrainingStarted { steps, total_steps } => self.tell("start", (steps, total_steps)),
            Event::Update { steps, mean_return, metrics } => {
                self.tell("update", (steps, mean_return, metrics.to_vec()))
            }
            Event::Evaluation { mean_return, .. } => self.tell("evaluation", (mean_return,)),
            Event::TrainingFinished => self.tell("finish", ()),
            _ => event
                .line()
                .is_some_and(|line| self.tell("message", (line, matches!(event, Event::Warning(_))))),
        };
        self.work.is_training_ended.fetch_or(ends_training, Ordering::Relaxed);
    }

    fn should_stop(&self) -> bool {
        self.work.is_stopped.load(Ordering::Relaxed)
    }

    fn should_end_training(&self) -> bool {
        self.work.is_training_ended.load(Ordering::Relaxed)
    }
}
