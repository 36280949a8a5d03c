//! Writes a policy for a C compiler: as a header for the C library, or as source that needs nothing else.

mod header;
mod macros;
#[cfg(feature = "full")]
mod source;

pub use header::export_c_header;
#[cfg(feature = "full")]
pub use source::{CSource, export_c_source};
