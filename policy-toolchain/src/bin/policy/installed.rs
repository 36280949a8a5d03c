//! Finds what is installed beside this program. The library is only ever given paths.

use std::path::PathBuf;

use policy_toolchain::Target;
use policy_toolchain::internal::Runner;

fn beside_this_program(name: &str) -> Option<PathBuf> {
    Some(std::env::current_exe().ok()?.with_file_name(name))
}

/// Returns the folder of the toolkit's firmware images.
pub fn firmware_folder() -> Option<PathBuf> {
    beside_this_program("firmware")
}

/// Returns a runner for `target`, which has the toolkit's firmware.
pub fn runner(target: Target) -> Runner {
    Runner { firmware_folder: firmware_folder(), ..target.into() }
}

/// Returns the `trainer` program beside this one, or else its bare name, for a search of the PATH.
pub fn trainer() -> PathBuf {
    beside_this_program("trainer").filter(|path| path.exists()).unwrap_or("trainer".into())
}
