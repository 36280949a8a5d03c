//! Needed only where `trainer` has its `torch` feature: lets the module find libtorch when it is loaded.

fn main() {
    for argument in std::env::var("DEP_TRAINER_LINK_ARGS").iter().flat_map(|all| all.split('\t')) {
        println!("cargo::rustc-link-arg={argument}");
    }
}
