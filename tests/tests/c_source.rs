//! Tests `policy export --source`.

mod arduino;
mod bits;
mod cost;
mod folder;
mod frameworks;
mod link;
mod names;
