//! The crate's integration tests. They are one program, which is linked once.

mod curriculum;
mod evaluation;
mod history;
mod learning;
mod privileged;
