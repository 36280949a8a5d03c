//! Remembers which interpreter ran a policy's environment, so that `--python` is given once.
//!
//! The policy file cannot hold it: the path means nothing on another machine, and a stranger's could name any program.
//! So this user's own record has it, under the file's contents, and the file may be moved or copied.

use std::path::PathBuf;

use simulator::internal::Task;

use super::state;
use super::trust::place_of_program;
use crate::file::PolicyFile;
use crate::observer::Observer;

const RECORD: &str = "interpreters";

/// Records the interpreter of the environment that a policy was made in, if the user has chosen it.
pub fn remember_interpreter(file: &PolicyFile, task: &Task, observer: &dyn Observer) {
    let Some(python) = task.interpreter() else { return };
    let write = || state::write(RECORD, file.bytes(), &place_of_program(python)?.to_string_lossy());
    if let Err(error) = write() {
        observer.warn(format!("later commands will need --python again: {error:#}"));
    }
}

/// Returns the interpreter that is recorded for a policy, unless it is gone.
pub(super) fn remembered_interpreter(file: &PolicyFile) -> Option<PathBuf> {
    let python = PathBuf::from(state::read(RECORD, file.bytes())?);
    (python.is_relative() || python.exists()).then_some(python)
}
