//! Finds the family that owns an id, and has it open the environment.

use std::sync::Arc;

use crate::envs::NativeFamily;
use crate::family::{Family, Request, Source};
use crate::notice::Notify;
use crate::python::{self, Interpreter, PythonFamily, PythonHost};
use crate::setup::Setup;
use crate::suggest::{Nearest, nearest_names, suggestion};
use crate::tasks::TaskOptions;
use crate::{Env, Error};

/// Makes the native environment with this id.
///
/// ```
/// assert_eq!(simulator::make("Pendulum-v1")?.spec().observations.len(), 3);
/// assert!(simulator::make("Pendulum-v9").is_err());
/// # Ok::<(), simulator::Error>(())
/// ```
pub fn make(id: &str) -> Result<Box<dyn Env>, Error> {
    if !ids().any(|known| known == id) {
        return Err(Error::Unknown { id: id.to_owned(), hint: suggestion(id, ids()) });
    }
    open(id, &mut Setup::default(), &Interpreter::default(), &drop)?.make()
}

/// Returns every id that [`make`] accepts.
pub fn ids() -> impl Iterator<Item = &'static str> {
    let of_tasks = TaskOptions::default().families().map(|family| family.ids());
    NativeFamily.ids().into_iter().chain(of_tasks.into_iter().flatten())
}

/// Returns whether `id` names an environment of this crate, so that opening it runs no outside code.
pub fn is_native(id: &str) -> bool {
    NativeFamily.owns(id) || TaskOptions::default().families().iter().any(|family| family.owns(id))
}

/// Opens `id`, and fills in the options of its family that `setup` left to their defaults.
pub(crate) fn open(
    id: &str,
    setup: &mut Setup,
    interpreter: &Interpreter,
    notify: Notify,
) -> Result<Box<dyn Source>, Error> {
    with_families(id, setup, interpreter, notify, |mut families, request| {
        let Some(index) = families.iter().position(|family| family.owns(id)) else {
            return Err(unknown(id, &families));
        };
        let owner = families.remove(index);
        check_arguments(request, owner.takes_arguments())?;
        families.iter().try_for_each(|other| other.check_unused(id))?;
        owner.open(request)
    })
}

/// Opens an environment that lives in the interpreter which has called us.
pub(crate) fn open_hosted(
    host: Arc<dyn PythonHost>,
    setup: &mut Setup,
    copies: Option<usize>,
    notify: Notify,
) -> Result<Box<dyn Source>, Error> {
    let id = &python::hosted_id(host.as_ref());
    let Setup { env_arg, allow_wrapper, ignores_action_start, conditions, period, task, tasks, .. } = setup;
    tasks.families().iter().try_for_each(|family| family.check_unused(id))?;
    let interpreter = &Interpreter { copies, ..Interpreter::default() };
    let family = PythonFamily {
        allow_wrapper,
        ignores_action_start: *ignores_action_start,
        task: task.as_deref(),
        interpreter,
    };
    family.open_hosted(host, &Request { id, env_arg, conditions, period: *period, notify })
}

/// Fails if `setup` holds an option of any family, for an environment that the caller makes itself.
pub(crate) fn check_no_family_options(id: &str, setup: &mut Setup) -> Result<(), Error> {
    with_families(id, setup, &Interpreter::default(), &drop, |families, _| {
        families.iter().try_for_each(|family| family.check_unused(id))
    })
}

/// Splits `setup` into the families, each with its own options, and the request that is common to them.
fn with_families<T>(
    id: &str,
    setup: &mut Setup,
    interpreter: &Interpreter,
    notify: Notify,
    work: impl FnOnce(Vec<&mut dyn Family>, &Request) -> T,
) -> T {
    let Setup { env_arg, allow_wrapper, ignores_action_start, conditions, period, task, tasks, .. } = setup;
    let mut native = NativeFamily;
    let mut python = PythonFamily {
        allow_wrapper,
        ignores_action_start: *ignores_action_start,
        task: task.as_deref(),
        interpreter,
    };
    let mut families: Vec<&mut dyn Family> = vec![&mut native];
    for family in tasks.families() {
        families.push(family);
    }
    families.push(&mut python);
    work(families, &Request { id, env_arg, conditions, period: *period, notify })
}

fn check_arguments(request: &Request, takes_arguments: bool) -> Result<(), Error> {
    if takes_arguments || request.env_arg.is_empty() {
        return Ok(());
    }
    Err(Error::option(format!("{} takes no arguments: leave out `env_arg`", request.id)))
}

fn unknown(id: &str, families: &[&mut dyn Family]) -> Error {
    let nearest = || match nearest_names(id, families.iter().flat_map(|family| family.ids())) {
        Nearest::One(question) => question,
        Nearest::Several(names) => {
            format!("{names}. `trainer envs` lists them all, and a Python one is gym:ID or gym:FILE.py:ID")
        }
    };
    let hint = families.iter().find_map(|family| family.hint(id)).unwrap_or_else(nearest);
    Error::Unknown { id: id.into(), hint }
}
