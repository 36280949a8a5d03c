//! Builds and runs exported C source, on the host and on emulated chips.

mod cost;
mod platform;
mod replay;

use std::path::PathBuf;

pub use cost::{Footprint, instructions};
pub use platform::{CLANG, Platform, simavr};
use policy_toolchain::{PolicyFile, export_c_source};
pub use replay::Replay;

use crate::Workshop;

/// Exported source must compile with no warning under these flags.
pub const STRICT: &str = "-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wundef -Werror";

/// Exports a policy as the library `net`, and returns its C file.
fn export(workshop: &Workshop, file: &PolicyFile) -> PathBuf {
    export_c_source(file, "net").unwrap().write(workshop.path("net")).unwrap();
    workshop.path("net/src/net.c")
}
