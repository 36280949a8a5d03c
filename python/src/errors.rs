//! Turns errors and panics into the exceptions of `policy_toolkit.errors`.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use policy_toolchain::{Error, ErrorKind};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

pub(crate) fn exception(error: Error) -> PyErr {
    let message = format!("{error:#}");
    let class = match error.kind() {
        ErrorKind::Interrupted => return PyKeyboardInterrupt::new_err(message),
        ErrorKind::InvalidInput => "InputError",
        ErrorKind::Io => "FileError",
        ErrorKind::Environment => "EnvError",
        ErrorKind::Device => "DeviceError",
        ErrorKind::OverBudget => "BudgetError",
        ErrorKind::Refused => "RefusedError",
        ErrorKind::Diverged => "DivergedError",
        _ => "Error",
    };
    of_class(class, message)
}

/// Runs `work`. PyO3 would raise a panic as a `BaseException`, which passes every `except Exception`.
pub(crate) fn guarded<T>(work: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(of_panic(panic.as_ref())))
}

fn of_panic(panic: &(dyn Any + Send)) -> PyErr {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    of_class("Error", format!("the toolkit has a fault of its own: {}", text.unwrap_or("it gave no reason")))
}

fn of_class(class: &str, message: String) -> PyErr {
    Python::attach(|py| {
        let made =
            py.import("policy_toolkit.errors").and_then(|errors| errors.call_method1(class, (message,)));
        made.map_or_else(|error| error, PyErr::from_value)
    })
}
