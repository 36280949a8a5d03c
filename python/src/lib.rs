//! `policy_toolkit._native`: converts Python's values, and calls the public Rust API. `_native.pyi` has its types.

#![forbid(unsafe_code)]

mod actor;
mod caller;
mod errors;
mod hosts;
mod model;
mod work;

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};

use pyo3::prelude::*;

use errors::guarded;

/// Runs `trainer` or `policy`, and returns its exit code. The first argument is the path that started it.
#[pyfunction]
fn run_command(py: Python, name: &str, arguments: Vec<OsString>) -> PyResult<u8> {
    let main = if name == "trainer" { trainer::cli::main } else { policy_toolchain::cli::main };
    let program = std::path::absolute(arguments.first().map_or(Path::new(name), Path::new))?;
    guarded(|| {
        let code = py.detach(|| main(&program, arguments));
        // Nothing flushes Rust's buffer when an interpreter exits.
        std::io::stdout().flush().ok();
        Ok(code)
    })
}

#[pyfunction]
fn set_own_interpreter(python: PathBuf) {
    simulator::set_own_interpreter(python);
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("version", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(run_command, module)?)?;
    module.add_function(wrap_pyfunction!(set_own_interpreter, module)?)?;
    module.add_class::<actor::Actor>()?;
    module.add_class::<model::Model>()?;
    module.add_class::<work::Work>()
}
