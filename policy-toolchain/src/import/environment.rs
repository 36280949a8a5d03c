//! Fits an imported network to an environment.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use simulator::Field;
use simulator::internal::{Adapter, Task};

use super::original::Fitted;
use super::source::{Import, Origin};
use crate::foreign::Network;
use crate::graph::{FloatPolicy, Head};
use crate::observer::Observer;
use crate::onnx::Input;

/// Two normalisers count as the same if their statistics differ by at most this share of the standard deviation.
const SAME_STATISTICS: f64 = 1e-2;

impl Import<'_> {
    /// Returns the policy for an environment, with its wrappers folded in.
    pub fn for_task(&self, task: &Task) -> Result<FloatPolicy> {
        Ok(self.fitted_to(task)?.0)
    }

    /// Returns what [`Self::for_task`] does, and how the network was fitted.
    pub(super) fn fitted_to(&self, task: &Task) -> Result<(FloatPolicy, Fitted)> {
        let mut adapter = task.adapter().with_history(self.history)?;
        let mut network = self.network.clone();
        match (network.image(), task.spec().image) {
            (None, _) => adapter = adapter.flattened(),
            (Some(image), Some(observed))
                if image.gain == 1.0
                    && observed.brightest > 1
                    && adapter.inputs.is_empty()
                    && !task.image_holds_counts() =>
            {
                self.observer.warn(format!(
                    "the graph does not rescale its pixels, so it gets them from 0 to {}. If it learned on 0 to 1, export it with the division",
                    observed.brightest
                ))
            }
            _ => {}
        }
        match &self.origin {
            Origin::Onnx { is_folded: true, .. } => {
                adapter =
                    Adapter { inputs: Vec::new(), actions: Vec::new(), wants_normalizer: false, ..adapter };
            }
            Origin::Onnx { inputs, .. } => {
                if let Some(sources) = sources_by_input(inputs, &adapter.spec().observations)
                    .filter(|sources| !sources.is_sorted())
                {
                    self.observer.note("each of the graph's inputs gets the environment's key of its name");
                    network.reorder_inputs(&sources);
                }
                check_normalizes_once(&network, &adapter, self.observer)?
            }
            Origin::Sb3(agent) => {
                check_inputs(&network, &adapter)?;
                agent.check_actions(&adapter.spec())?;
                if let Some(key) = agent.keyed_colour_image() {
                    bail!(
                        "the agent has the channels of `{}` first, and the file does not show where its environment has them: \
         import it with --calibration, on rows that have them first",
                        key.escape_debug()
                    );
                }
                if agent.has_keys() {
                    network.reorder_inputs(&self.sources_by_name(&task.spec().observations)?);
                }
                check_normalizes_once(&network, &adapter, self.observer)?;
            }
        }
        ensure!(
            !adapter.wants_normalizer || !self.lacks_normalizer(),
            "the environment's NormalizeObservation starts with no statistics, so the network would not see what it learned on. \
             Load them into it and set its update_running_mean to False, or pass --normalize"
        );
        if self.head.is_none() && network.is_stretched_for(&adapter.spec().actions) {
            self.observer.note(
                "the final tanh is stretched to the actions' bounds; --head clip leaves it from -1 to 1",
            );
        }
        let policy = self.adapted(&network, adapter.clone(), task.setup())?;
        ensure!(
            policy.head == Head::Argmax || !task.setup().sample_actions,
            "a continuous action is imported without its noise, so it cannot be drawn: leave --sample-actions out"
        );
        let head = policy.head;
        Ok((policy, Fitted { network, adapter, head }))
    }

    /// Returns, for each of the environment's features, the input of the agent that has its name. `VecFrameStack` sorts
    /// a dictionary's keys, so the agent may have them in another order than its environment.
    fn sources_by_name(&self, theirs: &[Field]) -> Result<Vec<usize>> {
        let own = &self.frame.fields;
        let frames = self.history.observations;
        let place = |field: &Field| {
            own.iter().position(|own| own.name == field.name && own.domain.width() == field.domain.width())
        };
        let places: Vec<_> = theirs.iter().map(place).collect();
        if own.len() != theirs.len() || places.contains(&None) {
            let moved =
                places.iter().enumerate().find(|(index, place)| place.is_some_and(|place| place != *index));
            let missing = own.iter().find(|own| theirs.iter().all(|field| field.name != own.name));
            if let Some(missing) = missing.filter(|_| frames > 1 || moved.is_some()) {
                bail!(
                    "the agent takes `{}`, which the environment does not name, and their keys may be in another order: \
                     leave the environment's fields named after its keys",
                    missing.name
                );
            }
            // Without a stack, the agent has the environment's own order.
            return Ok(Vec::new());
        }
        let mut starts = vec![0];
        own.iter().for_each(|field| starts.push(starts[starts.len() - 1] + field.domain.width()));
        let frame: Vec<_> =
            places.into_iter().flatten().flat_map(|place| starts[place]..starts[place + 1]).collect();
        let width = frame.len();
        Ok((0..frames).flat_map(|age| frame.iter().map(move |input| age * width + input)).collect())
    }
}

/// Returns, for each of the environment's features, the graph's input for it, if its inputs are named as the environment's keys.
fn sources_by_input(inputs: &[Input], features: &[Field]) -> Option<Vec<usize>> {
    let names = inputs.iter().flat_map(|input| {
        (0..input.size()).map(move |index| {
            if input.size() == 1 { input.name.clone() } else { format!("{}_{index}", input.name) }
        })
    });
    let places: HashMap<String, usize> = names.zip(0..).collect();
    features
        .iter()
        .map(|field| places.get(&field.name).copied())
        .collect::<Option<Vec<_>>>()
        .filter(|all| all.len() == places.len())
}

/// Fails unless the network has an input for each of the features.
pub(super) fn check_inputs(network: &Network, adapter: &Adapter) -> Result<()> {
    let spec = adapter.spec();
    let inputs = network.inputs();
    let given = spec.observations.len();
    let stacked = if given > 0 && inputs.is_multiple_of(given) {
        ". If it stacks frames, pass --observation-history"
    } else {
        ""
    };
    ensure!(inputs == given, "the network takes {inputs} inputs, and {} observes {given}{stacked}", spec.id);
    Ok(())
}

/// Fails if the network repeats the environment's own normalisation, as when a wrapper's statistics were exported with
/// it and the environment still has the wrapper.
fn check_normalizes_once(network: &Network, adapter: &Adapter, observer: &dyn Observer) -> Result<()> {
    let Some(normalizer) = &network.normalizer else { return Ok(()) };
    let is_same = adapter.inputs.iter().zip(normalizer.mean.iter().zip(&normalizer.std_dev)).all(
        |(line, (mean, std_dev))| {
            let misses = [f64::from(line.undo(0.0)) - mean, f64::from(line.scale.recip()) - std_dev];
            misses.iter().all(|miss| miss.abs() <= SAME_STATISTICS * std_dev)
        },
    );
    let rescales = adapter.inputs.iter().any(|line| (line.scale, line.offset) != (1.0, 0.0));
    ensure!(
        !(rescales && is_same),
        "the environment's wrappers rescale observations, and the network would do just the same again: \
         name the environment without those wrappers"
    );
    if rescales {
        observer.note(
            "the environment's wrappers rescale observations, and the network's own normaliser follows them",
        );
    }
    Ok(())
}
