//! A policy with the state of an episode for each copy of an environment.

use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::errors::{exception, guarded};
use crate::model::Model;

#[pyclass(module = "policy_toolkit._native")]
pub(crate) struct Actor {
    actor: policy_toolchain::Actor,
    /// Whether every action is a choice, so that Python gets integers.
    is_discrete: bool,
    observation: Vec<f32>,
    actions: Vec<f32>,
    /// This many observed values have been out of range.
    #[pyo3(get, set)]
    saturated_inputs: u64,
    /// Whether it has acted since every copy was last reset.
    #[pyo3(get, set)]
    has_acted: bool,
}

#[pymethods]
impl Actor {
    #[new]
    fn new(model: &Model, copies: usize, in_floats: bool) -> PyResult<Self> {
        guarded(|| {
            let actor = match model.float.as_ref().filter(|_| in_floats) {
                Some(policy) => policy_toolchain::Actor::of_float(policy, copies),
                None => policy_toolchain::Actor::new(&model.file, copies),
            };
            let spec = model.file.spec();
            Ok(Self {
                actor: actor.map_err(exception)?,
                is_discrete: spec.actions.iter().all(|field| field.domain.choices().is_some()),
                observation: vec![0.0; spec.observations.len()],
                actions: vec![0.0; copies * spec.actions.len()],
                saturated_inputs: 0,
                has_acted: false,
            })
        })
    }

    #[getter]
    fn copies(&self) -> usize {
        self.actor.copies()
    }

    #[getter]
    fn remembers(&self) -> bool {
        self.actor.remembers()
    }

    #[getter]
    fn seed(&self) -> u64 {
        self.actor.seed()
    }

    #[setter]
    fn set_seed(&mut self, seed: u64) {
        self.actor.set_seed(seed);
    }

    fn set_sampling(&mut self, samples: bool) {
        self.actor.set_sampling(samples);
    }

    fn reset(&mut self, copies: Vec<usize>) -> PyResult<()> {
        guarded(|| copies.into_iter().try_for_each(|copy| self.actor.reset(copy)).map_err(exception))
    }

    /// Acts on one flat array of floats, as most loops do. Returns nothing for any other observation.
    fn act_plainly<'py>(&mut self, observation: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
        guarded(|| {
            let is_read = self.read::<f32>(observation, |value| value)
                || self.read::<f64>(observation, |value| value as f32);
            if !is_read || self.actor.copies() != 1 {
                return Ok(None);
            }
            self.saturated_inputs +=
                self.actor.act(&self.observation, None, &mut self.actions).map_err(exception)?;
            self.has_acted = true;
            Ok(Some(match self.actions[..] {
                [choice] if self.is_discrete => (choice as u32).into_pyobject(observation.py())?.into_any(),
                _ => self.flat_actions(observation.py()),
            }))
        })
    }

    /// Acts on a row for each copy, and returns all the actions in one flat array.
    fn act<'py>(
        &mut self,
        observations: PyReadonlyArray2<'py, f32>,
        masks: Option<PyReadonlyArray1<bool>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        guarded(|| {
            let masks = masks.as_ref().map(|masks| masks.as_slice()).transpose()?;
            self.saturated_inputs +=
                self.actor.act(observations.as_slice()?, masks, &mut self.actions).map_err(exception)?;
            self.has_acted = true;
            Ok(self.flat_actions(observations.py()))
        })
    }
}

impl Actor {
    /// Copies an observation, if it is an array of this type and of the right length.
    fn read<T: numpy::Element + Copy>(
        &mut self,
        observation: &Bound<PyAny>,
        convert: impl Fn(T) -> f32,
    ) -> bool {
        let array =
            observation.cast::<PyArray1<T>>().ok().filter(|array| array.len() == self.observation.len());
        let Some(array) = array.and_then(|array| array.try_readonly().ok()) else { return false };
        let Ok(values) = array.as_slice() else { return false };
        self.observation.iter_mut().zip(values).for_each(|(own, &value)| *own = convert(value));
        true
    }

    fn flat_actions<'py>(&self, py: Python<'py>) -> Bound<'py, PyAny> {
        match self.is_discrete {
            true => PyArray1::from_iter(py, self.actions.iter().map(|&choice| choice as i64)).into_any(),
            false => PyArray1::from_slice(py, &self.actions).into_any(),
        }
    }
}
