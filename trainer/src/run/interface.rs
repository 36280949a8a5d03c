//! What a run's environment observes and accepts, which must not change once the run has learned from it.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use policy_toolchain::Observer;
use policy_toolchain::PolicyFile;
use serde::{Deserialize, Serialize};
use simulator::Spec;
use simulator::internal::Task;

use super::training_env::TrainingEnv;
use crate::checkpoint::Checkpoint;

const INTERFACE: &str = "interface";
const MEANINGS: &str = "meanings";
const PRIVILEGED: &str = "privileged";

#[derive(Serialize, Deserialize)]
struct Interface {
    /// An image's pixels are left out, as `meanings` gives its shape.
    observations: Vec<Field>,
    actions: Vec<Field>,
    period: Duration,
    /// The period that the environment gives, which `--period` overrides.
    own_period: Duration,
}

/// A field's fixed-point scale is left out, as only the export chooses it.
#[derive(Serialize, Deserialize)]
struct Field {
    name: String,
    unit: String,
    choices: Option<u32>,
    /// The bits of the two bounds, as JSON has no infinity.
    bounds: [u32; 2],
}

pub(super) fn save(env: &TrainingEnv, checkpoint: &mut Checkpoint) -> Result<()> {
    checkpoint.put(INTERFACE, &Interface::new(env.task.spec(), &env.task))?;
    checkpoint.put(PRIVILEGED, &privileged_names(&env.task))?;
    checkpoint.put(MEANINGS, &env.meanings())
}

fn privileged_names(task: &Task) -> Vec<String> {
    task.spec().privileged.iter().map(|field| field.name.clone()).collect()
}

/// Returns whether a run's policy read every field, as the first release's did even where a key was named `critic`.
pub(super) fn knows_no_privilege(checkpoint: &Checkpoint) -> bool {
    checkpoint.get::<Vec<String>>(PRIVILEGED).unwrap_or_default().is_empty()
}

/// Fails if the environment has been edited since the checkpoint, and names the difference.
///
/// The first release's checkpoints do not record their interface. `exported` is the run's policy, which then stands in.
pub(super) fn check(
    env: &TrainingEnv,
    checkpoint: &Checkpoint,
    exported: Option<&PolicyFile>,
    observer: &dyn Observer,
) -> Result<()> {
    let task = &env.task;
    let present = Interface::new(task.spec(), task);
    if let Ok(stored) = checkpoint.get::<Interface>(INTERFACE) {
        stored.check_fields(&present)?;
        check_period(stored.own_period, present.own_period)?;
        if !stored.period.is_zero() {
            check_period(stored.period, present.period)?;
        }
    } else if let Some(file) = exported.filter(|_| task.is_users_own() || task.is_remote()) {
        let stored = Interface::new(&file.spec(), task);
        stored.check_fields(&present)?;
        check_exported_period(stored.period, task, observer)?;
    }
    let [before, now] = [checkpoint.get(PRIVILEGED).unwrap_or_default(), privileged_names(task)];
    ensure!(before == now, "the privileged fields were {before:?}, and are now {now:?}");
    let stored = checkpoint.get::<Vec<[String; 2]>>(MEANINGS)?;
    for (before, now) in stored.as_flattened().iter().zip(env.meanings().as_flattened()) {
        let [before, now] =
            [before, now].map(|text| if text.is_empty() { "a field with no name" } else { text });
        ensure!(before == now, "the run learned on {before} where the environment now has {now}");
    }
    Ok(())
}

/// Fails if a checkpoint that is to be fine-tuned learned on inputs or actions with other meanings.
pub(super) fn check_adoptable(env: &TrainingEnv, checkpoint: &Checkpoint) -> Result<()> {
    let stored = checkpoint.get::<Vec<[String; 2]>>(MEANINGS)?;
    for (theirs, ours) in stored.as_flattened().iter().zip(env.meanings().as_flattened()) {
        ensure!(
            theirs == ours || theirs.is_empty() || ours.is_empty(),
            "it learned on {theirs} where this environment has {ours}"
        );
    }
    Ok(())
}

/// The period in the first release's policy files may be a video's frame time, or that from beneath a wrapper which repeats steps.
fn check_exported_period(exported: Duration, task: &Task, observer: &dyn Observer) -> Result<()> {
    let period = task.spec().period;
    let setup = task.setup();
    if exported == period || exported.is_zero() && setup.period.is_some() {
        return Ok(());
    }
    if !period.is_zero() && setup.period.is_none() && setup.allow_wrapper.is_empty() {
        return check_period(exported, period);
    }
    observer.note(format!(
        "the control period was {}, and is now {}, which changes the fingerprint. To keep it, pass --period {}",
        shown(exported),
        shown(period),
        exported.as_secs_f64()
    ));
    Ok(())
}

fn check_period(before: Duration, now: Duration) -> Result<()> {
    ensure!(before == now, "the control period was {}, and is now {}", shown(before), shown(now));
    Ok(())
}

fn shown(period: Duration) -> String {
    if period.is_zero() { "unknown".into() } else { format!("{} s", period.as_secs_f64()) }
}

impl Interface {
    fn new(spec: &Spec, task: &Task) -> Self {
        let observations = if task.spec().image.is_some() { &[] } else { &spec.observations[..] };
        Self {
            observations: observations.iter().map(Field::new).collect(),
            actions: spec.actions.iter().map(Field::new).collect(),
            period: spec.period,
            own_period: task.own_period(),
        }
    }

    fn check_fields(&self, present: &Self) -> Result<()> {
        for (side, before, now) in [
            ("observation", &self.observations, &present.observations),
            ("action", &self.actions, &present.actions),
        ] {
            let had = before.len();
            let has = now.len();
            ensure!(had == has, "the {side} had {had} fields, and now has {has}");
            for (index, (before, now)) in before.iter().zip(now).enumerate() {
                if let Some(change) = before.change_to(now) {
                    bail!("field {index} of the {side}, `{}`, {change}", before.name);
                }
            }
        }
        Ok(())
    }
}

impl Field {
    fn new(field: &simulator::Field) -> Self {
        let (low, high) = field.domain.bounds();
        Self {
            name: field.name.clone(),
            unit: field.unit.clone(),
            choices: field.domain.choices(),
            // Adding zero takes the sign off a zero.
            bounds: [low, high].map(|bound| (bound + 0.0).to_bits()),
        }
    }

    fn change_to(&self, now: &Self) -> Option<String> {
        // A bound that a float cannot hold may have been rounded either way.
        let has_moved = self.bounds.iter().zip(now.bounds).any(|(before, now)| before.abs_diff(now) > 1);
        if self.name != now.name {
            Some(format!("is now `{}`", now.name))
        } else if self.unit != now.unit {
            Some(format!("had the unit [{}], and now has [{}]", self.unit, now.unit))
        } else if self.choices != now.choices || has_moved {
            Some(format!("had {}, and now has {}", self.domain(), now.domain()))
        } else {
            None
        }
    }

    fn domain(&self) -> String {
        let [low, high] = self.bounds.map(f32::from_bits);
        self.choices.map_or(format!("the bounds {low} to {high}"), |choices| format!("{choices} choices"))
    }
}
