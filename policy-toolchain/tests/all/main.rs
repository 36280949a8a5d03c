//! The crate's integration tests. They are one program, which is linked once.

mod chaos;
mod damaged_files;
mod engines_agree;
mod evaluate;
mod gate;
mod library;
mod whole_range;
