//! Cargo wants every package to have a target. This one exists for its manifest alone.

fn main() {}
