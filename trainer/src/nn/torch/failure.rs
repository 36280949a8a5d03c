//! Turns libtorch's errors into ones that a user can act on.

use anyhow::{Error, anyhow};
use tch::TchError;

/// The CUDA allocator, cuBLAS or cuDNN, and the CPU's allocator each have their own words for it.
const OUT_OF_MEMORY: [&str; 3] = ["out of memory", "ALLOC_FAILED", "DefaultCPUAllocator"];

/// The device has no room for a tensor.
#[derive(Debug, thiserror::Error)]
#[error(
    "the device ran out of memory: lower {}, or train with --device cpu. Any checkpoint is kept, for --resume or --init-from. libtorch says: {cause}",
    settings.unwrap_or("`hidden`")
)]
pub(crate) struct OutOfMemory {
    /// The settings that decide how much was asked for. Without any, it is the network that is too large.
    settings: Option<&'static str>,
    cause: String,
}

/// Keeps the first line of one of libtorch's errors, which follows it with a long C++ backtrace.
pub(crate) fn brief(error: impl Into<Error>) -> Error {
    let error = error.into();
    let Some(text) = error.downcast_ref::<TchError>().map(TchError::to_string) else { return error };
    let line = text.lines().next().unwrap_or_default().trim_start_matches("Internal torch error: ");
    if !OUT_OF_MEMORY.iter().any(|words| line.contains(words)) {
        return anyhow!("{line}");
    }
    // The rest is advice on tuning PyTorch's allocator.
    let cause = line.split_inclusive(". ").take(3).collect::<String>().trim_end().into();
    OutOfMemory { settings: None, cause }.into()
}

/// Returns a [`brief`] that names these settings if memory ran out, unless a step within has named its own.
pub(crate) fn naming<E: Into<Error>>(settings: &'static str) -> impl Fn(E) -> Error {
    move |error| {
        let mut error = brief(error);
        if let Some(shortage) = error.downcast_mut::<OutOfMemory>() {
            shortage.settings.get_or_insert(settings);
        }
        error
    }
}

#[cfg(test)]
mod tests {
    use tch::{Device, Kind, Tensor};

    use super::*;

    #[test]
    fn a_failed_allocation_names_the_innermost_setting() {
        let error = Tensor::f_empty([1 << 58], (Kind::Float, Device::Cpu)).unwrap_err();
        let message = naming("`envs`")(naming("`batch_size`")(error)).to_string();
        assert!(message.starts_with("the device ran out of memory: lower `batch_size`, or"), "{message}");
        assert_eq!(message.lines().count(), 1);
    }

    #[test]
    fn another_failure_is_not_blamed_on_memory() {
        let error = naming("`envs`")(Tensor::from(1.0).f_view([2]).unwrap_err());
        assert!(!error.is::<OutOfMemory>() && error.to_string().lines().count() == 1, "{error}");
    }
}
