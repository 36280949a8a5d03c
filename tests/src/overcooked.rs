//! Runs the overcooked-ai package, which our kitchen is compared with.

use std::ffi::OsString;

use serde::de::DeserializeOwned;

/// Returns what `overcooked_original.py` prints for this command. The package is installed if need be.
pub fn original<T: DeserializeOwned>(command: &str, layouts: &[String]) -> T {
    let environment = simulator::tasks::overcooked::package(&|notice| eprintln!("{notice}")).unwrap();
    let arguments =
        [environment.into(), command.into()].into_iter().chain(layouts.iter().map(OsString::from));
    crate::python("overcooked_original.py", arguments)
}
